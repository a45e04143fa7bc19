//! Samples of the input, and the plans that are chosen from them.

use super::config::Counter;
use super::frequent::{self, FrequentKeyPlan};
use super::selection::KeySelection;
use crate::counts::{Budget, Counts, CountsBuilder, Provenance};
use crate::error::{Error, Result};
use crate::input::splits::Split;
use crate::input::{ChunkScheduler, InputFormat};
use crate::parallel;

/// Blocks this small give a sample enough keys to choose range boundaries.
const SAMPLE_BLOCK_SIZE: usize = 64;

impl Counter {
    /// Counts the first chunk of each split, in blocks small enough to choose range boundaries.
    pub(crate) fn sample_splits(&self, splits: &[Split]) -> Result<Counts> {
        self.count_first_chunks(
            splits,
            &Budget { block_bytes: SAMPLE_BLOCK_SIZE, ..self.budget.clone() },
        )
    }

    /// Returns `None` unless the query discards rare keys, and more passes are likely to be faster.
    pub(super) fn count_frequent(
        &self,
        splits: &[Split],
        top: Option<usize>,
        count_pass: &dyn Fn(&KeySelection) -> Result<Counts>,
    ) -> Result<Option<Counts>> {
        let min_count = self.options.min_count;
        let top = top.filter(|n| (1..=frequent::MAX_TOP).contains(n));
        let holds_ngrams = self.rules.ngram_unit.is_some();
        // One pass applies the word options only to distinct tokens, which a filter cannot.
        let is_applicable = (holds_ngrams || !self.rules.changes_tokens())
            && self.options.format != InputFormat::Counts
            && self.options.group_by.is_none()
            && self.rules.vocabulary.is_none();
        if !is_applicable || (min_count < 2 && top.is_none()) {
            return Ok(None);
        }
        let Some(sample) = frequent::choose_sample(splits, &self.budget) else { return Ok(None) };
        // An error recurs in the single pass, which reports the first in input order.
        let Ok(sample) = self.count_first_chunks(&sample, &self.budget) else { return Ok(None) };
        let estimated_key_count =
            frequent::estimate_word_count(splits) * self.rules.ngram_sizes.len() as u64;
        let plan = FrequentKeyPlan {
            budget: &self.budget,
            holds_ngrams,
            normalizes_words: self.rules.changes_tokens(),
            sample,
            estimated_key_count,
            count_pass,
        };
        match top {
            Some(n) if min_count < 2 => plan.count_top(n),
            _ => plan.count_at_least(min_count),
        }
    }

    fn count_first_chunks(&self, splits: &[Split], budget: &Budget) -> Result<Counts> {
        let builder = CountsBuilder::with_budget(budget, false);
        let context = self.create_read_context();
        let pass = self.create_task_pass();
        let splits_per_thread = splits.len().div_ceil(budget.threads).max(1);
        let parts: Vec<_> = splits.chunks(splits_per_thread).collect();
        parallel::map(budget.threads, &parts, |_, splits| {
            let mut worker = self.create_worker(&builder, &context, &pass)?;
            for split in splits.chunks(1) {
                let scheduler = ChunkScheduler::new(split, None, &context);
                scheduler
                    .consume_chunks(|chunk| worker.count_chunk(chunk).and(Err(Error::Cancelled)));
                match scheduler.finish() {
                    Ok(()) | Err(Error::Cancelled) => self.progress.check_cancelled()?,
                    Err(error) => return Err(error),
                }
            }
            worker.finish()
        })?;
        context.finish()?;
        builder.finish(Provenance::default())
    }
}
