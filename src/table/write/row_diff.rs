//! The mutations that take one row from its stored cells to its target. Nothing here does I/O.

use super::input_cursor::InputEntry;
use super::report::PlanStats;
use super::spec::{Coverage, DocumentColumns, ReadScope, WriteSpec};
use super::target_row::{RowContext, RowError, TargetNumbers};
use crate::counts::Count;
use crate::error::{Conflict, Refusal, Result, quote};
use crate::operation::{Mode, Operation};
use crate::store::{Cell, CellMutation, Row};
use crate::table::bulk::Batcher;
use crate::table::schema::{
    DOCUMENTS, Measure, OCCURRENCES, WORD_COLUMN, decode_number, get_measures, get_word,
};
use crate::table::stored_row::StoredRow;

const ZERO: &[u8] = &[0; 8];

/// The columns of a batch's count, for each measure.
pub type BatchColumns = [Vec<u8>; 2];

pub fn make_batch_columns(batch_name: &str) -> BatchColumns {
    [OCCURRENCES, DOCUMENTS].map(|measure| measure.get_batch_column(batch_name))
}

/// Plans rows one at a time, and sums their statistics.
pub struct RowPlanner {
    spec: WriteSpec,
    /// Of the batch that is added or amended.
    input_columns: Option<BatchColumns>,
    has_tombstones: bool,
    pub stats: PlanStats,
    /// A row needs cells that were not read, so the plan must be discarded.
    pub needs_whole_rows: bool,
}

struct TargetRow<'a> {
    word: &'a [u8],
    /// For each measure.
    numbers: [TargetNumbers; 2],
    /// The batch counts to set, sorted by column.
    batch_counts: &'a [(&'a BatchColumns, Count)],
    /// The input has the word, or the operation affects the row.
    is_own: bool,
}

impl RowPlanner {
    pub fn new(spec: &WriteSpec, has_tombstones: bool) -> Self {
        let batch_name = match &spec.operation {
            Operation::Write(mode) => mode.get_batch_name(),
            _ => None,
        };
        Self {
            spec: spec.clone(),
            input_columns: batch_name.map(|name| make_batch_columns(name)),
            has_tombstones,
            stats: PlanStats::default(),
            needs_whole_rows: false,
        }
    }

    /// Pushes the mutations for the row of `input`, or else for the stored `row`, to `batcher`.
    /// `restored` has the row's batch counts in a restore, sorted by column.
    pub fn plan_row(
        &mut self,
        input: Option<InputEntry>,
        restored: &[(&BatchColumns, Count)],
        mut row: Row,
        batcher: &mut Batcher,
    ) -> Result<()> {
        let spec = &self.spec;
        let is_stale = |cell: &mut Cell| spec.fenced_timestamps.contains(&cell.timestamp);
        let stale_cells: Vec<Cell> = row.cells.extract_if(.., is_stale).collect();
        let is_whole = spec.read_scope != ReadScope::OwnCells;
        if !is_whole && !stale_cells.is_empty() {
            self.needs_whole_rows = true;
            return Ok(());
        }
        let context = RowContext { operation: &spec.operation, row: StoredRow(&row), is_whole };
        let word = input.map_or_else(|| get_word(&row), |entry| entry.word);
        let stored_total = context.row.get_cell(OCCURRENCES.total);
        if let Some(conflict) = find_conflict(context, input) {
            self.stats.record_conflict(|| Conflict { word: quote(word), ..conflict });
            return Ok(());
        }
        if input.is_none() && stored_total.is_some_and(|total| must_cover(spec.coverage, total)) {
            self.stats.uncovered_rows += 1;
        }

        let mut diff = RowDiff {
            spec,
            key: input.map_or(&row.key, |entry| entry.key),
            context,
            stale_cells: &stale_cells,
            batcher,
            flags: DiffFlags::default(),
        };
        let input_batch_count = self.input_columns.as_ref().zip(input.map(|entry| entry.count));
        let batch_counts =
            if restored.is_empty() { input_batch_count.as_slice() } else { restored };
        let mut has_total = stored_total.is_some();
        let mut is_own = false;
        match compute_target_row(spec, context, input, word, batch_counts) {
            Ok(Some(target)) => {
                for total in target.numbers.iter().filter_map(|numbers| numbers.total) {
                    spec.count_type.check_overflow(word, total)?;
                }
                diff.apply_target(&target);
                has_total = target.numbers[0].total.is_some();
                is_own = target.is_own;
            }
            Ok(None) => diff.keep_valid_cells(),
            Err(RowError::NeedsWholeRow) => self.needs_whole_rows = true,
            Err(RowError::InvalidCell) => {
                return Err(Refusal::Unreadable { word: quote(word) }.into());
            }
        }
        let flags = diff.flags;
        if flags.deletes_future_cell && self.has_tombstones {
            return Err(Refusal::FutureCell { word: quote(word) }.into());
        }

        let had_total =
            stored_total.is_some() || stale_cells.iter().any(|it| it.column == OCCURRENCES.total);
        let is_mutated = flags.sets || flags.deletes;
        let stats = &mut self.stats;
        match (had_total, has_total) {
            (false, false) => {}
            (false, true) => stats.changes.created += 1,
            (true, false) => stats.changes.removed += 1,
            _ if is_mutated => stats.changes.changed += 1,
            _ => stats.changes.unchanged += u64::from(is_own),
        }
        stats.rows_to_set += u64::from(flags.sets);
        stats.rows_to_delete += u64::from(flags.deletes);
        stats.stored_rows += u64::from(stored_total.is_some());
        stats.modified_rows += u64::from(flags.changes_total);
        stats.mutated_other_rows += u64::from(is_mutated && input.is_none());
        Ok(())
    }
}

