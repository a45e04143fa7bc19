//! The map phase: lists the inputs and counts them on every core.

mod config;
#[cfg(test)]
mod csv_tests;
mod frequent;
mod groups;
mod keys;
mod list_set;
mod lists;
mod options;
mod pass;
mod sampling;
mod selection;
mod sink;
#[cfg(test)]
mod tests;
mod text;
mod worker;

use std::io::Read;
use std::path::PathBuf;

use crate::counts::{Count, Counts, Sorter};
use crate::error::{Error, InputProblem, Result, quote};
use crate::input::splits::Split;
use crate::input::{self, Filter, InputStats, Inputs, RemoteAccess, Source};
use crate::progress::DEFAULT_TIMEOUT;
use crate::words::{MAX_WORD_BYTES, is_valid_key};
pub use config::Counter;
pub use options::CountOptions;
use pass::Pass;
use selection::KeySelection;

/// A remote split costs a request, so it is this many times the size of a local one.
const REMOTE_SPLIT_FACTOR: u64 = 8;

impl Counter {
    /// Finds the files that paths, directories, globs and URLs name. `-` is standard input.
    ///
    /// # Errors
    /// [`Error::Input`] if one is missing or cannot be opened.
    pub fn list(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Result<Inputs> {
        self.list_with(input::list_inputs, paths)
    }

    /// As [`list`](Self::list) without opening any file, for `Table::select_new_files`.
    pub fn list_metadata(
        &self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<Inputs> {
        self.list_with(Inputs::list_metadata, paths)
    }

    fn list_with(
        &self,
        list: fn(&[PathBuf], &Filter, &RemoteAccess, usize, InputStats) -> Result<Inputs>,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<Inputs> {
        let paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        let access = RemoteAccess {
            anonymous: self.options.anonymous,
            timeout: self.options.timeout.unwrap_or(DEFAULT_TIMEOUT),
            progress: self.progress.clone(),
        };
        let stats = self.get_initial_stats();
        self.map_cancellation(list(&paths, &self.filter, &access, self.budget.threads, stats))
    }

    /// Counts the files.
    ///
    /// # Errors
    /// [`Error::Input`] if one cannot be read to its end as text.
    pub fn count(&self, inputs: &Inputs) -> Result<Counts> {
        self.count_inputs(inputs, None)
    }

    /// As [`count`](Self::count), and often much faster, for a caller that reads only the `n` most
    /// frequent words. Less frequent words may be omitted. The result's `min_count` is then raised,
    /// and [`InputStats::total_words`] is set.
    pub fn count_top(&self, inputs: &Inputs, n: usize) -> Result<Counts> {
        self.count_inputs(inputs, Some(n))
    }

    fn count_inputs(&self, inputs: &Inputs, top: Option<usize>) -> Result<Counts> {
        let count_with = |get_size: &(dyn Fn(&Source) -> u64 + Sync)| {
            let context = self.create_read_context();
            let splits =
                input::plan_splits(&inputs.sources, get_size, &context, self.budget.threads);
            let splits = self.map_cancellation(splits)?;
            let count_pass = |selection: Option<&KeySelection>| {
                let pass = Pass { selection, ..self.create_pass(inputs.stats()) };
                self.count_splits(&splits, None, pass)
            };
            let frequent = self.count_frequent(&splits, top, &|it| count_pass(Some(it)))?;
            frequent.map_or_else(|| count_pass(None), Ok)
        };
        match count_with(&|source| self.get_split_size(source)) {
            // Rare: requires a long quoted cell whose lines are all valid rows.
            Err(Error::Input { problem: InputProblem::SplitInsideCell { .. }, .. }) => {
                tracing::info!("a CSV split started inside a quoted cell; counting without splits");
                count_with(&|_| u64::MAX)
            }
            result => result,
        }
    }

    /// Counts the content of `reader`, as if it were a file. It may be compressed.
    pub fn count_reader(&self, reader: impl Read + Send) -> Result<Counts> {
        let split = Split::whole(Source { path: "input".into(), ..Source::default() });
        let stats = InputStats { files: 1, ..self.get_initial_stats() };
        self.count_splits(&[split], Some(Box::new(reader)), self.create_pass(stats))
    }

    /// Sums a caller's own words and counts, which may come in any order and repeat. They are
    /// assumed to have been counted with this counter's options, which are not applied again.
    ///
    /// # Errors
    /// [`Error::Setting`] if a word is empty or over 8 MiB, or has a TAB or a line end.
    pub fn sum(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Count>)>,
    ) -> Result<Counts> {
        let builder = self.create_builder();
        let mut sorter = Sorter::new(&builder);
        for (word, count) in pairs {
            let word = word.as_ref().as_bytes();
            if !is_valid_key(word) || word.len() > MAX_WORD_BYTES {
                return Err(Error::setting(
                    "pairs",
                    format!("cannot have the word {}", quote(word)),
                ));
            }
            let count = count.into();
            if count.occurrences > 0 {
                sorter.push(word, count)?;
            }
        }
        sorter.finish()?;
        Ok(builder.finish(self.provenance())?.with_input(self.get_initial_stats()))
    }

    /// Divides each source into splits of about `size` bytes, if its format allows.
    pub(crate) fn plan_splits(&self, sources: &[Source], size: u64) -> Result<Vec<Split>> {
        input::plan_splits(sources, |_| size, &self.create_read_context(), self.budget.threads)
    }

    /// Counts one task's splits. Every word is kept, as other tasks may add to its count.
    pub(crate) fn count_task_splits(&self, task_splits: &[Split]) -> Result<Counts> {
        let mut parts = Vec::new();
        for split in task_splits {
            let size = self.get_split_size(&split.source);
            if self.budget.threads == 1 {
                parts.push(split.clone());
            } else if split.is_whole() {
                parts.extend(self.plan_splits(std::slice::from_ref(&split.source), size)?);
            } else {
                parts.extend(split.divide(size));
            }
        }
        Ok(self.count_splits(&parts, None, self.create_task_pass())?.with_min_count(0))
    }

    fn get_split_size(&self, source: &Source) -> u64 {
        self.budget.split_bytes * if input::is_url(&source.path) { REMOTE_SPLIT_FACTOR } else { 1 }
    }
}
