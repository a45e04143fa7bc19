//! Errors that follow from a table's content.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::operation::{Operation, format_name_list};

/// Why a table was not changed, or was not read. Words are quoted and shortened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The default mode would lower or drop counts.
    #[error("this input would lower or drop {rows} of the table's counts, so nothing was written:{}",
        examples.iter().map(|conflict| format!("\n  {conflict}")).collect::<String>())]
    WouldLower {
        /// The number of such rows.
        rows: u64,
        /// The first five.
        examples: Vec<Conflict>,
    },

    /// The table has batches, and the mode would overwrite them.
    #[error(
        "the table holds added batches ({}), which this mode would overwrite",
        format_name_list(batches, ", ")
    )]
    HasBatches {
        /// Their names.
        batches: Vec<String>,
    },

    /// A restore would overwrite counts.
    #[error("the table already holds counts, which restore would overwrite")]
    NotEmpty,

    /// The input was not counted as the table was.
    #[error(transparent)]
    Mismatch(Mismatch),

    /// An update with document counts lacks some of the table's words.
    #[error(
        "--update cannot compute the table's total of documents: {rows} of its rows are not in \
         this input, and their documents may or may not be"
    )]
    PartialDocumentUpdate {
        /// The number of rows that the input lacks.
        rows: u64,
    },

    /// The input has no words, and the operation would delete counts.
    #[error("the input has no words, so {operation} would only erase counts")]
    NoWords {
        /// The operation.
        operation: Operation,
    },

    /// A name or a glob matches no batch.
    #[error("the table has no batch {name} (it has: {})", format_name_list(batches, ", "))]
    NoSuchBatch {
        /// The name or the glob.
        name: String,
        /// The names of the table's batches.
        batches: Vec<String>,
    },

    /// The name of the batch to add is in use.
    #[error("batch {name} was added with different counts")]
    DifferentCounts {
        /// The name.
        name: String,
    },

    /// The name for a batch of new files is in use.
    #[error("batch {name} is already committed, so {files} new files were not added")]
    NameInUse {
        /// The name.
        name: String,
        /// The number of new files.
        files: u64,
    },

    /// Another writer has ingested a file since it was selected as new.
    #[error("another writer ingested {path:?} as batch {batch} while this one was counting")]
    FileIngestedConcurrently {
        /// The file.
        path: String,
        /// The batch that holds it.
        batch: String,
    },

    /// An ingested file has another size or version than the recorded one.
    #[error("{path:?} has changed since batch {batch} ingested it ({difference})")]
    FileChanged {
        /// The file.
        path: String,
        /// The batch that ingested it.
        batch: String,
        /// The recorded and the current size or version.
        difference: String,
    },

    /// The counts of a folded batch are needed.
    #[error("batch {name} was folded, so its own counts are no longer stored")]
    Folded {
        /// The batch.
        name: String,
    },

    /// The table has the maximum number of unfolded batches.
    #[error("the table has {limit} unfolded batches, which is the limit")]
    TooManyBatches {
        /// That number.
        limit: u64,
    },

    /// The batches of the groups would exceed that maximum.
    #[error(
        "the groups need {new_count} new batches, and the table has {unfolded_count} of at most \
         {limit} unfolded batches"
    )]
    TooManyGroups {
        /// The number of groups whose batches the table lacks.
        new_count: u64,
        /// The number of unfolded batches that it has.
        unfolded_count: u64,
        /// The maximum.
        limit: u64,
    },

    /// The family has a maximum age, which rules out batches.
    #[error(
        "family cf of this table drops old cells, so earlier batches would vanish from the totals; \
         remove its maximum age or TTL, or choose another table"
    )]
    CellsExpire,

    /// The table stores only the digests of its stop list or its patterns.
    #[error("the table stores only the digest of a list in `{word_options}`")]
    WordListsUnknown {
        /// The table's word options.
        word_options: String,
    },

    /// A row's cell is not a count.
    #[error("row {word} does not hold a word with a 4-byte or 8-byte count of zero or more")]
    Unreadable {
        /// The row.
        word: String,
    },

    /// A cell cannot be deleted from HBase without hiding later writes.
    #[error(
        "row {word} has a cell with a timestamp in the future, and its tombstone would hide later \
         writes to the row; delete it in the HBase shell and run a major compaction, or choose another table"
    )]
    FutureCell {
        /// The row.
        word: String,
    },

    /// A later release wrote the table.
    #[error(
        "the table's control row is not in format 1, 2 or 3; upgrade wordcount-bigtable, or choose another table"
    )]
    UnknownFormat,
}

/// A count that the default mode would lower or drop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// The word.
    pub word: String,
    /// `None` if the table's cell is not a count.
    pub table: Option<u64>,
    /// `None` if the input lacks the word.
    pub input: Option<u64>,
}

impl fmt::Display for Conflict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let table = self.table.map_or("not a count".into(), |count| count.to_string());
        let input = self.input.map_or("absent".into(), |count| count.to_string());
        write!(formatter, "{}: {table} in the table, {input} in the input", self.word)
    }
}

/// How an input's counts differ in kind from a table's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// The word options differ. Both are in their stored form.
    #[error("the table's words were counted with `{table}`, and this input has `{input}`")]
    WordOptions {
        /// The table's.
        table: String,
        /// The input's.
        input: String,
    },

    /// The table's load omitted rare words, so sums would be too low.
    #[error(
        "the table was loaded with --min-count {table}, so adding to it would give totals that are too low"
    )]
    MinCount {
        /// The load's minimum count.
        table: u64,
    },

    /// Only one of them has document counts.
    #[error("the table has {} document counts, and this input has {}",
        if *table_has_them { "its" } else { "no" }, if *table_has_them { "none" } else { "them" })]
    Documents {
        /// Whether that is the table.
        table_has_them: bool,
    },

    /// Their documents are different units of text.
    #[error(
        "the table's documents were counted with --per {table}, and this input has --per {input}"
    )]
    DocumentUnit {
        /// The table's unit.
        table: String,
        /// The input's unit.
        input: String,
    },
}

/// Why a table has no committed state to read or to build on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfinished {
    /// A transaction has begun and has not committed.
    #[error("the table has an unfinished transaction ({operation}), so its counts are incomplete")]
    Transaction {
        /// Its operation.
        operation: Operation,
        /// The process that holds the lease, if one may be alive.
        writer: Option<String>,
    },

    /// A delayed request wrote a cell. [`Table::repair`](crate::Table::repair) deletes it.
    #[error(
        "row {word}: cf:{column} at timestamp {timestamp} is a delayed write of an earlier transaction"
    )]
    StaleCell {
        /// The first such row that was read.
        word: String,
        /// The cell's column.
        column: String,
        /// The cell's timestamp, in milliseconds.
        timestamp: i64,
    },

    /// A writer changed the table during every attempt to read it.
    #[error("the table changed while it was being read; read it again")]
    ConcurrentWrites,
}
