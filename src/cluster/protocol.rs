//! The messages between the driver and its tasks.
//!
//! A task reads the `JobSpec` and its `Stage` from JSON files. Each line of its standard input and
//! output is a shuffle key, a TAB, and a `Record` in base64. A record holds thousands of words, so
//! the engine's cost per line is negligible, and no word can be mistaken for a delimiter.

use std::io::Write;
use std::path::Path;

use base64::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::shuffle::build_shuffle_key;
use crate::counter::CountOptions;
use crate::counts::{Resources, Totals};
use crate::error::{Error, Result};
use crate::input::InputStats;
use crate::input::splits::Split;
use crate::key_range::KeyRange;
use crate::table::TableOptions;
use crate::table::bulk::MutationKind;
use crate::table::write::{InputSummary, PlanStats, WriteSpec};

/// The file name of the shipped binary.
pub const PROGRAM: &str = "wordcount-bigtable";
/// The file name of the shipped `JobSpec`.
pub const JOB_FILE: &str = "wordcount-job.json";

/// The prefix of the line on a task's standard error that holds its error message.
const TASK_ERROR_PREFIX: &str = "wordcount-bigtable task failed: ";

const MAX_LZ4_RATIO: usize = 255;

/// The configuration that all tasks of a job share. It holds no credential.
#[derive(Serialize, Deserialize)]
pub struct JobSpec {
    pub count_options: CountOptions,
    pub resources: Resources,
    pub key_ranges: Vec<KeyRange>,
    /// The number of tasks in `Stage::Count`.
    pub task_count: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Stage {
    /// Counts a list of splits, and emits one partition for each key range.
    Count,
    /// Merges one key range's partitions into its totals, which are the input of all later stages.
    Sum,
    /// As `Sum`, but emits the final `word<TAB>count` lines.
    Print,
    /// Reports the size and largest count of one key range's totals. With `with_keys`, their row
    /// keys come first.
    Summarize { with_digest: bool, with_keys: bool },
    /// Checks or writes one key range of the table.
    Table(Box<TableStage>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TableStage {
    /// `None` checks the rows and writes nothing.
    pub kind: Option<MutationKind>,
    pub table: TableOptions,
    pub spec: WriteSpec,
}

impl Stage {
    /// Whether its output grows with the number of words, and must not be collected in memory.
    pub fn has_large_output(&self) -> bool {
        matches!(self, Self::Summarize { with_keys: true, .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum | Self::Print => "sum",
            Self::Summarize { .. } => "summarize",
            Self::Table(stage) => match stage.kind {
                None => "check",
                Some(MutationKind::Set) => "load",
                Some(MutationKind::Delete) => "prune",
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Record {
    Splits(Vec<Split>),
    /// Lines as `LineFormat::Tsv` writes them.
    Counts(#[serde(with = "serde_bytes")] Vec<u8>),
    Trailer(PartitionTrailer),
    /// A chunk of a batch's key list.
    Keys(Vec<ByteBuf>),
    Summary(InputSummary, PartitionTrailer),
    PlanStats(PlanStats),
    Written {
        row_count: u64,
        /// True if no request of this task, or of another attempt at it, can still be applied.
        all_acknowledged: bool,
    },
}

/// Ends the records that one task emits for one key range, so that truncation is detected.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartitionTrailer {
    pub range_index: usize,
    /// The totals of the partition's counts.
    pub totals: Totals,
    /// Empty unless `range_index == 0`, so that each task's input is reported once.
    pub input_stats: InputStats,
}

impl Record {
    pub fn write_line(
        &self,
        range_index: usize,
        range_count: usize,
        output: &mut impl Write,
    ) -> Result<()> {
        let bytes = postcard::to_vec(self)
            .map_err(|_| Error::Cluster("an input path is not UTF-8; rename the file".into()))?;
        let encoded = BASE64_STANDARD.encode(lz4_flex::block::compress_prepend_size(&bytes));
        let key = build_shuffle_key(range_index, range_count);
        writeln!(output, "{key}\t{encoded}").map_err(Error::Output)
    }

    pub fn parse_line(line: &str) -> Result<Self> {
        let encoded = line.trim_end().rsplit('\t').next().unwrap_or_default();
        let compressed = BASE64_STANDARD.decode(encoded).map_err(corrupt_data_error)?;
        let (declared_size, block) =
            lz4_flex::block::uncompressed_size(&compressed).map_err(corrupt_data_error)?;
        // A size beyond lz4's maximum ratio is corrupt, and must not be allocated.
        let size = declared_size.min(block.len().saturating_mul(MAX_LZ4_RATIO));
        let bytes = lz4_flex::block::decompress(block, size).map_err(corrupt_data_error)?;
        postcard::from_bytes(&bytes).map_err(corrupt_data_error)
    }
}

pub fn encode_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|error| Error::Cluster(format!("cannot serialize the job: {error}")))
}

pub fn read_json_file<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path)
        .map_err(|error| corrupt_data_error(format!("{}: {error}", path.display())))?;
    serde_json::from_slice(&bytes).map_err(corrupt_data_error)
}

pub fn corrupt_data_error(reason: impl std::fmt::Display) -> Error {
    Error::Cluster(format!(
        "the data between two stages is corrupt or truncated ({reason}); run the job again"
    ))
}

/// Encodes `message` as one line of hexadecimal, which the engines' escaping leaves unchanged.
pub fn encode_task_error(message: &str) -> String {
    format!("{TASK_ERROR_PREFIX}{}", hex::encode(message))
}

/// Decodes the first task error in an engine's `log`.
pub fn find_task_error(log: &str) -> Option<String> {
    log.split(TASK_ERROR_PREFIX).skip(1).find_map(|suffix| {
        let digits = suffix.split(|character: char| !character.is_ascii_hexdigit()).next()?;
        String::from_utf8(hex::decode(digits).ok()?).ok().filter(|message| !message.is_empty())
    })
}
