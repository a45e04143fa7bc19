//! Finds where a split's first row starts without reading the file from its beginning.
//!
//! A line start is either a row start or inside a quoted cell. Both hypotheses are parsed until one
//! meets a malformed row or they reach the same row end, either of which proves a row start. If
//! neither happens within `LOOKAHEAD` bytes, as in a file without quotes, the line start is assumed.
//!
//! Nothing depends on that assumption being right. The previous split computes the same offset,
//! and fails with `InputProblem::SplitInsideCell` unless one of its rows ends exactly there.

use std::io::{BufRead, BufReader};

use super::parser::{RowParser, RowStatus};
use crate::error::InputProblem;
use crate::input::buffer::ByteBuffer;
use crate::input::layout::CsvLayout;
use crate::input::options::Quoting;
use crate::input::storage::Source;

/// The window starts small, as most files with quotes are decided within a few rows.
const INITIAL_WINDOW: usize = 4 << 10;
const LOOKAHEAD: usize = 64 << 10;

/// Returns a row start at or after `offset`, or `u64::MAX` at the end of the file.
pub fn find_row_start(
    source: &Source,
    offset: u64,
    layout: &CsvLayout,
    max_record_length: usize,
) -> Result<u64, InputProblem> {
    if offset <= layout.data_start.offset || offset == u64::MAX {
        return Ok(offset.max(layout.data_start.offset));
    }
    let mut input = BufReader::new(source.open(offset - 1..offset + LOOKAHEAD as u64)?);
    let line_start = offset - 1 + input.skip_until(b'\n')? as u64;
    if input.fill_buf()?.is_empty() {
        return Ok(u64::MAX);
    }
    if layout.dialect.quoting == Quoting::None {
        return Ok(line_start);
    }

    // From index 0 the window is the rest of a quoted cell, and from index 1 it is whole rows.
    let mut window = ByteBuffer::default();
    window.append(b"\"");
    let mut parser = RowParser::new(layout.dialect);
    let mut hypotheses = [Hypothesis::new(1, Some(1)), Hypothesis::new(0, None)];
    loop {
        let byte_count = INITIAL_WINDOW.max(window.len().min(max_record_length / 8));
        let is_eof = !window.read_from(&mut input, byte_count)?;
        let row_start = prove_row_start(&mut hypotheses, &window, is_eof, &mut parser, layout);
        let [outside, _] = &hypotheses;
        let limit = if outside.is_refuted { max_record_length } else { LOOKAHEAD };
        match row_start {
            Some(index) if is_eof && index == window.len() => return Ok(u64::MAX),
            Some(index) => return Ok(line_start + index as u64 - 1),
            None if is_eof || window.len() > limit => return Ok(line_start),
            None => {}
        }
    }
}

struct Hypothesis {
    /// The index in the window up to which it has been parsed.
    position: usize,
    /// `None` while it is inside its first row.
    first_row_start: Option<usize>,
    is_refuted: bool,
    /// It is refuted, or the window has no further complete row.
    is_blocked: bool,
}

impl Hypothesis {
    fn new(position: usize, first_row_start: Option<usize>) -> Self {
        Self { position, first_row_start, is_refuted: false, is_blocked: false }
    }

    fn parse_row(
        &mut self,
        window: &[u8],
        is_eof: bool,
        parser: &mut RowParser,
        layout: &CsvLayout,
    ) {
        let span = parser.parse_row(window, self.position, is_eof);
        let Some(span) = span.filter(|span| is_eof || span.status != RowStatus::Incomplete) else {
            self.is_blocked = true;
            return;
        };
        self.is_refuted = match self.first_row_start {
            Some(_) => parser.validate_row(span.status, layout).is_err(),
            // The row's earlier cells are before the window, so their number is unknown.
            None => matches!(span.status, RowStatus::Incomplete | RowStatus::TextAfterQuote),
        };
        self.position = span.end;
        self.first_row_start.get_or_insert(span.end);
        self.is_blocked = self.is_refuted;
    }
}

/// Returns the index of a proven row start, or `None` if `window` is too short to prove one.
fn prove_row_start(
    [outside, inside]: &mut [Hypothesis; 2],
    window: &[u8],
    is_eof: bool,
    parser: &mut RowParser,
    layout: &CsvLayout,
) -> Option<usize> {
    outside.is_blocked = outside.is_refuted;
    inside.is_blocked = inside.is_refuted;
    loop {
        if inside.is_refuted {
            return outside.first_row_start;
        }
        if outside.is_refuted && inside.first_row_start.is_some() {
            return inside.first_row_start;
        }
        if outside.position == inside.position {
            return Some(outside.position);
        }
        let unblocked = [&mut *outside, &mut *inside].into_iter().filter(|it| !it.is_blocked);
        unblocked.min_by_key(|it| it.position)?.parse_row(window, is_eof, parser, layout);
    }
}
