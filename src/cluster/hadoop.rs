//! Runs each stage as one Hadoop Streaming job. The totals are kept in a private scratch directory
//! on the cluster's default file system.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::engine::{
    LaunchContext, Launcher, LineConsumer, SPLITS_FILE, read_forwarded_variables,
    select_reduce_stage,
};
use super::process::{EngineProcess, PipedStream};
use super::protocol::{JOB_FILE, PROGRAM, Stage, corrupt_data_error};
use crate::error::{Error, Result};
use crate::net::read_env_variable;

/// Holds the path prefix of the files to which failed tasks write their errors.
const ERROR_PATH_VARIABLE: &str = "WORDCOUNT_FAILURES";
const ATTEMPT_ID_VARIABLE: &str = "mapreduce_task_attempt_id";
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct HadoopLauncher {
    context: LaunchContext,
    scratch_directory: String,
    /// True once `scratch_directory` may exist.
    needs_cleanup: bool,
    /// The number of `run_stage` calls, which makes each output directory unique.
    stage_count: usize,
}

/// The parameters of one `mapred streaming` command.
struct StreamingJob<'a> {
    mapper: &'a Stage,
    reducer: Option<&'a Stage>,
    properties: &'a [&'a str],
    input: &'a str,
    output: &'a str,
}

impl HadoopLauncher {
    pub fn new(context: LaunchContext) -> Self {
        let job_name = context.staging.path().file_name().unwrap_or_default();
        let scratch_directory = format!("/tmp/{}-data", job_name.display());
        Self { context, scratch_directory, needs_cleanup: false, stage_count: 0 }
    }

    fn totals_directory(&self) -> String {
        format!("{}/totals", self.scratch_directory)
    }

    /// `properties` precede the user's arguments, so that the user can override them.
    fn build_command(&self, [program, subcommand]: [&str; 2], properties: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .arg(subcommand)
            .args(properties.iter().flat_map(|property| ["-D", property]))
            .args(&self.context.engine_arguments);
        command
    }

    fn build_streaming_command(&self, job: &StreamingJob) -> Result<Command> {
        let name = format!("mapreduce.job.name={PROGRAM} {}", job.mapper.name());
        let common_properties = [
            &name,
            "stream.map.input.ignoreKey=true",
            "mapreduce.map.speculative=false",
            "mapreduce.reduce.speculative=false",
        ];
        let properties = [&common_properties, job.properties].concat();
        let mut command = self.build_command(["mapred", "streaming"], &properties);

        let mut file_urls = vec![self.get_staged_url(PROGRAM)?, self.get_staged_url(JOB_FILE)?];
        let mut task_flags = Vec::new();
        for (flag, stage) in [("-mapper", Some(job.mapper)), ("-reducer", job.reducer)] {
            let Some(stage) = stage else { continue };
            let stage_file = self.context.staging.write_stage(stage)?;
            file_urls.push(self.get_staged_url(&stage_file.file_name)?);
            task_flags.extend([flag.into(), format!("{PROGRAM} {}", stage_file.task_arguments)]);
        }
        command.args(["-files", &file_urls.join(","), "-input", job.input, "-output", job.output]);
        command.args(task_flags);

        // Without Kerberos, a task would otherwise read HDFS as the node manager's user.
        let user = read_env_variable("USER").map(|user| ("HADOOP_USER_NAME", user));
        let error_path = (ERROR_PATH_VARIABLE, format!("{}/failed-", self.scratch_directory));
        for (name, value) in user.into_iter().chain(read_forwarded_variables()).chain([error_path])
        {
            command.args(["-cmdenv", &format!("{name}={value}")]);
        }
        Ok(command)
    }

    /// Returns the `file:` URL of `file_name` in the staging directory.
    fn get_staged_url(&self, file_name: &str) -> Result<String> {
        let path = std::path::absolute(self.context.staging.path().join(file_name))
            .map_err(Error::Output)?;
        let url = url::Url::from_file_path(&path)
            .map_err(|()| Error::Cluster(format!("cannot convert {} to a URL", path.display())))?;
        Ok(url.into())
    }

