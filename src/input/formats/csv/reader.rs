//! Reads the selected columns of a CSV file or of a split of one.

use std::io::{self, Read};
use std::ops::Range;

use super::fast_path::parse_regular_rows;
use super::index::CellIndex;
use super::parser::{RowParser, RowSpan, RowStatus};
use super::row_start::find_row_start;
use crate::error::{InputProblem, RecordPosition, RecordProblem};
use crate::input::buffer::ByteBuffer;
use crate::input::chunk::{Chunk, ChunkContent, count_lines};
use crate::input::context::ReadContext;
use crate::input::layout::CsvLayout;
use crate::input::reader::FormatReader;
use crate::input::record_batch::RecordBatch;
use crate::input::storage::{Reader, Source};
use crate::words::is_line_end;

pub struct CsvReader<'a> {
    input: Reader<'a>,
    /// Whether `input` ends with the file, and not at the start of the next split.
    reaches_eof: bool,
    unparsed: ByteBuffer,
    /// The offset of `unparsed` in the file.
    offset: u64,
    /// The number of lines before `offset`; `None` in a split that starts within its file.
    preceding_line_count: Option<u64>,
    index: CellIndex,
    parser: RowParser,
    layout: CsvLayout,
    context: &'a ReadContext<'a>,
}

impl<'a> CsvReader<'a> {
    /// Reads a file from its first data row. `input` starts at `offset`, before that row.
    pub fn open_file(
        mut input: Reader<'a>,
        offset: u64,
        layout: CsvLayout,
        context: &'a ReadContext,
    ) -> Result<Self, InputProblem> {
        io::copy(&mut input.by_ref().take(layout.data_start.offset - offset), &mut io::sink())?;
        let is_empty_file = layout.min_cell_count == 0;
        if !is_empty_file {
            context.record_stats(|stats| stats.add_dialect(layout.to_string()));
        }
        let data_start = layout.data_start;
        let preceding_line_count = Some(data_start.preceding_line_count);
        Ok(Self { preceding_line_count, ..Self::new(input, data_start.offset, layout, context) })
    }

    /// Reads the rows from the row start found at `range.start` to that found at `range.end`.
    pub fn open_range(
        source: &Source,
        range: &Range<u64>,
        layout: CsvLayout,
        context: &'a ReadContext,
    ) -> Result<Self, InputProblem> {
        let find_start =
            |offset| find_row_start(source, offset, &layout, context.max_record_length);
        let start = if range.start == 0 { 0 } else { find_start(range.start)? };
        let end = find_start(range.end)?;
        let input: Reader = match end.checked_sub(start) {
            None => return Err(InputProblem::SplitInsideCell { offset: end }),
            Some(0) => Box::new(io::empty()),
            Some(length) => Box::new(source.open(start..end)?.take(length)),
        };
        let input = context.get_meter().wrap_reader(input);
        let reader = match start {
            0 => Self::open_file(input, 0, layout, context)?,
            _ => Self::new(input, start, layout, context),
        };
        Ok(Self { reaches_eof: end == u64::MAX, ..reader })
    }

    fn new(input: Reader<'a>, offset: u64, layout: CsvLayout, context: &'a ReadContext) -> Self {
        Self {
            input,
            reaches_eof: true,
            unparsed: ByteBuffer::default(),
            offset,
            preceding_line_count: None,
            index: CellIndex::default(),
            parser: RowParser::new(layout.dialect),
            layout,
            context,
        }
    }

    /// Adds the complete rows of `unparsed` to `chunk`, and returns their length.
    fn parse_rows(&mut self, is_eof: bool, chunk: &mut Chunk) -> Result<usize, InputProblem> {
        let lossy = self.context.decoding.lossy;
        // A large record is left to the parser, so that `index` stays small.
        let indexed = &self.unparsed[..self.unparsed.len().min(2 * self.context.chunk_size)];
        let mut offset =
            parse_regular_rows(indexed, &self.layout, &mut self.index, &mut chunk.records);
        while let Some(span) = self.parser.parse_row(&self.unparsed, offset, is_eof) {
            if span.status == RowStatus::Incomplete && !is_eof {
                return Ok(span.start);
            }
            if let Err(problem) =
                add_row(&self.parser, span.status, &self.layout, lossy, &mut chunk.records)
            {
                chunk.records.discard_record();
                self.skip_row_or_fail(span, problem, chunk)?;
            }
            offset = span.end;
        }
        Ok(self.unparsed.len())
    }

    /// Truncation is an error even with `ignore_errors`, as any number of rows may be missing.
    #[cold]
    fn skip_row_or_fail(
        &self,
        span: RowSpan,
        problem: RecordProblem,
        chunk: &Chunk,
    ) -> Result<(), InputProblem> {
        let position = match self.preceding_line_count {
            Some(count) => {
                RecordPosition::Line(count + count_lines(&self.unparsed[..span.start]) + 1)
            }
            None => RecordPosition::Byte(self.offset + span.start as u64),
        };
        if span.status == RowStatus::Incomplete {
            return Err(InputProblem::UnclosedQuote { position });
        }
        let lacks_terminator = !is_line_end(self.unparsed[span.end - 1]);
        if lacks_terminator
            && matches!(problem, RecordProblem::CellCount { expected, actual } if actual < expected)
        {
            let cause = format!("it ends within the row at {position}");
            return Err(InputProblem::damaged("CSV", cause));
        }
        self.context.skip_record_or_fail(&chunk.path, position, problem)
    }
}

