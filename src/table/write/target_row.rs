//! The numbers that a row must hold, given the input and the stored row.
//!
//! They depend on nothing else, so a transaction can be repeated from any point.

use crate::operation::{Mode, Operation};
use crate::store::Cell;
use crate::table::schema::{Measure, OCCURRENCES};
use crate::table::stored_row::{InvalidCell, StoredRow, filter_positive};

/// The numbers of one measure in one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct TargetNumbers {
    /// `None` deletes the total.
    pub total: Option<u64>,
    /// `None` keeps the base under a batch operation, and deletes it under any other.
    pub base: Option<u64>,
}

/// Why a row's numbers cannot be computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowError {
    InvalidCell,
    /// It takes cells that were not read.
    NeedsWholeRow,
}

impl From<InvalidCell> for RowError {
    fn from(_: InvalidCell) -> Self {
        Self::InvalidCell
    }
}

/// A stored row under one operation.
#[derive(Clone, Copy)]
pub struct RowContext<'a> {
    pub operation: &'a Operation,
    pub row: StoredRow<'a>,
    /// Otherwise `row` has only the totals, the operation's batch counts, and the first summand.
    pub is_whole: bool,
}

impl RowContext<'_> {
    /// Whether the operation changes the row even if the input lacks its word.
    pub fn is_affected(self) -> bool {
        let is_own = |cell: &Cell| self.is_own_batch_count(&OCCURRENCES, &cell.column);
        self.operation.is_load() || self.row.0.cells.iter().any(is_own)
    }

    pub fn is_own_batch_count(self, measure: &Measure, column: &[u8]) -> bool {
        measure.get_batch_name(column).is_some_and(|name| self.operation.names_batch(name))
    }

    /// For a row that the input has, or that `is_affected`. `restored_sum` is the sum of the batch
    /// counts that a restore gives the row.
    #[inline(always)]
    pub fn compute_target(
        self,
        measure: &Measure,
        input: Option<u64>,
        restored_sum: Option<u64>,
    ) -> Result<TargetNumbers, RowError> {
        let has_summands = self.row.has_summands();
        Ok(match self.operation {
            Operation::Write(Mode::Update) if has_summands && !self.is_whole => {
                return Err(RowError::NeedsWholeRow);
            }
            Operation::Restore | Operation::Write(Mode::Exact | Mode::Replace | Mode::Update) => {
                let base = input.zip(restored_sum).map(|(total, sum)| total.saturating_sub(sum));
                TargetNumbers { total: input, base: base.and_then(filter_positive) }
            }
            Operation::Fold(_) => {
                let own_sum = self.sum_own_batch_counts(measure)?;
                let base = self.row.get_number(measure.base)?.unwrap_or(0);
                TargetNumbers {
                    total: filter_positive(self.sum_others(measure)?.saturating_add(own_sum)),
                    base: filter_positive(base.saturating_add(own_sum)),
                }
            }
            _ => {
                let others = self.sum_others(measure)?;
                TargetNumbers {
                    total: filter_positive(others.saturating_add(input.unwrap_or(0))),
                    base: if has_summands { None } else { filter_positive(others) },
                }
            }
        })
    }

    /// For any other row. At most its width changes, or a total that a delayed write has replaced.
    pub fn compute_unaffected_target(self, measure: &Measure) -> Result<TargetNumbers, RowError> {
        let total =
            if self.is_whole && self.row.has_summands() && self.operation.is_batch_operation() {
                filter_positive(self.sum_others(measure)?)
            } else {
                self.row.get_number(measure.total)?
            };
        Ok(TargetNumbers { total, base: None })
    }

    /// The total without the operation's own batch counts.
    fn sum_others(self, measure: &Measure) -> Result<u64, RowError> {
        if self.is_whole || !self.row.has_summands() {
            return Ok(self
                .row
                .compute_total(measure, |name, _| !self.operation.names_batch(name))?);
        }
        let total = self.row.get_number(measure.total)?.ok_or(RowError::NeedsWholeRow)?;
        total.checked_sub(self.sum_own_batch_counts(measure)?).ok_or(RowError::NeedsWholeRow)
    }

    fn sum_own_batch_counts(self, measure: &Measure) -> Result<u64, InvalidCell> {
        self.row.sum_batch_counts(measure, |name, _| self.operation.names_batch(name))
    }
}