    fn spawn_process(&self, command: Command, piped: PipedStream) -> Result<EngineProcess> {
        EngineProcess::spawn(command, self.context.staging.path(), piped)
    }

    fn spawn_fs_shell(&self, arguments: &[&str], piped: PipedStream) -> Result<EngineProcess> {
        let mut command = self.build_command(["hadoop", "fs"], &["fs.permissions.umask-mode=077"]);
        command.args(arguments);
        self.spawn_process(command, piped)
    }

    fn run_job(&self, command: Command) -> Result<()> {
        let mut client = self.spawn_process(command, PipedStream::Stderr)?;
        let job_ids = watch_client_log(&mut client)?;
        match client.wait(&self.context.cancellation) {
            Ok(()) => Ok(()),
            Err(Error::Cancelled) => {
                // A job outlives its client, so it is killed by id. The client may not have logged
                // the id yet.
                if let Ok(job_id) = job_ids.recv_timeout(CLEANUP_TIMEOUT) {
                    self.kill_job(&job_id)?;
                }
                Err(Error::Cancelled)
            }
            Err(_) => {
                // The channel disconnects once the log file is complete.
                while job_ids.recv_timeout(CLEANUP_TIMEOUT).is_ok() {}
                Err(client.build_error(&self.fetch_task_error().unwrap_or_default()))
            }
        }
    }

    fn kill_job(&self, job_id: &str) -> Result<()> {
        tracing::info!(job_id, "killing Hadoop job");
        let mut command = self.build_command(["mapred", "job"], &[]);
        command.args(["-kill", job_id]);
        self.spawn_process(command, PipedStream::None)?.wait_timeout(CLEANUP_TIMEOUT)
    }

    /// Returns the first line that a task wrote with `upload_task_error`, if any did.
    fn fetch_task_error(&self) -> Option<String> {
        let mut first_line = None;
        let result =
            self.read_files(&format!("{}/failed-*", self.scratch_directory), &mut |lines| {
                first_line = lines.next().transpose()?;
                Ok(())
            });
        result.ok().and(first_line)
    }

    fn read_files(&self, glob: &str, consumer: LineConsumer) -> Result<()> {
        let mut process = self.spawn_fs_shell(&["-cat", glob], PipedStream::Stdout)?;
        let lines = BufReader::with_capacity(1 << 20, process.take_stdout())
            .lines()
            .map(|line| self.context.check_cancelled().and(line.map_err(corrupt_data_error)));
        let exit_error = std::iter::once_with(|| process.wait(&self.context.cancellation).err());
        consumer(&mut lines.chain(exit_error.flatten().map(Err)))
    }
}

/// Copies the standard error of `client` to its log file on another thread. The returned channel
/// receives the job's id when the client logs it, and disconnects at the end of the stream.
fn watch_client_log(client: &mut EngineProcess) -> Result<Receiver<String>> {
    let stderr = BufReader::new(client.take_stderr());
    let mut log = File::create(&client.log_path).map_err(Error::Output)?;
    let (sender, job_ids) = mpsc::channel();
    let copy_log = move || {
        for line in stderr.split(b'\n').map_while(io::Result::ok) {
            let line = String::from_utf8_lossy_owned(line);
            // Errors are ignored because the client blocks unless its pipe is drained.
            let _ = writeln!(log, "{line}");
            if let Some((_, job_id)) = line.split_once("Running job: ") {
                let _ = sender.send(job_id.trim().to_owned());
            }
        }
    };
    std::thread::Builder::new().spawn(copy_log).map_err(Error::Resources)?;
    Ok(job_ids)
}

