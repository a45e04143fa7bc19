//! Selects the reader for decompressed text: plain text, WET, JSON, CSV or a count list.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::chunker::Chunker;
use super::count_list::reader::CountListReader;
use super::csv::detect::CsvSample;
use super::csv::reader::CsvReader;
use super::json::reader::{JsonReader, starts_as_json};
use super::text::{PlainTextReader, get_document_boundary};
use super::wet::{WetReader, is_warc};
use super::{count_list, json};
use crate::error::{InputProblem, Result};
use crate::input::boundary::Boundary;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::decode::{PeekedReader, TextStream};
use crate::input::filter::has_extension;
use crate::input::layout::{CountLayout, CsvLayout, TextLayout};
use crate::input::options::InputFormat;
use crate::input::reader::FormatReader;
use crate::input::split_reader::open_between_boundaries;
use crate::input::storage::Source;
use crate::words::{Per, utf8};

/// How many bytes are searched for evidence that a file is splittable.
const PROBE_LENGTH: usize = 256 << 10;

/// How many bytes decide the layout of CSV, and of a count list.
const CSV_SAMPLE_LENGTH: usize = 1 << 20;
const LIST_SAMPLE_LENGTH: usize = 64 << 10;

/// Splitting CSV costs a sample and a search for each row start, so a file of fewer chunks than
/// this is read whole.
const MIN_CSV_CHUNKS: u64 = 16;

/// How many bytes `probe_layout` is expected to read.
pub fn get_probe_length(context: &ReadContext) -> u64 {
    let reads_counts = *context.format == InputFormat::Counts;
    (if reads_counts { LIST_SAMPLE_LENGTH } else { PROBE_LENGTH }) as u64
}

/// Returns the layout of the uncompressed file that `start` reads, if the file is splittable. An
/// invalid file gives `None`, and fails when it is opened.
pub fn probe_layout(
    source: &Source,
    start: PeekedReader,
    context: &ReadContext,
) -> Result<Option<TextLayout>, InputProblem> {
    if !context.decoding.is_utf8(&start.head) || context.unit == Some(Per::File) {
        return Ok(None);
    }
    let mut text = context.decoding.decode_stream(start, |_| {})?;
    Ok(match context.format {
        InputFormat::Text => {
            if is_warc(&text.bytes.head) || validate_plain_text(&text, context).is_err() {
                return Ok(None);
            }
            let boundary = get_document_boundary(context);
            if boundary == Some(Boundary::Paragraph) {
                text.bytes.extend_head(PROBE_LENGTH)?;
            }
            let occurs = |boundary: &Boundary| boundary.find_last(&text.bytes.head, 0).is_some();
            boundary.filter(occurs).map(TextLayout::Plain)
        }
        InputFormat::JsonField(_) | InputFormat::JsonFields(_) => {
            text.bytes.extend_head(PROBE_LENGTH)?;
            let is_splittable = reject_binary(&text, context).is_ok()
                && json::reader::is_splittable(&source.path, &mut text.bytes.head, context);
            is_splittable.then_some(TextLayout::JsonLines)
        }
        InputFormat::Column(_) | InputFormat::Columns(_) => {
            // A malformed row refutes a row start only if such rows are errors.
            if context.ignore_errors
                || source.size < Some(MIN_CSV_CHUNKS * context.chunk_size as u64)
            {
                return Ok(None);
            }
            let layout = detect_csv_layout(&source.path, &mut text, context).ok();
            layout.filter(|layout| !layout.dialect.cr_ends_row).map(TextLayout::Csv)
        }
        // Another layout may end with a total, which only a reader of the whole file can verify.
        InputFormat::Counts => match detect_count_layout(&source.path, &mut text, context) {
            Ok(CountLayout::Native(layout)) => Some(TextLayout::Counts(layout)),
            _ => None,
        },
    })
}

/// Opens the words or records of `source` that start within `range`.
pub fn open_range<'a>(
    source: &Source,
    range: &Range<u64>,
    layout: &TextLayout,
    context: &'a ReadContext,
) -> Result<Box<dyn FormatReader + 'a>, InputProblem> {
    let open_chunker = |boundary| -> Result<Chunker<'a>, InputProblem> {
        let (stored, offset) = open_between_boundaries(source, range, boundary)?;
        let stored = context.get_meter().wrap_reader(stored);
        if range.start > 0 {
            return Ok(Chunker::new(stored, offset, None, context));
        }
        record_structured_extension(&source.path, context);
        let text = context.decoding.decode_stream(PeekedReader::new(stored)?, |_| {})?;
        let line_count = (*context.format != InputFormat::Text).then_some(0);
        Ok(Chunker::new(text.bytes.into_reader(), text.offset, line_count, context))
    };
    Ok(match layout {
        TextLayout::Plain(boundary) => {
            Box::new(PlainTextReader::new(open_chunker(*boundary)?, context)?)
        }
        TextLayout::JsonLines => {
            Box::new(JsonReader::new(open_chunker(Boundary::JsonRecord)?, context))
        }
        TextLayout::Csv(layout) => {
            Box::new(CsvReader::open_range(source, range, layout.clone(), context)?)
        }
        TextLayout::Counts(layout) => {
            let layout = CountLayout::Native(*layout);
            Box::new(CountListReader::new(open_chunker(Boundary::Line)?, layout, context))
        }
    })
}

