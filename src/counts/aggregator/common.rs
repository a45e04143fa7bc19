//! The entry type and the size limits that the two hash tables share.

use bytemuck::{Pod, Zeroable};

use crate::error::Result;
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::padded::Padded;
use crate::words::split::{BATCH, Span};

/// At least one batch. As a power of two, it turns the bounds check into a mask.
pub const BATCH_CAPACITY: usize = BATCH.next_power_of_two();

/// If words rarely repeat, the first drain comes after about this many.
const FIRST_DRAIN_WORDS: usize = 200_000;
const MAX_BYTES_FOR_UNIQUE_WORDS: usize = 52 << 20;

/// N-grams repeat far apart and are slow to merge, so the two limits above are multiplied by this
/// for them.
const NGRAM_FACTOR: usize = 10;

/// If words repeat, the first drain comes when the tables of all threads total this size.
const FIRST_DRAIN_BYTES: usize = 256 << 20;
const MIN_FIRST_DRAIN_BYTES: usize = 8 << 20;

/// Receives a table's words in byte order.
pub type DrainVisitor<'a, S> = &'a mut dyn FnMut(Padded, S) -> Result<()>;

/// The keys that one pass over a batch leaves for the next.
pub struct KeyBuffer {
    pub spans: Box<[Span; 2 * BATCH_CAPACITY]>,
    pub documents: Box<[DocumentId; BATCH_CAPACITY]>,
    pub length: usize,
}

impl KeyBuffer {
    pub fn new() -> Self {
        Self { spans: bytemuck::zeroed_box(), documents: bytemuck::zeroed_box(), length: 0 }
    }

    #[inline(always)]
    pub fn get_batch<'a>(&'a self, text: &'a [u8]) -> KeyBatch<'a> {
        KeyBatch { text, spans: &self.spans[..self.length], documents: &*self.documents }
    }
}

/// A prefix and a value, without the padding that a `u128` field would add.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Keyed<V> {
    key: [u64; 2],
    pub value: V,
}

impl<V: Copy> Keyed<V> {
    #[inline(always)]
    pub fn new(key: u128, value: V) -> Self {
        Self { key: bytemuck::cast(key), value }
    }

    #[inline(always)]
    pub fn key(&self) -> u128 {
        bytemuck::cast(self.key)
    }
}

/// The parameters from which a table's size limits are derived.
#[derive(Clone, Copy)]
pub struct AggregatorConfig {
    pub bytes: usize,
    pub threads: usize,
    pub holds_ngrams: bool,
}

impl AggregatorConfig {
    /// The same configuration with `quarters` fourths of the memory.
    pub fn with_quarters(self, quarters: usize) -> Self {
        Self { bytes: self.bytes / 4 * quarters, ..self }
    }
}

/// The size in bytes at which a table is drained.
///
/// A larger table combines more, but is slower to probe and costs page faults. The limits grow with
/// each drain, because a long input loses more by merging many small runs.
pub struct SizeLimit {
    max_bytes: usize,
    max_for_unique_words: usize,
    for_repeated_words: usize,
    for_unique_words: usize,
    /// Words added since the last drain.
    pub added_count: usize,
}

impl SizeLimit {
    pub fn new(config: AggregatorConfig, bytes_per_word: usize) -> Self {
        let AggregatorConfig { bytes: max_bytes, threads, holds_ngrams } = config;
        let factor = if holds_ngrams { NGRAM_FACTOR } else { 1 };
        Self {
            max_bytes,
            max_for_unique_words: (factor * MAX_BYTES_FOR_UNIQUE_WORDS).min(max_bytes),
            for_repeated_words: (FIRST_DRAIN_BYTES / threads)
                .max(MIN_FIRST_DRAIN_BYTES)
                .min(max_bytes),
            for_unique_words: (factor * FIRST_DRAIN_WORDS * bytes_per_word).min(max_bytes),
            added_count: 0,
        }
    }

    pub fn get_max_bytes(&self, distinct_count: usize) -> usize {
        if self.added_count >= 2 * distinct_count {
            self.for_repeated_words.max(self.for_unique_words)
        } else {
            self.for_unique_words
        }
    }

    pub fn record_drain(&mut self, distinct_count: usize) {
        if self.added_count >= 2 * distinct_count {
            self.for_repeated_words = (2 * self.for_repeated_words).min(self.max_bytes);
        }
        self.for_unique_words = (self.for_unique_words / 2 * 3).min(self.max_for_unique_words);
        self.added_count = 0;
    }
}