/// `None` for a row that keeps its valid cells as they are.
#[inline(always)]
fn compute_target_row<'a>(
    spec: &WriteSpec,
    context: RowContext,
    input: Option<InputEntry>,
    word: &'a [u8],
    batch_counts: &'a [(&'a BatchColumns, Count)],
) -> Result<Option<TargetRow<'a>>, RowError> {
    if spec.operation == Operation::Repair {
        return Ok(None);
    }
    let is_own = input.is_some() || context.is_affected();
    let is_restored = spec.operation == Operation::Restore && !batch_counts.is_empty();
    let mut numbers = [TargetNumbers::default(); 2];
    let measures = get_measures(spec.document_columns == DocumentColumns::Maintained);
    for (numbers, measure) in numbers.iter_mut().zip(measures) {
        *numbers = if is_own {
            let values = batch_counts.iter().map(|&(_, count)| (measure.get_value)(count));
            let input_value = input.map(|entry| (measure.get_value)(entry.count));
            context.compute_target(measure, input_value, is_restored.then(|| values.sum()))?
        } else {
            // An invalid cell is no error in a row that the operation does not affect.
            let Ok(unaffected) = context.compute_unaffected_target(measure) else {
                return Ok(None);
            };
            unaffected
        };
    }
    Ok(Some(TargetRow { word, numbers, batch_counts, is_own }))
}

/// What the default mode would lower or drop in this row. The caller fills in the word.
fn find_conflict(context: RowContext, input: Option<InputEntry>) -> Option<Conflict> {
    if *context.operation != Operation::Write(Mode::Exact) {
        return None;
    }
    let total = context.row.get_number(OCCURRENCES.total);
    let table = total.ok().flatten();
    let input = input.map(|entry| entry.count.occurrences);
    // A base alone is no conflict: it equals the total once the row's batches are removed.
    let batch_sum = context.row.sum_batch_counts(&OCCURRENCES, |_, _| true);
    let is_conflict = total.is_err() || input < table || batch_sum != Ok(0);
    is_conflict.then(|| Conflict { word: String::new(), table, input })
}

fn must_cover(coverage: Coverage, total: &Cell) -> bool {
    match coverage {
        Coverage::None => false,
        Coverage::RowsSetAt(timestamp) => total.timestamp == timestamp,
        Coverage::AllRows => true,
    }
}

#[derive(Clone, Copy, Default)]
struct DiffFlags {
    sets: bool,
    deletes: bool,
    deletes_future_cell: bool,
    changes_total: bool,
}

/// Compares one row with its target.
struct RowDiff<'a> {
    spec: &'a WriteSpec,
    key: &'a [u8],
    context: RowContext<'a>,
    /// The row of `context` lacks these.
    stale_cells: &'a [Cell],
    batcher: &'a mut Batcher,
    flags: DiffFlags,
}

