//! The command line. It uses only the library's public API, and does all of the printing.

mod advice;
mod args;
mod count;
mod destination;
mod exit;
mod keep;
mod logging;
mod print;
mod progress_log;
mod runtime;
mod settings;
mod stats;
mod status;
mod summary;
mod table;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use wordcount_bigtable::{Error, Resources, Result};

use args::{Artifact, Cli, Command};
use exit::CommandOutcome;
use stats::StatsFile;
use table::maintenance::{BatchAction, execute_batch_action};

pub fn run() -> ExitCode {
    exit::install_panic_hook();
    let Cli { command, count, verbose } =
        Cli::try_parse().unwrap_or_else(|error| exit_with_parse_error(&error));
    logging::install_subscriber(verbose);
    exit::report_result(match command {
        None => count::execute_count(&count),
        Some(Command::Get(args)) => table::get::execute_get(&args),
        Some(Command::Top(args)) => table::export::execute_top(&args),
        Some(Command::Export(args)) => table::export::execute_export(&args),
        Some(Command::Info(args)) => table::info::execute_info(&args),
        Some(Command::Verify(args)) => table::verify::execute_verify(&args),
        Some(Command::Remove(args)) => execute_batch_action(BatchAction::Remove, &args),
        Some(Command::Fold(args)) => execute_batch_action(BatchAction::Fold, &args),
        Some(Command::Repair(args)) => table::maintenance::execute_repair(&args),
        Some(Command::Dump(args)) => table::dump::execute_dump(&args),
        Some(Command::Restore(args)) => table::dump::execute_restore(&args),
        Some(Command::Tokenize(args)) => table::tokenize::execute_tokenize(&args),
        Some(Command::Generate { artifact, directory }) => {
            generate_artifact(artifact, directory.as_deref())
        }
        Some(Command::Task { stage_file, directory, .. }) => execute_task(&stage_file, &directory),
    })
}

/// Prints the parser's message, which may be the help or the version, and exits.
fn exit_with_parse_error(error: &clap::Error) -> ! {
    if error.use_stderr()
        && let Some(stats) = StatsFile::from_unparsed_arguments(std::env::args_os())
        && let Err(stats_error) =
            stats.write_failure(error.to_string().trim(), exit::USAGE_EXIT_CODE)
    {
        exit::print_message(&format!("error: {stats_error}"));
    }
    error.exit()
}

fn execute_task(stage_file: &str, directory: &Path) -> Result<CommandOutcome> {
    crate::allocator::retain_freed_memory(&Resources::default());
    let input = io::stdin().lock();
    let output = BufWriter::with_capacity(1 << 16, io::stdout());
    wordcount_bigtable::run_task(
        stage_file,
        directory,
        input,
        output,
        io::stderr(),
        advice::format_error,
    )
    // A broken pipe fails a task, although it is a success for a command piped into `head`.
    .map_err(|error| Error::Cluster(advice::format_error(&error)))?;
    Ok(CommandOutcome::Success)
}

fn generate_artifact(artifact: Artifact, directory: Option<&Path>) -> Result<CommandOutcome> {
    let print_completions = |shell: Shell| {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut text);
        io::stdout().write_all(&text)
    };
    let result = match (artifact, directory) {
        (Artifact::Man, Some(directory)) => std::fs::create_dir_all(directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), directory)),
        (_, Some(_)) => {
            let problem = "DIR is only for `generate man`; redirect completions to a file with >";
            return Err(Error::setting("input", problem));
        }
        (Artifact::Man, None) => {
            // As in `generate_to`, which writes no page for `help`.
            let command = Cli::command().disable_help_subcommand(true);
            clap_mangen::Man::new(command).render(&mut io::stdout())
        }
        (Artifact::Bash, None) => print_completions(Shell::Bash),
        (Artifact::Zsh, None) => print_completions(Shell::Zsh),
        (Artifact::Fish, None) => print_completions(Shell::Fish),
    };
    result.map(|()| CommandOutcome::Success).map_err(Error::Output)
}
