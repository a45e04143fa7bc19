//! Reads well-formed rows from a `CellIndex`. `RowParser` defines the result, and reads every row
//! from the first that is malformed or unusual.

use std::ops::Range;

use super::index::CellIndex;
use crate::input::layout::CsvLayout;
use crate::input::options::Quoting;
use crate::input::record_batch::RecordBatch;
use crate::words::{is_line_end, utf8};

/// Adds the leading rows of `bytes` to `records`, and returns their length. `index` is scratch space.
pub fn parse_regular_rows(
    bytes: &[u8],
    layout: &CsvLayout,
    index: &mut CellIndex,
    records: &mut RecordBatch,
) -> usize {
    let is_supported = !layout.dialect.cr_ends_row && layout.min_cell_count > 0;
    let Some(delimiter) = layout.dialect.delimiter.filter(|_| is_supported) else { return 0 };
    let Ok(text) = simdutf8::basic::from_utf8(&bytes[..utf8::complete_prefix_length(bytes)]) else {
        return 0;
    };
    index.build(text.as_bytes(), delimiter, layout.dialect);
    let is_quoting = layout.dialect.quoting != Quoting::None;
    let mut row = Row { text, is_quoting, start: 0, cell_ends: &[], escapes: &[] };
    let mut later_escapes = &index.escapes[..];
    for cell_ends in index.cell_ends.chunks_exact(layout.max_cell_count) {
        let line_feed = cell_ends[cell_ends.len() - 1];
        let escape_count = later_escapes.iter().take_while(|&&offset| offset < line_feed).count();
        (row.escapes, later_escapes) = later_escapes.split_at(escape_count);
        row.cell_ends = cell_ends;
        if !row.is_regular(delimiter) || row.append_to(records, layout).is_none() {
            records.discard_record();
            break;
        }
        row.start = line_feed as usize + 1;
    }
    row.start
}

struct Row<'a> {
    text: &'a str,
    is_quoting: bool,
    start: usize,
    /// The row's part of `CellIndex::cell_ends`.
    cell_ends: &'a [u32],
    /// The row's part of `CellIndex::escapes`.
    escapes: &'a [u32],
}

impl Row<'_> {
    /// Whether the cells are exactly one row, which is not blank.
    #[inline(always)]
    fn is_regular(&self, delimiter: u8) -> bool {
        let bytes = self.text.as_bytes();
        let Some((&last_end, other_ends)) = self.cell_ends.split_last() else { return false };
        bytes[last_end as usize] == b'\n'
            && other_ends.iter().all(|&end| bytes[end as usize] == delimiter)
            && !is_line_end(bytes[self.start])
            && !bytes[self.start..last_end as usize].trim_ascii_start().is_empty()
    }

    /// Returns the range of the cell at `column`, without its quotes or the CR of a CRLF.
    #[inline(always)]
    fn locate_cell(&self, column: usize) -> Range<usize> {
        let bytes = self.text.as_bytes();
        let start = column.checked_sub(1).map_or(self.start, |it| self.cell_ends[it] as usize + 1);
        let mut end = self.cell_ends[column] as usize;
        if column + 1 == self.cell_ends.len() {
            while bytes[start..end].ends_with(b"\r") {
                end -= 1;
            }
        }
        let quote_length = usize::from(self.is_quoting & (bytes[start] == b'"'));
        start + quote_length..end - quote_length
    }

    /// Returns `None` if the group is invalid or has an escape.
    #[inline(always)]
    fn append_to(&self, records: &mut RecordBatch, layout: &CsvLayout) -> Option<()> {
        for &column in &layout.columns {
            let mut cell = self.locate_cell(column);
            if cell.is_empty() {
                continue;
            }
            for &escape in self.escapes {
                if cell.contains(&(escape as usize)) {
                    records.append_text(self.text, cell.start..escape as usize);
                    cell.start = escape as usize + 1;
                }
            }
            records.append_text(self.text, cell);
            records.end_value();
            records.end_field(layout.columns.len());
        }
        if let Some(column) = layout.group_column {
            let cell = self.locate_cell(column);
            if self.escapes.iter().any(|&escape| cell.contains(&(escape as usize))) {
                return None;
            }
            records.push_valid_group(Some(&self.text[cell]).filter(|it| !it.is_empty())).ok()?;
        }
        records.end_record();
        Some(())
    }
}
