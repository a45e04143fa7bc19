//! An output directory in Hadoop's layout: `part-r-00000`, then `_SUCCESS`.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::format::LineFormat;
use super::rows::{Order, RowSelection};
use super::stream::{OutputFormat, write_counts};
use crate::counts::{Counts, Totals};
use crate::error::{Error, OutputDirectoryProblem, Result};
use crate::escape::escape_path;
use crate::input::{Inputs, is_url};
use crate::progress::Progress;

const PART_FILE: &str = "part-r-00000";
const JSONL_PART_FILE: &str = "part-r-00000.jsonl";
const PARQUET_PART_FILE: &str = "part-r-00000.parquet";
const PART_FILES: [&str; 3] = [PART_FILE, JSONL_PART_FILE, PARQUET_PART_FILE];
const SUCCESS_FILE: &str = "_SUCCESS";
const TEMPORARY_PART_FILE: &str = "_part-r-00000.tmp";

/// A writer locks this file as its first step, and renames it to `_SUCCESS` as its last. The kernel
/// releases the lock if the writer dies.
const LOCK_FILE: &str = "_SUCCESS.tmp";

/// An output directory that has been validated. It is created only when counts are written.
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
    replace: bool,
    format: OutputFormat,
    selection: RowSelection,
    progress: Progress,
}

impl OutputFolder {
    /// Checks that a result can be written at `path`.
    ///
    /// # Errors
    /// [`Error::OutputDirectory`] if it is not empty, unless `replace` is set, it holds only a
    /// previous result, and none of that is among `inputs`.
    pub fn new(path: impl Into<PathBuf>, replace: bool, inputs: &Inputs) -> Result<Self> {
        let path = path.into();
        if is_url(&path) {
            return Err(Error::setting("output", "takes a URL only for a job on a cluster"));
        }
        let directory = Self {
            path,
            replace,
            format: LineFormat::Tsv.into(),
            selection: RowSelection::All(Order::Word),
            progress: Progress::default(),
        };
        if !directory.list_previous_result()?.is_empty() && directory.contains_any_input(inputs)? {
            return Err(directory.to_refusal(OutputDirectoryProblem::IsInput));
        }
        directory.probe_writable().map_err(|error| directory.to_output_error(error))?;
        Ok(directory)
    }

    /// Writes every word, in this order.
    #[must_use]
    pub fn sorted(self, order: Order) -> Self {
        Self { selection: RowSelection::All(order), ..self }
    }

    /// Writes only the `n` most frequent words, as [`Counts::write_top`] does.
    #[must_use]
    pub fn with_top(self, n: usize) -> Self {
        Self { selection: RowSelection::Top(n), ..self }
    }

    /// Sets the format. The default is TSV; the others add their extension to the part's name.
    #[must_use]
    pub fn with_format(self, format: impl Into<OutputFormat>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Lets `progress` cancel the writing.
    #[must_use]
    pub fn watched_by(self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    /// Writes the result. A previous one stays intact until the new one is on disk.
    ///
    /// # Errors
    /// [`Error::OutputDirectory`] if another process is writing there, or has since written
    /// something that may not be replaced.
    pub fn write(&self, counts: &Counts) -> Result<Totals> {
        let is_empty = matches!(self.selection, RowSelection::Top(0))
            || counts.cursor()?.next_entry()?.is_none();
        self.write_with(is_empty, |part| {
            write_counts(counts, part, self.format, self.selection, &self.progress)
        })
    }

    /// As [`write`](Self::write), for a part that `write_part` fills. If it will have no row,
    /// `is_empty` must be set, so that it replaces no result.
    pub fn write_with<T>(
        &self,
        is_empty: bool,
        write_part: impl FnOnce(&mut File) -> Result<T>,
    ) -> Result<T> {
        // Checked before locking: with a lock file, any lone part looks like a dead writer's.
        self.list_previous_result()?;
        let existed = self.path.exists();
        let _lock = self.acquire_lock()?;
        let written = self.write_locked(is_empty, write_part);
        if written.is_err() {
            // The first error is the one to report, and a retry cleans up whatever is left.
            let _ = fs::remove_file(self.path.join(TEMPORARY_PART_FILE));
            let _ = fs::remove_file(self.path.join(LOCK_FILE));
            if !existed {
                let _ = fs::remove_dir(&self.path);
            }
        }
        written
    }

    fn acquire_lock(&self) -> Result<File> {
        let to_output_error = |error| self.to_output_error(error);
        let path = self.path.join(LOCK_FILE);
        fs::create_dir_all(&self.path).map_err(to_output_error)?;
        let lock_file =
            File::options().create(true).append(true).open(&path).map_err(to_output_error)?;
        match lock_file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(self.to_refusal(OutputDirectoryProblem::Busy));
            }
            Err(TryLockError::Error(error)) => return Err(to_output_error(error)),
        }
        // Another writer may have renamed the file between `open` and `try_lock`.
        let locked = lock_file.metadata().map_err(to_output_error)?;
        match fs::metadata(&path) {
            Ok(current) if current.ino() == locked.ino() => Ok(lock_file),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(to_output_error(error)),
            _ => Err(self.to_refusal(OutputDirectoryProblem::Busy)),
        }
    }

