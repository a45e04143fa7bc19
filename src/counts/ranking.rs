//! Orders words by descending count, with ties in byte order. Each group is ranked apart.

use std::sync::Mutex;

use super::builder::CountsBuilder;
use super::count::{Count, Totals};
use super::sorted_counts::Counts;
use super::sorted_run::{RunWriter, SortedRun};
use super::sorter::Sorter;
use super::top_k::{TopK, outranks};
use crate::error::Result;
use crate::group::{SEPARATOR, split_key};
use crate::key_range::KeyRange;
use crate::parallel::lock;
use crate::words::padded::{PADDING, Padded};

/// The most frequent words of a set of counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Top {
    /// By descending count, with ties in byte order. Grouped counts are first in order of group.
    pub words: Vec<(String, Count)>,
    /// The totals of all words, not only of `words`.
    pub totals: Totals,
}

/// For a larger `n`, an external sort is faster than a heap that all threads share.
const MAX_HEAP_ENTRIES: usize = 1 << 16;

impl Counts {
    /// The `n` most frequent words, of each group if the counts are grouped. They are held in
    /// memory, outside the budget; [`write_top`](Self::write_top) stays within it.
    pub fn top(&self, n: usize) -> Result<Top> {
        if !self.is_grouped() {
            return Ok(self.select_top(n, usize::MAX)?.expect("no heap exceeds usize::MAX bytes"));
        }
        let mut words = Vec::new();
        let totals = self.visit_top(n, |key, count| {
            words.push((String::from_utf8_lossy(key).into(), count));
            Ok(())
        })?;
        Ok(Top { words, totals })
    }

    /// Calls `visitor` with the words of [`top`](Self::top) in order, within the memory budget.
    /// Returns the totals of all words.
    #[doc(hidden)]
    pub fn visit_top(
        &self,
        n: usize,
        mut visitor: impl FnMut(&[u8], Count) -> Result<()>,
    ) -> Result<Totals> {
        let fits_heap = n <= MAX_HEAP_ENTRIES;
        if fits_heap && self.is_grouped() {
            let (ranking, totals) = Ranking::from_top_candidates(self, n)?;
            ranking.visit_first(n, visitor)?;
            return Ok(totals);
        }
        if fits_heap && let Some(top) = self.select_top(n, self.get_spare_memory() / 2)? {
            top.words.iter().try_for_each(|(word, count)| visitor(word.as_bytes(), *count))?;
            return Ok(top.totals);
        }
        Ranking::from_counts(self)?.visit_first(n, visitor)?;
        self.totals()
    }

    /// Returns `None` if the heap would exceed `max_bytes`.
    fn select_top(&self, n: usize, max_bytes: usize) -> Result<Option<Top>> {
        // `None` once it has exceeded `max_bytes`.
        let shared_heap = Mutex::new(Some(TopK::new(n)));
        let range_totals = self.map_ranges(|range| {
            let mut totals = Totals::default();
            // A copy of the heap's worst entry, which rejects most words without the lock.
            let mut threshold: Option<(Vec<u8>, Count)> = None;
            self.for_each_in(range, |word, count| {
                totals.add(count.occurrences);
                if let Some((worst_word, worst_count)) = &threshold
                    && outranks((worst_word, *worst_count), (&word, count))
                {
                    return Ok(());
                }
                let mut guard = lock(&shared_heap);
                if let Some(heap) = &mut *guard {
                    heap.offer(&word, count);
                    threshold = heap.get_worst().map(|(word, count)| (word.to_vec(), count));
                }
                guard.take_if(|heap| heap.get_memory_bytes() > max_bytes);
                Ok(())
            })?;
            Ok(totals)
        })?;
        let totals = range_totals.into_iter().sum();
        let heap = lock(&shared_heap).take();
        Ok(heap.map(|heap| Top { words: heap.into_sorted(), totals }))
    }
}

/// Words by descending count within each group, sorted within the memory budget.
pub struct Ranking {
    /// Each key has a rank before its word. The rank sorts before that of any lower count.
    pub keyed: Counts,
}

/// Digits of a rank have this many bits, which keeps 0xFF out of keys.
const DIGIT_BITS: u32 = 7;
const MAX_DIGIT: u8 = (1 << DIGIT_BITS) - 1;

/// Nearly all words have a lower count than this. They arrive in byte order, so one bucket for each
/// count sorts them.
const BUCKET_COUNT: usize = 64;

/// The buckets of grouped counts interleave, so each is one more run to merge.
const GROUPED_BUCKET_COUNT: usize = 8;

impl Ranking {
    pub fn from_counts(counts: &Counts) -> Result<Self> {
        let bucket_count = if counts.is_grouped() { GROUPED_BUCKET_COUNT } else { BUCKET_COUNT };
        let builder = CountsBuilder::sharing_budget(counts);
        // These runs are rarely merged, so they can all share one file.
        let unmerged = CountsBuilder::sharing_budget(counts);
        let mut ranges = counts.map_ranges(|range| {
            let buckets = (0..bucket_count).map(|_| unmerged.start_run()).collect();
            partition_by_count(counts, range, buckets, Sorter::new(&builder))
        })?;
        let concat_last_buckets =
            |_| SortedRun::concat(ranges.iter_mut().filter_map(Vec::pop).collect());
        let buckets: Vec<_> = (0..bucket_count).map(concat_last_buckets).collect();
        let runs = if counts.is_grouped() { buckets } else { vec![SortedRun::concat(buckets)] };
        runs.into_iter().try_for_each(|run| builder.add_finished_run(run))?;
        Ok(Self { keyed: builder.finish(counts.provenance().clone())? })
    }

