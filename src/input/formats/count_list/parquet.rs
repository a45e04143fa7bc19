//! Reads a Parquet count list. Its rows become lines of TSV, which any thread can then parse.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::vec;

use parquet::basic::Type as PhysicalType;
use parquet::data_type::DoubleType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use serde::Deserialize;

use super::columns::{GROUP_COLUMN, select_columns};
use crate::error::{InputProblem, RecordPosition, RecordProblem, quote};
use crate::file_metadata::FileMetadata;
use crate::group::SEPARATOR;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::formats::parquet::column::{ColumnChunk, ColumnDecoder};
use crate::input::formats::parquet::errors::{catch_decoder_panic, create_damage_error};
use crate::input::formats::parquet::footer::{
    get_column_layout, get_group_type, locate_row_groups, parse_footer,
};
use crate::input::formats::parquet::group::GroupDecoder;
use crate::input::layout::CountLayout;
use crate::input::list_file::ListFile;
use crate::input::options::FormatOptions;
use crate::input::parquet_layout::{ColumnLayout, GroupType, RowGroupLayout};
use crate::input::random_access::RandomAccessFile;
use crate::input::reader::FormatReader;
use crate::input::record_batch::append_group;

pub fn open_count_list<'a>(
    path: &Path,
    file: RandomAccessFile,
    context: &'a ReadContext,
) -> Result<Box<dyn FormatReader + 'a>, InputProblem> {
    let footer = parse_footer(&file)?;
    let schema = footer.file_metadata().schema_descr();
    let names: Vec<_> = schema.columns().iter().map(|column| column.path().string()).collect();
    let metadata = read_metadata(&footer, context.format_options)?;

    let recorded_group_by = metadata.as_ref().and_then(|it| it.group_by.as_deref());
    let has_recorded_groups =
        recorded_group_by.is_some() && names.iter().any(|it| it == GROUP_COLUMN);
    let group_name = match context.get_group_field(path) {
        Some(name) if Some(name) == recorded_group_by => Some(GROUP_COLUMN),
        None if context.group_by.is_none() && has_recorded_groups => Some(GROUP_COLUMN),
        name => name,
    };
    let selected = select_columns(&names, context.format_options, group_name)?;
    let indexes: Vec<_> = selected.group.into_iter().chain(selected.list_value_columns()).collect();
    let columns = indexes.iter().map(|&index| SelectedColumn::new(&footer, index));
    let row_groups = locate_row_groups(&footer, &indexes, file.size)
        .ok_or_else(|| create_damage_error("a row group lies outside the file"))?;

    let has_groups = selected.group.is_some();
    let layout = CountLayout::Parquet { has_groups, has_documents: selected.documents.is_some() };
    let list = ListFile {
        layout,
        footer: Default::default(),
        keeps_recorded_groups: has_recorded_groups && group_name == Some(GROUP_COLUMN),
        metadata,
    };
    Ok(Box::new(ParquetListReader {
        file,
        list: list.into(),
        has_groups,
        columns: columns.collect::<Result<_, _>>()?,
        row_groups: row_groups.into_iter(),
        decoders: Vec::new(),
        remaining_rows: 0..0,
        context,
    }))
}

/// Returns `None` if the file has none, or if `options` select columns that it does not describe.
fn read_metadata(
    footer: &ParquetMetaData,
    options: &FormatOptions,
) -> Result<Option<FileMetadata>, InputProblem> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let selects_others = options.word_column.as_ref().is_some_and(|name| name != "word")
        || options.count_column.as_ref().is_some_and(|name| name != "count");
    let mut entries = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let entry = entries.find(|entry| entry.key == FileMetadata::KEY && !selects_others);
    let Some(json) = entry.and_then(|entry| entry.value.as_deref()) else { return Ok(None) };
    let to_damage_error = |cause| create_damage_error(format!("invalid metadata: {cause}"));
    let Versioned { version } = serde_json::from_str(json).map_err(to_damage_error)?;
    if version > FileMetadata::CURRENT_VERSION {
        let problem = "its metadata is in a later format; upgrade wordcount-bigtable";
        return Err(InputProblem::Unsupported(problem));
    }
    serde_json::from_str(json).map_err(to_damage_error)
}

struct SelectedColumn {
    layout: ColumnLayout,
    /// `None` for 64-bit floating point, in which DuckDB and pandas may store whole numbers.
    value_type: Option<GroupType>,
}

impl SelectedColumn {
    fn new(footer: &ParquetMetaData, index: usize) -> Result<Self, InputProblem> {
        let column = footer.file_metadata().schema_descr().column(index);
        let is_double =
            column.physical_type() == PhysicalType::DOUBLE && column.max_rep_level() == 0;
        let value_type = (!is_double).then(|| get_group_type(&column)).transpose();
        let value_type = value_type.map_err(|type_name| {
            let name = column.path().string();
            InputProblem::CountListColumnType { name, type_name }
        })?;
        Ok(Self { layout: get_column_layout(footer, index), value_type })
    }
}

/// Spells the values of a column as text.
enum CellDecoder {
    Exact(GroupDecoder),
    Double { decoder: ColumnDecoder<DoubleType>, text: Vec<u8> },
}

