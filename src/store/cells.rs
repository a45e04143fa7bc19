//! Rows, cells and mutations.

use serde::{Deserialize, Serialize};

/// The column family of every cell that is read or written.
pub const FAMILY: &str = "cf";

/// Milliseconds since the Unix epoch.
pub type Timestamp = i64;

/// A row's cells in column order. A row without cells only reports a scan's progress.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub key: Vec<u8>,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    pub column: Vec<u8>,
    pub timestamp: Timestamp,
    pub value: Vec<u8>,
}

impl Row {
    pub fn cell(&self, column: &[u8]) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.column == column)
    }
}

/// Sets or deletes one column of one row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CellMutation<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub column: &'a [u8],
    /// `None` deletes the column.
    #[serde(with = "serde_bytes", borrow)]
    pub value: Option<&'a [u8]>,
    /// The timestamp of the existing cell, if there is one.
    pub replaces: Option<Timestamp>,
}

/// An atomic update of one cell, with a server timestamp. A value of `None` means no cell.
#[derive(Clone, Copy)]
pub struct CompareAndSwap<'a> {
    pub key: &'a [u8],
    pub column: &'a [u8],
    /// Must be UTF-8. A store may compare only the first 4,096 bytes.
    pub expected: Option<&'a [u8]>,
    pub new: Option<&'a [u8]>,
}
