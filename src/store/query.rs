//! The rows and columns that a read selects.

use super::cells::Row;
use crate::key_range::KeyRange;

#[derive(Clone, Debug)]
pub struct Query {
    pub keys: KeySet,
    pub columns: Vec<ColumnSelector>,
    /// Lets the server omit rows with a lower value. It is a hint: they may still be returned.
    pub min_value: Option<MinValueFilter>,
    /// The maximum number of rows that the caller needs.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum KeySet {
    Range(KeyRange),
    /// Sorted, distinct and non-empty keys.
    Listed(Vec<Vec<u8>>),
}

/// The columns from `first` to `last`, inclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnSelector {
    pub first: Vec<u8>,
    pub last: Vec<u8>,
    /// Only the first matching column of each row is needed.
    pub first_only: bool,
    /// A value may have megabytes, so a store must not buffer thousands of these cells.
    pub has_large_values: bool,
}

/// A lower bound on the big-endian integer of 4 or 8 bytes in `column`.
#[derive(Clone, Copy, Debug)]
pub struct MinValueFilter {
    pub column: &'static [u8],
    pub minimum: u64,
}

impl Query {
    pub fn new(keys: KeySet, columns: Vec<ColumnSelector>) -> Self {
        Self { keys, columns, min_value: None, limit: None }
    }

    #[must_use]
    pub fn with_limit(self, row_count: usize) -> Self {
        Self { limit: Some(row_count), ..self }
    }
}

impl ColumnSelector {
    pub fn between(first: &[u8], last: &[u8]) -> Self {
        Self { first: first.into(), last: last.into(), first_only: false, has_large_values: false }
    }

    pub fn only(column: &[u8]) -> Self {
        Self::between(column, column)
    }

    /// Selects the first column of each row, which makes the server return every row.
    pub fn first_in_row() -> Self {
        Self { first_only: true, ..Self::between(b"", &[0xff; 8]) }
    }

    #[must_use]
    pub fn with_large_values(self) -> Self {
        Self { has_large_values: true, ..self }
    }

    pub fn contains(&self, column: &[u8]) -> bool {
        *self.first <= *column && *column <= *self.last
    }
}

impl MinValueFilter {
    /// The bound for values of any width, since servers compare bytes. A negative 4-byte value is
    /// corrupt, and always passes so that the caller can report it.
    pub fn as_4_bytes(self) -> [u8; 4] {
        (self.minimum.min(1 << 31) as u32).to_be_bytes()
    }

    /// The bound for values of over 4 bytes.
    pub fn as_8_bytes(self) -> [u8; 8] {
        self.minimum.to_be_bytes()
    }

    /// Evaluates the filter as the servers do.
    pub fn matches_row(self, row: &Row) -> bool {
        row.cell(self.column).is_some_and(|cell| {
            let is_wide = cell.value.len() > 4;
            *cell.value >= self.as_4_bytes()[..] || is_wide && *cell.value >= self.as_8_bytes()[..]
        })
    }
}
