//! Sorted runs that are read together, as one sequence or by key range.

use std::cmp::Reverse;
use std::sync::Arc;

use super::cursor::Cursor;
use super::sorted_run::SortedRun;
use crate::error::Result;
use crate::key_range::KeyRange;

/// Blocks of each run in a thread's range: enough to amortize the half block that a cursor skips at
/// its start.
const BLOCKS_PER_RUN: usize = 6;
const MIN_BLOCKS_PER_RANGE: usize = 16;

/// A reader with its copy of the key range, and its nodes of the loser tree.
const CURSOR_BYTES_PER_RUN: usize = 1024;

#[derive(Clone, Default)]
pub struct SortedRuns {
    runs: Vec<Arc<SortedRun>>,
}

impl SortedRuns {
    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn push(&mut self, run: SortedRun) {
        self.runs.push(Arc::new(run));
    }

    pub fn include(&mut self, other: Self) {
        self.runs.extend(other.runs);
    }

    /// An upper bound on the bytes of one cursor: a block of each run, and the current word.
    pub fn get_cursor_memory(&self) -> usize {
        let longest_word = self.runs.iter().map(|run| run.max_block_bytes).max().unwrap_or(0);
        self.get_reader_memory() + longest_word + (self.runs.len() + 1) * CURSOR_BYTES_PER_RUN
    }

    /// The part of `get_cursor_memory` that merging runs reduces.
    pub fn get_reader_memory(&self) -> usize {
        self.runs.iter().map(|run| run.reader_bytes).sum()
    }

    /// Removes the smallest runs: at least two, and more while their readers fit in `max_bytes`.
    pub fn take_smallest(&mut self, max_bytes: usize) -> Self {
        self.runs.sort_by_key(|run| Reverse(run.get_samples().len()));
        let mut taken = Self::default();
        while let Some(run) = self.runs.pop_if(|run| {
            taken.len() < 2 || taken.get_reader_memory() + run.reader_bytes <= max_bytes
        }) {
            taken.runs.push(run);
        }
        taken
    }

    pub fn cursor(&self, range: &KeyRange, min_count: u64) -> Result<Cursor<'_>> {
        Cursor::new(&self.runs, range, min_count)
    }

    /// At most `max_count` ranges of about equal size that cover all keys.
    pub fn ranges(&self, max_count: usize) -> Vec<KeyRange> {
        KeyRange::default()
            .split_by_samples(self.runs.iter().flat_map(|run| run.get_samples()), max_count)
    }

    /// Ranges that are small enough to balance the threads' load.
    pub fn split_for_threads(&self) -> Vec<KeyRange> {
        let blocks: usize = self.runs.iter().map(|run| run.get_samples().len()).sum();
        let blocks_per_range = (BLOCKS_PER_RUN * self.runs.len()).max(MIN_BLOCKS_PER_RANGE);
        self.ranges(blocks / blocks_per_range)
    }
}
