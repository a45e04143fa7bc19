//! Parses stop lists as they are published. A file has one layout, chosen from all of its lines.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{Deserializer, SeqAccess, Visitor};

use crate::error::quote;

/// In a list of one entry a line, most lines have at most this many words.
const MAX_TYPICAL_PHRASE_WORDS: usize = 3;

/// In a list of words wrapped into lines, most lines have at least this many.
const MIN_WRAPPED_LINE_WORDS: usize = 6;

/// Matches source code or markup around the words. A list of punctuation has the same characters,
/// but not around a word.
static UNSUPPORTED_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xm)
          [\[({=:] \s* (?: "[^"\n]*\w[^"\n]*" | '[^'\n]*\w[^'\n]*' )  # {"en": ["a"]}, c("a")
        | ^ [\w.]+ \ * (?: = | <- ) \ * [\w.]* [\[({"']               # WORDS = set("""
        | " \w[^"\n]* " \ + " \w                                      # "a" "the"
        | < \w+ > [^<\n]+ </                                          # <word>a</word>
        | ^ \ * - \ + ["']? \w                                        # a YAML sequence
    "#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Why a stop list cannot be parsed.
#[derive(Debug, thiserror::Error)]
pub enum StopListError {
    #[error("this is not a JSON array of strings ({0}); fix it, or write one entry a line")]
    InvalidJson(#[from] serde_json::Error),

    #[error(
        "{0} is in a syntax that stop lists cannot have; write the list as a JSON array, such as \
         [\"a\", \"the\"], or one entry a line"
    )]
    UnsupportedSyntax(String),

    #[error(
        "the line {0} has a numeric column, as the others do; write only the words, as a JSON \
         array or one entry a line"
    )]
    NumericColumn(String),

    #[error(
        "the line {0} may be one phrase or several stop words; write the list as a JSON array, \
         or one word a line"
    )]
    AmbiguousLine(String),
}

/// What separates the entries of a line.
#[derive(Clone, Copy)]
enum Layout {
    EntryPerLine,
    Whitespace,
    /// Commas or semicolons.
    Delimited,
}

/// Returns the entries of `list`, one a line: one string takes a fraction of the memory of many.
pub fn parse(list: &str) -> Result<String, StopListError> {
    if is_json_array(list) {
        let mut parser = serde_json::Deserializer::from_str(list);
        let entries = parser.deserialize_seq(JsonArrayVisitor)?;
        parser.end()?;
        return Ok(entries);
    }
    let lines = split_lines(list).map(strip_comment).map(str::trim_ascii);
    let text: String =
        lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
    reject_unsupported_syntax(&text)?;
    let is_snowball = split_lines(list).any(has_snowball_comment);
    let layout = detect_layout(&text, is_snowball)?;

    let mut entries = String::with_capacity(text.len());
    let mut append_entry = |entry: &str| entries.extend([entry, "\n"]);
    for line in text.lines() {
        match layout {
            // A line of punctuation is never a phrase, and its commas are entries.
            _ if !has_alphanumeric(line) => {
                line.split_ascii_whitespace().for_each(&mut append_entry)
            }
            Layout::Whitespace => line.split_ascii_whitespace().for_each(&mut append_entry),
            Layout::Delimited => split_cells(line).map(strip_quotes).for_each(&mut append_entry),
            Layout::EntryPerLine => append_entry(line),
        }
    }
    Ok(entries)
}

/// A list of punctuation may start with a bracket too, but has no quoted words.
fn is_json_array(list: &str) -> bool {
    let Some(inside) = list.trim().strip_prefix('[') else { return false };
    let first_line = inside.trim_start().lines().next().unwrap_or_default().trim_end();
    inside == "]" || first_line.len() > 2 && first_line.starts_with(['"', '\''])
}

/// `text` has no comments or blank lines.
fn reject_unsupported_syntax(text: &str) -> Result<(), StopListError> {
    if let Some(found) = UNSUPPORTED_SYNTAX.find(text) {
        let line_start = text[..found.start()].rfind('\n').map_or(0, |index| index + 1);
        return Err(StopListError::UnsupportedSyntax(quote(text[line_start..].trim().as_bytes())));
    }
    // The first line may be a header, as in a data frame that was saved with its index.
    let mut rows = text.lines().skip(1).peekable();
    let first_row = rows.peek().copied();
    match first_row {
        Some(row) if rows.all(has_word_and_number) => {
            Err(StopListError::NumericColumn(quote(row.as_bytes())))
        }
        _ => Ok(()),
    }
}

/// Whether `line` is a word after its index, or before its frequency.
fn has_word_and_number(line: &str) -> bool {
    let is_number = |cell: &str| {
        let cell = strip_quotes(cell);
        cell.starts_with(|first: char| first.is_ascii_digit()) && cell.parse::<f64>().is_ok()
    };
    let mut cells = line.split([',', ';', '\t', ' ']).filter(|cell| !cell.is_empty());
    match (cells.next(), cells.next(), cells.next()) {
        (Some(first), Some(second), None) => is_number(first) != is_number(second),
        _ => false,
    }
}

/// `text` has no comments or blank lines.
fn detect_layout(text: &str, is_snowball: bool) -> Result<Layout, StopListError> {
    let lines = text.lines().filter(|line| has_alphanumeric(line));
    let count_lines =
        |predicate: fn(&str) -> bool| lines.clone().filter(|it| predicate(it)).count();
    let line_count = lines.clone().count();
    let is_majority = |count: usize| 2 * count > line_count;

    let delimited_count = count_lines(|line| find_delimiter(line).is_some());
    let quoted_count = count_lines(|line| strip_quotes(line) != line);
    // The last line of a delimited list may have a single entry.
    let is_delimited = is_majority(delimited_count) || (delimited_count, line_count) == (1, 2);
    if is_delimited || quoted_count == line_count {
        return Ok(Layout::Delimited);
    }
    let long_count = count_lines(|line| count_words(line) >= MIN_WRAPPED_LINE_WORDS);
    if is_snowball || line_count == 1 || is_majority(long_count) {
        return Ok(Layout::Whitespace);
    }
    let short_count = count_lines(|line| count_words(line) <= MAX_TYPICAL_PHRASE_WORDS);
    let has_single_word = lines.clone().any(|line| count_words(line) == 1);
    match lines.clone().find(|line| count_words(line) > 1) {
        Some(line) if !has_single_word || !is_majority(short_count) => {
            Err(StopListError::AmbiguousLine(quote(line.as_bytes())))
        }
        _ => Ok(Layout::EntryPerLine),
    }
}

fn split_lines(list: &str) -> impl Iterator<Item = &str> {
    list.split(['\n', '\r'])
}

fn count_words(line: &str) -> usize {
    line.split_ascii_whitespace().count()
}

fn has_snowball_comment(line: &str) -> bool {
    line[strip_comment(line).len()..].starts_with('|')
}

/// Returns the prefix of `line` before its `#` or `|` comment.
fn strip_comment(line: &str) -> &str {
    let mut tokens = line.split_ascii_whitespace();
    let Some(first) = tokens.next() else { return "" };
    let is_only_token = tokens.clone().next().is_none();
    // A lone symbol is an entry in a list of punctuation. Snowball indents its empty comments.
    if is_only_token && line.starts_with(first) && !has_alphanumeric(first) {
        return line;
    }
    // A line of hashtags is not a comment.
    if first.starts_with('#') && tokens.any(|token| !token.starts_with('#')) {
        return "";
    }
    let starts_comment = |&(offset, symbol): &(usize, &str)| {
        let starts_token = line[..offset].chars().next_back().is_none_or(char::is_whitespace);
        starts_token && (symbol == "|" || line[offset + 1..].starts_with([' ', '\t']))
    };
    let comment = line.match_indices(['|', '#']).find(starts_comment);
    comment.map_or(line, |(offset, _)| &line[..offset])
}

/// The comma or semicolon that separates the entries of `line`, if any does.
fn find_delimiter(line: &str) -> Option<char> {
    [',', ';'].into_iter().find(|&delimiter| find_delimiter_offsets(line, delimiter).count() > 0)
}

/// A `delimiter` between digits is part of a number.
fn find_delimiter_offsets(line: &str, delimiter: char) -> impl Iterator<Item = usize> {
    let is_digit = |character: char| character.is_ascii_digit();
    let is_in_number = move |offset: usize| {
        line[..offset].ends_with(is_digit) && line[offset + 1..].starts_with(is_digit)
    };
    let offsets = line.match_indices(delimiter).map(|(offset, _)| offset);
    offsets.filter(move |&offset| !is_in_number(offset))
}

fn split_cells(line: &str) -> impl Iterator<Item = &str> {
    let delimiter = find_delimiter(line).unwrap_or(',');
    let mut start = 0;
    find_delimiter_offsets(line, delimiter).chain([line.len()]).map(move |end| {
        let cell = line[start..end].trim();
        start = end + 1;
        cell
    })
}

fn strip_quotes(cell: &str) -> &str {
    cell.strip_circumfix('"', '"').or(cell.strip_circumfix('\'', '\'')).unwrap_or(cell)
}

fn has_alphanumeric(text: &str) -> bool {
    text.chars().any(char::is_alphanumeric)
}

/// Reads the array into one string, with an entry a line.
struct JsonArrayVisitor;

impl<'de> Visitor<'de> for JsonArrayVisitor {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of strings")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<String, A::Error> {
        let mut entries = String::new();
        while let Some(entry) = array.next_element::<String>()? {
            entries.extend([&entry.replace('\n', " "), "\n"]);
        }
        Ok(entries)
    }
}

#[cfg(test)]
mod tests;
