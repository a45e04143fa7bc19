//! `dump` and `restore`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use indicatif::HumanCount;
use tempfile::NamedTempFile;
use wordcount_bigtable::{Error, InputProblem, RestoreOptions, Result, RowChanges, escape_path};

use super::maintenance::print_summary;
use super::session::TableSession;
use crate::cli::args::{DumpArgs, RestoreArgs};
use crate::cli::exit::{CommandOutcome, SHUTDOWN_GRACE_PERIOD, install_shutdown_handler};
use crate::cli::print;
use crate::cli::summary::format_quantity;

pub fn execute_dump(args: &DumpArgs) -> Result<CommandOutcome> {
    let path = args.file.as_deref().filter(|path| *path != "-");
    let resolved = path.map(|path| path.canonicalize().unwrap_or_else(|_| path.into()));
    let path = resolved.as_deref();
    if path.is_none() && io::stdout().is_terminal() {
        return Err(Error::setting(
            "command",
            "name a FILE for the dump, or redirect standard output",
        ));
    }
    let name_file = |error: io::Error| {
        let name = path.map_or("standard output".into(), escape_path);
        Error::Output(io::Error::other(format!("{name}: {error}")))
    };
    let (output, temporary) = match path {
        Some(path) => open_output(path).map_err(name_file)?,
        None => (print::open_stdout()?, None),
    };
    let mut session = TableSession::open(&args.table)?;
    let resources = args.table.running.resources();
    let totals = session.wait_for(async |table| table.dump(output, &resources).await);
    // A reader that has closed the pipe has an incomplete dump, which is no success.
    let totals = totals
        .map_err(|error| if let Error::Output(cause) = error { name_file(cause) } else { error })?;
    if let Some((temporary, path)) = temporary.zip(path) {
        temporary.as_file().sync_all().map_err(name_file)?;
        temporary.persist(path).map_err(|error| name_file(error.error))?;
    }
    session.status.print_note(&format!(
        "Dumped {} of {}",
        format_quantity(totals.distinct, "row"),
        session.table
    ));
    Ok(CommandOutcome::Success)
}

/// A regular file is written under a temporary name, so that a failure keeps an earlier dump.
/// A rename would replace a device or a pipe, so those are written in place.
fn open_output(path: &Path) -> io::Result<(File, Option<NamedTempFile>)> {
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Ok((File::create(path)?, None));
    }
    let directory = path.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."));
    let temporary = tempfile::Builder::new().prefix(".wordcount-dump-").tempfile_in(directory)?;
    Ok((temporary.as_file().try_clone()?, Some(temporary)))
}

pub fn execute_restore(args: &RestoreArgs) -> Result<CommandOutcome> {
    let RestoreArgs { file, replace, common } = args;
    let (input, name): (Box<dyn Read + Send>, _) = match file.as_deref().filter(|path| *path != "-")
    {
        Some(path) => {
            let unreadable = |error: io::Error| Error::Input {
                path: path.into(),
                problem: InputProblem::from(error),
            };
            (Box::new(File::open(path).map_err(unreadable)?), path)
        }
        None if io::stdin().is_terminal() => {
            return Err(Error::setting("command", "name the FILE to restore, or pipe a dump in"));
        }
        None => (Box::new(io::stdin()), Path::new("standard input")),
    };
    let mut session = TableSession::open_for_writing(&common.table, common.max_rows_per_second)?;
    install_shutdown_handler(
        &session.status.progress,
        SHUTDOWN_GRACE_PERIOD,
        "run the same command again to finish",
    )?;
    let options = RestoreOptions {
        replace: *replace,
        dry_run: common.dry_run,
        resources: common.table.running.resources(),
    };
    let report = session.wait_for(async |table| table.restore(input, name, &options).await)?;

    let verb = if common.dry_run { "Dry run: would restore" } else { "Restored" };
    let RowChanges { created, changed, removed, unchanged } = report.rows;
    let [created, changed, removed, unchanged] =
        [created, changed, removed, unchanged].map(HumanCount);
    let summary = format!(
        "{verb} {}: {created} created, {changed} changed, {removed} removed, {unchanged} unchanged",
        format_quantity(report.totals.distinct, "row")
    );
    print_summary(&session, common.dry_run, &summary)
}
