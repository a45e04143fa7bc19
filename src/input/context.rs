//! The options of one pass over the inputs, and the diagnostics that the pass collects.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::decode::Decoding;
use super::filter::Filter;
use super::meter::ByteMeter;
use super::options::{FormatOptions, InputFormat};
use super::partition::{find_partition, list_partitions};
use super::stats::InputStats;
use crate::error::{InputProblem, RecordPosition, RecordProblem, Result};
use crate::parallel::lock;
use crate::progress::Progress;
use crate::scratch::Scratch;
use crate::words::Per;
use crate::words::rules::WordRules;

/// What every reader of one pass shares.
pub struct ReadContext<'a> {
    pub format: &'a InputFormat,
    pub format_options: &'a FormatOptions,
    pub decoding: Decoding,
    pub filter: &'a Filter,
    pub ignore_errors: bool,
    pub document_frequency: bool,
    /// The column, JSON path or Hive partition key that has each record's group.
    pub group_by: Option<&'a str>,
    pub rules: &'a WordRules,
    /// The unit that one thread must see whole and in order, if it is larger than a word.
    pub unit: Option<Per>,
    /// Bytes to read for one chunk.
    pub chunk_size: usize,
    /// The limit in bytes for a line or record that must be in memory at once.
    pub max_record_length: usize,
    /// Decompression threads, in addition to the counting threads.
    pub decoder_threads: usize,
    pub scratch: &'a Scratch,
    pub progress: &'a Progress,
    pub diagnostics: InputDiagnostics,
    pub large_record_lock: Mutex<()>,
}

#[derive(Default)]
pub struct InputDiagnostics {
    stats: Mutex<InputStats>,
    byte_count: Arc<AtomicU64>,
    first_non_text_file: FirstProblem,
    first_file_without_field: FirstProblem,
    first_file_without_group: FirstProblem,
    has_found_group: AtomicBool,
    has_completed_file: AtomicBool,
    is_failing: AtomicBool,
}

/// Keeps the problem whose path sorts first, so that the choice does not depend on timing.
#[derive(Default)]
struct FirstProblem(Mutex<Option<(PathBuf, InputProblem)>>);

impl FirstProblem {
    fn insert(&self, path: &Path, problem: InputProblem) {
        let mut first = lock(&self.0);
        if first.as_ref().is_none_or(|(first_path, _)| path < first_path) {
            *first = Some((path.into(), problem));
        }
    }

    fn take(&self) -> Option<(PathBuf, InputProblem)> {
        lock(&self.0).take()
    }
}

impl<'a> ReadContext<'a> {
    pub fn record_stats(&self, update: impl FnOnce(&mut InputStats)) {
        update(&mut lock(&self.diagnostics.stats));
    }

    /// Returns the statistics. Fails if no file has `group_by`, or if a file is not text and
    /// `ignore_errors` is not set.
    pub fn finish(&self) -> Result<InputStats> {
        if let Some((path, problem)) = self.diagnostics.first_file_without_group.take()
            && !self.diagnostics.has_found_group.load(Relaxed)
        {
            return Err(problem.at(path));
        }
        let mut stats = lock(&self.diagnostics.stats).clone();
        stats.bytes = self.diagnostics.byte_count.load(Relaxed);
        match self.diagnostics.first_non_text_file.take() {
            None => Ok(stats),
            Some(_) if self.ignore_errors => Ok(stats),
            Some((path, problem)) if stats.files_not_text.total == 1 => Err(problem.at(path)),
            Some((path, problem)) => {
                let files = stats.files_not_text;
                Err(InputProblem::ManyNotText { problem: problem.into(), files }.at(path))
            }
        }
    }

    /// Fails if every file was skipped for lacking the column or field, which suggests a typo.
    pub fn validate_field_found(&self) -> Result<()> {
        match self.diagnostics.first_file_without_field.take() {
            Some((path, problem)) if !self.diagnostics.has_completed_file.load(Relaxed) => {
                Err(problem.at(path))
            }
            _ => Ok(()),
        }
    }