impl FormatReader for CsvReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        chunk.content = ChunkContent::Records;
        chunk.offset = self.offset;
        self.context.validate_record_length(self.unparsed.len(), self.offset)?;
        // An incomplete row is parsed again after each read, so the reads grow geometrically.
        let byte_count = self.context.chunk_size.max(self.unparsed.len() / 2);
        let has_more = self.unparsed.read_from(&mut self.input, byte_count)?;
        let is_large = self.context.is_large_record(self.unparsed.len());
        let _guard = is_large.then(|| self.context.lock_large_record());

        let length = self.parse_rows(!has_more && self.reaches_eof, chunk)?;
        self.offset += length as u64;
        if let Some(line_count) = &mut self.preceding_line_count {
            *line_count += count_lines(&self.unparsed[..length]);
        }
        self.unparsed.remove_prefix(length);
        if is_large {
            self.unparsed.shrink_to_fit();
            self.parser = RowParser::new(self.layout.dialect);
        }
        if !has_more && !self.unparsed.is_empty() {
            let offset = self.offset + self.unparsed.len() as u64;
            return Err(InputProblem::SplitInsideCell { offset });
        }
        Ok(has_more)
    }
}

/// Adds the last row of `parser`, whose status is `status`.
#[inline]
fn add_row(
    parser: &RowParser,
    status: RowStatus,
    layout: &CsvLayout,
    lossy: bool,
    records: &mut RecordBatch,
) -> Result<(), RecordProblem> {
    parser.validate_row(status, layout)?;
    // An empty cell is how CSV writes null.
    let get_value = |column| Some(parser.cell(column)).filter(|value| !value.is_empty());
    for value in layout.columns.iter().copied().filter_map(get_value) {
        records.push_value(value, lossy)?;
        records.end_field(layout.columns.len());
    }
    if let Some(column) = layout.group_column {
        records.push_group(get_value(column), lossy)?;
    }
    records.end_record();
    Ok(())
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::input::layout::{CsvDialect, DataStart};
    use crate::input::options::Quoting;

    /// Returns rows of three cells, of which a few violate the dialect.
    fn generate_rows(rng: &mut Rng, dialect: CsvDialect) -> String {
        let delimiter = char::from(dialect.delimiter.unwrap()).to_string();
        let long = "long ".repeat(rng.usize(..30));
        let irregular = ["\"", "\"\"", "\\", "\r", "\n", "\r\n", &delimiter];
        let mut rows = String::new();
        for cell_index in 0..60 {
            let is_quoted = dialect.quoting != Quoting::None && rng.bool();
            let quote = if is_quoted { "\"" } else { "" };
            rows += quote;
            for _ in 0..rng.usize(..3) {
                rows += match rng.u8(..) {
                    ..2 => rng.choice(irregular),
                    2..30 if is_quoted => rng.choice(&irregular[1..]).copied(),
                    _ => rng.choice(["a", "é", " ", &long]),
                }
                .unwrap();
            }
            rows += quote;
            rows += match (cell_index % 3, rng.u8(..100)) {
                (_, 0) => rng.choice(irregular).unwrap(),
                (2, _) => rng.choice(["\n", "\r\n"]).unwrap(),
                _ => &delimiter,
            };
        }
        rows
    }

    #[test]
    fn the_fast_path_gives_the_records_of_the_parser() {
        let (mut parsed_length, mut total_length) = (0, 0);
        for seed in 0..3000 {
            let mut rng = Rng::with_seed(seed);
            let dialect = CsvDialect {
                delimiter: rng.choice(*b",\t"),
                quoting: rng.choice([Quoting::Doubled, Quoting::Backslash, Quoting::None]).unwrap(),
                cr_ends_row: false,
                may_be_unquoted: rng.u8(..4) == 0,
            };
            let layout = CsvLayout {
                dialect,
                has_header: false,
                min_cell_count: 3,
                max_cell_count: 3,
                columns: (0..3).filter(|_| rng.bool()).collect(),
                group_column: rng.choice([None, None, None, Some(0), Some(2)]).unwrap(),
                data_start: DataStart { offset: 0, preceding_line_count: 0 },
            };
            let rows = generate_rows(&mut rng, dialect).into_bytes();
            let mut actual = RecordBatch::default();
            let length = parse_regular_rows(&rows, &layout, &mut CellIndex::default(), &mut actual);

            let (mut expected, mut parser) = (RecordBatch::default(), RowParser::new(dialect));
            let mut offset = 0;
            while offset < length {
                let span = parser.parse_row(&rows, offset, true).unwrap();
                let result = add_row(&parser, span.status, &layout, false, &mut expected);
                assert_eq!(result, Ok(()), "seed {seed}");
                offset = span.end;
            }
            assert_eq!((length, actual), (offset, expected), "seed {seed}");
            parsed_length += length;
            total_length += rows.len();
        }
        assert!(parsed_length > total_length / 4, "{parsed_length} of {total_length} bytes");
    }
}
