//! Reads a count list in chunks of whole lines, which any thread can then parse.

use std::sync::Arc;

pub use super::parser::ListEntry;
use super::parser::{EntryParser, split_lines};
use crate::error::{InputProblem, RecordPosition, RecordProblem, Result, quote};
use crate::file_metadata::FileMetadata;
use crate::input::boundary::Boundary;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::decode::TextStream;
use crate::input::formats::chunker::{Chunker, Cut};
use crate::input::layout::CountLayout;
use crate::input::list_file::{FooterCandidate, ListFile};
use crate::input::reader::FormatReader;
use crate::parallel::lock;

const TOTAL_NAMES: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub struct CountListReader<'a> {
    chunker: Chunker<'a>,
    /// Moved into the last chunk, so that the thread that drops the last reference knows that all
    /// chunks have been parsed.
    file: Option<Arc<ListFile>>,
    context: &'a ReadContext<'a>,
}

impl<'a> CountListReader<'a> {
    pub fn new(chunker: Chunker<'a>, layout: CountLayout, context: &'a ReadContext) -> Self {
        let file = Some(Arc::new(ListFile::new(layout)));
        Self { chunker, file, context }
    }

    /// Reads a whole file, from its first data row.
    pub fn open_file(
        mut text: TextStream<'a>,
        layout: CountLayout,
        context: &'a ReadContext,
    ) -> Self {
        let mut line_count = 0;
        if let CountLayout::Delimited(csv_layout) = &layout {
            context.record_stats(|stats| stats.add_dialect(csv_layout.to_string()));
            let data_start = csv_layout.data_start;
            text.bytes.head.drain(..(data_start.offset - text.offset) as usize);
            text.offset = data_start.offset;
            line_count = data_start.preceding_line_count;
        }
        let chunker =
            Chunker::new(text.bytes.into_reader(), text.offset, Some(line_count), context);
        Self::new(chunker, layout, context)
    }
}

impl FormatReader for CountListReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        let has_more = self.chunker.fill_chunk(chunk, |pending| {
            let end = Boundary::Line.find_last(pending.bytes, pending.searched_length);
            if end.is_none() {
                self.context.validate_record_length(pending.bytes.len(), pending.offset)?;
            }
            Ok(end.map(Cut::at))
        })?;
        let file = if has_more { self.file.clone() } else { self.file.take() };
        chunk.content = file.map_or(ChunkContent::Empty, ChunkContent::Counts);
        Ok(has_more)
    }
}

/// What is known of the list that a chunk belongs to.
pub struct ListOrigin<'a> {
    pub metadata: Option<&'a FileMetadata>,
    /// The entries have the groups that `metadata` describes.
    pub keeps_recorded_groups: bool,
    /// The name of the group of all entries, if a partition directory gives it.
    pub partition_group: Option<&'a str>,
    pub is_first_chunk: bool,
}

/// Returns `None` if `chunk` has nothing of a list.
pub fn get_list_origin(chunk: &Chunk) -> Option<ListOrigin<'_>> {
    let ChunkContent::Counts(file) = &chunk.content else { return None };
    (file.metadata.is_some() || !chunk.bytes.is_empty()).then(|| ListOrigin {
        metadata: file.metadata.as_ref(),
        keeps_recorded_groups: file.keeps_recorded_groups,
        partition_group: chunk.partition_group.as_deref(),
        is_first_chunk: chunk.preceding_line_count == Some(0),
    })
}

/// Calls `visitor` with each entry of `chunk` that has a word and a nonzero count. A row that may be
/// the file's total is deferred until all chunks have been parsed.
pub fn for_each_entry(
    chunk: &mut Chunk,
    context: &ReadContext,
    mut visitor: impl FnMut(ListEntry) -> Result<()>,
) -> Result<()> {
    let ChunkContent::Counts(file) = std::mem::replace(&mut chunk.content, ChunkContent::Empty)
    else {
        return Ok(());
    };
    let mut visit_nonempty = |entry: ListEntry| {
        if entry.count == 0 || entry.word.is_empty() { Ok(()) } else { visitor(entry) }
    };
    parse_chunk(chunk, &file, context, &mut visit_nonempty)?;

    let Some(file) = Arc::into_inner(file) else { return Ok(()) };
    let mut footer = lock(&file.footer);
    for candidate in std::mem::take(&mut footer.candidates) {
        if candidate.chunk_offset == footer.last_chunk_offset
            && 2 * u128::from(candidate.count) == footer.count_sum
        {
            context.record_stats(|stats| stats.total_rows_skipped += 1);
        } else {
            visit_nonempty(convert_to_entry(candidate))?;
        }
    }
    Ok(())
}

#[inline]
fn parse_chunk(
    chunk: &Chunk,
    file: &ListFile,
    context: &ReadContext,
    visitor: &mut impl FnMut(ListEntry) -> Result<()>,
) -> Result<()> {
    let text = chunk.decode_text(context)?;
    let is_parquet = matches!(file.layout, CountLayout::Parquet { .. });
    let has_groups = context.get_group_field(&chunk.path).is_some();
    let may_have_total =
        !matches!(file.layout, CountLayout::Native(_)) && !is_parquet && !has_groups;
    let mut parser = EntryParser::new(&file.layout, has_groups);
    let mut count_sum = 0;
    let mut candidate = None;
    for (offset, line) in split_lines(&text) {
        let Some(entry) = parser.parse_line(line) else {
            let position = match chunk.get_position_after(&text.as_bytes()[..offset]) {
                RecordPosition::Line(number) if is_parquet => RecordPosition::Row(number),
                position => position,
            };
            let problem = RecordProblem::CountListLine {
                expected: parser.describe_line(),
                line: quote(line.as_bytes()),
            };
            let skipped = context.skip_record_or_fail(&chunk.path, position, problem);
            skipped.map_err(|problem| problem.at(&*chunk.path))?;
            continue;
        };
        if !may_have_total || entry.count == 0 {
            visitor(entry)?;
            continue;
        }
        count_sum += u128::from(entry.count);
        if let Some(previous) = candidate.take() {
            visitor(convert_to_entry(previous))?;
        }
        if is_total_name(&entry.word) {
            let ListEntry { word, count, documents, .. } = entry;
            let chunk_offset = chunk.offset;
            candidate = Some(FooterCandidate { chunk_offset, word: word.into(), count, documents });
        } else {
            visitor(entry)?;
        }
    }
    if count_sum > 0 {
        let mut footer = lock(&file.footer);
        footer.count_sum += count_sum;
        footer.last_chunk_offset = footer.last_chunk_offset.max(chunk.offset);
        footer.candidates.extend(candidate);
    }
    Ok(())
}

fn is_total_name(word: &str) -> bool {
    TOTAL_NAMES.iter().any(|name| word.trim_suffix(':').eq_ignore_ascii_case(name))
}

fn convert_to_entry(candidate: FooterCandidate) -> ListEntry<'static> {
    let FooterCandidate { word, count, documents, .. } = candidate;
    ListEntry { word: word.into(), count, documents, group: None }
}