impl Launcher for HadoopLauncher {
    fn build_count_command(&self, destination: Option<&str>) -> Result<Command> {
        let mut command = self.build_streaming_command(&StreamingJob {
            mapper: &Stage::Count,
            reducer: Some(&select_reduce_stage(destination)),
            properties: &[&format!("mapreduce.job.reduces={}", self.context.range_count)],
            input: &format!("{}/{SPLITS_FILE}", self.scratch_directory),
            output: destination.unwrap_or(&self.totals_directory()),
        })?;
        command.args(["-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat"]);
        Ok(command)
    }

    fn run_count(&mut self, destination: Option<&str>) -> Result<()> {
        // Uploading a directory also creates `scratch_directory`, which saves starting another JVM.
        let staging = self.context.staging.path();
        let upload_directory = staging.join("upload");
        std::fs::create_dir(&upload_directory).map_err(Error::Output)?;
        std::fs::hard_link(staging.join(SPLITS_FILE), upload_directory.join(SPLITS_FILE))
            .map_err(Error::Output)?;
        let arguments = ["-put", &self.get_staged_url("upload")?, &self.scratch_directory];
        let mut upload = self.spawn_fs_shell(&arguments, PipedStream::None)?;
        self.needs_cleanup = true;
        upload.wait(&self.context.cancellation)?;
        self.run_job(self.build_count_command(destination)?)
    }

    fn run_stage(&mut self, stage: &Stage, consumer: LineConsumer) -> Result<()> {
        self.stage_count += 1;
        let output = format!("{}/{}-{}", self.scratch_directory, self.stage_count, stage.name());
        let one_task_per_file =
            format!("mapreduce.input.fileinputformat.split.minsize={}", i64::MAX);
        self.run_job(self.build_streaming_command(&StreamingJob {
            mapper: stage,
            reducer: None,
            properties: &["mapreduce.job.reduces=0", &one_task_per_file],
            input: &self.totals_directory(),
            output: &output,
        })?)?;
        self.read_files(&format!("{output}/part-*"), consumer)
    }

    fn fetch_totals(&mut self, consumer: LineConsumer) -> Result<()> {
        self.read_files(&format!("{}/part-*", self.totals_directory()), consumer)
    }
}

impl Drop for HadoopLauncher {
    fn drop(&mut self) {
        if !self.needs_cleanup {
            return;
        }
        let directory = &self.scratch_directory;
        let result = self
            .spawn_fs_shell(&["-rm", "-r", "-f", "-skipTrash", directory], PipedStream::None)
            .and_then(|mut process| process.wait_timeout(CLEANUP_TIMEOUT));
        // A failed cleanup must not replace the job's result.
        if result.is_err() {
            tracing::warn!(directory, "cannot remove the job's scratch directory");
        }
    }
}

/// Called in a task. True if it is a Hadoop task's first attempt, and speculation is off.
pub fn is_only_attempt() -> bool {
    let is_first_attempt =
        read_env_variable(ATTEMPT_ID_VARIABLE).is_some_and(|attempt| attempt.ends_with("_0"));
    is_first_attempt && read_env_variable("mapreduce_map_speculative").as_deref() == Some("false")
}

/// Called in a task. Writes `line` to a file in the scratch directory, because Hadoop reports only
/// a task's exit status to the driver. Does nothing on another engine.
pub fn upload_task_error(line: &str) -> io::Result<()> {
    let Some(path_prefix) = read_env_variable(ERROR_PATH_VARIABLE) else { return Ok(()) };
    let require_variable = |name| {
        read_env_variable(name).ok_or_else(|| io::Error::other(format!("{name} is not set")))
    };
    // A container may lack Hadoop's commands, but it has its JVM and its class path.
    let mut java = Command::new(Path::new(&require_variable("JAVA_HOME")?).join("bin/java"));
    java.args(["org.apache.hadoop.fs.FsShell", "-fs", &require_variable("fs_defaultFS")?]);
    java.args(["-put", "-", &(path_prefix + &require_variable(ATTEMPT_ID_VARIABLE)?)]);
    let mut upload = java.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let write_result = upload.stdin.take().map_or(Ok(()), |mut stdin| writeln!(stdin, "{line}"));
    upload.wait()?;
    write_result
}
