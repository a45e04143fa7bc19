//! Parses the lines of a count list.

use std::borrow::Cow;

use serde::Deserialize;

use crate::group::{get_group_name, parse_group_name};
use crate::input::formats::csv::parser::RowParser;
use crate::input::layout::{CountLayout, NativeLayout};
use crate::input::record_batch::append_group;
use crate::words::{MAX_WORD_BYTES, is_valid_key};

/// `f64` represents every integer below this exactly.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// One line of a count list.
#[derive(Deserialize)]
pub struct ListEntry<'a> {
    #[serde(borrow)]
    pub word: Cow<'a, str>,
    pub count: u64,
    pub documents: Option<u64>,
    /// The group name, if the list has a column of groups that is selected.
    #[serde(skip)]
    pub group: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct JsonGroup {
    /// A line without the field is invalid, although its value may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    group: Option<String>,
}

pub struct EntryParser<'a> {
    layout: &'a CountLayout,
    has_groups: bool,
    /// Only for `CountLayout::Delimited`.
    row_parser: Option<RowParser>,
}

impl<'a> EntryParser<'a> {
    /// `has_groups` applies to `CountLayout::Native`. The other layouts record it.
    pub fn new(layout: &'a CountLayout, has_groups: bool) -> Self {
        let row_parser = match layout {
            CountLayout::Delimited(csv_layout) => Some(RowParser::new(csv_layout.dialect)),
            _ => None,
        };
        Self { layout, has_groups, row_parser }
    }

    /// Returns `None` if `line` does not fit the layout. The word may be empty, as where `uniq -c`
    /// has counted blank lines.
    #[inline]
    pub fn parse_line<'l>(&'l mut self, line: &'l str) -> Option<ListEntry<'l>> {
        let entry = match self.layout {
            CountLayout::Native(NativeLayout::Tsv { has_documents }) => {
                parse_native_tsv(line, self.has_groups, *has_documents)?
            }
            CountLayout::Native(NativeLayout::JsonLines) => parse_json(line, self.has_groups)?,
            CountLayout::Parquet { has_groups, has_documents } => {
                parse_native_tsv(line, *has_groups, *has_documents)?
            }
            CountLayout::CountLast => {
                let (word, count) = line.trim_ascii_end().rsplit_once(' ')?;
                parse_cells(word, count, None).filter(|entry| !entry.word.is_empty())?
            }
            CountLayout::CountFirst => {
                let (count, word) = line.trim_ascii_start().split_once(' ')?;
                parse_cells(word, count, None)?
            }
            CountLayout::Delimited(layout) => {
                let parser = self.row_parser.as_mut()?;
                let span = parser.parse_row(line.as_bytes(), 0, true)?;
                parser.validate_row(span.status, layout).ok()?;
                if parser.cells().all(<[u8]>::is_empty) {
                    return parse_cells("", "0", None);
                }
                let parser = &*parser;
                let mut cells =
                    layout.columns.iter().flat_map(|&it| str::from_utf8(parser.cell(it)));
                let mut entry = parse_cells(cells.next()?, cells.next()?, cells.next())?;
                if let Some(index) = layout.group_column {
                    let value = Some(parser.cell(index)).filter(|cell| !cell.is_empty());
                    entry.group = Some(validate_group(value)?);
                }
                entry
            }
        };
        let is_key = entry.word.is_empty() || is_valid_key(entry.word.as_bytes());
        let is_consistent = entry.documents.is_none_or(|documents| documents <= entry.count);
        (is_key && is_consistent && entry.word.len() <= MAX_WORD_BYTES).then_some(entry)
    }

