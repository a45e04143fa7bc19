//! The arithmetic of a word's row, for readers and writers: a total is the base plus the batch
//! counts.

use super::schema::{Measure, OCCURRENCES, decode_number, get_word};
use crate::error::{Error, Refusal, quote};
use crate::store::{Cell, Row};

/// A cell that is needed holds no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InvalidCell;

#[derive(Clone, Copy)]
pub struct StoredRow<'a>(pub &'a Row);

impl<'a> StoredRow<'a> {
    /// A binary search, as a row may have 20,000 cells.
    pub fn get_cell(self, column: &[u8]) -> Option<&'a Cell> {
        let cells = &self.0.cells;
        cells.binary_search_by(|cell| cell.column[..].cmp(column)).ok().map(|index| &cells[index])
    }

    pub fn get_number(self, column: &[u8]) -> Result<Option<u64>, InvalidCell> {
        self.get_cell(column).map(decode_cell).transpose()
    }

    /// False for a row that no batch has touched, whose total is its base.
    pub fn has_summands(self) -> bool {
        self.0.cells.iter().any(|cell| OCCURRENCES.is_summand(&cell.column))
    }

    /// The base plus the batch counts that `is_included` accepts, given a batch's name and cell.
    /// The row must have been read with all of its summands.
    pub fn compute_total(
        self,
        measure: &Measure,
        is_included: impl Fn(&[u8], &Cell) -> bool,
    ) -> Result<u64, InvalidCell> {
        let base_column = if self.has_summands() { measure.base } else { measure.total };
        let base = self.get_number(base_column)?.unwrap_or(0);
        Ok(base.saturating_add(self.sum_batch_counts(measure, is_included)?))
    }

    pub fn sum_batch_counts(
        self,
        measure: &Measure,
        is_included: impl Fn(&[u8], &Cell) -> bool,
    ) -> Result<u64, InvalidCell> {
        let mut sum = 0u64;
        for cell in &self.0.cells {
            if measure.get_batch_name(&cell.column).is_some_and(|name| is_included(name, cell)) {
                sum = sum.saturating_add(decode_cell(cell)?);
            }
        }
        Ok(sum)
    }

    pub fn make_unreadable_error(self) -> Error {
        Refusal::Unreadable { word: quote(get_word(self.0)) }.into()
    }
}

fn decode_cell(cell: &Cell) -> Result<u64, InvalidCell> {
    decode_number(&cell.value).ok_or(InvalidCell)
}

/// A count of zero is stored as no cell.
pub fn filter_positive(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}