impl RowDiff<'_> {
    /// The totals come first and the word last, so that a row's deletes are safe to interrupt.
    fn apply_target(&mut self, target: &TargetRow) {
        let refreshes = self.spec.refreshes_input && target.is_own;
        let measures = get_measures(self.spec.document_columns != DocumentColumns::Ignored);
        for (measure, numbers) in measures.iter().zip(&target.numbers) {
            let stored = self.context.row.get_cell(measure.total);
            self.flags.changes_total |=
                stored.and_then(|it| decode_number(&it.value)) != numbers.total;
            let bytes = numbers.total.map(u64::to_be_bytes);
            let padding = size_of::<u64>() - self.spec.count_type.bytes();
            self.apply_value(
                measure.total,
                bytes.as_ref().map(|bytes| &bytes[padding..]),
                refreshes,
            );
        }
        for (index, measure) in measures.iter().enumerate() {
            let numbers = target.numbers[index];
            let batch_counts = if numbers.total.is_some() { target.batch_counts } else { &[] };
            if let Some(base) = numbers.base {
                self.apply_value(measure.base, Some(&base.to_be_bytes()), refreshes);
            } else if self.spec.must_mask_bases() && self.context.row.has_summands() {
                self.mask_missing_base(measure);
            }
            for &(columns, count) in batch_counts {
                let value = (measure.get_value)(count).to_be_bytes();
                self.apply_value(&columns[index], Some(&value), refreshes);
            }
            let has_target = |column: &[u8]| {
                column == measure.base && numbers.base.is_some()
                    || batch_counts.binary_search_by(|(it, _)| it[index][..].cmp(column)).is_ok()
            };
            self.apply_other_summands(measure, numbers, has_target);
        }
        let needs_word_cell = target.word != self.key && target.numbers[0].total.is_some();
        self.apply_value(WORD_COLUMN, needs_word_cell.then_some(target.word), refreshes);
    }

    /// Deletes or keeps each summand for whose column `has_target` is false.
    fn apply_other_summands(
        &mut self,
        measure: &Measure,
        numbers: TargetNumbers,
        has_target: impl Fn(&[u8]) -> bool,
    ) {
        let is_other = |cell: &&Cell| measure.is_summand(&cell.column) && !has_target(&cell.column);
        let forgets_batches = !self.spec.operation.is_batch_operation();
        for cell in self.context.row.0.cells.iter().filter(is_other) {
            let is_own = self.context.is_own_batch_count(measure, &cell.column);
            // An add rarely fences, and another's zero may be hiding a delayed count.
            let is_obsolete_zero = cell.value == ZERO && !self.spec.operation.is_add();
            let is_masked = cell.column == measure.base && self.spec.must_mask_bases();
            let needs_zero = if numbers.total.is_some() {
                // A delete cannot be atomic with the new total, but a zero is.
                is_own
            } else {
                // A total that is yet to be deleted would pass for a base if its last summand
                // became stale at the fence.
                self.spec.is_fencing() && (is_own || is_obsolete_zero && !is_masked)
            };
            if needs_zero && (cell.value != ZERO || self.spec.must_rewrite(cell.timestamp)) {
                self.set_cell(&cell.column, ZERO, Some(cell));
            }
            if is_own || forgets_batches || is_obsolete_zero {
                self.delete_cell(cell);
            } else {
                self.keep_cell(cell);
            }
        }
        for cell in self.stale_cells.iter().filter(is_other) {
            self.delete_cell(cell);
        }
    }

    /// Sets a missing or zero base to zero at this timestamp, and deletes it after the fence.
    fn mask_missing_base(&mut self, measure: &Measure) {
        let stored = self.context.row.get_cell(measure.base);
        if stored.is_some_and(|cell| cell.value != ZERO) {
            return;
        }
        self.set_cell(measure.base, ZERO, stored);
        // `apply_other_summands` deletes a stored one.
        if stored.is_none() && !self.stale_cells.iter().any(|cell| cell.column == measure.base) {
            let timestamp = self.spec.timestamp;
            self.delete_cell(&Cell { column: measure.base.into(), timestamp, value: ZERO.into() });
        }
    }

    fn keep_valid_cells(&mut self) {
        for cell in &self.context.row.0.cells {
            self.keep_cell(cell);
        }
        for cell in self.stale_cells {
            self.delete_cell(cell);
        }
    }

    /// Makes `column` hold `value`, or no cell.
    fn apply_value(&mut self, column: &[u8], value: Option<&[u8]>, refreshes: bool) {
        let valid = self.context.row.get_cell(column);
        let stored = valid.or_else(|| self.stale_cells.iter().find(|cell| cell.column == column));
        match (value, valid) {
            (None, _) => stored.into_iter().for_each(|cell| self.delete_cell(cell)),
            (Some(value), Some(cell)) if cell.value == value => {
                if refreshes && cell.timestamp < self.spec.timestamp {
                    self.set_cell(column, value, valid);
                } else {
                    self.keep_cell(cell);
                }
            }
            (Some(value), _) => self.set_cell(column, value, stored),
        }
    }

    fn keep_cell(&mut self, cell: &Cell) {
        if self.spec.must_rewrite(cell.timestamp) {
            self.set_cell(&cell.column, &cell.value, Some(cell));
        }
    }

    fn set_cell(&mut self, column: &[u8], value: &[u8], replaced: Option<&Cell>) {
        let replaces = replaced.map(|cell| cell.timestamp);
        self.batcher.push(&CellMutation { key: self.key, column, value: Some(value), replaces });
        self.flags.sets = true;
    }

    fn delete_cell(&mut self, cell: &Cell) {
        let replaces = Some(cell.timestamp);
        self.batcher.push(&CellMutation {
            key: self.key,
            column: &cell.column,
            value: None,
            replaces,
        });
        self.flags.deletes = true;
        self.flags.deletes_future_cell |= cell.timestamp > self.spec.timestamp;
    }
}