    /// What a line must contain, for an error message.
    pub fn describe_line(&self) -> &'static str {
        match self.layout {
            CountLayout::Native(_) if self.has_groups => "a group, a word and its counts",
            CountLayout::Parquet { .. } => "a word and whole numbers",
            CountLayout::Native(NativeLayout::Tsv { has_documents: false }) => {
                "a word, a TAB and a whole number"
            }
            CountLayout::Native(NativeLayout::Tsv { has_documents: true }) => {
                "a word, its count and its document count, separated by TABs"
            }
            CountLayout::Native(NativeLayout::JsonLines) => "an object with a word and a count",
            CountLayout::CountLast => "a word, a space and a whole number",
            CountLayout::CountFirst => "a whole number, a space and a word",
            CountLayout::Delimited(_) => "a word and a whole number, in the first row's columns",
        }
    }
}

fn parse_json(line: &str, has_groups: bool) -> Option<ListEntry<'_>> {
    let mut entry: ListEntry = serde_json::from_str(line).ok()?;
    if has_groups {
        let JsonGroup { group } = serde_json::from_str(line).ok()?;
        entry.group = Some(validate_group(group.as_deref().map(str::as_bytes))?);
    }
    Some(entry)
}

/// Returns the name of the group of `value`, unless it cannot name one.
fn validate_group(value: Option<&[u8]>) -> Option<Cow<'static, str>> {
    let mut name = String::new();
    append_group(&mut name, value, false).ok()?;
    Some(name.into())
}

#[inline]
fn parse_native_tsv(line: &str, has_groups: bool, has_documents: bool) -> Option<ListEntry<'_>> {
    if !has_groups {
        return parse_tsv_cells(line, has_documents);
    }
    let (name, cells) = line.split_once('\t')?;
    let is_group_name = name.bytes().all(|byte| byte >= b' ' && byte != b'\\')
        || get_group_name(parse_group_name(name).as_deref()) == name;
    let entry = parse_tsv_cells(cells, has_documents).filter(|_| is_group_name)?;
    Some(ListEntry { group: Some(name.into()), ..entry })
}

#[inline]
fn parse_tsv_cells(line: &str, has_documents: bool) -> Option<ListEntry<'_>> {
    let (leading_cells, last_cell) = split_at_last_tab(line.trim_ascii_end())?;
    if !has_documents {
        return parse_cells(leading_cells, last_cell, None);
    }
    let (word, count) = split_at_last_tab(leading_cells)?;
    parse_cells(word, count, Some(last_cell))
}

#[inline]
fn split_at_last_tab(line: &str) -> Option<(&str, &str)> {
    let index = line.bytes().rposition(|byte| byte == b'\t')?;
    Some((&line[..index], &line[index + 1..]))
}

#[inline]
fn parse_cells<'a>(word: &'a str, count: &str, documents: Option<&str>) -> Option<ListEntry<'a>> {
    let documents = match documents {
        Some(cell) => Some(parse_whole_number(cell)?),
        None => None,
    };
    let count = parse_whole_number(count)?;
    Some(ListEntry { word: word.trim_ascii().into(), count, documents, group: None })
}

/// Accepts `12`, `12.0` and `1e+05`.
#[inline]
pub fn parse_whole_number(cell: &str) -> Option<u64> {
    let cell = cell.trim_ascii();
    cell.parse().ok().or_else(|| parse_whole_float(cell))
}

#[cold]
fn parse_whole_float(cell: &str) -> Option<u64> {
    // In much of Europe, 12.000 is twelve thousand.
    let may_be_grouped = cell.len() <= "999.000".len() && cell.ends_with(".000");
    let value: f64 = cell.parse().ok().filter(|_| !may_be_grouped)?;
    (value.fract() == 0.0 && (0.0..MAX_EXACT_FLOAT).contains(&value)).then_some(value as u64)
}

/// Returns the nonblank lines of `text`, each with its offset.
pub fn split_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut next_start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    ends.filter_map(move |end| {
        let start = std::mem::replace(&mut next_start, end + 1);
        let line = &text[start..end];
        (!line.trim_ascii_start().is_empty()).then_some((start, line))
    })
}
