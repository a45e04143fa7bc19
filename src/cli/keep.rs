//! Saves expensive counts to a file when writing them to a table has failed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use wordcount_bigtable::{Counts, Error, Result};

use super::args::CountArgs;
use super::exit::print_message;

/// Counts that took less time are cheap to compute again.
const MIN_COUNTING_TIME: Duration = Duration::from_secs(60);

pub fn keep_counts_if_expensive(args: &CountArgs, counts: &Counts, counting_time: Duration) {
    if counting_time < MIN_COUNTING_TIME || args.dry_run {
        return;
    }
    match write_kept_file(args, counts) {
        Ok(path) => print_message(&format!(
            "The counts are kept. Once the error below is fixed, this loads them; \
             then delete the file:\n  {}",
            format_load_command(args, &path)
        )),
        Err(error) => print_message(&format!("The counts could not be kept: {error}")),
    }
}

/// Only its owner can read the file.
fn write_kept_file(args: &CountArgs, counts: &Counts) -> Result<PathBuf> {
    let directory = args.running.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
    let failed = |cause: io::Error| Error::Scratch { directory: directory.clone(), cause };
    let file = tempfile::Builder::new().prefix("wordcount-kept-").tempfile_in(&directory);
    let file = file.map_err(failed)?;
    counts.keep(file.as_file())?;
    file.as_file().sync_all().map_err(failed)?;
    file.into_temp_path().keep().map_err(|error| failed(error.error))
}

fn format_load_command(args: &CountArgs, kept: &Path) -> String {
    let format_path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let count_type = args.count_type.and_then(|count_type| count_type.to_possible_value());
    let server = &args.server;
    let values = [
        ("kept", Some(kept.display().to_string())),
        ("table", args.table.clone()),
        ("add", args.add.clone()),
        ("amend", args.amend.clone()),
        ("count-type", count_type.map(|value| value.get_name().into())),
        ("project", server.project.clone()),
        ("instance", server.instance.clone()),
        ("app-profile", server.app_profile.clone()),
        ("endpoint", server.endpoint.clone()),
        ("hbase", server.hbase.clone()),
        ("hbase-credentials", format_path(&server.hbase_credentials)),
        ("hbase-ca", format_path(&server.hbase_ca)),
        ("max-rows-per-second", args.max_rows_per_second.map(|rate| rate.to_string())),
        ("memory", args.running.memory.map(|bytes| bytes.to_string())),
        ("temp-dir", format_path(&args.running.temp_dir)),
    ];
    let mut command = String::from(env!("CARGO_BIN_NAME"));
    for (flag, value) in values {
        // An argument cannot hold a NUL, which is all that quoting fails on.
        if let Some(Ok(value)) = value.as_deref().map(shlex::try_quote) {
            command += &format!(" --{flag}={value}");
        }
    }
    if args.replace {
        command += " --replace";
    }
    if args.update {
        command += " --update";
    }
    command
}
