//! Writes counts as Parquet. Each thread encodes the row groups of its own key ranges.

mod row_group;

use std::io::{self, Write};
use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use row_group::{Column, EncodedColumn, FileSchema, RowGroup};

use super::rows::{RowBuffer, RowSelection, write_rows};
use crate::counts::{Count, Counts, Provenance, Totals};
use crate::error::{Error, Result, quote};
use crate::file_metadata::FileMetadata;
use crate::group::{get_group_name, split_key};
use crate::progress::Progress;
use crate::words::padded::Padded;

/// Fewer bytes of rows are joined with the next ones, as each row group enlarges the footer.
const MIN_ROW_GROUP_BYTES: usize = 512 << 10;

/// The size at which joined rows are written.
const JOINED_ROW_GROUP_BYTES: usize = 2 << 20;

pub fn write_parquet(
    counts: &Counts,
    selection: RowSelection,
    output: &mut (dyn Write + Send),
    progress: &Progress,
) -> Result<Totals> {
    let group_column = counts.is_grouped().then_some(Column::Group);
    let key_columns = group_column.into_iter().chain([Column::Word]).collect();
    let mut file = ParquetFile::new(output, key_columns, counts.has_documents())?;
    let totals = write_rows(counts, selection, file.create_buffer(), &mut file, progress)?;

    let mut metadata = build_metadata(counts.provenance().clone(), file.summary.totals);
    metadata.groups.clone_from(&counts.input().groups);
    if let RowSelection::Top(n) = selection
        && file.summary.totals.words < counts.input().total_words.unwrap_or(totals.words)
    {
        metadata.top = Some(n);
        metadata.min_count = file.summary.min_count.unwrap_or(0);
    }
    file.finish(&metadata)?;
    Ok(totals)
}

/// Writes the result of `Reader::read_by_batch` as Parquet, with the columns `word`, `batch`,
/// `count`, and `documents` if they are counted.
pub struct BatchParquetWriter<W: Write + Send> {
    file: ParquetFile<W>,
    provenance: Provenance,
}

impl<W: Write + Send> BatchParquetWriter<W> {
    /// Starts a file whose metadata will have `provenance`.
    pub fn new(output: W, provenance: Provenance) -> Result<Self> {
        let key_columns = vec![Column::Word, Column::Batch];
        let file = ParquetFile::new(output, key_columns, provenance.documents.is_some())?;
        Ok(Self { file, provenance })
    }

    /// Adds one row. A `batch` of `None` stands for the base counts, and is written as null.
    pub fn push(&mut self, word: &str, batch: Option<&str>, count: Count) -> Result<()> {
        self.file.summary.add_row(word.as_bytes(), count)?;
        self.file.pending.push(get_group_name(batch).as_bytes(), word.as_bytes(), count);
        self.file.flush_if_full()
    }

    /// Writes the footer, without which the file is invalid.
    pub fn finish(self) -> Result<()> {
        let metadata = build_metadata(self.provenance, self.file.summary.totals);
        self.file.finish(&metadata)
    }
}

fn build_metadata(provenance: Provenance, totals: Totals) -> FileMetadata {
    // Without `..`, a new field does not compile until it is recorded.
    let Provenance {
        word_options,
        word_lists,
        min_count,
        documents,
        document_unit,
        from_count_lists,
        group_by,
    } = provenance;
    FileMetadata {
        version: FileMetadata::CURRENT_VERSION,
        word_options,
        word_lists,
        min_count,
        documents,
        document_unit,
        from_count_lists,
        group_by,
        groups: Default::default(),
        top: None,
        words: totals.words,
        rows: totals.distinct,
    }
}

/// What the metadata says of some rows.
#[derive(Clone, Default)]
struct RowSummary {
    totals: Totals,
    min_count: Option<u64>,
}

impl RowSummary {
    /// Fails if `count` does not fit its column.
    #[inline]
    fn add_row(&mut self, word: &[u8], count: Count) -> Result<()> {
        let largest = count.occurrences.max(count.documents);
        if i64::try_from(largest).is_err() {
            return Err(Error::Overflow { word: quote(word), count: largest, bytes: 8 });
        }
        self.totals.add(count.occurrences);
        self.min_count = Some(count.occurrences.min(self.min_count.unwrap_or(u64::MAX)));
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.totals = [self.totals, other.totals].into_iter().sum();
        self.min_count = self.min_count.into_iter().chain(other.min_count).min();
    }
}

