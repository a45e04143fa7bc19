//! The text that has been extracted from consecutive records.

use std::ops::Range;

use crate::error::RecordProblem;
use crate::group::{NULL_GROUP, append_group_name};
use crate::words::utf8;

/// In bytes. The group is part of every key, and a longer value suggests a column of text.
const MAX_GROUP_LENGTH: usize = 1024;

/// Text of up to this many bytes is copied as one block, which needs no branch on its length.
const COPY_BLOCK_SIZE: usize = 96;

/// A record has any number of fields, and a field any number of values. Each value ends a line.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct RecordBatch {
    text: String,
    record_ends: Vec<usize>,
    field_ends: Vec<usize>,
    /// The concatenated group names of the records, if they are grouped by a column or field.
    groups: String,
    group_ends: Vec<usize>,
    /// Records that had no value, and so are not documents.
    pub empty_record_count: u64,
    /// Invalid bytes that were replaced with U+FFFD.
    pub replaced_byte_count: u64,
}

impl RecordBatch {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The end offset in `text` of each record.
    pub fn record_ends(&self) -> &[usize] {
        &self.record_ends
    }

    /// The ascending offsets in `text` that no n-gram or paragraph spans.
    pub fn field_ends(&self) -> &[usize] {
        &self.field_ends
    }

    /// The group name of the record at `record_index` of `record_ends`.
    #[inline]
    pub fn get_group(&self, record_index: usize) -> &str {
        let start = record_index.checked_sub(1).map_or(0, |previous| self.group_ends[previous]);
        &self.groups[start..self.group_ends[record_index]]
    }

    /// Sets the group of the current record. If this succeeds, `end_record` must follow.
    #[inline]
    pub fn push_group(&mut self, value: Option<&[u8]>, lossy: bool) -> Result<(), RecordProblem> {
        if self.has_value() {
            self.replaced_byte_count += append_group(&mut self.groups, value, lossy)?;
            self.group_ends.push(self.groups.len());
        }
        Ok(())
    }

    /// As `push_group`, for a `value` that has been decoded.
    #[inline]
    pub fn push_valid_group(&mut self, value: Option<&str>) -> Result<(), RecordProblem> {
        if self.has_value() {
            append_valid_group(&mut self.groups, value)?;
            self.group_ends.push(self.groups.len());
        }
        Ok(())
    }

    /// Appends `source[range]` to the current value.
    #[inline(always)]
    pub fn append_text(&mut self, source: &str, range: Range<usize>) {
        match source.get(range.start..range.start + COPY_BLOCK_SIZE) {
            Some(block) if range.len() <= COPY_BLOCK_SIZE => {
                let length = self.text.len() + range.len();
                self.text.push_str(block);
                self.text.truncate(length);
            }
            _ => self.text.push_str(&source[range]),
        }
    }

    #[inline(always)]
    pub fn append_character(&mut self, character: char) {
        self.text.push(character);
    }

    #[inline(always)]
    pub fn end_value(&mut self) {
        self.text.push('\n');
    }

    /// Appends and ends a value.
    pub fn push_value(&mut self, value: &[u8], lossy: bool) -> Result<(), RecordProblem> {
        let value = utf8::decode(value, lossy).map_err(|_| RecordProblem::InvalidText)?;
        self.text.reserve(value.text.len() + 1);
        self.text.push_str(&value.text);
        self.end_value();
        self.replaced_byte_count += value.replaced;
        Ok(())
    }

    /// Call after each of the `field_count` selected fields or columns of a record.
    #[inline]
    pub fn end_field(&mut self, field_count: usize) {
        if field_count > 1 {
            self.insert_field_boundary();
        }
    }

    pub fn insert_field_boundary(&mut self) {
        if self.text.len() > self.field_ends.last().copied().unwrap_or(0) {
            self.field_ends.push(self.text.len());
        }
    }

    #[inline]
    pub fn end_record(&mut self) {
        if self.has_value() {
            self.record_ends.push(self.text.len());
        } else {
            self.empty_record_count += 1;
        }
    }

    /// Discards the values that were pushed since the last `end_record`.
    pub fn discard_record(&mut self) {
        self.truncate_text(self.record_start());
    }

    /// Discards the values from `offset` on, which must be within the current record.
    pub fn truncate_text(&mut self, offset: usize) {
        self.text.truncate(offset);
        while self.field_ends.pop_if(|end| *end > offset).is_some() {}
    }

    /// Whether the batch fills a chunk. An empty record counts as a byte, as it takes time too.
    #[inline]
    pub fn is_full(&self, chunk_size: usize) -> bool {
        self.text.len() + self.empty_record_count as usize >= chunk_size
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.record_ends.clear();
        self.field_ends.clear();
        self.groups.clear();
        self.group_ends.clear();
        self.empty_record_count = 0;
        self.replaced_byte_count = 0;
    }

    /// Whether the current record has a value.
    #[inline]
    fn has_value(&self) -> bool {
        self.text.len() > self.record_start()
    }

    #[inline]
    fn record_start(&self) -> usize {
        self.record_ends.last().copied().unwrap_or(0)
    }
}

/// Appends the name of the group of `value` to `names`. Returns the number of invalid bytes that
/// were replaced.
#[inline]
pub fn append_group(
    names: &mut String,
    value: Option<&[u8]>,
    lossy: bool,
) -> Result<u64, RecordProblem> {
    let value = value.map(|value| utf8::decode(value, lossy)).transpose();
    let value = value.map_err(|_| RecordProblem::InvalidText)?;
    append_valid_group(names, value.as_ref().map(|value| &*value.text))?;
    Ok(value.map_or(0, |value| value.replaced))
}

#[inline]
fn append_valid_group(names: &mut String, value: Option<&str>) -> Result<(), RecordProblem> {
    match value {
        None => names.push_str(NULL_GROUP),
        Some(value) if value.len() <= MAX_GROUP_LENGTH => append_group_name(names, value),
        Some(value) => {
            return Err(RecordProblem::LongGroup { length: value.len(), limit: MAX_GROUP_LENGTH });
        }
    }
    Ok(())
}
