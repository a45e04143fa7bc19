//! Parses rows with `csv_core`, and rejects the invalid quoting that it would accept.

use bstr::ByteSlice;
use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::error::RecordProblem;
use crate::input::layout::{CsvDialect, CsvLayout};
use crate::input::options::Quoting;
use crate::words::is_line_end;

/// `csv_core` needs a delimiter even for one column. This is ASCII's unit separator.
const PLACEHOLDER_DELIMITER: u8 = 0x1f;

/// Where a row is in the parser's input.
#[derive(Clone, Copy)]
pub struct RowSpan {
    pub start: usize,
    /// Where parsing resumes: after the row's terminator, or after the first line of an invalid row.
    pub end: usize,
    pub status: RowStatus,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowStatus {
    Valid,
    /// The input ends within the row. At the end of a file, a quote is not closed.
    Incomplete,
    TextAfterQuote,
    /// A quoted cell spans lines, each of which would be a valid row if quotes were text.
    MergesRows,
}

pub struct RowParser {
    dialect: CsvDialect,
    delimiter: u8,
    reader: csv_core::Reader,
    /// The unescaped cells of the last row, concatenated.
    text: Vec<u8>,
    cell_ends: Vec<usize>,
    cell_count: usize,
    /// The escaped quotes in the last row.
    escaped_quote_count: usize,
    /// The offsets in the last row of the backslashes in quoted cells that escape nothing.
    literal_backslashes: Vec<usize>,
}

impl RowParser {
    pub fn new(dialect: CsvDialect) -> Self {
        let delimiter = dialect.delimiter.unwrap_or(PLACEHOLDER_DELIMITER);
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(if dialect.cr_ends_row { Terminator::CRLF } else { Terminator::Any(b'\n') })
            .quoting(dialect.quoting != Quoting::None)
            .double_quote(dialect.quoting == Quoting::Doubled)
            .escape((dialect.quoting == Quoting::Backslash).then_some(b'\\'))
            .build();
        let mut parser = Self {
            dialect,
            delimiter,
            reader,
            text: vec![0; 1024],
            cell_ends: vec![0; 16],
            cell_count: 0,
            escaped_quote_count: 0,
            literal_backslashes: Vec::new(),
        };
        parser.reset_reader();
        parser
    }

    /// Parses the first row at or after `offset` that is not blank. `is_eof` says that the file
    /// ends with `bytes`, so that the last row needs no terminator.
    #[inline]
    pub fn parse_row(&mut self, bytes: &[u8], mut offset: usize, is_eof: bool) -> Option<RowSpan> {
        loop {
            let start = offset + bytes[offset..].iter().position(|&byte| !is_line_end(byte))?;
            let Some(length) = self.split_cells(&bytes[start..], is_eof) else {
                return Some(RowSpan { start, end: start, status: RowStatus::Incomplete });
            };
            offset = start + length;
            let row = self.trim_terminator(&bytes[start..offset]);
            if row.trim_ascii_start().is_empty() {
                continue;
            }
            let status = self.validate_quotes(row);
            if status != RowStatus::Valid {
                offset = self.find_line_end(row).map_or(offset, |index| start + index + 1);
            }
            return Some(RowSpan { start, end: offset, status });
        }
    }

    /// Checks the last row, whose status is `status`, against `layout`.
    #[inline]
    pub fn validate_row(&self, status: RowStatus, layout: &CsvLayout) -> Result<(), RecordProblem> {
        match status {
            RowStatus::Valid => {}
            RowStatus::Incomplete => return Err(RecordProblem::Quoting("a quote is not closed")),
            RowStatus::TextAfterQuote => {
                return Err(RecordProblem::Quoting("text follows a closing quote"));
            }
            RowStatus::MergesRows => {
                return Err(RecordProblem::Quoting(
                    "a quoted cell spans lines that are also valid rows if quotes are text",
                ));
            }
        }
        let is_valid = if self.cell_count < layout.min_cell_count {
            self.text().is_empty()
        } else {
            (layout.max_cell_count..self.cell_count).all(|index| self.cell(index).is_empty())
        };
        if !is_valid {
            let expected = layout.max_cell_count;
            return Err(RecordProblem::CellCount { expected, actual: self.cell_count });
        }
        Ok(())
    }

    pub fn cell_count(&self) -> usize {
        self.cell_count
    }

    /// The unescaped cell of the last row; empty if the row has no such cell.
    #[inline]
    pub fn cell(&self, index: usize) -> &[u8] {
        if index >= self.cell_count {
            return &[];
        }
        let start = index.checked_sub(1).map_or(0, |previous| self.cell_ends[previous]);
        &self.text[start..self.cell_ends[index]]
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cell_count).map(|index| self.cell(index))
    }

    /// Whether the last row has a quote in an unquoted cell.
    pub fn has_unescaped_quote(&self) -> bool {
        memchr::memchr_iter(b'"', self.text()).count() > self.escaped_quote_count
    }

    /// Whether the last row has a backslash in a quoted cell that escapes nothing.
    pub fn has_literal_backslash(&self) -> bool {
        !self.literal_backslashes.is_empty()
    }

    fn text(&self) -> &[u8] {
        &self.text[..self.cell_count.checked_sub(1).map_or(0, |last| self.cell_ends[last])]
    }

