//! Assembles the chunks of a ReadRows stream into rows.

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::ReadRowsResponse;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::read_rows_response::CellChunk;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::read_rows_response::cell_chunk::RowStatus;

use super::mutations::MICROS_PER_MILLI;
use crate::store::{Cell, FAMILY, Row};

/// Describes an invalid chunk sequence.
type ProtocolViolation = &'static str;

/// A row with one chunk per cell, each with its family, its qualifier and its value so far.
#[derive(Default)]
struct ChunkedRow {
    key: Vec<u8>,
    cells: Vec<CellChunk>,
}

#[derive(Default)]
pub struct ChunkAssembler {
    last_key: Vec<u8>,
    row: Option<ChunkedRow>,
}

impl ChunkAssembler {
    /// Returns the rows that `response` completes, then an empty row at `last_scanned_row_key`.
    pub fn push_response(
        &mut self,
        response: ReadRowsResponse,
    ) -> Result<Vec<Row>, ProtocolViolation> {
        let mut rows = Vec::with_capacity(response.chunks.len());
        for chunk in response.chunks {
            rows.extend(self.push_chunk(chunk)?.map(Row::from));
        }
        let last_scanned_key = response.last_scanned_row_key;
        if self.is_between_rows() && last_scanned_key > self.last_key {
            self.last_key.clone_from(&last_scanned_key);
            rows.push(Row { key: last_scanned_key, cells: Vec::new() });
        }
        Ok(rows)
    }

    pub fn is_between_rows(&self) -> bool {
        self.row.is_none()
    }

    /// Returns the row that `chunk` completes, if any.
    fn push_chunk(
        &mut self,
        mut chunk: CellChunk,
    ) -> Result<Option<ChunkedRow>, ProtocolViolation> {
        if chunk.row_status == Some(RowStatus::ResetRow(true)) {
            let has_no_data =
                chunk == CellChunk { row_status: chunk.row_status, ..Default::default() };
            let had_open_row = self.row.take().is_some();
            return if has_no_data && had_open_row { Ok(None) } else { Err("a misplaced reset") };
        }
        let commits = chunk.row_status == Some(RowStatus::CommitRow(true));
        if commits && chunk.value_size > 0 {
            return Err("a commit within a value");
        }
        let key = std::mem::take(&mut chunk.row_key);
        let mut row = match self.row.take() {
            Some(row) if key.is_empty() || key == row.key => row,
            Some(_) => return Err("a new key within a row"),
            None if key <= self.last_key => {
                return Err("a row key that is missing or out of order");
            }
            None => ChunkedRow { key, cells: Vec::with_capacity(1) },
        };
        row.append_chunk(chunk)?;
        if !commits {
            self.row = Some(row);
            return Ok(None);
        }
        self.last_key.clone_from(&row.key);
        Ok(Some(row))
    }
}

impl ChunkedRow {
    fn append_chunk(&mut self, mut chunk: CellChunk) -> Result<(), ProtocolViolation> {
        let starts_cell = chunk.family_name.is_some()
            || chunk.qualifier.is_some()
            || chunk.timestamp_micros != 0
            || !chunk.labels.is_empty();
        if let Some(unfinished) = self.cells.last_mut().filter(|last| last.value_size > 0) {
            if starts_cell {
                return Err("a new cell within a value");
            }
            unfinished.value.append(&mut chunk.value);
            unfinished.value_size = chunk.value_size;
            return Ok(());
        }
        // A cell inherits an omitted family or qualifier from the previous cell.
        if let (None, Some(last)) = (&chunk.family_name, self.cells.last()) {
            chunk.family_name = last.family_name.clone();
            chunk.qualifier = chunk.qualifier.or_else(|| last.qualifier.clone());
        }
        if chunk.family_name.is_none() || chunk.qualifier.is_none() {
            return Err("a cell without a family or a qualifier");
        }
        self.cells.push(chunk);
        Ok(())
    }
}

