//! One pass over the splits, on every thread.

use super::config::Counter;
use super::groups;
use super::list_set::ListSet;
use super::lists::ListWorker;
use super::selection::KeySelection;
use super::text::TextWorker;
use super::worker::CountWorker;
use crate::counts::{Counts, CountsBuilder, WithDocuments};
use crate::error::Result;
use crate::input::splits::Split;
use crate::input::{ChunkScheduler, InputFormat, InputStats, ReadContext, Reader};
use crate::parallel;
use crate::progress::Phase;

/// Starting a thread and its tables takes longer than counting this many bytes.
const SINGLE_THREAD_INPUT_SIZE: u64 = 4096;

/// The state of one pass over the splits.
pub struct Pass<'a> {
    /// The statistics of the listing.
    pub stats: InputStats,
    pub lists: ListSet,
    pub selection: Option<&'a KeySelection<'a>>,
    pub vocabulary_selection: Option<KeySelection<'a>>,
}

impl Counter {
    pub(super) fn create_pass(&self, stats: InputStats) -> Pass<'_> {
        let vocabulary = self.vocabulary_filter.as_deref();
        Pass {
            stats,
            lists: ListSet::new(self.provenance()),
            selection: None,
            vocabulary_selection: vocabulary.map(|it| it.create_selection(&self.budget)),
        }
    }

    pub(super) fn create_task_pass(&self) -> Pass<'_> {
        let lists = ListSet::for_cluster_task(self.provenance());
        Pass { lists, ..self.create_pass(InputStats::default()) }
    }

    pub(super) fn count_splits(
        &self,
        splits: &[Split],
        supplied: Option<Reader>,
        pass: Pass,
    ) -> Result<Counts> {
        let may_have_documents =
            self.options.has_documents() || self.options.format == InputFormat::Counts;
        let builder = CountsBuilder::with_budget(&self.budget, may_have_documents);
        let context = self.create_read_context();
        let scheduler =
            ChunkScheduler::new(splits, supplied.map(|reader| reader as Reader), &context);
        let is_tiny = splits.len() == 1
            && scheduler.total_size.is_some_and(|size| size < SINGLE_THREAD_INPUT_SIZE);
        let threads = if is_tiny { 1 } else { self.budget.threads };
        self.progress.begin_phase(Phase::Counting, scheduler.total_size);

        let finished = parallel::run_on_threads(threads, || {
            let mut worker = self.create_worker(&builder, &context, &pass)?;
            if scheduler.consume_chunks(|chunk| worker.count_chunk(chunk)) {
                worker.finish()
            } else {
                Ok(())
            }
        });
        self.map_cancellation(scheduler.finish())?;
        finished?;
        let Pass { mut stats, lists, .. } = pass;
        // A cluster task, which lists no files, may have only files that lack the field.
        if stats.files > 0 {
            context.validate_field_found()?;
        }
        stats.merge_read_stats(&context.finish()?);
        groups::validate_group_count(stats.groups.len())?;
        stats.bytes_spilled = self.budget.scratch.get_spilled_bytes();
        self.progress.begin_phase(Phase::Idle, None);

        let provenance = lists.finish(&mut stats);
        Ok(builder.finish(provenance)?.with_input(stats))
    }

    pub(super) fn create_worker<'a>(
        &'a self,
        builder: &CountsBuilder,
        context: &'a ReadContext,
        pass: &'a Pass,
    ) -> Result<Box<dyn CountWorker + 'a>> {
        let selection = pass.selection.or(pass.vocabulary_selection.as_ref());
        Ok(if self.options.format == InputFormat::Counts {
            Box::new(ListWorker::new(builder, context, &pass.lists))
        } else if self.options.document_frequency {
            Box::new(TextWorker::<WithDocuments>::new(builder, context, self.kernel, selection)?)
        } else {
            Box::new(TextWorker::<u64>::new(builder, context, self.kernel, selection)?)
        })
    }

    /// A cancelled read fails with an I/O error, which this replaces with `Error::Cancelled`.
    pub(super) fn map_cancellation<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.progress.check_cancelled().err().unwrap_or(error))
    }
}
