//! Collects sorted runs from any number of threads, and merges them by level.

use std::sync::{Arc, Mutex};

use super::budget::{Budget, Resources};
use super::count::{Count, Provenance};
use super::run_set::SortedRuns;
use super::sorted_counts::Counts;
use super::sorted_run::{RunWriter, SortedRun};
use crate::error::Result;
use crate::parallel::{self, lock};
use crate::scratch::Spool;

/// Builds a [`Counts`]. Clones add to the same counts.
#[derive(Clone)]
pub struct CountsBuilder {
    budget: Budget,
    has_documents: bool,
    state: Arc<Mutex<RunLevels>>,
    /// Held by the one merge that may use every thread.
    parallel_merge: Arc<Mutex<()>>,
}

struct RunLevels {
    levels: Vec<SortedRuns>,
    /// Runs that will be merged together share a file, which limits the open files.
    spool: Arc<Spool>,
}

impl CountsBuilder {
    pub fn new(resources: &Resources, has_documents: bool) -> Result<Self> {
        Ok(Self::with_budget(&Budget::new(resources)?, has_documents))
    }

    /// A builder for counts of the same kind as `counts`, within the same budget.
    pub fn sharing_budget(counts: &Counts) -> Self {
        Self::with_budget(counts.budget(), counts.has_documents())
    }

    pub fn with_budget(budget: &Budget, has_documents: bool) -> Self {
        let state = RunLevels { levels: Vec::new(), spool: Arc::new(Spool::new(&budget.scratch)) };
        Self {
            budget: budget.clone(),
            has_documents,
            state: Arc::new(Mutex::new(state)),
            parallel_merge: Arc::default(),
        }
    }

    pub fn create_part_writer(&self) -> SortedPartWriter {
        SortedPartWriter { builder: self.clone(), run: self.start_run(), last_word: Vec::new() }
    }

    /// Takes the runs of every writer that has finished.
    pub fn finish(self, provenance: Provenance) -> Result<Counts> {
        let mut runs = SortedRuns::default();
        for level in lock(&self.state).levels.drain(..) {
            runs.include(level);
        }
        // Reading holds a block of every run, and may use what the hash tables have freed.
        let max_bytes = self.budget.get_merge_memory().saturating_mul(2);
        while runs.len() > 1 && runs.get_reader_memory() > max_bytes {
            let merged = self.merge(&runs.take_smallest(max_bytes))?;
            runs.push(merged);
        }
        Ok(Counts::new(runs, self.budget, provenance))
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn start_run(&self) -> RunWriter {
        let spool = lock(&self.state).spool.clone();
        RunWriter::new(spool, self.budget.block_bytes, self.has_documents)
    }

    pub fn add_run(&self, writer: RunWriter) -> Result<()> {
        self.add_finished_run(writer.finish()?)
    }

    pub(super) fn add_finished_run(&self, mut run: SortedRun) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        let mut level = 0;
        while let Some(full_level) = self.push_to_level(run, level) {
            run = self.merge(&full_level)?;
            level += 1;
        }
        Ok(())
    }

    /// Returns the runs of `level` if it is now full, so that they are merged without the lock.
    fn push_to_level(&self, run: SortedRun, level: usize) -> Option<SortedRuns> {
        let mut state = lock(&self.state);
        if state.levels.len() <= level {
            state.levels.resize_with(level + 1, SortedRuns::default);
        }
        state.levels[level].push(run);
        let runs = &state.levels[level];
        if runs.len() < self.budget.fan_in && !self.has_large_blocks(runs) {
            return None;
        }
        state.spool = Arc::new(Spool::new(&self.budget.scratch));
        Some(std::mem::take(&mut state.levels[level]))
    }

    /// Whether a merge of `runs` takes all the memory that a thread has for merging.
    fn has_large_blocks(&self, runs: &SortedRuns) -> bool {
        runs.len() > 1 && runs.get_reader_memory() >= self.budget.get_merge_memory()
    }

    fn merge(&self, runs: &SortedRuns) -> Result<SortedRun> {
        let parallel_merge = self.parallel_merge.try_lock();
        let is_parallel = parallel_merge.is_ok() && !self.has_large_blocks(runs);
        let threads = if is_parallel { self.budget.threads } else { 1 };
        tracing::debug!(run_count = runs.len(), threads, "merging sorted runs");
        let spool = Arc::new(Spool::new(&self.budget.scratch));
        let pieces = parallel::map(threads, &runs.split_for_threads(), |_, range| {
            let mut piece =
                RunWriter::new(spool.clone(), self.budget.block_bytes, self.has_documents);
            runs.cursor(range, 0)?.for_each(|word, count| piece.push(word, count))?;
            piece.finish()
        })?;
        Ok(SortedRun::concat(pieces))
    }
}

/// Adds one thread's words to a builder, if they are mostly in byte order.
pub struct SortedPartWriter {
    builder: CountsBuilder,
    run: RunWriter,
    last_word: Vec<u8>,
}

impl SortedPartWriter {
    /// A `word` that does not sort after the previous one starts a new run. It must not contain the
    /// byte 0xFF, which UTF-8 never does.
    #[inline]
    pub fn push(&mut self, word: &[u8], count: Count) -> Result<()> {
        if !self.is_in_order(word) {
            let finished_run = std::mem::replace(&mut self.run, self.builder.start_run());
            self.builder.add_run(finished_run)?;
        }
        self.append(word, count)
    }

    #[inline]
    pub(super) fn is_in_order(&self, word: &[u8]) -> bool {
        *word > *self.last_word
    }

    /// `word` must satisfy `is_in_order`.
    #[inline]
    pub(super) fn append(&mut self, word: &[u8], count: Count) -> Result<()> {
        word.clone_into(&mut self.last_word);
        self.run.push(word.into(), count)
    }

    pub fn finish(self) -> Result<()> {
        self.builder.add_run(self.run)
    }
}
