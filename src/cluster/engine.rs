//! The interface between the driver and an engine, and the files that a job ships to its tasks.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::protocol::{JOB_FILE, JobSpec, PROGRAM, Record, Stage, encode_json};
use crate::error::{Error, Result};
use crate::input::splits::Split;
use crate::net::read_env_variable;

/// The input of the count stage: one `Record::Splits` line for each task.
pub const SPLITS_FILE: &str = "splits.txt";

/// Environment variables that tasks need in order to reach the same storage. None is a credential.
const FORWARDED_VARIABLES: [&str; 9] = [
    "AWS_ALLOW_HTTP",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_REQUEST_PAYER",
    "AWS_SKIP_SIGNATURE",
    "GOOGLE_CLOUD_QUOTA_PROJECT",
    "HADOOP_USER_NAME",
    "STORAGE_EMULATOR_HOST",
];

/// A callback that reads the lines of a stage's output.
pub type LineConsumer<'a> =
    &'a mut dyn FnMut(&mut dyn Iterator<Item = Result<String>>) -> Result<()>;

/// Submits stages to one engine. Dropping a launcher stops its job and removes its scratch data.
pub trait Launcher: Send {
    /// Builds the command that `run_count` submits.
    fn build_count_command(&self, destination: Option<&str>) -> Result<Command>;

    /// Runs the count and sum stages. The totals go to the URL `destination` as text. If it is
    /// `None`, the engine keeps them for `run_stage` and `fetch_totals`.
    fn run_count(&mut self, destination: Option<&str>) -> Result<()>;

    /// Runs `stage` with one task for each key range's totals.
    fn run_stage(&mut self, stage: &Stage, consumer: LineConsumer) -> Result<()>;

    /// Streams the totals of all key ranges to `consumer`.
    fn fetch_totals(&mut self, consumer: LineConsumer) -> Result<()>;
}

/// The configuration of a launcher.
pub struct LaunchContext {
    pub staging: StagingDirectory,
    /// The user's options for the engine's commands.
    pub engine_arguments: Vec<String>,
    pub range_count: usize,
    pub cancellation: CancellationToken,
}

impl LaunchContext {
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// A private local directory with the files that the engine ships. Dropping it removes them.
pub struct StagingDirectory {
    directory: TempDir,
}

/// A serialized `Stage` in the staging directory.
pub struct StageFile {
    pub file_name: String,
    /// The task's command-line arguments, which need no quoting.
    pub task_arguments: String,
}

impl StagingDirectory {
    /// Creates the directory with `PROGRAM`, `JOB_FILE` and `SPLITS_FILE` in it.
    pub fn create(program: &Path, job: &JobSpec, task_splits: &[Vec<Split>]) -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("wordcount-job-")
            .rand_bytes(12)
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(to_scratch_error)?;
        let staging = Self { directory };

        let mut split_lines = Vec::new();
        for splits in task_splits {
            Record::Splits(splits.clone()).write_line(0, 1, &mut split_lines)?;
        }
        staging.write_file(SPLITS_FILE, &split_lines)?;
        staging.write_file(JOB_FILE, &encode_json(job)?)?;
        std::fs::copy(program, staging.path().join(PROGRAM)).map_err(to_scratch_error)?;
        Ok(staging)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write_file(&self, file_name: &str, content: &[u8]) -> Result<PathBuf> {
        let path = self.path().join(file_name);
        std::fs::write(&path, content).map_err(to_scratch_error)?;
        Ok(path)
    }

    /// Writes `stage` to a file, because a stage that names many batches exceeds the 128 KiB limit
    /// of a command-line argument.
    pub fn write_stage(&self, stage: &Stage) -> Result<StageFile> {
        let content = encode_json(stage)?;
        // Spark rejects a second file with the same name and different content.
        let digest = hex::encode(&Sha256::digest(&content)[..8]);
        let file_name = format!("wordcount-stage-{digest}.json");
        self.write_file(&file_name, &content)?;
        // The task ignores the stage name, which is for process listings and the engine's UI.
        let task_arguments = format!("task {} {file_name}", stage.name());
        Ok(StageFile { file_name, task_arguments })
    }
}

fn to_scratch_error(cause: io::Error) -> Error {
    Error::Scratch { directory: std::env::temp_dir(), cause }
}

/// The stage that reduces the output of `Stage::Count`.
pub fn select_reduce_stage(destination: Option<&str>) -> Stage {
    if destination.is_some() { Stage::Print } else { Stage::Sum }
}

pub fn read_forwarded_variables() -> impl Iterator<Item = (&'static str, String)> {
    FORWARDED_VARIABLES.into_iter().filter_map(|name| Some((name, read_env_variable(name)?)))
}
