//! Chooses the delimiter, the header and the quoting of a file, once, from a sample.

use std::cmp::Reverse;

use bstr::ByteSlice;

use super::parser::{RowParser, RowStatus};
use crate::error::InputProblem;
use crate::input::chunk::count_lines;
use crate::input::context::ReadContext;
use crate::input::decode::TextStream;
use crate::input::formats::column_names::{find_columns, get_column_index};
use crate::input::layout::{CsvDialect, CsvLayout, DataStart};
use crate::input::options::{FormatOptions, Quoting, parse_column_number};
use crate::words::is_line_end;

const DELIMITERS: [u8; 4] = *b"\t,;|";

/// The header must be among this many rows.
const MAX_HEADER_ROWS: usize = 50;

/// A trial stops at this many malformed rows.
const MAX_MALFORMED_ROWS: usize = 1000;

/// The start of a file, with the options that apply to it.
pub struct CsvSample<'a> {
    pub bytes: &'a [u8],
    /// The offset of `bytes` in the file.
    file_offset: u64,
    pub is_eof: bool,
    /// The offset in `bytes` that follows Excel's `sep=` line, or 0.
    first_row: usize,
    /// From the options or the `sep=` line.
    delimiter: Option<u8>,
    quoting: Option<Quoting>,
    cr_ends_row: bool,
}

/// A row that may be the header.
#[derive(Clone)]
pub struct HeaderRow {
    /// Trimmed, and without trailing empty names.
    pub names: Vec<String>,
    delimiter: Option<u8>,
    cell_count: usize,
    start: usize,
    end: usize,
}

/// The result of parsing the sample with one dialect.
struct DialectTrial {
    layout: CsvLayout,
    malformed_row_count: usize,
    /// Valid rows with quotes that no writer of this dialect produces.
    atypical_row_count: usize,
    has_literal_backslash: bool,
    /// The selected cells, concatenated.
    selected_text: Vec<u8>,
}

impl DialectTrial {
    /// Lower is better.
    fn score(&self) -> (usize, usize) {
        (self.malformed_row_count, self.atypical_row_count)
    }
}

impl<'a> CsvSample<'a> {
    /// Reads at least `length` bytes of `text`, and more if they lack a complete nonblank line.
    pub fn read(
        text: &'a mut TextStream,
        length: usize,
        context: &ReadContext,
    ) -> Result<Self, InputProblem> {
        let peeked = &mut text.bytes;
        peeked.extend_head(length)?;
        while !peeked.is_at_eof() && peeked.head.trim_ascii().find_byteset(b"\r\n").is_none() {
            context.validate_record_length(peeked.head.len(), text.offset)?;
            peeked.extend_head(2 * peeked.head.len())?;
        }
        Ok(Self::new(&peeked.head, text.offset, peeked.is_at_eof(), context.format_options))
    }

