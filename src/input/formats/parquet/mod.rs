//! Reads the selected columns of a Parquet file. The other columns are never fetched.

mod chunk_reader;
pub(super) mod column;
pub(super) mod errors;
pub(super) mod footer;
pub(super) mod group;
mod text;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::vec;

use column::ColumnChunk;
pub use errors::get_error_for_panic;
use errors::{catch_decoder_panic, create_damage_error};
pub use footer::read_layout;
use group::GroupDecoder;
use text::TextDecoder;

use crate::error::{InputProblem, RecordPosition};
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::parquet_layout::{ColumnLayout, GroupLayout, ParquetLayout, RowGroupLayout};
use crate::input::random_access::RandomAccessFile;
use crate::input::reader::FormatReader;

pub fn open_row_groups<'a>(
    file: RandomAccessFile,
    layout: ParquetLayout,
    context: &'a ReadContext,
) -> Result<Box<dyn FormatReader + 'a>, InputProblem> {
    let mut reader = ParquetReader {
        file,
        columns: layout.columns,
        row_groups: layout.row_groups.into_iter(),
        group: layout.group,
        decoders: Vec::new(),
        group_decoder: None,
        remaining_rows: 0..0,
        context,
    };
    reader.open_next_row_group()?;
    Ok(Box::new(reader))
}

struct ParquetReader<'a> {
    file: RandomAccessFile,
    columns: Vec<ColumnLayout>,
    group: GroupLayout,
    row_groups: vec::IntoIter<RowGroupLayout>,
    /// One for each of `columns`, in the current row group.
    decoders: Vec<TextDecoder>,
    group_decoder: Option<GroupDecoder>,
    /// The unread rows of the current row group, as indexes within the file.
    remaining_rows: Range<u64>,
    context: &'a ReadContext<'a>,
}

impl ParquetReader<'_> {
    /// Returns false if there is none.
    fn open_next_row_group(&mut self) -> Result<bool, InputProblem> {
        self.decoders.clear();
        self.group_decoder = None;
        let Some(RowGroupLayout { rows, chunks, .. }) = self.row_groups.next() else {
            return Ok(false);
        };
        let row_count = rows.end - rows.start;
        let get_chunk = |column, index| ColumnChunk {
            file: &self.file,
            column,
            layout: &chunks[index],
            row_count,
        };
        for (index, &column) in self.columns.iter().enumerate() {
            self.decoders.push(TextDecoder::open(&get_chunk(column, index))?);
        }
        if let GroupLayout::Column(column, value_type) = self.group {
            let chunk = get_chunk(column, self.columns.len());
            self.group_decoder = Some(GroupDecoder::open(&chunk, value_type)?);
        }
        self.remaining_rows = rows;
        Ok(true)
    }

    /// Returns the number of rows that every column has buffered, which is 0 after the row group.
    fn buffer_rows(&mut self, path: &Arc<Path>) -> Result<usize, InputProblem> {
        let remaining_count = self.remaining_rows.end - self.remaining_rows.start;
        let text_counts =
            self.decoders.iter_mut().map(|it| catch_decoder_panic(path, || it.buffer_rows()));
        let group_count =
            self.group_decoder.iter_mut().map(|it| catch_decoder_panic(path, || it.buffer_rows()));
        let mut min_row_count = None;
        for row_count in text_counts.chain(group_count) {
            let row_count = row_count?;
            if row_count as u64 > remaining_count || (row_count == 0 && remaining_count > 0) {
                return Err(create_damage_error("a row group's row count differs from the footer"));
            }
            min_row_count = Some(row_count.min(min_row_count.unwrap_or(usize::MAX)));
        }
        Ok(min_row_count.unwrap_or(0))
    }

    #[inline]
    fn append_row(&mut self, chunk: &mut Chunk) -> Result<(), InputProblem> {
        let column_count = self.decoders.len();
        let lossy = self.context.decoding.lossy;
        let validate_length = |length| self.context.validate_record_length(length, 0);
        let mut result = Ok(());
        for decoder in &mut self.decoders {
            result = result.and(decoder.append_row(&mut chunk.records, lossy, validate_length)?);
            chunk.records.end_field(column_count);
        }
        if !matches!(self.group, GroupLayout::None) {
            let value = self.group_decoder.as_mut().map_or(Ok(None), GroupDecoder::next_row);
            result = result.and_then(|()| chunk.records.push_group(value?, lossy));
        }
        self.remaining_rows.start += 1;
        match result {
            Ok(()) => chunk.records.end_record(),
            Err(problem) => {
                chunk.records.discard_record();
                let position = RecordPosition::Row(self.remaining_rows.start);
                self.context.skip_record_or_fail(&chunk.path, position, problem)?;
            }
        }
        Ok(())
    }
}

impl FormatReader for ParquetReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        chunk.content = ChunkContent::Records;
        chunk.offset = 0;
        while !chunk.records.is_full(self.context.chunk_size) {
            let row_count = self.buffer_rows(&chunk.path)?;
            for _ in 0..row_count {
                self.append_row(chunk)?;
                if chunk.records.is_full(self.context.chunk_size) {
                    return Ok(true);
                }
            }
            if row_count == 0 {
                // Rows remain only if every selected column is null, so that none is decoded.
                let null_rows = std::mem::take(&mut self.remaining_rows);
                chunk.records.empty_record_count += null_rows.end - null_rows.start;
                if !self.open_next_row_group()? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