    /// Ranks a superset of the `n` most frequent words of each group. Also returns the totals of
    /// all words.
    fn from_top_candidates(counts: &Counts, n: usize) -> Result<(Self, Totals)> {
        let builder = CountsBuilder::sharing_budget(counts);
        let range_totals = counts
            .map_ranges(|range| select_candidates(counts, range, n, Sorter::new(&builder)))?;
        let keyed = builder.finish(counts.provenance().clone())?;
        Ok((Self { keyed }, range_totals.into_iter().sum()))
    }

    /// Calls `visitor` with the first `n` entries of each group, without their ranks.
    fn visit_first(
        &self,
        n: usize,
        mut visitor: impl FnMut(&[u8], Count) -> Result<()>,
    ) -> Result<()> {
        let is_grouped = self.keyed.is_grouped();
        let mut cursor = self.keyed.cursor()?;
        let mut buffer = Vec::new();
        let mut current_prefix = Vec::new();
        let mut remaining_count = n;
        while (is_grouped || remaining_count > 0)
            && let Some((key, count)) = cursor.next_entry()?
        {
            let prefix = &key[..get_prefix_length(key, is_grouped)];
            if prefix != current_prefix {
                prefix.clone_into(&mut current_prefix);
                remaining_count = n;
            }
            if remaining_count > 0 {
                remaining_count -= 1;
                visitor(&Self::strip_rank(key.into(), is_grouped, &mut buffer), count)?;
            }
        }
        Ok(())
    }

    /// One of the keys without its rank. Only a grouped key is copied to `buffer`.
    #[inline(always)]
    pub fn strip_rank<'a>(
        key: Padded<'a>,
        is_grouped: bool,
        buffer: &'a mut Vec<u8>,
    ) -> Padded<'a> {
        let prefix_length = get_prefix_length(&key, is_grouped);
        let digit_count = MAX_DIGIT - key[prefix_length];
        let word = key.skip_bytes(prefix_length + 1 + usize::from(digit_count));
        if !is_grouped {
            return word;
        }
        buffer.clear();
        key.truncate(prefix_length).append_to(buffer);
        word.append_to(buffer);
        pad_key(buffer)
    }
}

/// The length of the group name and its separator in `key`.
#[inline(always)]
fn get_prefix_length(key: &[u8], is_grouped: bool) -> usize {
    if is_grouped { split_key(key).0.len() + size_of_val(&SEPARATOR) } else { 0 }
}

#[inline(always)]
fn pad_key(buffer: &mut Vec<u8>) -> Padded<'_> {
    let length = buffer.len();
    buffer.extend([0; PADDING]);
    Padded::new(buffer, length)
}

/// Returns `key` with the rank of `count` before its word, in `buffer`.
#[inline(always)]
fn insert_rank<'a>(
    key: Padded,
    count: Count,
    is_grouped: bool,
    buffer: &'a mut Vec<u8>,
) -> Padded<'a> {
    let prefix_length = get_prefix_length(&key, is_grouped);
    buffer.clear();
    if is_grouped {
        key.truncate(prefix_length).append_to(buffer);
    }
    append_rank(buffer, count.occurrences);
    key.skip_bytes(prefix_length).append_to(buffer);
    pad_key(buffer)
}

/// Adds each word of `range` to the bucket for its count if there is one, or else to `sorter`.
fn partition_by_count(
    counts: &Counts,
    range: &KeyRange,
    mut buckets: Vec<RunWriter>,
    mut sorter: Sorter,
) -> Result<Vec<SortedRun>> {
    let is_grouped = counts.is_grouped();
    let mut buffer = Vec::new();
    counts.for_each_in(range, |key, count| {
        let key = insert_rank(key, count, is_grouped, &mut buffer);
        match usize::try_from(count.occurrences).ok().and_then(|it| buckets.get_mut(it)) {
            Some(run) => run.push(key, count),
            None => sorter.push(&key, count),
        }
    })?;
    sorter.finish()?;
    buckets.into_iter().map(RunWriter::finish).collect()
}

/// Adds at least the `n` most frequent words of each group in `range` to `sorter`, with their
/// ranks. Returns the totals of the range.
fn select_candidates(
    counts: &Counts,
    range: &KeyRange,
    n: usize,
    mut sorter: Sorter,
) -> Result<Totals> {
    // The sorter and the cursor have the rest.
    let max_heap_bytes = counts.get_spare_memory_per_thread() / 8;
    let mut buffer = Vec::new();
    let mut drain_heap = |heap: &mut TopK| {
        let entries = std::mem::replace(heap, TopK::new(n)).into_sorted();
        entries.into_iter().try_for_each(|(key, count)| {
            sorter.push(&insert_rank(key.as_bytes().into(), count, true, &mut buffer), count)
        })
    };
    let mut heap = TopK::new(n);
    let mut totals = Totals::default();
    let mut prefix = vec![SEPARATOR];
    counts.for_each_in(range, |key, count| {
        totals.add(count.occurrences);
        if !key.starts_with(&prefix) || heap.get_memory_bytes() > max_heap_bytes {
            drain_heap(&mut heap)?;
            key[..get_prefix_length(&key, true)].clone_into(&mut prefix);
        }
        heap.offer(&key, count);
        Ok(())
    })?;
    drain_heap(&mut heap)?;
    sorter.finish()?;
    Ok(totals)
}

/// Appends the number of digits and then the digits, each subtracted from `MAX_DIGIT`.
fn append_rank(key: &mut Vec<u8>, occurrences: u64) {
    let digit_count = (u64::BITS - occurrences.leading_zeros()).div_ceil(DIGIT_BITS);
    key.push(MAX_DIGIT - digit_count as u8);
    for digit_index in (0..digit_count).rev() {
        let digit = (occurrences >> (digit_index * DIGIT_BITS)) as u8 & MAX_DIGIT;
        key.push(MAX_DIGIT - digit);
    }
}