    /// Returns the length of the row at the start of `bytes`, or `None` if it is incomplete.
    #[inline]
    fn split_cells(&mut self, bytes: &[u8], is_eof: bool) -> Option<usize> {
        self.cell_count = 0;
        let mut text_length = 0;
        if let Some(length) = self.feed_reader(bytes, &mut text_length) {
            return Some(length);
        }
        if is_eof && self.feed_reader(b"\n", &mut text_length).is_some() {
            return Some(bytes.len());
        }
        self.cell_count = 0;
        self.reset_reader();
        None
    }

    /// Returns the length of `input` up to the end of the row, if the row ends.
    #[inline]
    fn feed_reader(&mut self, input: &[u8], text_length: &mut usize) -> Option<usize> {
        let mut offset = 0;
        loop {
            let (result, read_count, written_count, cell_count) = self.reader.read_record(
                &input[offset..],
                &mut self.text[*text_length..],
                &mut self.cell_ends[self.cell_count..],
            );
            offset += read_count;
            *text_length += written_count;
            self.cell_count += cell_count;
            match result {
                ReadRecordResult::Record => return Some(offset),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return None,
                ReadRecordResult::OutputFull => grow_buffer(&mut self.text),
                ReadRecordResult::OutputEndsFull => grow_buffer(&mut self.cell_ends),
            }
        }
    }

    fn reset_reader(&mut self) {
        self.reader.reset();
        // A fresh reader would drop a U+FEFF at the start of its first row, so it gets a blank line.
        self.reader.read_record(b"\n", &mut [0], &mut [0]);
    }

    /// Removes the terminator from `row`, and the CR of a CRLF from the last cell too.
    #[inline]
    fn trim_terminator<'a>(&mut self, row: &'a [u8]) -> &'a [u8] {
        let mut row = row.trim_suffix(b"\n");
        // Python writes CR CR LF on Windows unless the file is opened with `newline=""`.
        while let Some(trimmed) = row.strip_suffix(b"\r") {
            row = trimmed;
            if !self.dialect.cr_ends_row {
                self.cell_ends[self.cell_count - 1] -= 1;
            }
        }
        row
    }

    fn find_line_end(&self, row: &[u8]) -> Option<usize> {
        if self.dialect.cr_ends_row { row.find_byteset(b"\r\n") } else { row.find_byte(b'\n') }
    }

    #[inline]
    fn validate_quotes(&mut self, row: &[u8]) -> RowStatus {
        self.escaped_quote_count = 0;
        self.literal_backslashes.clear();
        let has_quoted_cell = row.len() != self.text().len() + self.cell_count - 1;
        if !has_quoted_cell {
            return RowStatus::Valid;
        }
        let mut offset = 0;
        for index in 0..self.cell_count {
            if row.get(offset) != Some(&b'"') {
                offset += self.cell(index).len() + 1;
                continue;
            }
            match self.find_closing_quote(row, offset + 1) {
                Some(end) if row.get(end + 1).is_none_or(|&next| next == self.delimiter) => {
                    offset = end + 2;
                }
                _ => return RowStatus::TextAfterQuote,
            }
        }
        if self.dialect.may_be_unquoted && self.is_sequence_of_rows(row) {
            return RowStatus::MergesRows;
        }
        if self.has_literal_backslash() {
            self.restore_literal_backslashes(row);
        }
        RowStatus::Valid
    }

    fn find_closing_quote(&mut self, row: &[u8], mut offset: usize) -> Option<usize> {
        let escape = if self.dialect.quoting == Quoting::Backslash { b'\\' } else { b'"' };
        loop {
            offset += memchr::memchr2(b'"', escape, row.get(offset..)?)?;
            match (row[offset], row.get(offset + 1)) {
                (byte, Some(b'"')) if byte == escape => self.escaped_quote_count += 1,
                (b'"', _) => return Some(offset),
                (_, Some(b'\\')) => {}
                _ => self.literal_backslashes.push(offset),
            }
            offset += 2;
        }
    }

    /// Whether `row` has several lines, each with as many delimiters as the whole row has.
    fn is_sequence_of_rows(&self, row: &[u8]) -> bool {
        let is_row = |line: &[u8]| {
            line.is_empty()
                || memchr::memchr_iter(self.delimiter, line).count() + 1 == self.cell_count
        };
        self.cell_count > 1
            && self.find_line_end(row).is_some()
            && row.split(|&byte| is_line_end(byte)).all(is_row)
    }

    /// `csv_core` drops the backslash of `\d`, but R escapes only quotes and so means it literally.
    #[cold]
    fn restore_literal_backslashes(&mut self, row: &[u8]) {
        let mut escaped_row = Vec::new();
        let mut start = 0;
        for &offset in &self.literal_backslashes {
            escaped_row.extend_from_slice(&row[start..=offset]);
            start = offset;
        }
        escaped_row.extend_from_slice(&row[start..]);
        self.split_cells(&escaped_row, true);
    }
}

/// Grows by a quarter, as all of the new length is written and so becomes resident.
#[cold]
fn grow_buffer<T: Default + Clone>(buffer: &mut Vec<T>) {
    buffer.resize(buffer.len() + buffer.len() / 4, T::default());
}
