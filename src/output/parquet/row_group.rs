//! Buffers rows by column, and encodes them as the column chunks of one row group.

use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as PhysicalType};
use parquet::column::writer::get_typed_column_writer_mut as get_typed_writer;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::counts::Count;
use crate::group::parse_group_name;

/// Strings are handed to a column writer this many at a time.
const BATCH_ROW_COUNT: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Group,
    Word,
    Batch,
    Count,
    Documents,
}

impl Column {
    fn build_field(self) -> Result<Type> {
        use PhysicalType::{BYTE_ARRAY, INT64};
        // Counts are signed, so that a query can subtract them, and as Spark has no unsigned type.
        let (name, physical_type, repetition) = match self {
            Self::Group => ("group", BYTE_ARRAY, Repetition::OPTIONAL),
            Self::Word => ("word", BYTE_ARRAY, Repetition::REQUIRED),
            Self::Batch => ("batch", BYTE_ARRAY, Repetition::OPTIONAL),
            Self::Count => ("count", INT64, Repetition::REQUIRED),
            Self::Documents => ("documents", INT64, Repetition::REQUIRED),
        };
        Type::primitive_type_builder(name, physical_type)
            .with_logical_type((physical_type == BYTE_ARRAY).then_some(LogicalType::String))
            .with_repetition(repetition)
            .build()
    }
}

/// The columns of a file, and how they are encoded.
pub struct FileSchema {
    pub columns: Vec<Column>,
    pub descriptor: SchemaDescriptor,
    pub properties: WriterPropertiesPtr,
}

impl FileSchema {
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        let fields = columns.iter().map(|column| column.build_field().map(Arc::new));
        let root = Type::group_type_builder("counts").with_fields(fields.collect::<Result<_>>()?);
        // Every reader supports these encodings. A page index would stay in memory to the end.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_column_dictionary_enabled("word".into(), false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        Ok(Self {
            columns,
            descriptor: SchemaDescriptor::new(root.build()?.into()),
            properties: properties.build().into(),
        })
    }
}

#[derive(Clone)]
pub struct EncodedColumn {
    pub bytes: Bytes,
    pub metadata: ColumnCloseResult,
}

#[derive(Clone, Default)]
pub struct RowGroup {
    words: Vec<u8>,
    rows: Vec<BufferedRow>,
    /// The column `group` or `batch`, as runs of equal values.
    labels: Vec<LabelRun>,
    label_bytes: usize,
}

#[derive(Clone)]
struct BufferedRow {
    word_length: usize,
    count: Count,
}

#[derive(Clone)]
struct LabelRun {
    /// Escaped as a group name.
    name: Vec<u8>,
    row_count: usize,
}

impl RowGroup {
    /// `label` is escaped as a group name, and is empty if the file has no such column.
    #[inline]
    pub fn push(&mut self, label: &[u8], word: &[u8], count: Count) {
        self.words.extend_from_slice(word);
        self.rows.push(BufferedRow { word_length: word.len(), count });
        match self.labels.last_mut() {
            Some(run) if run.name == label => run.row_count += 1,
            _ => {
                self.labels.push(LabelRun { name: label.into(), row_count: 1 });
                self.label_bytes += label.len() + size_of::<LabelRun>();
            }
        }
    }

    pub fn append(&mut self, other: Self) {
        self.words.extend(other.words);
        self.rows.extend(other.rows);
        self.labels.extend(other.labels);
        self.label_bytes += other.label_bytes;
    }

    pub fn get_byte_count(&self) -> usize {
        self.words.len() + size_of_val(&*self.rows) + self.label_bytes
    }

    /// Returns no column if there is no row.
    pub fn encode(mut self, schema: &FileSchema) -> Result<Vec<EncodedColumn>> {
        if self.rows.is_empty() {
            return Ok(Vec::new());
        }
        let encode_column = |(index, column)| {
            let mut output = TrackedWrite::new(Vec::new());
            let pages = Box::new(SerializedPageWriter::new(&mut output));
            let mut writer = get_column_writer(
                schema.descriptor.column(index),
                schema.properties.clone(),
                pages,
            );
            match column {
                Column::Group | Column::Batch => self.write_labels(&mut writer)?,
                Column::Word => self.write_words(&mut writer)?,
                Column::Count => self.write_numbers(&mut writer, |count| count.occurrences)?,
                Column::Documents => self.write_numbers(&mut writer, |count| count.documents)?,
            }
            let metadata = writer.close()?;
            Ok(EncodedColumn { bytes: output.into_inner()?.into(), metadata })
        };
        schema.columns.iter().copied().enumerate().map(encode_column).collect()
    }

    fn write_words(&mut self, writer: &mut ColumnWriter) -> Result<()> {
        let mut words = Bytes::from(std::mem::take(&mut self.words));
        for rows in self.rows.chunks(BATCH_ROW_COUNT) {
            let values = rows.iter().map(|row| ByteArray::from(words.split_to(row.word_length)));
            let values: Vec<_> = values.collect();
            get_typed_writer::<ByteArrayType>(writer).write_batch(&values, None, None)?;
        }
        Ok(())
    }

    fn write_labels(&self, writer: &mut ColumnWriter) -> Result<()> {
        let mut labels = self.labels.iter().flat_map(|run| {
            let value = parse_group_name(&String::from_utf8_lossy(&run.name));
            iter::repeat_n(value.map(|value| ByteArray::from(value.into_bytes())), run.row_count)
        });
        for _ in self.rows.chunks(BATCH_ROW_COUNT) {
            let batch: Vec<_> = labels.by_ref().take(BATCH_ROW_COUNT).collect();
            let levels: Vec<_> = batch.iter().map(|value| i16::from(value.is_some())).collect();
            let values: Vec<_> = batch.into_iter().flatten().collect();
            get_typed_writer::<ByteArrayType>(writer).write_batch(&values, Some(&levels), None)?;
        }
        Ok(())
    }

    fn write_numbers(&self, writer: &mut ColumnWriter, select: fn(Count) -> u64) -> Result<()> {
        for rows in self.rows.chunks(BATCH_ROW_COUNT) {
            let values: Vec<_> = rows.iter().map(|row| select(row.count).cast_signed()).collect();
            get_typed_writer::<Int64Type>(writer).write_batch(&values, None, None)?;
        }
        Ok(())
    }
}