/// Opens a whole file or archive member, whose decompressed content is `bytes`.
pub fn open_file<'a>(
    path: &Arc<Path>,
    bytes: PeekedReader<'a>,
    context: &'a ReadContext,
) -> Result<Box<dyn FormatReader + 'a>, InputProblem> {
    let owned_path = path.clone();
    let on_replaced = move |byte_count| context.record_replaced_bytes(&owned_path, byte_count);
    let mut text = context.decoding.decode_stream(bytes, on_replaced)?;
    Ok(match context.format {
        InputFormat::Text if is_warc(&text.bytes.head) => Box::new(WetReader::new(text, context)),
        InputFormat::Text => {
            validate_plain_text(&text, context)?;
            record_structured_extension(path, context);
            let chunker = Chunker::new(text.bytes.into_reader(), text.offset, None, context);
            Box::new(PlainTextReader::new(chunker, context)?)
        }
        InputFormat::JsonField(_) | InputFormat::JsonFields(_) => {
            reject_binary(&text, context)?;
            Box::new(JsonReader::open_file(path, text, context)?)
        }
        InputFormat::Column(_) | InputFormat::Columns(_) => {
            let layout = detect_csv_layout(path, &mut text, context)?;
            Box::new(CsvReader::open_file(text.bytes.into_reader(), text.offset, layout, context)?)
        }
        InputFormat::Counts => {
            let layout = detect_count_layout(path, &mut text, context)?;
            Box::new(CountListReader::open_file(text, layout, context))
        }
    })
}

/// Does the parsing that a reader defers to the counting threads, and records its statistics.
pub fn extract_records(chunk: &mut Chunk, context: &ReadContext) -> Result<()> {
    if let ChunkContent::Json { is_array } = chunk.content {
        let guard = context.is_large_record(chunk.bytes.len()).then(|| context.lock_large_record());
        json::records::parse_chunk(chunk, is_array, context)
            .map_err(|problem| problem.at(&*chunk.path))?;
        if guard.is_some() {
            chunk.bytes = Default::default();
        }
    }
    let records = &chunk.records;
    if records.empty_record_count > 0 {
        context.record_stats(|stats| stats.records_without_text += records.empty_record_count);
    }
    context.record_replaced_bytes(&chunk.path, records.replaced_byte_count);
    Ok(())
}

fn detect_csv_layout(
    path: &Path,
    text: &mut TextStream,
    context: &ReadContext,
) -> Result<CsvLayout, InputProblem> {
    let options = context.format_options;
    if options.delimiter.is_none() && !options.no_header && starts_as_json(&text.bytes.head) {
        return Err(InputProblem::NotDelimited);
    }
    let binary_check = reject_binary(text, context);
    let (names, group_name) = (context.format.column_names(), context.get_group_field(path));
    let layout = CsvSample::read(text, CSV_SAMPLE_LENGTH, context)
        .and_then(|sample| sample.detect_layout(names, group_name, options.no_header));
    match layout {
        // A header with the column proves that the file is text, even if a cell has a NUL.
        Ok(layout) if layout.has_header => Ok(layout),
        _ => binary_check.and(layout),
    }
}

fn detect_count_layout(
    path: &Path,
    text: &mut TextStream,
    context: &ReadContext,
) -> Result<CountLayout, InputProblem> {
    let binary_check = reject_binary(text, context);
    let layout = CsvSample::read(text, LIST_SAMPLE_LENGTH, context).and_then(|sample| {
        count_list::detect::detect_layout(
            &sample,
            context.format_options,
            context.get_group_field(path),
        )
    });
    match layout {
        // Our own output may have a NUL in a word.
        Ok(CountLayout::Native(_)) => layout,
        _ => binary_check.and(layout),
    }
}

/// Rejects a file with a NUL near its start, as Git does.
fn reject_binary(text: &TextStream, context: &ReadContext) -> Result<(), InputProblem> {
    if !context.decoding.lossy && text.bytes.has_nul() {
        return Err(InputProblem::NotText);
    }
    Ok(())
}

/// Rejects a binary file, and one that starts with invalid UTF-8.
fn validate_plain_text(text: &TextStream, context: &ReadContext) -> Result<(), InputProblem> {
    reject_binary(text, context)?;
    match utf8::find_invalid(&text.bytes.head) {
        Some(index) if !context.decoding.lossy => {
            Err(InputProblem::InvalidText { encoding: "UTF-8", offset: text.offset + index as u64 })
        }
        _ => Ok(()),
    }
}

/// Counts the files that are read as plain text although their extension says JSON or CSV.
fn record_structured_extension(path: &Path, context: &ReadContext) {
    if *context.format != InputFormat::Text {
        return;
    }
    if has_extension(path, &["json", "jsonl", "ndjson"]) {
        context.record_stats(|stats| stats.json_files_as_text += 1);
    } else if has_extension(path, &["csv", "tsv"]) {
        context.record_stats(|stats| stats.csv_files_as_text += 1);
    }
}
