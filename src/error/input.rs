//! Why an input cannot be counted.

use std::collections::BTreeSet;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::format::quote;

/// The first examples in byte order are kept, so that the choice does not depend on timing.
pub(crate) const MAX_EXAMPLES: usize = 20;

const GROUP_TYPES: &str = "a group value must be a string, an integer, a boolean or a date";

/// What is wrong with an input. Offsets in a compressed file refer to its decompressed content.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputProblem {
    /// The path does not exist, or the glob matches nothing.
    #[error("no such file or directory, and nothing matches it as a glob")]
    Missing,

    /// A symbolic link's target does not exist.
    #[error("a broken link ({0})")]
    BrokenLink(io::Error),

    /// A symbolic link points to a directory that contains it.
    #[error("a link loop")]
    LinkLoop,

    /// The directory, the archive or the container format cannot be read.
    #[error(transparent)]
    Source(super::source::SourceProblem),

    /// Reading failed.
    #[error("{0}")]
    Unreadable(io::Error),

    /// The file was shortened, rewritten or replaced after it was listed.
    #[error("the file changed while it was being read")]
    Changed,

    /// The file is truncated, or violates its format.
    #[error("its {format} data is truncated or damaged ({cause})")]
    Damaged {
        /// The codec or the format.
        format: &'static str,
        /// What was found.
        cause: String,
    },

    /// The file is of a kind that cannot be counted.
    #[error("{0}")]
    Unsupported(&'static str),

    /// There is a NUL near the start of the file.
    #[error("this is not text, as it has a NUL byte near its start")]
    NotText,

    /// The file is Parquet, and no column was named.
    #[error("this is not text but Parquet")]
    NeedsColumn,

    /// Several files are not text. The error's path is the first of them.
    #[error("{problem}")]
    ManyNotText {
        /// What is wrong with the first.
        problem: Box<InputProblem>,
        /// Their number, and examples.
        files: Examples,
    },

    /// The bytes are not valid in the encoding.
    #[error("invalid {encoding} at byte offset {offset}")]
    InvalidText {
        /// The encoding in which the file was read.
        encoding: &'static str,
        /// The first invalid byte.
        offset: u64,
    },

    /// A word or n-gram is over the size limit.
    #[error("the word at byte offset {offset} is longer than 8 MiB")]
    LongWord {
        /// Where the word starts.
        offset: u64,
    },

    /// A line or record that must be in memory at once exceeds a thread's memory budget.
    #[error("the line or record at byte offset {offset} is longer than the limit of {limit} bytes")]
    LongLine {
        /// Where it starts.
        offset: u64,
        /// The maximum length in bytes.
        limit: usize,
    },

    /// A record does not fit the input format.
    #[error("{position}: {problem}")]
    BadRecord {
        /// Where it is.
        position: RecordPosition,
        /// What is wrong with it.
        problem: RecordProblem,
    },

    /// No record of a JSON file has the field.
    #[error("no record has the field {name:?}; the first has {}", format_names(fields))]
    NoSuchField {
        /// The path that was selected.
        name: String,
        /// The paths in the first record.
        fields: Vec<String>,
    },

    /// A CSV or Parquet file has no such column of text.
    #[error("there is no column of text named {name:?}; the file has {}", format_names(columns))]
    NoSuchColumn {
        /// The name that was selected.
        name: String,
        /// The file's text columns.
        columns: Vec<String>,
    },

    /// Nothing in a file or its path has the name in `CountOptions::group_by`.
    #[error(
        "there is no column, field or partition key named {name:?} to group by; the file has {}",
        format_names(names)
    )]
    NoSuchGroup {
        /// The name that was selected.
        name: String,
        /// The file's columns or fields, and its partition keys.
        names: Vec<String>,
    },

    /// The Parquet column in `CountOptions::group_by` has a type that cannot name a group.
    #[error("cannot group by column {name:?}, which has {type_name}; {GROUP_TYPES}")]
    GroupColumnType {
        /// The name that was selected.
        name: String,
        /// The type of the column, in the plural.
        type_name: &'static str,
    },

    /// The value of a Hive partition cannot name a group.
    #[error("its partition directory cannot name a group: {0}")]
    BadPartition(RecordProblem),

    /// The file is one document, and each of its records has a group of its own.
    #[error(
        "the file is one document, but {name:?} is not a partition key, so it may vary within it"
    )]
    GroupWithinFile {
        /// The name that was selected.
        name: String,
    },

    /// Two columns of a CSV header have the selected name.
    #[error("columns {} and {} are both named {name:?}", numbers[0], numbers[1])]
    DuplicateColumn {
        /// The name that was selected.
        name: String,
        /// The numbers of the columns, from 1.
        numbers: [usize; 2],
    },

    /// A delimited file fits two dialects that give different counts.
    #[error("the file can be read in two ways, as {reason}")]
    AmbiguousDialect {
        /// The field of `FormatOptions` that decides.
        option: &'static str,
        /// What is ambiguous.
        reason: String,
    },

    /// A CSV file ends inside a quoted cell.
    #[error("{position}: a quote is never closed, so the file is truncated or its quotes are text")]
    UnclosedQuote {
        /// The start of the row.
        position: RecordPosition,
    },

    /// A CSV file was split inside a quoted cell. Only a cluster job fails with this; a local count
    /// reads the file again without splitting it.
    #[error("the file cannot be split at byte offset {offset}, which is inside a quoted cell")]
    SplitInsideCell {
        /// Where the next split was to start.
        offset: u64,
    },

    /// A column was selected, and the file is JSON.
    #[error("this is JSON, which has no columns")]
    NotDelimited,

    /// A JSON field was selected, and the file is not JSON.
    #[error("this is not JSON, as it does not start with an object or an array")]
    NotJson,

    /// A JSON file has no array at `FormatOptions::json_records`.
    #[error("there is no array at {path:?}; the top-level keys are {}", format_names(keys))]
    NoRecordArray {
        /// The path that was selected.
        path: String,
        /// The keys of the top-level object.
        keys: Vec<String>,
    },

    /// Records are counted as documents, and the file is one JSON object with the field in a list.
    #[error("the file is a single JSON record, so all items of its list would be one document")]
    SingleJsonRecord,

    /// Records are to be documents, and the file is plain text.
    #[error("plain text has no records to count as documents")]
    NoRecords,

    /// A count list fits no known layout, or fits two.
    #[error("cannot tell the word from the count in {line}: {reason}")]
    UnclearCounts {
        /// The first line, quoted.
        line: String,
        /// Why the layout is unclear.
        reason: &'static str,
    },

    /// Some counts have documents, and some have none.
    #[error("these counts have {} documents, unlike the rest of the job", if *has_documents { "a column of" } else { "no" })]
    DocumentsDiffer {
        /// Whether this file has them.
        has_documents: bool,
    },

    /// The word options would merge counts of documents, which cannot be summed exactly.
    #[error("the word options change {word}, so its document count would no longer be exact")]
    DocumentsNormalized {
        /// The word, quoted.
        word: String,
    },

    /// A column of a Parquet count list has neither words nor whole numbers.
    #[error("column {name:?} has {type_name}; cast it to a string or a 64-bit integer")]
    CountListColumnType {
        /// The name of the column.
        name: String,
        /// The type of the column, in the plural.
        type_name: &'static str,
    },

    /// What a Parquet count list records conflicts with the options, or with another list.
    #[error("{0}")]
    CountsConflict(String),

    /// A list of patterns or stop words cannot be used.
    #[error("{0}")]
    BadList(String),
}

