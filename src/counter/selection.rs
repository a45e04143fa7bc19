//! The keys that one pass counts, and what its threads learn about all keys.

use std::sync::Mutex;

use crate::counts::{BucketCounters, BucketFilter, BucketSet, Budget, KeyChecksum};
use crate::error::Result;
use crate::parallel::lock;
use crate::words::vocabulary::Vocabulary;

/// So about one in this many other keys passes the filter of a vocabulary.
const BUCKETS_PER_ENTRY: usize = 128;
const MIN_VOCABULARY_BUCKETS: usize = 1 << 20;

/// Hash tables of this size hold every entry of a vocabulary, besides copies of its text.
const TABLE_BYTES_PER_ENTRY: usize = 256;
const TABLE_TEXT_COPIES: usize = 4;
const MIN_TABLE_BYTES: usize = 16 << 20;

pub struct KeySelection<'a> {
    buckets: &'a BucketSet,
    has_counters: bool,
    /// The limit on the hash tables of one thread.
    pub aggregator_bytes: usize,
    results: Mutex<FilterResults>,
}

#[derive(Default)]
pub struct FilterResults {
    /// One array for each thread, if the pass has counters.
    pub counters: Vec<BucketCounters>,
    pub checksum: KeyChecksum,
}

impl<'a> KeySelection<'a> {
    pub fn new(buckets: &'a BucketSet, aggregator_bytes: usize) -> Self {
        Self { buckets, has_counters: false, aggregator_bytes, results: Mutex::default() }
    }

    /// The pass also counts the occurrences in every bucket.
    pub fn with_counters(self) -> Self {
        Self { has_counters: true, ..self }
    }

    pub fn create_filter(&self) -> Result<BucketFilter<'a>> {
        BucketFilter::new(self.buckets, self.has_counters)
    }

    pub fn finish_filter(&self, filter: BucketFilter) {
        let mut results = lock(&self.results);
        results.counters.extend(filter.counters);
        results.checksum.add(filter.checksum);
    }

    pub fn take_results(&self) -> FilterResults {
        std::mem::take(&mut lock(&self.results))
    }
}

/// Selects the buckets of a vocabulary's entries. The few other keys that pass are dropped whenever
/// the hash tables drain, so memory follows the vocabulary.
pub struct VocabularyFilter {
    buckets: BucketSet,
    table_bytes: usize,
}

impl VocabularyFilter {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let bucket_count =
            (BUCKETS_PER_ENTRY * vocabulary.keys().len()).max(MIN_VOCABULARY_BUCKETS);
        let mut buckets = BucketSet::new(bucket_count, vocabulary.sizes != [1]);
        let mut table_bytes = MIN_TABLE_BYTES;
        for key in vocabulary.keys() {
            buckets.insert_key(key);
            table_bytes += TABLE_BYTES_PER_ENTRY + TABLE_TEXT_COPIES * key.len();
        }
        Self { buckets, table_bytes }
    }

    pub fn create_selection(&self, budget: &Budget) -> KeySelection<'_> {
        KeySelection::new(&self.buckets, self.table_bytes.min(budget.aggregator_bytes))
    }
}
