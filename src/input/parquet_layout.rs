//! The part of a Parquet footer that reading needs. A split carries it, so that no thread or
//! cluster task parses the footer again.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParquetLayout {
    /// The selected columns, without those that hold only nulls.
    pub columns: Vec<ColumnLayout>,
    pub group: GroupLayout,
    /// Sorted by `offset`.
    pub row_groups: Vec<RowGroupLayout>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ColumnLayout {
    pub max_definition_level: i16,
    pub max_repetition_level: i16,
}

/// Where the rows have their groups.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GroupLayout {
    /// They are not grouped by a column.
    None,
    /// The column holds only nulls.
    Null,
    Column(ColumnLayout, GroupType),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GroupType {
    String,
    Boolean,
    Int32,
    UInt32,
    Int64,
    UInt64,
    Date,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowGroupLayout {
    /// The file offset that decides which split owns the row group.
    pub offset: u64,
    /// Its row indexes within the file.
    pub rows: Range<u64>,
    /// One for each of [`ParquetLayout::columns`], and then one for [`GroupLayout::Column`].
    pub chunks: Vec<ColumnChunkLayout>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnChunkLayout {
    pub byte_range: Range<u64>,
    /// The Thrift value of the compression codec.
    pub codec: u8,
}

impl ParquetLayout {
    /// Returns the layout of the row groups whose `offset` is in `byte_range`.
    pub fn select_row_groups(&self, byte_range: &Range<u64>) -> Self {
        let find_index = |offset| self.row_groups.partition_point(|group| group.offset < offset);
        let row_groups = &self.row_groups[find_index(byte_range.start)..find_index(byte_range.end)];
        Self { columns: self.columns.clone(), group: self.group, row_groups: row_groups.into() }
    }
}