/// Where a record is in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordPosition {
    /// A line number, from 1.
    Line(u64),
    /// A row number, from 1.
    Row(u64),
    /// A byte offset, from 0.
    Byte(u64),
}

/// What is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordProblem {
    /// Its text is not valid Unicode.
    #[error("invalid UTF-8 or an unpaired surrogate")]
    InvalidText,
    /// It violates its format.
    #[error("{0}")]
    Malformed(String),
    /// A row's quotes contradict the file's dialect.
    #[error("{0}")]
    Quoting(&'static str),
    /// A row does not have the cells of the header, or of the first row.
    #[error("expected {expected} cells, but this row has {actual}")]
    CellCount {
        /// The number of cells in the header or the first row.
        expected: usize,
        /// The number of cells in this row.
        actual: usize,
    },
    /// Its group value has this type, which cannot name a group.
    #[error("its group value is {0}; {GROUP_TYPES}")]
    GroupType(&'static str),
    /// Its group value is over the size limit.
    #[error("its group value has {length} bytes, and the limit is {limit}")]
    LongGroup {
        /// The length of the value in bytes.
        length: usize,
        /// The maximum length in bytes.
        limit: usize,
    },
    /// A line does not fit the layout of its count list.
    #[error("expected {expected}, not {line}")]
    CountListLine {
        /// What the layout requires.
        expected: &'static str,
        /// The line, quoted.
        line: String,
    },
}

/// The number of occurrences of something, with examples.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Examples {
    /// The number of occurrences.
    pub total: u64,
    /// Up to 20 of them.
    pub examples: BTreeSet<String>,
}

impl Examples {
    pub(crate) fn add(&mut self, example: String) {
        self.merge(&Self { total: 1, examples: [example].into() });
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.total += other.total;
        self.examples.extend(other.examples.iter().cloned());
        while self.examples.len() > MAX_EXAMPLES {
            self.examples.pop_last();
        }
    }
}

impl InputProblem {
    /// Whether a file that fails to open with this problem is reported as not being text.
    pub(crate) fn is_not_text(&self) -> bool {
        matches!(self, Self::NotText | Self::NeedsColumn | Self::InvalidText { .. })
            || matches!(self, Self::Source(problem) if problem.is_not_text())
    }

    /// Whether the file lacks the selected column or field.
    pub(crate) fn is_missing_field(&self) -> bool {
        matches!(
            self,
            Self::NoSuchColumn { .. }
                | Self::NoSuchField { .. }
                | Self::NoSuchGroup { .. }
                | Self::NoRecordArray { .. }
                | Self::NotDelimited
                | Self::NotJson
        )
    }

    pub(crate) fn damaged(format: &'static str, cause: impl fmt::Display) -> Self {
        Self::Damaged { format, cause: cause.to_string() }
    }

    /// Converts a decoder's error, which may be one that it has passed on from its input.
    pub(crate) fn while_reading(format: &'static str, error: io::Error) -> Self {
        match error.downcast() {
            Ok(problem) => problem,
            Err(error) if error.raw_os_error().is_some() => Self::Unreadable(error),
            Err(error) => Self::damaged(format, error),
        }
    }
}

/// A reader can only fail with an `io::Error`, so our readers wrap their problem in one.
impl From<io::Error> for InputProblem {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Unreadable)
    }
}

impl From<InputProblem> for io::Error {
    fn from(problem: InputProblem) -> Self {
        Self::other(problem)
    }
}

impl fmt::Display for RecordPosition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
            Self::Byte(offset) => write!(formatter, "byte offset {offset}"),
        }
    }
}

fn format_names(names: &[String]) -> String {
    const MAX_NAMES: usize = 50;
    let mut shown: Vec<_> =
        names.iter().take(MAX_NAMES).map(|name| quote(name.as_bytes())).collect();
    if names.len() > MAX_NAMES {
        shown.push(format!("and {} more", names.len() - MAX_NAMES));
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