struct ParquetFile<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    schema: Arc<FileSchema>,
    /// Rows that are too few for a row group so far.
    pending: RowGroup,
    summary: RowSummary,
}

impl<W: Write + Send> ParquetFile<W> {
    fn new(output: W, mut columns: Vec<Column>, has_documents: bool) -> Result<Self> {
        columns.push(Column::Count);
        columns.extend(has_documents.then_some(Column::Documents));
        let schema = FileSchema::new(columns).map_err(convert_error)?;
        let root = schema.descriptor.root_schema_ptr();
        let writer = SerializedFileWriter::new(output, root, schema.properties.clone());
        Ok(Self {
            writer: writer.map_err(convert_error)?,
            schema: schema.into(),
            pending: RowGroup::default(),
            summary: RowSummary::default(),
        })
    }

    fn create_buffer(&self) -> ParquetBuffer {
        ParquetBuffer {
            schema: self.schema.clone(),
            has_groups: self.schema.columns.contains(&Column::Group),
            rows: RowGroup::default(),
            encoded: Vec::new(),
            summary: RowSummary::default(),
        }
    }

    fn flush_if_full(&mut self) -> Result<()> {
        if self.pending.get_byte_count() < JOINED_ROW_GROUP_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let columns = std::mem::take(&mut self.pending).encode(&self.schema);
        columns.and_then(|columns| self.append_row_group(columns)).map_err(convert_error)
    }

    fn append_row_group(&mut self, columns: Vec<EncodedColumn>) -> Result<(), ParquetError> {
        if columns.is_empty() {
            return Ok(());
        }
        let mut row_group = self.writer.next_row_group()?;
        for EncodedColumn { bytes, metadata } in columns {
            row_group.append_column(&bytes, metadata)?;
        }
        row_group.close().map(drop)
    }

    fn finish(mut self, metadata: &FileMetadata) -> Result<()> {
        self.flush()?;
        let json = serde_json::to_string(metadata).map_err(|error| Error::Output(error.into()))?;
        self.writer.append_key_value_metadata(KeyValue::new(FileMetadata::KEY.into(), json));
        self.writer.close().map(drop).map_err(convert_error)
    }
}

#[derive(Clone)]
struct ParquetBuffer {
    schema: Arc<FileSchema>,
    has_groups: bool,
    rows: RowGroup,
    /// Replaces `rows` if they are enough for a row group.
    encoded: Vec<EncodedColumn>,
    summary: RowSummary,
}

impl<W: Write + Send> RowBuffer<ParquetFile<W>> for ParquetBuffer {
    #[inline]
    fn push(&mut self, key: Padded, count: Count) -> Result<()> {
        let (group, word) = if self.has_groups { split_key(&key) } else { (&[][..], &*key) };
        self.rows.push(group, word, count);
        self.summary.add_row(word, count)
    }

    /// The encoded copy may be as large as the rows.
    #[inline]
    fn get_byte_count(&self) -> usize {
        2 * self.rows.get_byte_count()
    }

    fn encode(&mut self) -> Result<()> {
        if self.rows.get_byte_count() >= MIN_ROW_GROUP_BYTES {
            let rows = std::mem::take(&mut self.rows);
            self.encoded = rows.encode(&self.schema).map_err(convert_error)?;
        }
        Ok(())
    }

    fn write_to(&mut self, file: &mut ParquetFile<W>) -> Result<()> {
        file.summary.merge(std::mem::take(&mut self.summary));
        if self.encoded.is_empty() {
            file.pending.append(std::mem::take(&mut self.rows));
            return file.flush_if_full();
        }
        file.flush()?;
        file.append_row_group(std::mem::take(&mut self.encoded)).map_err(convert_error)
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is recognized.
fn convert_error(error: ParquetError) -> Error {
    Error::Output(match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        error => io::Error::other(error),
    })
}
