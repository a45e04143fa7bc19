//! Converts parsed flags to the library's options.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::CommandFactory;
use wordcount_bigtable::{
    BigtableOptions, ClusterOptions, CountType, Engine, Error, HBaseOptions, InputProblem, Mode,
    Resources, Result, Server, TableOptions, WriteOptions,
};

use super::args::{Cli, ClusterArgs, CountArgs, CountTypeArg, EngineArg, RuntimeArgs, ServerArgs};

/// A negative, infinite or NaN value becomes zero, which the library rejects with the valid range.
fn to_duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl RuntimeArgs {
    /// Also tunes the allocator for these limits, since every command that counts calls this first.
    pub fn resources(&self) -> Resources {
        let resources = Resources {
            threads: self.threads,
            memory: self.memory,
            temp_dir: self.temp_dir.clone(),
        };
        crate::allocator::retain_freed_memory(&resources);
        resources
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(to_duration)
    }
}

impl ServerArgs {
    pub fn to_table_options(&self, table: &str, running: &RuntimeArgs) -> Result<TableOptions> {
        let defaults = TableOptions::on(self.build_server()?, table);
        Ok(TableOptions {
            timeout: running.timeout().unwrap_or(defaults.timeout),
            lease: self.lease.map_or(defaults.lease, to_duration),
            ..defaults
        })
    }

    fn build_server(&self) -> Result<Server> {
        let Some(url) = self.hbase.clone() else {
            return Ok(Server::Bigtable(BigtableOptions {
                project: self.project.clone(),
                instance: self.instance.clone(),
                app_profile: self.app_profile.clone(),
                endpoint: self.endpoint.clone(),
                emulator: None,
            }));
        };
        // Cluster tasks have a different working directory.
        let to_absolute = |name, path: &Option<PathBuf>| {
            let path = path.as_ref().map(std::path::absolute).transpose();
            path.map_err(|error| Error::setting(name, format!("cannot be found: {error}")))
        };
        Ok(Server::HBase(HBaseOptions {
            url,
            credentials_file: to_absolute("credentials_file", &self.hbase_credentials)?,
            ca_file: to_absolute("ca_file", &self.hbase_ca)?,
        }))
    }
}

impl ClusterArgs {
    pub fn to_cluster_options(&self, running: &RuntimeArgs) -> Result<Option<ClusterOptions>> {
        let engine = match self.engine {
            None => return Ok(None),
            Some(EngineArg::Hadoop) => Engine::Hadoop,
            Some(EngineArg::Spark) => Engine::Spark,
        };
        let arguments = shlex::split(self.engine_args.as_deref().unwrap_or_default());
        let arguments =
            arguments.ok_or_else(|| Error::setting("arguments", "has an unclosed quote"))?;
        let program = std::env::current_exe().map_err(|error| {
            Error::Cluster(format!("cannot locate the current executable: {error}"))
        })?;
        Ok(Some(ClusterOptions {
            engine,
            arguments,
            tasks: self.engine_tasks,
            resources: running.resources(),
            program,
        }))
    }
}

impl CountArgs {
    pub fn write_options(&self) -> WriteOptions {
        let mode = match (&self.add, &self.amend) {
            (Some(name), _) => Mode::Add(name.clone()),
            (_, Some(name)) => Mode::Amend(name.clone()),
            _ if self.replace => Mode::Replace,
            _ if self.update => Mode::Update,
            _ => Mode::Exact,
        };
        let count_type = self.count_type.map(|count_type| match count_type {
            CountTypeArg::Int32 => CountType::Int32,
            CountTypeArg::Int64 => CountType::Int64,
        });
        WriteOptions { mode, count_type, dry_run: self.dry_run, new_files: None }
    }

    /// `--add notes.txt` takes the file for the batch's name, and would read standard input.
    pub fn check_batch_name_is_not_input(&self) -> Result<()> {
        let has_input = !self.text.inputs.is_empty() || self.kept.is_some();
        for (flag, name) in [("add", &self.add), ("amend", &self.amend)] {
            if let Some(name) = name.as_ref().filter(|name| !has_input && Path::new(name).exists())
            {
                let problem = format!(
                    "takes a batch name, but {name:?} is an existing path and no input is named; \
                     write --{flag} NAME {name}, or name - as the input to read standard input"
                );
                return Err(Error::setting(flag, problem));
            }
        }
        Ok(())
    }

    /// The files that the command reads, as far as they are known before the inputs are listed.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let mut files = self.text.inputs.clone();
        files.extend(self.text.list_files().cloned());
        files.extend(self.kept.clone());
        files.extend(self.server.hbase_credentials.clone());
        files.extend(self.server.hbase_ca.clone());
        files.extend(std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
        files.extend(std::env::home_dir().map(|home| home.join(".cbtrc")));
        files
    }

    /// Adds advice if a missing input may be a subcommand after its flags, or a destination. The Java
    /// sample takes its table, and Hadoop's WordCount its output directory, as the last argument.
    pub fn add_missing_input_advice(&self, error: Error) -> Error {
        let Error::Input { path, problem: InputProblem::Missing } = &error else { return error };
        let name = path.display();
        let advice = if Cli::command().find_subcommand(path).is_some() {
            format!("A command comes first, as in `wordcount-bigtable {name} --table NAME`")
        } else if !self.may_be_destination(path) {
            return error;
        } else if path.components().count() == 1 {
            format!(
                "If it is the destination, use `--table {name}` for a table, or `--output {name}` for a directory"
            )
        } else {
            format!("If it is the destination, use `--output {name}` for a directory")
        };
        Error::setting("input", format!("{name} does not exist. {advice}"))
    }

    fn may_be_destination(&self, path: &Path) -> bool {
        let is_last_of_several = matches!(&self.text.inputs[..], [_, .., last] if last == path);
        let looks_like_input = path.to_string_lossy().contains(['.', '*', '?', '[', '{']);
        is_last_of_several
            && self.table.is_none()
            && self.output.directory.is_none()
            && !looks_like_input
    }
}