impl CellDecoder {
    fn open(chunk: &ColumnChunk, value_type: Option<GroupType>) -> Result<Self, InputProblem> {
        Ok(match value_type {
            Some(value_type) => Self::Exact(GroupDecoder::open(chunk, value_type)?),
            None => Self::Double {
                decoder: ColumnDecoder::new(chunk.column, chunk.open_pages()?)?,
                text: Vec::new(),
            },
        })
    }

    fn buffer_rows(&mut self) -> Result<usize, ParquetError> {
        match self {
            Self::Exact(decoder) => decoder.buffer_rows(),
            Self::Double { decoder, .. } => decoder.buffer_rows(),
        }
    }

    /// Returns `None` for null.
    fn next_row(&mut self) -> Result<Option<&[u8]>, RecordProblem> {
        match self {
            Self::Exact(decoder) => decoder.next_row(),
            Self::Double { decoder, text } => {
                let Some(value) = decoder.next_row().first() else { return Ok(None) };
                text.clear();
                // With a decimal point, so that the parser rejects what `f64` may have rounded.
                write!(text, "{value:?}").expect("a Vec has no I/O");
                Ok(Some(text))
            }
        }
    }
}

struct ParquetListReader<'a> {
    file: RandomAccessFile,
    list: Arc<ListFile>,
    has_groups: bool,
    /// In the order of the cells of our TSV.
    columns: Vec<SelectedColumn>,
    row_groups: vec::IntoIter<RowGroupLayout>,
    /// One for each of `columns`, in the current row group.
    decoders: Vec<CellDecoder>,
    /// The unread rows of the current row group, as indexes within the file.
    remaining_rows: Range<u64>,
    context: &'a ReadContext<'a>,
}

impl ParquetListReader<'_> {
    /// Returns false if there is none.
    fn open_next_row_group(&mut self) -> Result<bool, InputProblem> {
        let Some(RowGroupLayout { rows, chunks, .. }) = self.row_groups.next() else {
            return Ok(false);
        };
        let row_count = rows.end - rows.start;
        self.decoders.clear();
        for (column, layout) in self.columns.iter().zip(&chunks) {
            let chunk = ColumnChunk { file: &self.file, column: column.layout, layout, row_count };
            self.decoders.push(CellDecoder::open(&chunk, column.value_type)?);
        }
        self.remaining_rows = rows;
        Ok(true)
    }

    /// Returns the number of rows that every column has buffered.
    fn buffer_rows(&mut self, path: &Arc<Path>) -> Result<u64, InputProblem> {
        let expected_counts = 1..=self.remaining_rows.end - self.remaining_rows.start;
        let mut batch_row_count = None;
        for decoder in &mut self.decoders {
            let row_count = catch_decoder_panic(path, || decoder.buffer_rows())? as u64;
            if row_count != *batch_row_count.get_or_insert(row_count)
                || !expected_counts.contains(&row_count)
            {
                return Err(create_damage_error("a row group's row count differs from the footer"));
            }
        }
        Ok(batch_row_count.unwrap_or(0))
    }

    /// Appends exactly one line, so that line numbers are row numbers. It is blank for a row that is
    /// skipped.
    fn append_row(&mut self, chunk: &mut Chunk, group: &mut String) -> Result<(), InputProblem> {
        let line_start = chunk.bytes.len();
        let mut result = Ok(());
        for (index, decoder) in self.decoders.iter_mut().enumerate() {
            let mut cell = decoder.next_row();
            if index == 0 && self.has_groups {
                group.clear();
                let appended =
                    cell.and_then(|it| append_group(group, it, self.context.decoding.lossy));
                cell = appended.map(|_| Some(group.as_bytes()));
            }
            match cell.and_then(|cell| validate_cell(cell.unwrap_or_default())) {
                Ok(cell) => chunk.bytes.append(cell),
                Err(problem) => result = result.and(Err(problem)),
            }
            chunk.bytes.append(&[SEPARATOR]);
        }
        self.remaining_rows.start += 1;
        chunk.bytes.truncate(if result.is_ok() { chunk.bytes.len() - 1 } else { line_start });
        chunk.bytes.append(b"\n");
        let position = RecordPosition::Row(self.remaining_rows.start);
        result.or_else(|problem| self.context.skip_record_or_fail(&chunk.path, position, problem))
    }
}

#[inline]
fn validate_cell(cell: &[u8]) -> Result<&[u8], RecordProblem> {
    if cell.iter().any(|byte| matches!(byte, b'\t' | b'\n' | b'\r')) {
        let expected = "a value without a TAB or a line end";
        return Err(RecordProblem::CountListLine { expected, line: quote(cell) });
    }
    Ok(cell)
}

impl FormatReader for ParquetListReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        chunk.content = ChunkContent::Counts(self.list.clone());
        chunk.offset = 0;
        chunk.preceding_line_count = Some(self.remaining_rows.start);
        let mut group = String::new();
        while chunk.bytes.len() < self.context.chunk_size {
            if self.remaining_rows.is_empty() && !self.open_next_row_group()? {
                return Ok(false);
            }
            for _ in 0..self.buffer_rows(&chunk.path)? {
                self.append_row(chunk, &mut group)?;
                if chunk.bytes.len() >= self.context.chunk_size {
                    break;
                }
            }
        }
        Ok(true)
    }
}