    fn write_locked<T>(
        &self,
        is_empty: bool,
        write_part: impl FnOnce(&mut File) -> Result<T>,
    ) -> Result<T> {
        let to_output_error = |error| self.to_output_error(error);
        let previous_files = self.list_previous_result()?;
        if !previous_files.is_empty() && is_empty {
            return Err(self.to_refusal(OutputDirectoryProblem::WouldBeEmptied));
        }
        let mut part =
            File::create(self.path.join(TEMPORARY_PART_FILE)).map_err(to_output_error)?;
        let result = match write_part(&mut part) {
            Err(Error::Output(error)) => return Err(to_output_error(error)),
            other => other?,
        };
        part.sync_all().map_err(to_output_error)?;
        self.publish(&previous_files).map_err(to_output_error)?;
        Ok(result)
    }

    fn get_part_name(&self) -> &'static str {
        match self.format {
            OutputFormat::Lines(LineFormat::Tsv | LineFormat::EscapedTsv) => PART_FILE,
            OutputFormat::Lines(LineFormat::Jsonl) => JSONL_PART_FILE,
            #[cfg(feature = "parquet")]
            OutputFormat::Parquet => PARQUET_PART_FILE,
        }
    }

    /// `_SUCCESS` is removed first and created last, so that it never marks a mix of two results.
    fn publish(&self, previous_files: &BTreeSet<String>) -> io::Result<()> {
        if previous_files.contains(SUCCESS_FILE) {
            fs::remove_file(self.path.join(SUCCESS_FILE))?;
        }
        let part_name = self.get_part_name();
        for name in previous_files.iter().filter(|name| *name != SUCCESS_FILE && *name != part_name)
        {
            fs::remove_file(self.path.join(name))?;
        }
        fs::rename(self.path.join(TEMPORARY_PART_FILE), self.path.join(part_name))?;
        fs::rename(self.path.join(LOCK_FILE), self.path.join(SUCCESS_FILE))
    }

    /// The files of the previous result, which is to be replaced, without a dead writer's temporary
    /// files.
    fn list_previous_result(&self) -> Result<BTreeSet<String>> {
        let to_output_error = |error| self.to_output_error(error);
        let mut names = BTreeSet::new();
        if self.path.symlink_metadata().is_err() {
            return Ok(names);
        }
        if !self.path.is_dir() {
            return Err(self.to_refusal(OutputDirectoryProblem::Exists));
        }
        for entry in fs::read_dir(&self.path).map_err(to_output_error)? {
            let entry = entry.map_err(to_output_error)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !is_result_file(&name) || !entry.file_type().map_err(to_output_error)?.is_file() {
                let problem = OutputDirectoryProblem::HoldsOther { name };
                return Err(self.to_refusal(if self.replace {
                    problem
                } else {
                    OutputDirectoryProblem::Exists
                }));
            }
            names.insert(name);
        }
        names.remove(TEMPORARY_PART_FILE);
        let has_lock_file = names.remove(LOCK_FILE);
        let is_unfinished = has_lock_file && PART_FILES.iter().any(|part| names.iter().eq([part]));
        if self.replace || names.is_empty() || is_unfinished {
            Ok(names)
        } else {
            Err(self.to_refusal(OutputDirectoryProblem::Exists))
        }
    }

    fn contains_any_input(&self, inputs: &Inputs) -> Result<bool> {
        let canonical_path =
            self.path.canonicalize().map_err(|error| self.to_output_error(error))?;
        Ok(inputs
            .paths()
            .any(|path| path.canonicalize().is_ok_and(|path| path.starts_with(&canonical_path))))
    }

    fn probe_writable(&self) -> io::Result<()> {
        let absolute = std::path::absolute(&self.path)?;
        let nearest = absolute.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&absolute);
        tempfile::tempfile_in(nearest).map(drop)
    }

    fn to_refusal(&self, problem: OutputDirectoryProblem) -> Error {
        Error::OutputDirectory { path: self.path.clone(), problem }
    }

    fn to_output_error(&self, error: io::Error) -> Error {
        Error::Output(io::Error::other(format!("{}: {error}", escape_path(&self.path))))
    }
}

/// Whether this program or Hadoop writes a file called `name`.
fn is_result_file(name: &str) -> bool {
    if PART_FILES.contains(&name) {
        return true;
    }
    let name = name.strip_circumfix('.', ".crc").unwrap_or(name);
    match name.strip_prefix("part-r-").or(name.strip_prefix("part-")) {
        Some(number) => number.len() == 5 && number.bytes().all(|byte| byte.is_ascii_digit()),
        None => [SUCCESS_FILE, LOCK_FILE, TEMPORARY_PART_FILE].contains(&name),
    }
}
