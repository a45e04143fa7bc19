//! Hash buckets, which reject most unwanted keys before they are copied or compared.
//!
//! A collision only lets another key pass, or loosens an upper bound. So the hash has no seed, and
//! reads a fixed number of bytes of any key, which avoids a branch on its length.

use super::aggregator::prefetch;
use crate::error::Result;
use crate::parallel;
use crate::scratch::Pages;
use crate::words::kernel::{GROUP, Kernel};
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::split::Span;

const LOAD_BYTES: usize = size_of::<u64>();
const WORD_LOADS: usize = 3;
const NGRAM_LOADS: usize = 5;

/// Odd numbers with random bits: one for each load, and one for the length.
const MULTIPLIERS: [u64; NGRAM_LOADS + 1] = [
    0x9E37_79B9_7F4A_7C15,
    0xC2B2_AE3D_27D4_EB4F,
    0xD6E8_FEB8_6659_FD93,
    0xBF58_476D_1CE4_E5B9,
    0x94D0_49BB_1331_11EB,
    0xFF51_AFD7_ED55_8CCD,
];

/// One `u64` of a set covers this many buckets.
const BLOCK_BUCKETS: usize = u64::BITS as usize;

/// A key's bucket is a `u32`.
const MAX_BUCKETS: usize = 1 << 31;

/// Counters that one thread sums at a time.
const SUM_RANGE_BUCKETS: usize = 1 << 18;

/// The buckets whose keys are counted.
pub struct BucketSet {
    blocks: Vec<u64>,
    holds_ngrams: bool,
}

impl BucketSet {
    /// An empty set with about `bucket_count` buckets.
    pub fn new(bucket_count: usize, holds_ngrams: bool) -> Self {
        let block_count = (bucket_count.min(MAX_BUCKETS) / BLOCK_BUCKETS).max(1);
        Self { blocks: vec![0; block_count], holds_ngrams }
    }

    pub fn bucket_count(&self) -> usize {
        self.blocks.len() * BLOCK_BUCKETS
    }

    pub fn insert_key(&mut self, key: &[u8]) {
        let mut bucket = [0];
        self.find_buckets(key, &[[0, key.len() as u32]], &mut bucket, |_| {});
        self.blocks[bucket[0] as usize / BLOCK_BUCKETS] |= 1 << (bucket[0] % u64::BITS);
    }

    /// Selects exactly the buckets whose `counters` are at least `threshold`, and returns their sum.
    pub fn select_from(&mut self, counters: &[u32], threshold: u32) -> u64 {
        let mut sum = 0;
        for (block, counters) in self.blocks.iter_mut().zip(counters.chunks(BLOCK_BUCKETS)) {
            *block = 0;
            // Most blocks select nothing, and this test is vectorized.
            if counters.iter().fold(false, |any, &counter| any | (counter >= threshold)) {
                for (index, &counter) in counters.iter().enumerate() {
                    let is_selected = u64::from(counter >= threshold);
                    *block |= is_selected << index;
                    sum += is_selected * u64::from(counter);
                }
            }
        }
        sum
    }

    /// Whether every bucket whose counter is at least `threshold` is selected.
    pub fn covers(&self, counters: &[u32], threshold: u32) -> bool {
        let mut counters = counters.iter().enumerate();
        counters.all(|(bucket, &counter)| counter < threshold || self.contains(bucket))
    }

    #[inline(always)]
    fn contains(&self, bucket: usize) -> bool {
        self.blocks[bucket / BLOCK_BUCKETS] >> (bucket % BLOCK_BUCKETS) & 1 != 0
    }

    /// Writes the bucket of each key to `buckets`, and passes it to `visitor`.
    #[inline(always)]
    fn find_buckets(
        &self,
        text: &[u8],
        spans: &[Span],
        buckets: &mut [u32],
        visitor: impl Fn(usize),
    ) {
        let bucket_count = self.bucket_count() as u64;
        let to_bucket = |hash: u64| (((hash >> 32) * bucket_count) >> 32) as u32;
        if self.holds_ngrams {
            for (bucket, &span) in buckets.iter_mut().zip(spans) {
                *bucket = to_bucket(hash_key::<NGRAM_LOADS>(text, span));
                visitor(*bucket as usize);
            }
        } else {
            for (bucket, &span) in buckets.iter_mut().zip(spans) {
                *bucket = to_bucket(hash_key::<WORD_LOADS>(text, span));
                visitor(*bucket as usize);
            }
        }
    }
}

/// Hashes the length of a key, and `LOADS` groups of bytes from its start to its end.
#[inline(always)]
fn hash_key<const LOADS: usize>(text: &[u8], [start, end]: Span) -> u64 {
    let (start, length) = (start as usize, (end - start) as usize);
    match text.get(start..start + length.max(LOAD_BYTES)) {
        Some(padded_key) => hash_padded_key::<LOADS>(padded_key, length),
        None => hash_key_at_end::<LOADS>(&text[start..start + length]),
    }
}

#[cold]
fn hash_key_at_end<const LOADS: usize>(key: &[u8]) -> u64 {
    let mut padded_key = [0; LOAD_BYTES];
    padded_key[..key.len()].copy_from_slice(key);
    hash_padded_key::<LOADS>(&padded_key, key.len())
}