    fn new(bytes: &'a [u8], file_offset: u64, is_eof: bool, options: &FormatOptions) -> Self {
        let first_line_end = bytes.find_byteset(b"\r\n").unwrap_or(bytes.len());
        let declared_delimiter = match bytes[..first_line_end] {
            [b's', b'e', b'p', b'=', delimiter]
            | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'] => {
                Some(delimiter).filter(|&byte| byte.is_ascii() && !b"\"\\".contains(&byte))
            }
            _ => None,
        };
        let byte_after_crs = bytes[first_line_end..].iter().find(|&&byte| byte != b'\r');
        Self {
            bytes,
            file_offset,
            is_eof,
            first_row: declared_delimiter.map_or(0, |_| first_line_end),
            delimiter: options.delimiter.or(declared_delimiter),
            quoting: options.quoting,
            cr_ends_row: first_line_end < bytes.len() && byte_after_crs != Some(&b'\n'),
        }
    }

    /// Returns the layout in which the columns `names` are selected, and `group_name` has the group.
    pub fn detect_layout(
        &self,
        names: &[String],
        group_name: Option<&str>,
        no_header: bool,
    ) -> Result<CsvLayout, InputProblem> {
        let is_empty = self.bytes.trim_ascii().is_empty();
        let group_name = group_name.filter(|_| !is_empty);
        let (header, columns) = if no_header || is_empty {
            (None, names.iter().filter_map(|name| parse_column_number(name)).collect())
        } else {
            self.find_named_columns(names).map(|(header, columns)| (Some(header), columns))?
        };
        // The group's cell takes part in detection, as the last column.
        let mut columns = sort_unique(columns);
        if let Some(name) = group_name {
            columns.push(find_group_column(header.as_ref(), name)?);
        }
        let mut layout = match &header {
            Some(header) => self.detect_layout_with_header(header, columns)?,
            None => self.detect_layout_without_header(columns)?,
        };
        layout.group_column = group_name.and_then(|_| layout.columns.pop());
        Ok(layout)
    }

    /// Returns the header and the indexes of the columns `names`.
    fn find_named_columns(
        &self,
        names: &[String],
    ) -> Result<(HeaderRow, Vec<usize>), InputProblem> {
        let has_any_name =
            |row: &[String]| names.iter().any(|name| !find_columns(row, name).is_empty());
        let header = self.require_header(has_any_name, &names[0])?;
        let columns: Vec<_> =
            names.iter().map(|name| header.get_column_index(name)).collect::<Result<_, _>>()?;
        for (name, &column) in names.iter().zip(&columns) {
            self.reject_numeric_header(&header, name, column)?;
        }
        Ok((header, columns))
    }

    /// As `find_header`. If no row matches, the error says that the column `name` is missing.
    pub fn require_header(
        &self,
        is_header: impl Fn(&[String]) -> bool,
        name: &str,
    ) -> Result<HeaderRow, InputProblem> {
        self.find_header(is_header).ok_or_else(|| {
            let first_row =
                self.find_header(|names| names.first().is_some_and(|it| !is_comment(it)));
            let columns = first_row.map_or_default(|row| row.names);
            InputProblem::NoSuchColumn { name: name.into(), columns }
        })
    }

    /// Returns the first row, under any delimiter, for whose names `is_header` holds and that
    /// follows only a preamble. A title may equal a column's name, so several names beat one.
    pub fn find_header(&self, is_header: impl Fn(&[String]) -> bool) -> Option<HeaderRow> {
        let mut candidates = Vec::new();
        let single_column = self.delimiter.is_none().then_some(None);
        for delimiter in self.get_delimiters().into_iter().map(Some).chain(single_column) {
            let rows = self.parse_first_rows(delimiter);
            for (index, row) in rows.iter().enumerate() {
                let has_delimiter = row.cell_count > 1 || delimiter == self.delimiter;
                if has_delimiter
                    && is_header(&row.names)
                    && rows[..index].iter().all(|earlier| self.is_preamble(earlier, row))
                {
                    candidates.push(row.clone());
                }
            }
        }
        candidates
            .into_iter()
            .min_by_key(|row| (row.names.len() < 2, row.start, Reverse(row.cell_count)))
    }

    pub fn detect_layout_with_header(
        &self,
        header: &HeaderRow,
        columns: Vec<usize>,
    ) -> Result<CsvLayout, InputProblem> {
        self.detect_quoting(header.delimiter, Some(header), &columns)
    }

    /// Chooses, among the delimiters that give the first row all `columns`, the one under which
    /// the fewest rows are malformed.
    pub fn detect_layout_without_header(
        &self,
        columns: Vec<usize>,
    ) -> Result<CsvLayout, InputProblem> {
        let required_cell_count = columns.iter().max().map_or(1, |last| last + 1);
        let mut layouts = Vec::new();
        for delimiter in self.get_delimiters() {
            let layout = self.detect_quoting(Some(delimiter), None, &columns)?;
            if layout.max_cell_count > 1 || self.delimiter.is_some() {
                layouts.push(layout);
            }
        }
        if layouts.is_empty() {
            // A space is a delimiter only where nothing else gives the columns.
            let delimiter = (required_cell_count > 1).then_some(b' ');
            layouts.push(self.detect_quoting(delimiter, None, &columns)?);
        }
        let cell_count = layouts.iter().map(|layout| layout.max_cell_count).max().unwrap_or(0);
        layouts.retain(|layout| layout.max_cell_count >= required_cell_count);
        let mut trials: Vec<_> = layouts.into_iter().map(|layout| self.run_trial(layout)).collect();
        trials.sort_by_key(|trial| trial.malformed_row_count);
        match &trials[..] {
            [] => Err(InputProblem::NoSuchColumn {
                name: required_cell_count.to_string(),
                columns: (1..=cell_count).map(|number| number.to_string()).collect(),
            }),
            // Text has commas by chance, but not the same number of TABs in each line.
            [best, second, ..]
                if best.malformed_row_count == second.malformed_row_count
                    && best.layout.dialect.delimiter != Some(b'\t') =>
            {
                Err(InputProblem::AmbiguousDialect {
                    option: "delimiter",
                    reason: format!("its rows fit both ({}) and ({})", best.layout, second.layout),
                })
            }
            [best, ..] => Ok(best.layout.clone()),
        }
    }

    fn get_delimiters(&self) -> Vec<u8> {
        self.delimiter.map_or(DELIMITERS.into(), |delimiter| vec![delimiter])
    }

    fn get_dialect(&self, delimiter: Option<u8>, quoting: Quoting) -> CsvDialect {
        CsvDialect { delimiter, quoting, cr_ends_row: self.cr_ends_row, may_be_unquoted: false }
    }

    /// For the rows that are read before the quoting is chosen.
    fn create_default_parser(&self, delimiter: Option<u8>) -> RowParser {
        RowParser::new(self.get_dialect(delimiter, self.quoting.unwrap_or(Quoting::Doubled)))
    }

    fn parse_first_rows(&self, delimiter: Option<u8>) -> Vec<HeaderRow> {
        let mut parser = self.create_default_parser(delimiter);
        let mut rows = Vec::new();
        let mut offset = self.first_row;
        while rows.len() < MAX_HEADER_ROWS
            && let Some(span) = parser.parse_row(self.bytes, offset, self.is_eof)
            && span.status != RowStatus::Incomplete
        {
            offset = span.end;
            let names = parser.cells().map(|cell| cell.to_str_lossy().trim().to_owned());
            let mut names: Vec<_> = names.collect();
            while names.pop_if(|name| name.is_empty()).is_some() {}
            let cell_count = parser.cell_count();
            rows.push(HeaderRow { names, delimiter, cell_count, start: span.start, end: span.end });
        }
        rows
    }

    /// Whether `row` is a comment, a title before a blank line, or a title narrower than `header`.
    fn is_preamble(&self, row: &HeaderRow, header: &HeaderRow) -> bool {
        let line_ends = self.bytes[row.end - 1..].iter().take_while(|&&byte| is_line_end(byte));
        let precedes_blank_line =
            line_ends.filter(|&&byte| byte == self.bytes[row.end - 1]).count() > 1;
        // Under a wrong delimiter the real header is one cell, and a data row may spell the name.
        let shares_delimiter = DELIMITERS.into_iter().any(|other| {
            let count_in = |row: &HeaderRow| {
                memchr::memchr_iter(other, &self.bytes[row.start..row.end]).count()
            };
            Some(other) != row.delimiter && count_in(row) > 0 && count_in(row) == count_in(header)
        });
        let is_title = row.names.len() < header.names.len() && !shares_delimiter;
        row.names.first().is_some_and(|name| is_comment(name)) || precedes_blank_line || is_title
    }

    /// In a file without a header, a numeric label in the first row may equal the column number.
    fn reject_numeric_header(
        &self,
        header: &HeaderRow,
        name: &str,
        column: usize,
    ) -> Result<(), InputProblem> {
        let mut parser = self.create_default_parser(header.delimiter);
        let has_row = parser.parse_row(self.bytes, header.end, self.is_eof).is_some();
        let is_number = parser.cell(column).to_str_lossy().trim().parse::<f64>().is_ok();
        if parse_column_number(name).is_some() && (is_number || !has_row) {
            let reason = format!("the {name:?} in its first row may be a column name or data");
            return Err(InputProblem::AmbiguousDialect { option: "no_header", reason });
        }
        Ok(())
    }

    /// Chooses the quoting with the best score. `Quoting::Doubled` wins a tie.
    fn detect_quoting(
        &self,
        delimiter: Option<u8>,
        header: Option<&HeaderRow>,
        columns: &[usize],
    ) -> Result<CsvLayout, InputProblem> {
        // Text without commas is rare, so comma-separated text is never unquoted.
        let may_be_unquoted = self.quoting.is_none()
            && !matches!(delimiter, Some(b',' | b';'))
            && header.is_none_or(|header| !self.is_quoted(header));
        let build_layout = |quoting| {
            let dialect = CsvDialect { may_be_unquoted, ..self.get_dialect(delimiter, quoting) };
            self.build_layout(dialect, header, columns)
        };
        let has_escape = self.bytes.contains_str(b"\\\"") || self.bytes.contains_str(b"\\\\");
        let needs_trials = self.bytes.contains(&b'"') && (has_escape || may_be_unquoted);
        if self.quoting.is_some() || !needs_trials {
            return Ok(build_layout(self.quoting.unwrap_or(Quoting::Doubled)));
        }

        let run_trial = |quoting| self.run_trial(build_layout(quoting));
        let doubled = run_trial(Quoting::Doubled);
        let backslash = has_escape.then(|| run_trial(Quoting::Backslash));
        let unquoted = may_be_unquoted.then(|| run_trial(Quoting::None));
        let best = backslash
            .iter()
            .chain(&unquoted)
            .fold(&doubled, |best, trial| if trial.score() < best.score() { trial } else { best });
        // A writer that doubles backslashes leaves no single one.
        if let Some(backslash) = &backslash
            && (doubled.score(), backslash.score()) == (best.score(), best.score())
            && backslash.selected_text != doubled.selected_text
            && !backslash.has_literal_backslash
        {
            let reason = "the backslashes in its quoted cells may be text or escapes".into();
            return Err(InputProblem::AmbiguousDialect { option: "quoting", reason });
        }
        let mut layout = best.layout.clone();
        layout.dialect.may_be_unquoted =
            unquoted.as_ref().is_some_and(|it| it.malformed_row_count == best.malformed_row_count);
        Ok(layout)
    }

    fn is_quoted(&self, header: &HeaderRow) -> bool {
        self.bytes[header.start] == b'"'
    }

    /// Takes the number of cells from the header, or else from the first row.
    fn build_layout(
        &self,
        dialect: CsvDialect,
        header: Option<&HeaderRow>,
        columns: &[usize],
    ) -> CsvLayout {
        let data_offset = header.map_or(self.first_row, |header| header.end);
        let mut parser = RowParser::new(dialect);
        let first_row = parser.parse_row(self.bytes, data_offset, self.is_eof);
        let (min_cell_count, max_cell_count) = match header {
            Some(header) => (header.names.len(), header.cell_count),
            None if first_row.is_some() => (parser.cell_count(), parser.cell_count()),
            // The file is empty.
            None => (0, usize::MAX),
        };
        // R's write.table starts each row with a quoted name, for which the header has no cell.
        let has_row_names = header.is_some_and(|header| self.is_quoted(header))
            && parser.cell_count() == max_cell_count + 1
            && first_row.is_some_and(|span| {
                let row =
                    self.bytes[span.start..span.end].trim_end_with(|it| it == '\r' || it == '\n');
                row.starts_with(b"\"") && row.last().copied() != dialect.delimiter
            });
        let shift = usize::from(has_row_names);
        CsvLayout {
            dialect,
            has_header: header.is_some(),
            min_cell_count: min_cell_count + shift,
            max_cell_count: max_cell_count + shift,
            columns: columns.iter().map(|column| column + shift).collect(),
            group_column: None,
            data_start: DataStart {
                offset: self.file_offset + data_offset as u64,
                preceding_line_count: count_lines(&self.bytes[..data_offset]),
            },
        }
    }

    fn run_trial(&self, layout: CsvLayout) -> DialectTrial {
        // A row that fits two dialects is evidence for neither. It fails when it is read.
        let mut parser = RowParser::new(CsvDialect { may_be_unquoted: false, ..layout.dialect });
        let mut offset = (layout.data_start.offset - self.file_offset) as usize;
        let mut trial = DialectTrial {
            layout,
            malformed_row_count: 0,
            atypical_row_count: 0,
            has_literal_backslash: false,
            selected_text: Vec::new(),
        };
        while trial.malformed_row_count < MAX_MALFORMED_ROWS
            && let Some(span) = parser.parse_row(self.bytes, offset, self.is_eof)
        {
            if span.status == RowStatus::Incomplete {
                // A truncated last line is no evidence, nor is the end of a one-column sample.
                let is_evidence = self.bytes[span.start..].contains(&b'\n')
                    && (self.is_eof || trial.layout.max_cell_count > 1);
                trial.malformed_row_count += usize::from(is_evidence);
                break;
            }
            offset = span.end;
            if parser.validate_row(span.status, &trial.layout).is_err() {
                trial.malformed_row_count += 1;
                continue;
            }
            let is_atypical = match trial.layout.dialect.quoting {
                Quoting::None => parser.cells().any(looks_escaped),
                Quoting::Doubled | Quoting::Backslash => parser.has_unescaped_quote(),
            };
            trial.atypical_row_count += usize::from(is_atypical);
            trial.has_literal_backslash |= parser.has_literal_backslash();
            for &column in &trial.layout.columns {
                trial.selected_text.extend_from_slice(parser.cell(column));
            }
        }
        trial
    }
}

impl HeaderRow {
    /// Fails unless exactly one column is named `name`.
    pub fn get_column_index(&self, name: &str) -> Result<usize, InputProblem> {
        get_column_index(&self.names, name)
    }
}

fn find_group_column(header: Option<&HeaderRow>, name: &str) -> Result<usize, InputProblem> {
    let create_problem = |names| InputProblem::NoSuchGroup { name: name.into(), names };
    match header.map(|header| header.get_column_index(name)) {
        Some(Err(InputProblem::NoSuchColumn { columns, .. })) => Err(create_problem(columns)),
        Some(result) => result,
        None => parse_column_number(name).ok_or_else(|| create_problem(Vec::new())),
    }
}

fn is_comment(first_cell: &str) -> bool {
    first_cell.starts_with('#')
}

/// Whether `cell`, read without quoting, is a quoted cell with a doubled quote.
fn looks_escaped(cell: &[u8]) -> bool {
    matches!(cell, [b'"', content @ .., b'"'] if content.contains_str(b"\"\""))
}

fn sort_unique(mut columns: Vec<usize>) -> Vec<usize> {
    columns.sort_unstable();
    columns.dedup();
    columns
}
