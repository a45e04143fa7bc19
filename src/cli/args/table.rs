//! The flags of the subcommands that work on a table.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use wordcount_bigtable::{BatchSelection, WordOptions};

use super::common::{
    ClusterArgs, FormatArgs, OutputArgs, RuntimeArgs, SERVER, ServerArgs, SortArgs,
};
use super::text::TextArgs;

#[derive(Args)]
pub struct TableArgs {
    /// The table
    #[arg(short, long, value_name = "NAME", help_heading = None)]
    pub table: String,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub running: RuntimeArgs,
}

#[derive(Args)]
pub struct BatchArgs {
    /// Read the sum of the matching batches instead of the totals; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub batch: Vec<String>,
    /// Leave out the folded batches that --batch matches, instead of failing
    #[arg(long, requires = "batch", hide_short_help = true)]
    pub skip_folded: bool,
}

#[derive(Args)]
pub struct KeyFilterArgs {
    /// Only words that start with this, as typed or under the table's word options
    #[arg(long, allow_hyphen_values = true)]
    prefix: Option<String>,
    /// Only n-grams of exactly N words
    #[arg(long, value_name = "N")]
    pub ngrams: Option<NonZeroUsize>,
}

impl KeyFilterArgs {
    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or("")
    }
}

#[derive(Args)]
pub struct GetArgs {
    /// Words, or a lone - to read one a line from standard input
    #[arg(required = true, value_name = "WORD")]
    pub words: Vec<String>,
    /// Show each word's count in each batch
    #[arg(long)]
    pub by_batch: bool,
    #[command(flatten)]
    pub batches: BatchArgs,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct TopArgs {
    /// The number of words
    #[arg(short, default_value_t = 10)]
    pub n: usize,
    #[command(flatten)]
    pub keys: KeyFilterArgs,
    #[command(flatten)]
    pub batches: BatchArgs,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct ExportArgs {
    /// Print each word's count in each batch that has it
    #[arg(long, conflicts_with = "sort")]
    pub by_batch: bool,
    #[command(flatten)]
    pub keys: KeyFilterArgs,
    #[command(flatten)]
    pub batches: BatchArgs,
    #[command(flatten)]
    pub sort: SortArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// With --output: overwrite a previous result
    #[arg(long, requires = "output", hide_short_help = true)]
    pub replace: bool,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct InfoArgs {
    /// Also list the folded batches
    #[arg(long)]
    pub folded: bool,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    pub batches: BatchArgs,
    #[command(flatten)]
    pub format: FormatArgs,
    #[command(flatten)]
    pub table: TableArgs,
    #[command(flatten)]
    pub text: TextArgs,
}

#[derive(Args)]
pub struct DumpArgs {
    /// The file to write [default: standard output]
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub table: TableArgs,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// The dump to read [default: standard input]
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: Option<PathBuf>,
    /// Overwrite a table that has counts
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub common: MaintenanceArgs,
}

#[derive(Args)]
pub struct TokenizeArgs {
    /// Use the word options, the stop list and the patterns of this table
    #[arg(short, long, value_name = "NAME", conflicts_with = "WordOptions")]
    pub table: Option<String>,
    #[command(flatten)]
    pub words: WordOptions,
    /// Delete the matches of these regular expressions, one a line, before splitting
    #[arg(long, value_name = "FILE")]
    pub skip: Option<PathBuf>,
    /// Leave out the words in this file; with --table, it is checked against the table's digest
    #[arg(long, value_name = "FILE")]
    pub stop_words: Option<PathBuf>,
    /// Print only the words and phrases in this file, one a line
    #[arg(long, value_name = "FILE")]
    pub vocabulary: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub running: RuntimeArgs,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct SelectionArgs {
    /// Names of batches, or globs such as '2026-01-*'
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every batch whose name sorts before this one
    #[arg(long, value_name = "NAME")]
    before: Option<String>,
    /// Every batch but the N that were added last
    #[arg(long, value_name = "N")]
    keep_last: Option<usize>,
}

impl SelectionArgs {
    pub fn to_selection(&self) -> BatchSelection {
        match (self.keep_last, &self.before) {
            (Some(keep_count), _) => BatchSelection::KeepLast(keep_count),
            (_, Some(name)) => BatchSelection::Before(name.clone()),
            _ => BatchSelection::Named(self.names.clone()),
        }
    }
}

#[derive(Args)]
pub struct BatchMaintenanceArgs {
    #[command(flatten)]
    pub batches: SelectionArgs,
    #[command(flatten)]
    pub common: MaintenanceArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args)]
pub struct MaintenanceArgs {
    /// Report what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub table: TableArgs,
    /// Limit the write rate, for a table that serves live traffic
    #[arg(long, value_name = "N", help_heading = SERVER, hide_short_help = true)]
    pub max_rows_per_second: Option<f64>,
}