impl From<ChunkedRow> for Row {
    fn from(row: ChunkedRow) -> Self {
        let is_in_family = |chunk: &CellChunk| chunk.family_name.as_deref() == Some(FAMILY);
        let convert_cell = |chunk: CellChunk| Cell {
            column: chunk.qualifier.unwrap_or_default(),
            timestamp: chunk.timestamp_micros / MICROS_PER_MILLI,
            value: chunk.value,
        };
        Self {
            key: row.key,
            cells: row.cells.into_iter().filter(is_in_family).map(convert_cell).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn parse_chunk(json: &Value) -> CellChunk {
        let bytes =
            |name: &str| json[name].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
        let flag = |name: &str| json[name].as_bool().filter(|set| *set);
        CellChunk {
            row_key: bytes("rowKey").unwrap_or_default(),
            family_name: json["familyName"].as_str().map(String::from),
            qualifier: bytes("qualifier"),
            timestamp_micros: json["timestampMicros"]
                .as_str()
                .map_or(0, |text| text.parse().unwrap()),
            labels: serde_json::from_value(json["labels"].clone()).unwrap_or_default(),
            value: bytes("value").unwrap_or_default(),
            value_size: json["valueSize"].as_i64().unwrap_or(0) as i32,
            row_status: flag("resetRow")
                .map(RowStatus::ResetRow)
                .or(flag("commitRow").map(RowStatus::CommitRow)),
        }
    }

    /// Returns the cells of `chunks`, then `{"error": true}` if they are invalid.
    fn assemble_cells(chunks: &[Value]) -> Vec<Value> {
        let mut assembler = ChunkAssembler::default();
        let mut results = Vec::new();
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
        let is_valid = chunks.iter().all(|json| {
            let Ok(row) = assembler.push_chunk(parse_chunk(json)) else { return false };
            let ChunkedRow { key, cells } = row.unwrap_or_default();
            results.extend(cells.iter().map(|cell| {
                let mut result = json!({
                    "rowKey": text(&key),
                    "familyName": cell.family_name,
                    "qualifier": text(cell.qualifier.as_ref().unwrap()),
                    "timestampMicros": cell.timestamp_micros.to_string(),
                    "value": text(&cell.value),
                    "label": cell.labels.concat(),
                });
                result.as_object_mut().unwrap().retain(|_, value| value != "" && value != "0");
                result
            }));
            true
        });
        results.extend((!is_valid || !assembler.is_between_rows()).then(|| json!({"error": true})));
        results
    }

    #[test]
    fn a_reset_row_is_dropped_and_a_split_value_is_joined() {
        let start = json!({"rowKey": "YQ==", "familyName": "cf", "qualifier": "Yw==", "value": "eA==", "valueSize": 2});
        let end = json!({"value": "eQ==", "commitRow": true});
        let row = json!({"rowKey": "a", "familyName": "cf", "qualifier": "c", "value": "xy"});
        let chunks = [start.clone(), json!({"resetRow": true}), start.clone(), end, start];
        assert_eq!(assemble_cells(&chunks), [row, json!({"error": true})]);
    }

    #[test]
    fn a_cell_inherits_the_names_that_it_leaves_out() {
        let chunks = [
            json!({"rowKey": "YQ==", "familyName": "cf", "qualifier": "Yw==", "value": "eA=="}),
            json!({"timestampMicros": "5", "value": "eQ=="}),
            json!({"rowKey": "YQ==", "qualifier": "ZA==", "commitRow": true}),
        ];
        let cells = [
            json!({"rowKey": "a", "familyName": "cf", "qualifier": "c", "value": "x"}),
            json!({"rowKey": "a", "familyName": "cf", "qualifier": "c", "value": "y", "timestampMicros": "5"}),
            json!({"rowKey": "a", "familyName": "cf", "qualifier": "d"}),
        ];
        assert_eq!(assemble_cells(&chunks), cells);
    }

    #[test]
    fn each_protocol_violation_is_reported() {
        let open = json!({"rowKey": "Yg==", "familyName": "cf", "qualifier": "Yw=="});
        let whole =
            json!({"rowKey": "Yg==", "familyName": "cf", "qualifier": "Yw==", "commitRow": true});
        let split =
            json!({"rowKey": "Yg==", "familyName": "cf", "qualifier": "Yw==", "valueSize": 2});
        let cases = [
            (&whole, json!({"resetRow": true}), "misplaced reset"),
            (&open, json!({"resetRow": true, "value": "eA=="}), "misplaced reset"),
            (&open, json!({"commitRow": true, "valueSize": 1}), "commit within a value"),
            (&open, json!({"rowKey": "Yw=="}), "new key within a row"),
            (&open, json!({"familyName": "other"}), "without a family or a qualifier"),
            (&whole, whole.clone(), "out of order"),
            (&whole, json!({"familyName": "cf", "qualifier": "Yw=="}), "missing"),
            (&whole, json!({"rowKey": "Yw==", "qualifier": "Yw=="}), "without a family"),
            (&split, json!({"qualifier": "ZA=="}), "new cell within a value"),
            (&split, json!({"timestampMicros": "1"}), "new cell within a value"),
        ];
        for (first, second, violation) in cases {
            let mut assembler = ChunkAssembler::default();
            assert!(assembler.push_chunk(parse_chunk(first)).is_ok());
            assert!(
                assembler.push_chunk(parse_chunk(&second)).err().unwrap().contains(violation),
                "{second}"
            );
        }
    }

    #[test]
    fn progress_counts_only_between_rows_and_only_forwards() {
        let mut assembler = ChunkAssembler::default();
        let mut keys = |chunks: &[Value], last_scanned_key: &str| {
            let response = ReadRowsResponse {
                chunks: chunks.iter().map(parse_chunk).collect(),
                last_scanned_row_key: last_scanned_key.into(),
                ..Default::default()
            };
            assembler
                .push_response(response)
                .unwrap()
                .into_iter()
                .map(|row| row.key)
                .collect::<Vec<_>>()
        };
        assert_eq!(keys(&[], "a"), [b"a"]);
        assert!(keys(&[], "a").is_empty());
        let open = json!({"rowKey": "Yg==", "familyName": "cf", "qualifier": "Yw=="});
        assert!(keys(&[open], "c").is_empty());
        assert_eq!(keys(&[json!({"commitRow": true})], "c"), [b"b", b"c"]);
    }

    #[test]
    #[ignore = "needs READROWS_VECTORS, the path of readrows.json from googleapis/conformance-tests"]
    fn googles_conformance_vectors_pass() {
        let file = std::fs::read(std::env::var("READROWS_VECTORS").unwrap()).unwrap();
        let vectors: Value = serde_json::from_slice(&file).unwrap();
        let vectors = vectors["readRowsTests"].as_array().unwrap();
        assert!(!vectors.is_empty());
        for vector in vectors {
            let list = |name: &str| vector[name].as_array().cloned().unwrap_or_default();
            let mut expected = list("results");
            for result in &mut expected {
                result.as_object_mut().unwrap().retain(|_, value| value != "" && value != "0");
            }
            assert_eq!(assemble_cells(&list("chunks")), expected, "{}", vector["description"]);
        }
    }
}
