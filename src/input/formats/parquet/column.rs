//! Decodes the values of one column chunk, a batch of rows at a time.

use std::sync::Arc;

use parquet::basic::CompressionCodec;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::chunk_reader::FilePrefix;
use super::errors::{convert_error, create_damage_error};
use crate::error::InputProblem;
use crate::error::source::SourceProblem;
use crate::input::parquet_layout::{ColumnChunkLayout, ColumnLayout};
use crate::input::random_access::RandomAccessFile;
use crate::input::signatures::ENCRYPTED_PARQUET;

/// Small, because a single value may be a whole book.
const BATCH_ROW_COUNT: usize = 32;

/// One column of one row group.
pub struct ColumnChunk<'a> {
    pub file: &'a RandomAccessFile,
    pub column: ColumnLayout,
    pub layout: &'a ColumnChunkLayout,
    pub row_count: u64,
}

impl ColumnChunk<'_> {
    /// Rebuilds the part of the footer's metadata that the library's page reader uses.
    pub fn open_pages(&self) -> Result<Box<dyn PageReader>, InputProblem> {
        let byte_range = &self.layout.byte_range;
        let bytes = FilePrefix::new(self.file, byte_range.end);
        // A plaintext footer may describe encrypted columns. An encrypted page header starts with
        // its length in 4 little-endian bytes, and a plain one has 0x15 as its third byte.
        if let [_, _, 0, 0] = *bytes.get_bytes(byte_range.start, 4).map_err(convert_error)? {
            return Err(InputProblem::Source(SourceProblem::UnsupportedFormat(ENCRYPTED_PARQUET)));
        }
        let codec = CompressionCodec::VARIANTS.iter().find(|&&it| it as u8 == self.layout.codec);
        let codec = codec.ok_or_else(|| create_damage_error("unknown compression codec"))?;
        // Pages are read alike whatever the type of their values.
        let metadata = ColumnChunkMetaData::builder(describe_column::<ByteArrayType>(self.column)?)
            .set_compression_codec(*codec)
            .set_data_page_offset(byte_range.start as i64)
            .set_total_compressed_size((byte_range.end - byte_range.start) as i64)
            .build()
            .map_err(convert_error)?;
        let pages =
            SerializedPageReader::new(bytes.into(), &metadata, self.row_count as usize, None);
        Ok(Box::new(pages.map_err(convert_error)?))
    }
}

pub struct ColumnDecoder<T: DataType> {
    reader: ColumnReaderImpl<T>,
    /// The decoded rows that `next_row` has not returned yet.
    pub buffered_row_count: usize,
    max_definition_level: i16,
    /// A level has a value if it is `max_definition_level`. Empty for a required column.
    definition_levels: Vec<i16>,
    /// A level of 0 starts a row. Empty for a column that is not in a list.
    repetition_levels: Vec<i16>,
    values: Vec<T::T>,
    level_index: usize,
    value_index: usize,
}

impl<T: DataType> ColumnDecoder<T> {
    pub fn new(column: ColumnLayout, pages: Box<dyn PageReader>) -> Result<Self, InputProblem> {
        Ok(Self {
            reader: ColumnReaderImpl::new(describe_column::<T>(column)?, pages),
            buffered_row_count: 0,
            max_definition_level: column.max_definition_level,
            definition_levels: Vec::new(),
            repetition_levels: Vec::new(),
            values: Vec::new(),
            level_index: 0,
            value_index: 0,
        })
    }

    /// Decodes a batch if no row is buffered. Returns the number of buffered rows, which is 0 at the
    /// end of the chunk.
    pub fn buffer_rows(&mut self) -> Result<usize, ParquetError> {
        if self.buffered_row_count > 0 {
            return Ok(self.buffered_row_count);
        }
        self.definition_levels.clear();
        self.repetition_levels.clear();
        self.values.clear();
        self.level_index = 0;
        self.value_index = 0;
        (self.buffered_row_count, ..) = self.reader.read_records(
            BATCH_ROW_COUNT,
            Some(&mut self.definition_levels),
            Some(&mut self.repetition_levels),
            &mut self.values,
        )?;
        Ok(self.buffered_row_count)
    }

    /// Returns the non-null values of the next buffered row.
    #[inline]
    pub fn next_row(&mut self) -> &[T::T] {
        self.buffered_row_count -= 1;
        let first_value_index = self.value_index;
        loop {
            let definition_level = self.definition_levels.get(self.level_index);
            let has_value = definition_level.is_none_or(|&it| it == self.max_definition_level);
            self.value_index += usize::from(has_value);
            self.level_index += 1;
            if self.repetition_levels.get(self.level_index).is_none_or(|&level| level == 0) {
                return self.values.get(first_value_index..self.value_index).unwrap_or_default();
            }
        }
    }
}

fn describe_column<T: DataType>(
    column: ColumnLayout,
) -> Result<Arc<ColumnDescriptor>, InputProblem> {
    let column_type = Type::primitive_type_builder("column", T::get_physical_type()).build();
    Ok(Arc::new(ColumnDescriptor::new(
        column_type.map_err(convert_error)?.into(),
        column.max_definition_level,
        column.max_repetition_level,
        "column".into(),
    )))
}
