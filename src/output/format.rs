//! Formats a word and its count as a line.

use std::fmt::NumBuffer;

use crate::counts::{Count, Counts};
use crate::escape::{escape_controls, escape_controls_in_json};
use crate::group::{SEPARATOR, parse_group_name, split_key};
use crate::words::padded::Padded;

/// How a word and its count are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineFormat {
    /// `word<TAB>count`, as Hadoop writes it. Documents are a third column. A group name comes
    /// first, with backslashes and control characters escaped, or as `\N` for the null group.
    #[default]
    Tsv,
    /// As `Tsv`, with control and bidirectional formatting characters escaped for a terminal.
    EscapedTsv,
    /// `{"word":"the","count":42}`. Documents are the field `documents`, and a group's value, which
    /// is a string or null, is the field `group`.
    Jsonl,
}

/// The optional columns of a row.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub has_groups: bool,
    pub has_documents: bool,
}

impl Columns {
    pub fn from_counts(counts: &Counts) -> Self {
        Self { has_groups: counts.is_grouped(), has_documents: counts.has_documents() }
    }
}

impl LineFormat {
    /// Appends one line to `lines`. Only `Tsv` accepts a `word` that has a group name.
    #[doc(hidden)]
    pub fn append(self, lines: &mut Vec<u8>, word: &[u8], count: Count, with_documents: bool) {
        let columns = Columns { has_groups: false, has_documents: with_documents };
        self.append_padded(lines, word.into(), count, columns);
    }

    /// Parses a `line` that `Tsv` wrote, without its line end.
    pub(crate) fn parse_tsv(line: &str) -> Option<(&str, Count)> {
        let mut cells = line.split('\t');
        let word = cells.next()?;
        let occurrences = cells.next()?.parse().ok()?;
        let documents = cells.next().map_or(Some(0), |cell| cell.parse().ok())?;
        Some((word, Count { occurrences, documents }))
    }

    #[inline(always)]
    pub(super) fn append_padded(
        self,
        lines: &mut Vec<u8>,
        key: Padded,
        count: Count,
        columns: Columns,
    ) {
        match self {
            Self::Tsv => key.append_to(lines),
            Self::EscapedTsv => append_escaped(lines, &key, columns),
            Self::Jsonl => return append_json(lines, &key, count, columns),
        }
        if count.occurrences < 10 && !columns.has_documents {
            lines.extend_from_slice(&[b'\t', b'0' + count.occurrences as u8, b'\n']);
            return;
        }
        append_number(lines, "\t", count.occurrences);
        if columns.has_documents {
            append_number(lines, "\t", count.documents);
        }
        lines.push(b'\n');
    }
}

#[inline(always)]
fn append_number(lines: &mut Vec<u8>, separator: &str, number: u64) {
    lines.extend_from_slice(separator.as_bytes());
    lines.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
}

fn append_escaped(lines: &mut Vec<u8>, key: &[u8], columns: Columns) {
    let cell_count = 1 + usize::from(columns.has_groups);
    for cell in key.splitn(cell_count, |&byte| byte == SEPARATOR) {
        lines.extend(escape_controls(&String::from_utf8_lossy(cell)).bytes());
        lines.push(SEPARATOR);
    }
    lines.pop();
}

fn append_json(lines: &mut Vec<u8>, key: &[u8], count: Count, columns: Columns) {
    let mut word = key;
    lines.push(b'{');
    if columns.has_groups {
        let name;
        (name, word) = split_key(key);
        lines.extend_from_slice(b"\"group\":");
        match parse_group_name(&String::from_utf8_lossy(name)) {
            Some(value) => append_json_string(lines, value.as_bytes()),
            None => lines.extend_from_slice(b"null"),
        }
        lines.push(b',');
    }
    lines.extend_from_slice(b"\"word\":");
    append_json_string(lines, word);
    append_number(lines, ",\"count\":", count.occurrences);
    if columns.has_documents {
        append_number(lines, ",\"documents\":", count.documents);
    }
    lines.extend_from_slice(b"}\n");
}

fn append_json_string(lines: &mut Vec<u8>, text: &[u8]) {
    let is_literal = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\"\\".contains(byte);
    if text.iter().all(is_literal) {
        lines.push(b'"');
        lines.extend_from_slice(text);
        lines.push(b'"');
    } else {
        let json = serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
        lines.extend_from_slice(escape_controls_in_json(&json).as_bytes());
    }
}
