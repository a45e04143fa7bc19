//! Runs an engine's command-line client, with blocking waits that can be cancelled.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::protocol::find_task_error;
use crate::error::{Error, Result};

/// How long a process may take to exit after each of SIGTERM and SIGKILL.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The number of log lines in the error of a failed command.
const LOG_TAIL_LINES: usize = 12;

/// The output stream that the caller reads. By default, standard output is discarded and standard
/// error goes to the log file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PipedStream {
    None,
    Stdout,
    /// The caller must copy the stream to `EngineProcess::log_path`.
    Stderr,
}

/// A child process such as `spark-submit`. Dropping it terminates its process group.
pub struct EngineProcess {
    child: Child,
    program: String,
    pub log_path: PathBuf,
    /// Cancelled when the process exits.
    pub exited: CancellationToken,
    /// Disconnects when the process exits. Unlike `exited`, it supports a wait with a timeout.
    exit_channel: Receiver<()>,
}

impl EngineProcess {
    pub fn spawn(mut command: Command, log_directory: &Path, piped: PipedStream) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        let log_path = log_directory.join(format!("{program}-{}.log", fastrand::u64(..)));
        let log = File::create(&log_path)
            .map_err(|cause| Error::Scratch { directory: log_directory.into(), cause })?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        match piped {
            PipedStream::None => &mut command,
            PipedStream::Stdout => command.stdout(Stdio::piped()),
            PipedStream::Stderr => command.stderr(Stdio::piped()),
        };
        // In its own process group it does not receive Ctrl-C, so it can stop the job cleanly.
        let mut child = command.process_group(0).spawn().map_err(|error| {
            Error::Cluster(format!(
                "cannot run {program}: {error}; submit from a machine that has it on the PATH"
            ))
        })?;

        let pid = Pid::from_child(&child);
        let exited = CancellationToken::new();
        let (exit_sender, exit_channel) = mpsc::channel();
        let exit_guards = (exited.clone().drop_guard(), exit_sender);
        let watch_exit = move || {
            // NOWAIT leaves the child unreaped, so its pid is not reused while we may signal it.
            // `Child::wait` reports any error.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            drop(exit_guards);
        };
        if let Err(error) = thread::Builder::new().spawn(watch_exit) {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(Error::Resources(error));
        }
        Ok(Self { child, program, log_path, exited, exit_channel })
    }

    pub fn take_stdout(&mut self) -> ChildStdout {
        self.child.stdout.take().expect("spawned with PipedStream::Stdout")
    }

    pub fn take_stderr(&mut self) -> ChildStderr {
        self.child.stderr.take().expect("spawned with PipedStream::Stderr")
    }

    /// Blocks until the process exits or `cancellation` is cancelled. A non-zero exit status is
    /// an error.
    pub fn wait(&mut self, cancellation: &CancellationToken) -> Result<()> {
        block_on(cancellation.run_until_cancelled(self.exited.cancelled()))
            .ok_or(Error::Cancelled)?;
        self.check_exit_status()
    }

    /// As `wait`, but returns `Error::Cancelled` after `timeout`.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<()> {
        match self.exit_channel.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => Err(Error::Cancelled),
            _ => self.check_exit_status(),
        }
    }

    fn check_exit_status(&mut self) -> Result<()> {
        let status = self.child.wait().map_err(Error::Resources)?;
        if status.success() { Ok(()) } else { Err(self.build_error("")) }
    }

    /// Returns the first task error in the log or in `details`, or else the end of both.
    pub fn build_error(&self, details: &str) -> Error {
        let mut log = match std::fs::read(&self.log_path) {
            Ok(bytes) => String::from_utf8_lossy_owned(bytes),
            Err(error) => format!("cannot read {}: {error}\n", self.log_path.display()),
        };
        log += details;
        if let Some(message) = find_task_error(&log) {
            return Error::Cluster(format!("a task failed: {message}"));
        }
        // Indented lines are stack traces.
        let lines: Vec<_> =
            log.lines().filter(|line| !line.starts_with(char::is_whitespace)).collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
        Error::Cluster(format!("{} failed:\n{tail}", self.program))
    }
}

impl Drop for EngineProcess {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.exited.is_cancelled() {
                // Fails only if the process has exited since the check.
                let _ = kill_process_group(Pid::from_child(&self.child), signal);
                let _ = self.exit_channel.recv_timeout(SIGNAL_TIMEOUT);
            }
        }
        // Reaps the process, if `wait` has not.
        let _ = self.child.try_wait();
    }
}

/// Calls `callback` on another thread if `token` is cancelled before the returned guard is dropped.
/// This interrupts blocking calls that cannot await a token.
pub fn call_on_cancel(
    token: &CancellationToken,
    callback: impl FnOnce() + Send + 'static,
) -> Result<DropGuard> {
    let token = token.clone();
    let unregistered = CancellationToken::new();
    let guard = unregistered.clone().drop_guard();
    let watch_token = move || {
        if block_on(unregistered.run_until_cancelled(token.cancelled())).is_some() {
            callback();
        }
    };
    thread::Builder::new().spawn(watch_token).map_err(Error::Resources)?;
    Ok(guard)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spawn_shell(script: &str, log_directory: &Path) -> EngineProcess {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        EngineProcess::spawn(command, log_directory, PipedStream::None).unwrap()
    }

    #[test]
    fn failure_reports_the_log_without_stack_traces() {
        let directory = tempfile::tempdir().unwrap();
        let mut process = spawn_shell("printf 'no queue\\n\\tat X' >&2; exit 1", directory.path());
        let error = process.wait(&CancellationToken::new()).unwrap_err();
        assert!(error.to_string().ends_with("sh failed:\nno queue"), "{error}");
    }

    #[test]
    fn cancellation_ends_the_wait_and_drop_terminates_the_process() {
        let directory = tempfile::tempdir().unwrap();
        let mut process = spawn_shell("exec sleep 600", directory.path());
        assert!(matches!(process.wait_timeout(Duration::from_millis(1)), Err(Error::Cancelled)));

        let cancellation = CancellationToken::new();
        let guard = cancellation.clone().drop_guard();
        thread::spawn(move || drop(guard));
        assert!(matches!(process.wait(&cancellation), Err(Error::Cancelled)));

        let exited = process.exited.clone();
        assert!(!exited.is_cancelled());
        drop(process);
        assert!(exited.is_cancelled());
    }
}
