//! What a transaction reports.

use serde::{Deserialize, Serialize};

use crate::counts::Totals;
use crate::error::Conflict;
use crate::table::schema::CountType;

const MAX_CONFLICT_EXAMPLES: usize = 5;

/// What a write or a restore did, or what a dry run would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WriteReport {
    /// The size of the input's counts.
    pub totals: Totals,
    /// What became of the table's rows.
    pub rows: RowChanges,
    /// The width of every count in the table.
    pub count_type: CountType,
    /// The table or its family was missing.
    pub created_table: bool,
    /// Why a batch was not added, if it was not.
    pub not_added: Option<NotAdded>,
    /// Cells were rewritten at a new timestamp, to fence an in-doubt transaction.
    #[serde(rename = "redated")]
    pub fenced: bool,
    /// Present for grouped counts. `rows` then counts a row once for each batch that has it.
    pub groups: Option<GroupReport>,
}

impl WriteReport {
    /// `count_type` is the table's, if it records one.
    pub(super) fn for_unchanged_table(count_type: Option<CountType>) -> Self {
        Self {
            totals: Totals::default(),
            rows: RowChanges::default(),
            count_type: count_type.unwrap_or_default(),
            created_table: false,
            not_added: None,
            fenced: false,
            groups: None,
        }
    }

    /// Adds what one more transaction did to the table.
    pub(super) fn merge_transaction(&mut self, other: &Self) {
        self.rows.merge(other.rows);
        self.count_type = other.count_type;
        self.created_table |= other.created_table;
        self.fenced |= other.fenced;
    }
}

/// What became of the groups of grouped counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GroupReport {
    /// Groups that were added as batches.
    pub added: u64,
    /// Groups whose batches the table already had, with the same counts.
    pub known: u64,
    /// Groups that have no words. Their names are still free.
    pub without_words: u64,
}

/// Why an add left the table as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotAdded {
    /// The input has no words. The name is still free.
    NoWords,
    /// The batch was added before, and has been folded.
    Folded,
    /// The table has ingested every file. The name is still free.
    NoNewFiles,
}

/// What a removal, a fold or a repair did, or what a dry run would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MaintenanceReport {
    /// The names of the batches, with those of an unfinished transaction of the same kind.
    pub batches: Vec<String>,
    /// What became of the table's rows.
    pub rows: RowChanges,
}

/// How a transaction changes a table's counts, in rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowChanges {
    /// Rows that get their first count.
    pub created: u64,
    /// Rows that get another count, width, set of batch counts or timestamp.
    pub changed: u64,
    /// Rows that lose their count.
    pub removed: u64,
    /// Rows of the input that are correct as they are.
    pub unchanged: u64,
}

impl RowChanges {
    fn merge(&mut self, other: Self) {
        self.created += other.created;
        self.changed += other.changed;
        self.removed += other.removed;
        self.unchanged += other.unchanged;
    }
}

/// What planning found in a range of word rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanStats {
    pub changes: RowChanges,
    pub rows_to_set: u64,
    pub rows_to_delete: u64,
    /// Rows that were read and have a count.
    pub stored_rows: u64,
    /// Rows in which a total changes, and not only a timestamp or a width.
    pub modified_rows: u64,
    /// Rows to mutate whose words the input lacks.
    pub mutated_other_rows: u64,
    /// Rows that the input lacks, although `WriteSpec::coverage` requires them.
    pub uncovered_rows: u64,
    /// Rows whose count the default mode would lower or drop.
    pub conflict_count: u64,
    pub conflict_examples: Vec<Conflict>,
}

impl PlanStats {
    pub fn get_mutation_rows(&self) -> u64 {
        self.rows_to_set + self.rows_to_delete
    }

    pub fn record_conflict(&mut self, make_example: impl FnOnce() -> Conflict) {
        self.conflict_count += 1;
        if self.conflict_examples.len() < MAX_CONFLICT_EXAMPLES {
            self.conflict_examples.push(make_example());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.changes.merge(other.changes);
        self.rows_to_set += other.rows_to_set;
        self.rows_to_delete += other.rows_to_delete;
        self.stored_rows += other.stored_rows;
        self.modified_rows += other.modified_rows;
        self.mutated_other_rows += other.mutated_other_rows;
        self.uncovered_rows += other.uncovered_rows;
        self.conflict_count += other.conflict_count;
        self.conflict_examples.extend(other.conflict_examples);
        self.conflict_examples.truncate(MAX_CONFLICT_EXAMPLES);
    }
}