#[inline(always)]
fn hash_padded_key<const LOADS: usize>(padded_key: &[u8], length: usize) -> u64 {
    let last_offset = padded_key.len() - LOAD_BYTES;
    let mut hash = (length as u64).wrapping_mul(MULTIPLIERS[NGRAM_LOADS]);
    for (index, multiplier) in MULTIPLIERS.into_iter().enumerate().take(LOADS) {
        let offset = (last_offset * index / (LOADS - 1)).min(last_offset);
        let bytes: u64 = bytemuck::pod_read_unaligned(&padded_key[offset..offset + LOAD_BYTES]);
        hash = hash.wrapping_add(u64::from_le(bytes).wrapping_mul(multiplier));
    }
    // The bytes after a short key affect only the high bits of the products.
    hash.wrapping_shl(8 * (padded_key.len() - length) as u32)
}

/// The number of occurrences in each bucket, which is an upper bound for each of its keys. A
/// counter saturates at `u32::MAX`.
pub type BucketCounters = Pages<u32>;

/// Adds the counters of all threads.
pub fn sum_counters(mut parts: Vec<BucketCounters>) -> Result<BucketCounters> {
    let mut sum = parts.pop().expect("a pass has at least one thread");
    let ranges: Vec<_> = sum.chunks_mut(SUM_RANGE_BUCKETS).map(std::sync::Mutex::new).collect();
    parallel::map(parts.len() + 1, &ranges, |index, range| {
        let mut range = parallel::lock(range);
        for part in &parts {
            for (total, counter) in range.iter_mut().zip(&part[index * SUM_RANGE_BUCKETS..]) {
                *total = total.saturating_add(*counter);
            }
        }
        Ok(())
    })?;
    drop(ranges);
    Ok(sum)
}

/// What identifies the keys that a pass has seen, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyChecksum {
    pub key_count: u64,
    bucket_sum: u64,
}

impl KeyChecksum {
    pub fn add(&mut self, other: Self) {
        self.key_count += other.key_count;
        self.bucket_sum = self.bucket_sum.wrapping_add(other.bucket_sum);
    }
}

/// One thread's stage that passes on the keys of the selected buckets.
pub struct BucketFilter<'a> {
    selected: &'a BucketSet,
    /// If present, every key is also added to its counter.
    pub counters: Option<BucketCounters>,
    pub checksum: KeyChecksum,
    buckets: Vec<u32>,
    spans: Vec<Span>,
    documents: Vec<DocumentId>,
}

impl<'a> BucketFilter<'a> {
    pub fn new(selected: &'a BucketSet, has_counters: bool) -> Result<Self> {
        let create_counters = || Pages::new_prefaulted(selected.bucket_count());
        Ok(Self {
            selected,
            counters: has_counters.then(create_counters).transpose()?,
            checksum: KeyChecksum::default(),
            buckets: Vec::new(),
            spans: Vec::new(),
            documents: Vec::new(),
        })
    }

    #[inline(always)]
    pub fn select_keys<'b>(&'b mut self, keys: KeyBatch<'b>, kernel: Kernel) -> KeyBatch<'b> {
        let key_count = keys.spans.len();
        if self.buckets.len() < key_count {
            self.buckets.resize(key_count, 0);
            self.spans.resize(key_count + GROUP, [0, 0]);
        }
        let selected = self.selected;
        let buckets = &mut self.buckets[..key_count];
        let counters = self.counters.as_deref_mut().unwrap_or_default();
        selected.find_buckets(keys.text, keys.spans, buckets, |bucket| {
            prefetch(&selected.blocks, bucket / BLOCK_BUCKETS);
            if !counters.is_empty() {
                prefetch(counters, bucket);
            }
        });
        let bucket_sum = buckets.iter().map(|&bucket| u64::from(bucket)).sum();
        self.checksum.add(KeyChecksum { key_count: key_count as u64, bucket_sum });

        if !counters.is_empty() {
            for &bucket in &*buckets {
                counters[bucket as usize] = counters[bucket as usize].saturating_add(1);
            }
        }

        let mut selected_count = 0;
        self.documents.clear();
        for (index, (spans, buckets)) in
            keys.spans.chunks(GROUP).zip(buckets.chunks(GROUP)).enumerate()
        {
            let mut bits = 0;
            for &bucket in buckets.iter().rev() {
                bits = bits << 1 | u64::from(selected.contains(bucket as usize));
            }
            let output = self.spans[selected_count..].first_chunk_mut();
            kernel.select_spans(spans, bits, output.expect("spans has a spare group"));
            selected_count += bits.count_ones() as usize;
            while bits != 0 && !keys.documents.is_empty() {
                self.documents.push(keys.documents[index * GROUP + bits.trailing_zeros() as usize]);
                bits &= bits - 1;
            }
        }
        KeyBatch {
            text: keys.text,
            spans: &self.spans[..selected_count],
            documents: &self.documents,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_keys_spread_over_the_buckets_whatever_follows_them() {
        for (holds_ngrams, prefix) in [(false, ""), (false, "user-"), (true, "one of the ")] {
            let mut set = BucketSet::new(1 << 16, holds_ngrams);
            let keys: Vec<_> = (0..2000).map(|number| format!("{prefix}{number}")).collect();
            keys[..1000].iter().for_each(|key| set.insert_key(key.as_bytes()));
            let mut filter = BucketFilter::new(&set, true).unwrap();
            let mut count_selected = |keys: &[String]| -> usize {
                let count_one = |key: &String| {
                    let text = format!(" {key} and other text");
                    let spans = &[[1, 1 + key.len() as u32]];
                    let keys = KeyBatch { text: text.as_bytes(), spans, documents: &[] };
                    filter.select_keys(keys, Kernel::Portable).spans.len()
                };
                keys.iter().map(count_one).sum()
            };
            assert_eq!(count_selected(&keys[..1000]), 1000);
            assert!(count_selected(&keys[1000..]) < 40);
            assert_eq!(filter.counters.unwrap().iter().sum::<u32>(), 2000);
        }
    }
}
