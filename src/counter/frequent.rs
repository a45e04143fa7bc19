//! Counts only frequent keys as text, for `min_count` and for the top `n`.
//!
//! A pass adds every key to the counter of its hash bucket, which is an upper bound for each key in
//! that bucket. Only the keys of selected buckets are counted as text. The result is exact down to
//! any count that no other bucket reaches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::selection::KeySelection;
use crate::counts::{BucketCounters, BucketSet, Budget, Counts, KeyChecksum, sum_counters};
use crate::error::Result;
use crate::input::splits::Split;

/// For a larger `n`, the last count is rarely above the counters' noise.
pub const MAX_TOP: usize = 100_000;

/// One pass is used for an input of fewer splits' worth of bytes.
const MIN_SPLITS: u64 = 2;

/// The sample is the input divided by this, within a range of chunks.
const SAMPLE_DIVISOR: u64 = 128;
const MIN_SAMPLE_CHUNKS: u64 = 2;
const MAX_SAMPLE_CHUNKS: u64 = 32;

/// As in English prose.
const BYTES_PER_WORD: u64 = 6;

/// This many counters fit in the second-level cache.
const MIN_BUCKETS: usize = 1 << 16;

/// The threshold is about this many times the mean of the counters.
const THRESHOLD_TO_MEAN: u64 = 4;

/// The same for a threshold that is extrapolated from the sample, whose repeats are often local.
const SAMPLED_THRESHOLD_TO_MEAN: u64 = 64;

/// A lower count in the sample does not predict a key's rank.
const MIN_RELIABLE_SAMPLE_COUNT: u64 = 32;

/// The `n`th count that the counters are sized for if the sample does not predict it.
const ASSUMED_THRESHOLD: u64 = 12;

/// The first pass selects the keys that have the sample's `n`th count divided by this.
const CANDIDATE_DIVISOR: u64 = 8;

/// The percentages of the sample's occurrences that must be keys that occur once in it. Below them,
/// the hash tables stay small, and one pass is faster. The top `n` often needs no second pass.
const MIN_UNIQUE_PERCENT_FOR_MIN_COUNT: u64 = 50;
const MIN_UNIQUE_PERCENT_FOR_TOP: u64 = 10;

/// A low `min_count` discards fewer keys and needs more counters, so each count below 10 raises the
/// required percentage by this.
const UNIQUE_PERCENT_PER_COUNT: u64 = 5;

/// So do word options, which each pass applies again.
const UNIQUE_PERCENT_FOR_NORMALIZATION: u64 = 10;

/// A filter that passes a higher percentage of the occurrences costs more than it saves.
const MAX_SELECTED_PERCENT: u64 = 75;

pub struct FrequentKeyPlan<'a> {
    pub budget: &'a Budget,
    pub holds_ngrams: bool,
    pub normalizes_words: bool,
    /// The counts of a small part of the input.
    pub sample: Counts,
    pub estimated_key_count: u64,
    /// Reads the whole input once.
    pub count_pass: &'a dyn Fn(&KeySelection) -> Result<Counts>,
}

/// The result of the first pass.
struct UpperBounds {
    buckets: BucketSet,
    counters: BucketCounters,
    checksum: KeyChecksum,
}

