//! The command-line grammar, from which help, completions and man pages are generated.

mod common;
mod table;
mod text;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};

pub use common::{
    ClusterArgs, CountsFormat, EngineArg, Format, OutputArgs, RuntimeArgs, ServerArgs, SortArgs,
};
use common::{RUNNING, SERVER};
pub use table::{
    BatchArgs, BatchMaintenanceArgs, DumpArgs, ExportArgs, GetArgs, InfoArgs, MaintenanceArgs,
    RestoreArgs, TableArgs, TokenizeArgs, TopArgs, VerifyArgs,
};
pub use text::TextArgs;

const EXAMPLES: &str = "\
Examples:
  wordcount-bigtable --table words file.txt            Count into Bigtable
  wordcount-bigtable top --table words                 Show the most frequent words
  wordcount-bigtable --table words --add jan logs/     Add a batch, exactly once
  wordcount-bigtable --top 20 'corpus/*.gz'            Count without a server";

const EXIT_CODES: &str = "\
Exit codes:
  0    Success; every count is stored
  1    verify found differences, or get found no count for a word
  2    A flag or setting is invalid
  3    An input cannot be counted; nothing was written
  4    The server or the credentials failed; no count was changed
  5    Rejected, to protect the contents of the table or output directory
  6    The table has an unfinished transaction; run that command again
  7    The output, a temporary file or memory failed
  8    Hadoop, Spark or one of their tasks failed
  9    The table to read does not exist
  130  Interrupted by Ctrl-C
  143  Stopped by SIGTERM";

/// Counts words exactly, in parallel, into Bigtable, HBase or sorted text.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
#[command(arg_required_else_help = std::io::stdin().is_terminal())]
#[command(subcommand_negates_reqs = true, max_term_width = 100)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{EXIT_CODES}"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub count: CountArgs,
    /// Log retries, lease events and spills to standard error; repeat for more detail
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = RUNNING)]
    #[arg(hide_short_help = true)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the counts of some words
    Get(GetArgs),
    /// Print the most frequent words
    Top(TopArgs),
    /// Print all counts
    Export(ExportArgs),
    /// Show a table's cell width, batches and unfinished transactions
    Info(InfoArgs),
    /// Count again, and list the differences from a table
    Verify(Box<VerifyArgs>),
    /// Subtract batches from the totals
    Remove(BatchMaintenanceArgs),
    /// Merge batches into the base counts; totals do not change
    Fold(BatchMaintenanceArgs),
    /// Remove stale cells left by delayed writes
    Repair(MaintenanceArgs),
    /// Write a table, with its batches and word options, to a file
    Dump(DumpArgs),
    /// Make a table what a dump holds
    Restore(RestoreArgs),
    /// Print the keys that counting each line of standard input would give
    Tokenize(Box<TokenizeArgs>),
    /// Print a shell's completions, or the man page
    Generate {
        artifact: Artifact,
        /// With man: write a page for each command into this directory instead
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: Option<PathBuf>,
    },
    /// Run one task of a cluster job
    #[command(hide = true)]
    Task {
        stage_name: String,
        stage_file: String,
        #[arg(default_value = ".")]
        directory: PathBuf,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("destination").args(["table", "output"]))]
#[command(group = ArgGroup::new("mode").args(["replace", "update", "add", "amend"]))]
pub struct CountArgs {
    /// Store the counts in this table; the default is standard output
    #[arg(short, long, value_name = "NAME", conflicts_with_all = ["sort", "format", "top"])]
    pub table: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write only the N most frequent words, of each group
    #[arg(long, value_name = "N", conflicts_with = "sort")]
    pub top: Option<usize>,
    #[command(flatten)]
    pub sort: SortArgs,

    /// Keep exactly this input's counts, even lower ones
    #[arg(long, requires = "destination", help_heading = EXISTING)]
    pub replace: bool,
    /// Set this input's words and leave the rest
    #[arg(long, requires = "table", conflicts_with = "output", help_heading = EXISTING)]
    pub update: bool,
    /// Add this input to the totals, exactly once
    #[arg(long, value_name = "NAME", requires = "table", conflicts_with = "output", help_heading = EXISTING)]
    pub add: Option<String>,
    /// With --add: count only the files that the table has not ingested, and record them
    #[arg(long, requires_all = ["add", "inputs"], conflicts_with = "kept", help_heading = EXISTING)]
    pub new_files: bool,
    /// Replace the counts of an existing batch
    #[arg(long, value_name = "NAME", requires = "table", conflicts_with = "output", help_heading = EXISTING)]
    pub amend: Option<String>,
    /// Report what would change, and write nothing
    #[arg(long, help_heading = EXISTING)]
    pub dry_run: bool,
    /// Cell width [default: the table's, or int32]
    #[arg(long, value_name = "TYPE", requires = "table", conflicts_with = "output", help_heading = EXISTING)]
    #[arg(hide_short_help = true)]
    pub count_type: Option<CountTypeArg>,

    /// Load the counts that a failed write saved, instead of counting
    #[arg(long, value_name = "FILE", requires = "table", help_heading = EXISTING, hide_short_help = true)]
    #[arg(conflicts_with_all = ["engine", "inputs", "input_format", "WordOptions"])]
    #[arg(conflicts_with_all = ["skip", "stop_words", "min_count", "document_frequency"])]
    #[arg(conflicts_with_all = ["group_by", "vocabulary"])]
    pub kept: Option<PathBuf>,

    #[command(flatten)]
    pub text: TextArgs,
    #[command(flatten)]
    pub server: ServerArgs,
    /// Limit the write rate, for a table that serves live traffic
    #[arg(long, value_name = "N", requires = "table", help_heading = SERVER, hide_short_help = true)]
    pub max_rows_per_second: Option<f64>,

    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub running: RuntimeArgs,
    /// Write the summary or the error to this file as JSON; - is standard error
    #[arg(long, value_name = "FILE", help_heading = RUNNING, hide_short_help = true)]
    pub stats_json: Option<PathBuf>,
}

const EXISTING: &str = "A table that already holds counts";

#[derive(Clone, Copy, ValueEnum)]
pub enum CountTypeArg {
    Int32,
    Int64,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Artifact {
    Bash,
    Zsh,
    Fish,
    Man,
}
