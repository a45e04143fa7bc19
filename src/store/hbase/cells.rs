//! The gateway's cell sets. Bulk traffic uses protobuf, which it handles faster than JSON.

use base64::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::store::{Cell, ColumnSelector, FAMILY, Row, Timestamp};

#[derive(prost::Message, Deserialize)]
pub struct CellSet {
    #[prost(message, repeated, tag = "1")]
    #[serde(rename = "Row")]
    pub rows: Vec<RowMessage>,
}

#[derive(prost::Message, Deserialize)]
pub struct RowMessage {
    #[prost(bytes, required, tag = "1")]
    #[serde(deserialize_with = "decode_base64")]
    pub key: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    #[serde(rename = "Cell")]
    pub cells: Vec<CellMessage>,
}

#[derive(prost::Message, Deserialize)]
pub struct CellMessage {
    #[prost(bytes, required, tag = "2")]
    #[serde(deserialize_with = "decode_base64")]
    column: Vec<u8>,
    #[prost(int64, optional, tag = "3")]
    timestamp: Option<i64>,
    #[prost(bytes, required, tag = "4")]
    #[serde(rename = "$", default, deserialize_with = "decode_base64")]
    value: Vec<u8>,
}

fn decode_base64<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(input)?).map_err(serde::de::Error::custom)
}

pub fn qualify_column(column: &[u8]) -> Vec<u8> {
    [FAMILY.as_bytes(), b":", column].concat()
}

impl CellMessage {
    /// If `timestamp` is `None`, the server assigns one.
    pub fn new(column: &[u8], value: &[u8], timestamp: Option<Timestamp>) -> Self {
        Self { column: qualify_column(column), timestamp, value: value.into() }
    }
}

impl CellSet {
    /// Drops the cells outside `columns`, since an old gateway ignores filters.
    pub fn into_rows(self, columns: &[ColumnSelector]) -> Vec<Row> {
        let select_cell = |cell: CellMessage| {
            let mut column = cell.column;
            column.drain(..column.len().min(FAMILY.len() + ":".len()));
            let timestamp = cell.timestamp.unwrap_or(0);
            let is_selected = columns.iter().any(|selector| selector.contains(&column));
            is_selected.then_some(Cell { column, timestamp, value: cell.value })
        };
        let convert_row = |row: RowMessage| Row {
            key: row.key,
            cells: row.cells.into_iter().filter_map(select_cell).collect(),
        };
        self.rows.into_iter().map(convert_row).collect()
    }
}
