//! The file of `--stats-json`. After any exit it describes this invocation, never an earlier one.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use wordcount_bigtable::{Error, Result};

const STANDARD_ERROR: &str = "-";
const FLAG: &str = "--stats-json";

/// A larger file is not a statistics file.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct StatsFile {
    path: PathBuf,
    /// True once `path` is known not to be an input. Until then, it is overwritten only if it holds
    /// earlier statistics.
    is_claimed: bool,
}

impl StatsFile {
    /// Overwrites earlier statistics immediately, in case the process is killed. Fails if `path` is
    /// one of `named_files`.
    pub fn new(path: &Path, named_files: &[PathBuf]) -> Result<Self> {
        let file = Self { path: path.into(), is_claimed: false };
        file.check_not_an_input(named_files.iter().map(AsRef::as_ref))?;
        if file.holds_statistics() {
            file.write_unfinished()?;
        }
        Ok(file)
    }

    /// Finds `--stats-json` in a command line that the parser has rejected.
    pub fn from_unparsed_arguments(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let prefix = format!("{FLAG}=");
        let flag = arguments
            .find(|argument| argument == FLAG || argument.to_string_lossy().starts_with(&prefix))?;
        let path = match flag.to_str()?.strip_prefix(&prefix) {
            Some(path) => path.into(),
            None => arguments.next().filter(|path| !path.to_string_lossy().starts_with("--"))?,
        };
        Some(Self { path: path.into(), is_claimed: false })
    }

    /// Fails if the file is one of `inputs`. Otherwise writes it, so that a bad path fails early.
    pub fn claim<'a>(&mut self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        self.check_not_an_input(inputs)?;
        self.is_claimed = true;
        if self.is_stream() { Ok(()) } else { self.write_unfinished() }
    }

    pub fn write_failure(&self, message: &str, exit_code: u8) -> Result<()> {
        let can_overwrite = self.is_stream() || !self.path.exists() || self.holds_statistics();
        if !self.is_claimed && !can_overwrite {
            return Ok(());
        }
        self.write(&json!({"error": message, "exit_code": exit_code}))
    }

    pub fn write(&self, statistics: &impl Serialize) -> Result<()> {
        let write_json = || {
            let mut text = serde_json::to_vec_pretty(statistics)?;
            text.push(b'\n');
            if self.path == Path::new(STANDARD_ERROR) {
                io::stderr().write_all(&text)
            } else if self.is_stream() {
                File::options().append(true).open(&self.path)?.write_all(&text)
            } else {
                fs::write(&self.path, text)
            }
        };
        let add_path = |error| io::Error::other(format!("{}: {error}", self.path.display()));
        write_json().map_err(|error| Error::Output(add_path(error)))
    }

    fn check_not_an_input<'a>(&self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let Some(metadata) = self.get_regular_file_metadata() else { return Ok(()) };
        let mut input_metadata = inputs.filter_map(|path| fs::metadata(path).ok());
        if is_open_as(io::stdin().as_fd(), &metadata)
            || input_metadata.any(|input| is_same_file(&input, &metadata))
        {
            let path = self.path.display();
            let problem = format!("would overwrite the input {path}; choose another file");
            return Err(Error::setting("stats_json", problem));
        }
        Ok(())
    }

    fn write_unfinished(&self) -> Result<()> {
        self.write(&json!({"error": "the command has not finished", "exit_code": null}))
    }

    /// True if the file cannot be rewritten: a device, a pipe, or this process's own output.
    fn is_stream(&self) -> bool {
        if self.path == Path::new(STANDARD_ERROR) {
            return true;
        }
        fs::metadata(&self.path).is_ok_and(|metadata| {
            let is_special = !metadata.is_file() && !metadata.is_dir();
            is_special
                || is_open_as(io::stdout().as_fd(), &metadata)
                || is_open_as(io::stderr().as_fd(), &metadata)
        })
    }

    fn get_regular_file_metadata(&self) -> Option<Metadata> {
        let is_path = self.path != Path::new(STANDARD_ERROR);
        fs::metadata(&self.path).ok().filter(|file| is_path && file.is_file())
    }

    fn holds_statistics(&self) -> bool {
        let is_candidate = |file: Metadata| {
            file.len() <= MAX_FILE_BYTES
                && !is_open_as(io::stdin().as_fd(), &file)
                && !self.is_stream()
        };
        if !self.get_regular_file_metadata().is_some_and(is_candidate) {
            return false;
        }
        let content = fs::read(&self.path).ok();
        let content = content.and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        content.is_some_and(|json| {
            json.get("files_repeated").is_some() || json.get("exit_code").is_some()
        })
    }
}

fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}

fn is_open_as(stream: BorrowedFd, file: &Metadata) -> bool {
    let open = stream.try_clone_to_owned().and_then(|stream| File::from(stream).metadata());
    open.is_ok_and(|open| is_same_file(&open, file))
}
