//! Runs all stages in one Spark application, `spark_driver.py`, which takes requests over a Unix
//! socket.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde::Serialize;

use super::engine::{
    LaunchContext, Launcher, LineConsumer, SPLITS_FILE, read_forwarded_variables,
    select_reduce_stage,
};
use super::process::{EngineProcess, PipedStream, call_on_cancel};
use super::protocol::{JOB_FILE, PROGRAM, Stage, corrupt_data_error, encode_json};
use crate::error::{Error, Result};

const SCRIPT_FILE: &str = "spark_driver.py";
const SOCKET_FILE: &str = "socket";
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

pub struct SparkLauncher {
    context: LaunchContext,
    application: Option<SparkApplication>,
}

struct SparkApplication {
    process: EngineProcess,
    socket: UnixStream,
}

/// A request to `spark_driver.py`, sent as one line of JSON.
#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum SparkRequest<'a> {
    Count {
        splits_path: PathBuf,
        map_stage: SparkStage,
        reduce_stage: SparkStage,
        range_count: usize,
        destination: Option<&'a str>,
        environment: BTreeMap<&'static str, String>,
    },
    RunStage {
        stage: SparkStage,
        has_large_output: bool,
    },
    FetchTotals,
}

#[derive(Serialize)]
struct SparkStage {
    name: &'static str,
    /// The stage's file, which the script ships to the executors.
    path: PathBuf,
    task_arguments: String,
}

impl SparkLauncher {
    pub fn new(context: LaunchContext) -> Self {
        Self { context, application: None }
    }

    fn write_stage(&self, stage: &Stage) -> Result<SparkStage> {
        let stage_file = self.context.staging.write_stage(stage)?;
        Ok(SparkStage {
            name: stage.name(),
            path: self.context.staging.path().join(stage_file.file_name),
            task_arguments: stage_file.task_arguments,
        })
    }

    fn start_application(&self) -> Result<SparkApplication> {
        let LaunchContext { staging, cancellation, .. } = &self.context;
        staging.write_file(SCRIPT_FILE, include_bytes!("spark_driver.py"))?;
        let socket_path = staging.path().join(SOCKET_FILE);
        let listener = UnixListener::bind(&socket_path).map_err(Error::Output)?;
        let command = self.build_count_command(None)?;
        let process = EngineProcess::spawn(command, staging.path(), PipedStream::None)?;

        // Only a connection interrupts `accept`.
        let interrupt_accept = move || drop(UnixStream::connect(socket_path));
        let _cancel_guard = call_on_cancel(cancellation, interrupt_accept.clone())?;
        let _exit_guard = call_on_cancel(&process.exited, interrupt_accept)?;
        let (socket, _) = listener.accept().map_err(Error::Output)?;
        self.context.check_cancelled()?;
        if process.exited.is_cancelled() {
            return Err(process.build_error(""));
        }
        Ok(SparkApplication { process, socket })
    }

    /// The response is the output lines, then `!` and a JSON string: the error, or empty on success.
    fn send_request(&self, request: &SparkRequest, consumer: LineConsumer) -> Result<()> {
        let SparkApplication { process, socket } =
            self.application.as_ref().ok_or(Error::Cancelled)?;
        // A shutdown interrupts the read below, and makes the script stop the application.
        let socket_clone = socket.try_clone().map_err(Error::Resources)?;
        let _cancel_guard = call_on_cancel(&self.context.cancellation, move || {
            let _ = socket_clone.shutdown(Shutdown::Both);
        })?;
        let disconnect_error =
            || self.context.check_cancelled().err().unwrap_or_else(|| process.build_error(""));

        let mut request_line = encode_json(request)?;
        request_line.push(b'\n');
        (&*socket).write_all(&request_line).map_err(|_| disconnect_error())?;

        let mut response = BufReader::with_capacity(1 << 20, socket).lines();
        let mut lines = std::iter::from_fn(|| {
            let line = match response.next() {
                // After a cancellation, `line` may be truncated.
                Some(Ok(line)) if !self.context.cancellation.is_cancelled() => line,
                _ => return Some(Err(disconnect_error())),
            };
            match line.strip_prefix('!').map(serde_json::from_str::<String>) {
                None => Some(Ok(line)),
                Some(Ok(message)) if message.is_empty() => None,
                Some(Ok(message)) => Some(Err(process.build_error(&message))),
                Some(Err(error)) => Some(Err(corrupt_data_error(error))),
            }
        });
        consumer(&mut lines)
    }
}

impl Launcher for SparkLauncher {
    fn build_count_command(&self, _: Option<&str>) -> Result<Command> {
        let mut command = Command::new("spark-submit");
        command.args(["--name", PROGRAM, "--deploy-mode", "client"]);
        command.args(&self.context.engine_arguments);
        let file_names = [SCRIPT_FILE, SOCKET_FILE, PROGRAM, JOB_FILE];
        command.args(file_names.map(|name| self.context.staging.path().join(name)));
        Ok(command)
    }

    fn run_count(&mut self, destination: Option<&str>) -> Result<()> {
        self.application = Some(self.start_application()?);
        let request = SparkRequest::Count {
            splits_path: self.context.staging.path().join(SPLITS_FILE),
            map_stage: self.write_stage(&Stage::Count)?,
            reduce_stage: self.write_stage(&select_reduce_stage(destination))?,
            range_count: self.context.range_count,
            destination,
            environment: read_forwarded_variables().collect(),
        };
        self.send_request(&request, &mut |lines| lines.next().transpose().map(drop))
    }

    fn run_stage(&mut self, stage: &Stage, consumer: LineConsumer) -> Result<()> {
        let request = SparkRequest::RunStage {
            stage: self.write_stage(stage)?,
            has_large_output: stage.has_large_output(),
        };
        self.send_request(&request, consumer)
    }

    fn fetch_totals(&mut self, consumer: LineConsumer) -> Result<()> {
        self.send_request(&SparkRequest::FetchTotals, consumer)
    }
}

impl Drop for SparkLauncher {
    /// The script stops the application when the socket closes, even if this process is killed.
    fn drop(&mut self) {
        if let Some(SparkApplication { mut process, socket }) = self.application.take() {
            drop(socket);
            // After the timeout, dropping `process` kills it.
            let _ = process.wait_timeout(SHUTDOWN_TIMEOUT);
        }
    }
}
