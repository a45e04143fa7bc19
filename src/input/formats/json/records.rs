//! Parses a chunk of whole JSON records, and recovers from malformed ones.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::brackets::BracketScanner;
use super::fast_path::TopLevelKeys;
use super::fields::{END_MARKER, FieldExtractor, JsonFailure};
use crate::error::InputProblem;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::record_batch::RecordBatch;

/// Python writes these numbers, which JSON lacks. Strings are matched only to skip them.
static NON_FINITE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)"(?:[^"\\\n]|\\.)*"|NaN|-?Infinity"#).expect("a valid pattern")
});

/// Parses `chunk.bytes` into `chunk.records`.
pub fn parse_chunk(
    chunk: &mut Chunk,
    is_array: bool,
    context: &ReadContext,
) -> Result<(), InputProblem> {
    let (paths, group_path) = (context.format.json_paths(), context.get_group_field(&chunk.path));
    chunk.content = ChunkContent::Records;
    if let Some(mut keys) = TopLevelKeys::new(paths, group_path)
        && let Ok(text) = simdutf8::basic::from_utf8(&chunk.bytes)
        && keys.parse_all(text, is_array, &mut chunk.records).is_some()
    {
        return Ok(());
    }
    chunk.records.clear();
    let mut extractor = FieldExtractor::new(paths, group_path, context.decoding.lossy);
    if !is_array && parse_if_well_formed(chunk, &mut extractor) {
        return Ok(());
    }
    let mut cursor = JsonCursor::new(is_array);
    while let Some((start, result)) =
        cursor.parse_next(&mut chunk.bytes, &mut extractor, &mut chunk.records)
    {
        let Err(failure) = result else { continue };
        let position = chunk.get_position_after(&chunk.bytes[..start]);
        let tail = &chunk.bytes[start..];
        let is_whole_line = tail.ends_with(b"\n") && !tail.trim_ascii_end().contains(&b'\n');
        if failure.is_eof && chunk.is_last && cursor.offset == chunk.bytes.len() && !is_whole_line {
            let cause = format!("it ends within the record at {position}");
            return Err(InputProblem::damaged("JSON", cause));
        }
        context.skip_record_or_fail(&chunk.path, position, failure.problem)?;
    }
    Ok(())
}

/// Returns false, with `chunk` unchanged, unless every record is well formed.
fn parse_if_well_formed(chunk: &mut Chunk, extractor: &mut FieldExtractor) -> bool {
    let length = chunk.bytes.len();
    chunk.bytes.append(END_MARKER);
    let is_well_formed = extractor.parse_all(&chunk.bytes, &mut chunk.records);
    chunk.bytes.truncate(length);
    if !is_well_formed {
        chunk.records.clear();
    }
    is_well_formed
}

/// Iterates over the records of a chunk, including the malformed ones.
pub struct JsonCursor {
    is_array: bool,
    /// The end of the last record.
    pub offset: usize,
    has_replaced_non_finite: bool,
}

impl JsonCursor {
    pub fn new(is_array: bool) -> Self {
        Self { is_array, offset: 0, has_replaced_non_finite: false }
    }

    /// Adds the next record of `bytes` to `records`. Returns its start offset and the result.
    pub fn parse_next(
        &mut self,
        bytes: &mut [u8],
        extractor: &mut FieldExtractor,
        records: &mut RecordBatch,
    ) -> Option<(usize, Result<(), JsonFailure>)> {
        let is_separator =
            |byte: &u8| byte.is_ascii_whitespace() || self.is_array && b"[,]".contains(byte);
        let start = self.offset + bytes[self.offset..].iter().position(|it| !is_separator(it))?;
        let mut result = extractor.parse_record(&bytes[start..], records);
        if result.is_err() && !std::mem::replace(&mut self.has_replaced_non_finite, true) {
            replace_non_finite_numbers(&mut bytes[start..]);
            result = extractor.parse_record(&bytes[start..], records);
        }
        self.offset = match result {
            Ok(length) => start + length,
            Err(_) => start + self.measure_malformed_record(bytes, start),
        };
        Some((start, result.map(drop)))
    }

    /// An object ends where its brackets close, or at the next `{` that has the same indentation.
    fn measure_malformed_record(&self, bytes: &[u8], start: usize) -> usize {
        let (prefix, record) = bytes.split_at(start);
        if record[0] != b'{' {
            let terminators: &[u8] = if self.is_array { b"\n{" } else { b"\n" };
            return record.find_byteset(terminators).unwrap_or(record.len());
        }
        let indentation = &prefix[prefix.trim_end_with(|it| matches!(it, ' ' | '\t')).len()..];
        let limit = record.find([b"\n", indentation, b"{"].concat()).unwrap_or(record.len());
        BracketScanner::new(0, 0).find_record_ends(&record[..limit]).next().unwrap_or(limit)
    }
}

/// Overwrites each with an empty list, which has no text and preserves all offsets.
fn replace_non_finite_numbers(bytes: &mut [u8]) {
    let mut offset = 0;
    while let Some(range) = NON_FINITE_NUMBER.find_at(bytes, offset).map(|found| found.range()) {
        offset = range.end;
        if bytes[range.start] != b'"' {
            bytes[range.clone()].fill(b' ');
            bytes[range.start] = b'[';
            bytes[range.end - 1] = b']';
        }
    }
}