/// Its methods return `None` if the input should be counted in one pass instead.
impl FrequentKeyPlan<'_> {
    /// The result has every key that occurs at least `min_count` times.
    pub fn count_at_least(&self, min_count: u64) -> Result<Option<Counts>> {
        let required_percent = MIN_UNIQUE_PERCENT_FOR_MIN_COUNT
            + UNIQUE_PERCENT_PER_COUNT * 10u64.saturating_sub(min_count)
            + UNIQUE_PERCENT_FOR_NORMALIZATION * u64::from(self.normalizes_words);
        if self.get_unique_percent()? < required_percent {
            return Ok(None);
        }
        let bucket_count = self.estimated_key_count * THRESHOLD_TO_MEAN / min_count;
        let Some(buckets) = self.create_buckets(bucket_count) else { return Ok(None) };
        let (_, mut bounds) = self.run_first_pass(buckets)?;
        self.run_later_pass(&mut bounds, min_count)
    }

    /// The result's `min_count` is at most the `n`th highest count.
    pub fn count_top(&self, n: usize) -> Result<Option<Counts>> {
        if self.get_unique_percent()? < MIN_UNIQUE_PERCENT_FOR_TOP {
            return Ok(None);
        }
        let sample_nth_count = find_nth_count(&self.sample, n)?;
        // Such words are usually IDs, which all tie. N-grams may repeat only far apart.
        if sample_nth_count < 2 && !self.holds_ngrams {
            return Ok(None);
        }
        let Some(buckets) = self.select_candidates(sample_nth_count)? else { return Ok(None) };
        let (mut counts, mut bounds) = self.run_first_pass(buckets)?;
        let mut estimate = None;
        loop {
            // The `n`th count of all keys is at least that of the selected keys.
            let nth_count = find_nth_count(&counts, n)?;
            if bounds.buckets.covers(&bounds.counters, saturate(nth_count)) {
                let mut input = counts.input().clone();
                input.total_words = Some(bounds.checksum.key_count);
                return Ok(Some(counts.with_min_count(nth_count).with_input(input)));
            }
            // The estimate is tried once. With `nth_count` as the threshold, a pass cannot fail.
            let threshold = match estimate {
                None => nth_count.max(*estimate.insert(estimate_threshold(&bounds, n))),
                Some(_) => nth_count,
            };
            drop(counts);
            let Some(more_counts) = self.run_later_pass(&mut bounds, threshold)? else {
                return Ok(None);
            };
            counts = more_counts;
        }
    }

    fn get_unique_percent(&self) -> Result<u64> {
        let totals = self.sample.totals()?;
        let repeated = self.sample.clone().with_min_count(2).totals()?;
        let percent = 100 * (totals.distinct - repeated.distinct) / totals.words.max(1);
        tracing::debug!(key_count = totals.words, unique_percent = percent, "sampled the input");
        Ok(percent)
    }

    /// Selects the keys that may be among the top `n`, given the sample's `nth_count`.
    fn select_candidates(&self, nth_count: u64) -> Result<Option<BucketSet>> {
        let bucket_count = if nth_count >= MIN_RELIABLE_SAMPLE_COUNT {
            self.sample.totals()?.words * SAMPLED_THRESHOLD_TO_MEAN / nth_count
        } else {
            self.estimated_key_count * THRESHOLD_TO_MEAN / ASSUMED_THRESHOLD
        };
        let Some(mut buckets) = self.create_buckets(bucket_count) else { return Ok(None) };
        let candidates = self.sample.clone().with_min_count((nth_count / CANDIDATE_DIVISOR).max(2));
        let mut cursor = candidates.cursor()?;
        while let Some((key, _)) = cursor.next_entry()? {
            buckets.insert_key(key);
        }
        Ok(Some(buckets))
    }

    /// Half of a thread's memory is for its counters. `None` if that allows far too few.
    fn create_buckets(&self, ideal_count: u64) -> Option<BucketSet> {
        let max_count = self.budget.aggregator_bytes / 2 / size_of::<u32>();
        let bucket_count = (ideal_count as usize).max(MIN_BUCKETS).min(max_count);
        (bucket_count as u64 >= ideal_count / 2)
            .then(|| BucketSet::new(bucket_count, self.holds_ngrams))
    }

    fn run_first_pass(&self, buckets: BucketSet) -> Result<(Counts, UpperBounds)> {
        tracing::info!(bucket_count = buckets.bucket_count(), "counting hash buckets");
        let selection = self.create_selection(&buckets).with_counters();
        let counts = (self.count_pass)(&selection)?;
        let results = selection.take_results();
        let counters = sum_counters(results.counters)?;
        Ok((counts, UpperBounds { buckets, counters, checksum: results.checksum }))
    }

    fn run_later_pass(&self, bounds: &mut UpperBounds, threshold: u64) -> Result<Option<Counts>> {
        let selected_count = bounds.buckets.select_from(&bounds.counters, saturate(threshold));
        let selected_percent = 100 * selected_count / bounds.checksum.key_count.max(1);
        if threshold < 2 || selected_percent > MAX_SELECTED_PERCENT {
            return Ok(None);
        }
        tracing::info!(threshold, selected_percent, "counting the keys of frequent buckets");
        let selection = self.create_selection(&bounds.buckets);
        let counts = (self.count_pass)(&selection)?;
        // A rewritten file is a read error. This also guards against one that is only appended to.
        Ok((selection.take_results().checksum == bounds.checksum).then_some(counts))
    }

    fn create_selection<'a>(&self, buckets: &'a BucketSet) -> KeySelection<'a> {
        KeySelection::new(buckets, self.budget.aggregator_bytes / 2)
    }
}

/// Returns evenly spaced splits whose first chunks are the sample, or `None` if the input is small
/// or cannot be read again cheaply.
pub fn choose_sample(splits: &[Split], budget: &Budget) -> Option<Vec<Split>> {
    let sizes = || splits.iter().filter_map(Split::size);
    let total_bytes: u64 = sizes().sum();
    if total_bytes < MIN_SPLITS * budget.split_bytes
        || !splits.iter().all(Split::is_cheap_to_reread)
    {
        return None;
    }
    let chunk_bytes = budget.chunk_bytes as u64;
    let sample_bytes = (total_bytes / SAMPLE_DIVISOR)
        .clamp(MIN_SAMPLE_CHUNKS * chunk_bytes, MAX_SAMPLE_CHUNKS * chunk_bytes);
    let first_chunk_bytes: u64 = sizes().map(|size| size.min(chunk_bytes)).sum();
    let step = (first_chunk_bytes / sample_bytes).max(1) as usize;
    Some(splits.iter().skip(step / 2).step_by(step).cloned().collect())
}

pub fn estimate_word_count(splits: &[Split]) -> u64 {
    splits.iter().map(Split::estimate_text_size).sum::<u64>() / BYTES_PER_WORD
}

/// A count slightly below the `n`th, given that a counter also has other keys' occurrences.
fn estimate_threshold(bounds: &UpperBounds, n: usize) -> u64 {
    let mut highest = HighestValues::new(n + n / 4 + 8);
    bounds.counters.iter().for_each(|&counter| highest.offer(counter.into()));
    let mean = bounds.checksum.key_count / bounds.counters.len() as u64;
    highest.lowest.saturating_sub(mean + 2 * (mean + 1).isqrt())
}

/// Returns 0 if there are fewer than `n` keys.
fn find_nth_count(counts: &Counts, n: usize) -> Result<u64> {
    let mut highest = HighestValues::new(n);
    let mut cursor = counts.cursor()?;
    while let Some((_, count)) = cursor.next_entry()? {
        highest.offer(count.occurrences);
    }
    Ok(highest.lowest)
}

fn saturate(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// The `n` highest values so far, padded with zeros.
struct HighestValues {
    heap: BinaryHeap<Reverse<u64>>,
    lowest: u64,
}

impl HighestValues {
    fn new(n: usize) -> Self {
        Self { heap: vec![Reverse(0); n].into(), lowest: 0 }
    }

    #[inline]
    fn offer(&mut self, value: u64) {
        if value > self.lowest {
            self.heap.push(Reverse(value));
            self.heap.pop();
            self.lowest = self.heap.peek().map_or(u64::MAX, |lowest| lowest.0);
        }
    }
}
