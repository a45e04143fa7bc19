//! The groups of flags that several commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use wordcount_bigtable::Order;

// Help headings.
pub const SERVER: &str = "Server";
pub const RUNNING: &str = "Running";

#[derive(Args)]
pub struct ClusterArgs {
    /// Run on a cluster
    #[arg(long, help_heading = RUNNING)]
    pub engine: Option<EngineArg>,
    /// Options for spark-submit, or Hadoop's generic options, in one quoted string
    #[arg(long, value_name = "ARGS", requires = "engine", allow_hyphen_values = true)]
    #[arg(help_heading = RUNNING, hide_short_help = true)]
    pub engine_args: Option<String>,
    /// The number of tasks [default: one for each 1 to 8 GiB of input, or for each tablet]
    #[arg(long, value_name = "N", requires = "engine", help_heading = RUNNING, hide_short_help = true)]
    pub engine_tasks: Option<usize>,
}

#[derive(Args)]
pub struct FormatArgs {
    /// How to print the counts [default: tsv]
    #[arg(long, hide_short_help = true)]
    pub format: Option<Format>,
}

/// Where and how a whole set of counts is written.
#[derive(Args)]
pub struct OutputArgs {
    /// Write part-r-00000 and _SUCCESS in this new directory
    #[arg(id = "output", short, long = "output", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub directory: Option<PathBuf>,
    /// How to write the counts [default: tsv]
    #[arg(long, hide_short_help = true)]
    pub format: Option<CountsFormat>,
}

#[derive(Args)]
pub struct SortArgs {
    /// The order of the lines [default: word]
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SortKey {
    /// In byte order
    Word,
    /// Most frequent first, and ties in byte order
    Count,
}

impl SortArgs {
    pub fn order(&self) -> Order {
        match self.sort {
            None | Some(SortKey::Word) => Order::Word,
            Some(SortKey::Count) => Order::Count,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = SERVER)]
#[group(multiple = true, requires = "table")]
pub struct ServerArgs {
    /// Google Cloud project [default: from the environment, ~/.cbtrc, gcloud or the credentials]
    #[arg(long, value_name = "ID")]
    pub project: Option<String>,
    /// Bigtable instance [default: from BIGTABLE_INSTANCE or ~/.cbtrc]
    #[arg(long, value_name = "ID")]
    pub instance: Option<String>,
    /// A Bigtable app profile; writing needs single-row transactions
    #[arg(long, value_name = "ID", hide_short_help = true)]
    pub app_profile: Option<String>,
    /// The Bigtable endpoint, if not the default
    #[arg(long, value_name = "HOST:PORT", hide_short_help = true)]
    pub endpoint: Option<String>,
    /// Use HBase, through the REST gateway at this URL
    #[arg(long, value_name = "URL", conflicts_with_all = ["project", "instance", "app_profile", "endpoint"])]
    pub hbase: Option<String>,
    /// A file with user:password or a bearer token
    /// [default: HBASE_REST_TOKEN, or HBASE_REST_USER and HBASE_REST_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "hbase", hide_short_help = true)]
    pub hbase_credentials: Option<PathBuf>,
    /// A PEM file with the gateway's private certificate authority
    #[arg(long, value_name = "FILE", requires = "hbase", hide_short_help = true)]
    pub hbase_ca: Option<PathBuf>,
    /// Lease duration: how long other writers wait if this one dies [default: 15]
    #[arg(long, value_name = "SECONDS", hide_short_help = true)]
    pub lease: Option<f64>,
}

#[derive(Args)]
#[command(next_help_heading = RUNNING)]
pub struct RuntimeArgs {
    /// Threads to count with [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Spill to disk above this limit, as in 256M [default: half of RAM]
    #[arg(long, value_name = "SIZE", value_parser = parse_byte_size)]
    pub memory: Option<u64>,
    /// The directory for spill files [default: TMPDIR or /tmp]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, hide_short_help = true)]
    pub temp_dir: Option<PathBuf>,
    /// Fail after this long without progress from a server, or of waiting for a consistent read [default: 120]
    #[arg(long, value_name = "SECONDS", hide_short_help = true)]
    pub timeout: Option<f64>,
    /// Print no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Tsv,
    Jsonl,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CountsFormat {
    Tsv,
    Jsonl,
    Parquet,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EngineArg {
    Hadoop,
    Spark,
}

fn parse_byte_size(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "use a size such as 256M or 2G")
}