    /// Returns `group_by`, unless it is a partition key of `path`, which takes precedence over a
    /// column or field.
    pub(super) fn get_group_field(&self, path: &Path) -> Option<&'a str> {
        self.group_by.filter(|name| find_partition(path, name).is_none())
    }

    pub(super) fn record_group_found(&self) {
        self.diagnostics.has_found_group.store(true, Relaxed);
    }

    /// JSON writers omit null values, so this is an error only if no other file has the field.
    pub(super) fn record_file_without_group(&self, path: &Path, problem: InputProblem) {
        self.diagnostics.first_file_without_group.insert(path, add_partition_keys(problem, path));
    }

    pub(super) fn record_completed_file(&self) {
        self.diagnostics.has_completed_file.store(true, Relaxed);
    }

    pub(super) fn record_replaced_bytes(&self, path: &Path, byte_count: u64) {
        if byte_count > 0 {
            self.record_stats(|stats| stats.add_replaced_bytes(path, byte_count));
        }
    }

    /// Defers the error to `finish`, so that one run names all files that are not text.
    pub(super) fn record_non_text_file(&self, path: &Path, problem: InputProblem) {
        self.record_stats(|stats| stats.files_not_text.add(path.display().to_string()));
        self.diagnostics.is_failing.store(!self.ignore_errors, Relaxed);
        self.diagnostics.first_non_text_file.insert(path, problem);
    }

    /// Whether `finish` will fail. The remaining files are then opened but not counted.
    pub(super) fn is_failing(&self) -> bool {
        self.diagnostics.is_failing.load(Relaxed)
    }

    /// Returns `problem` as an error, unless it is a missing column or field and `ignore_errors`
    /// is set.
    pub(super) fn skip_file_or_fail(&self, path: &Path, problem: InputProblem) -> Result<()> {
        let problem = add_partition_keys(problem, path);
        if !self.ignore_errors || !problem.is_missing_field() {
            return Err(problem.at(path));
        }
        self.record_stats(|stats| stats.files_without_field.add(path.display().to_string()));
        self.diagnostics.first_file_without_field.insert(path, problem);
        Ok(())
    }

    /// Returns `problem` as an error, unless `ignore_errors` is set.
    pub(super) fn skip_record_or_fail(
        &self,
        path: &Path,
        position: RecordPosition,
        problem: RecordProblem,
    ) -> Result<(), InputProblem> {
        if !self.ignore_errors {
            return Err(InputProblem::BadRecord { position, problem });
        }
        let example = format!("{}: {position}: {problem}", path.display());
        self.record_stats(|stats| stats.records_malformed.add(example));
        Ok(())
    }

    /// Fails if the record that starts at `offset` exceeds `max_record_length`.
    pub(super) fn validate_record_length(
        &self,
        length: usize,
        offset: u64,
    ) -> Result<(), InputProblem> {
        if length > self.max_record_length {
            return Err(InputProblem::LongLine { offset, limit: self.max_record_length });
        }
        Ok(())
    }

    /// Whether a record of `length` bytes is a significant part of a thread's memory budget.
    pub(super) fn is_large_record(&self, length: usize) -> bool {
        length > self.max_record_length / 4
    }

    /// Parsing holds three copies of a record, so only one thread at a time parses a large one.
    pub(super) fn lock_large_record(&self) -> MutexGuard<'_, ()> {
        lock(&self.large_record_lock)
    }

    pub(super) fn get_meter(&self) -> ByteMeter {
        let byte_count = self.diagnostics.byte_count.clone();
        ByteMeter { progress: self.progress.clone(), byte_count }
    }
}

/// Completes the names that `InputProblem::NoSuchGroup` suggests.
fn add_partition_keys(mut problem: InputProblem, path: &Path) -> InputProblem {
    if let InputProblem::NoSuchGroup { names, .. } = &mut problem {
        names.extend(list_partitions(path).map(|partition| partition.key));
    }
    problem
}
