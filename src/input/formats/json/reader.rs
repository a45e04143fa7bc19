//! Cuts JSON into chunks of whole records, and checks that the file has the selected fields.

use std::path::Path;

use bstr::ByteSlice;

use super::brackets::BracketScanner;
use super::fields::{FieldExtractor, list_paths};
use super::record_array::RecordArrayFilter;
use super::records::JsonCursor;
use crate::error::InputProblem;
use crate::input::boundary::Boundary;
use crate::input::chunk::{Chunk, ChunkContent};
use crate::input::context::ReadContext;
use crate::input::decode::TextStream;
use crate::input::formats::chunker::{Chunker, Cut};
use crate::input::reader::FormatReader;
use crate::input::record_batch::RecordBatch;
use crate::words::Per;

pub struct JsonReader<'a> {
    chunker: Chunker<'a>,
    is_array: bool,
    /// The bracket depth at the start of the next chunk.
    depth: i64,
    /// `None` once the file has passed the check.
    field_check: Option<FieldCheck<'a>>,
    context: &'a ReadContext<'a>,
}

impl<'a> JsonReader<'a> {
    pub fn open_file(
        path: &Path,
        text: TextStream<'a>,
        context: &'a ReadContext,
    ) -> Result<Self, InputProblem> {
        let head = text.bytes.head.trim_ascii_start();
        // The first line may be the tail of a record, as in a part that `split` has cut.
        let second_line = head.split_once_str("\n").map_or(&[][..], |(_, tail)| tail);
        if !(head.is_empty() || starts_as_json(head) || starts_as_json(second_line)) {
            return Err(InputProblem::NotJson);
        }
        let records_path = context.format_options.json_records.as_deref();
        let records_path = records_path.filter(|_| !(head.is_empty() && text.bytes.is_at_eof()));
        let is_array = records_path.is_some() || head.starts_with(b"[");
        let mut input = text.bytes.into_reader();
        if let Some(records_path) = records_path {
            input = Box::new(RecordArrayFilter::new(input, records_path));
        }
        let reader = Self::new(Chunker::new(input, text.offset, Some(0), context), context);
        Ok(Self { is_array, field_check: Some(FieldCheck::new(path, is_array, context)), ..reader })
    }

    /// For a split of a file for which `is_splittable` holds.
    pub fn new(chunker: Chunker<'a>, context: &'a ReadContext) -> Self {
        Self { chunker, is_array: false, depth: 0, field_check: None, context }
    }
}

impl FormatReader for JsonReader<'_> {
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem> {
        let Self { is_array, context, .. } = *self;
        let mut scanner = BracketScanner::new(self.depth, is_array.into());
        self.depth = is_array.into();
        chunk.content = ChunkContent::Json { is_array };
        let has_more = self.chunker.fill_chunk(chunk, |pending| {
            let line_end = Boundary::JsonRecord.find_last(pending.bytes, pending.searched_length);
            if let Some(end) = line_end.or_else(|| scanner.find_record_ends(pending.bytes).last()) {
                return Ok(Some(Cut::at(end)));
            }
            // `RecordArrayFilter` may leave any amount of whitespace outside the array.
            if is_array && scanner.depth == 0 {
                self.depth = 0;
                return Ok(Some(Cut::at(pending.bytes.len())));
            }
            context.validate_record_length(pending.bytes.len(), pending.offset).map(|()| None)
        })?;
        if is_array && !has_more {
            scanner.find_record_ends(&chunk.bytes).for_each(drop);
            if scanner.depth > 0 {
                return Err(InputProblem::damaged("JSON", "the array is never closed"));
            }
        }
        self.field_check.take_if(|check| check.scan_records(&mut chunk.bytes));
        let lacks_group = |check: &FieldCheck| check.extractor.find_missing_group().is_some();
        if context.group_by.is_some() && !self.field_check.as_ref().is_some_and(lacks_group) {
            context.record_group_found();
        }
        if !has_more && let Some(check) = self.field_check.take() {
            check.finish(&chunk.path, context)?;
        }
        Ok(has_more)
    }
}

/// Whether `bytes` start with an object or an array, and not, say, with a Markdown link.
pub fn starts_as_json(bytes: &[u8]) -> bool {
    let mut tokens = bytes.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next()),
        (Some(b'{'), _) | (Some(b'['), None | Some(b'{' | b'[' | b']' | b'"'))
    )
}

/// Whether `head`, the start of a file, has records on separate lines and all selected fields. No
/// split then depends on another.
pub fn is_splittable(path: &Path, head: &mut [u8], context: &ReadContext) -> bool {
    context.format_options.json_records.is_none()
        && head.trim_ascii_start().starts_with(b"{")
        && Boundary::JsonRecord.find_last(head, 0).is_some()
        && FieldCheck::new(path, false, context).scan_records(head)
}

/// Parses a file's first records until it is known to have every selected field, and not to be one
/// object that wraps the real records.
struct FieldCheck<'a> {
    extractor: FieldExtractor<'a>,
    is_array: bool,
    /// A single record would make every document frequency 1.
    rejects_single_record: bool,
    record_count: u64,
    /// Set while a field is missing, for the error message.
    first_record_paths: Option<Vec<String>>,
}

impl<'a> FieldCheck<'a> {
    fn new(path: &Path, is_array: bool, context: &ReadContext<'a>) -> Self {
        let counts_records = context.document_frequency && context.unit == Some(Per::Record);
        Self {
            extractor: FieldExtractor::new(
                context.format.json_paths(),
                context.get_group_field(path),
                true,
            ),
            is_array,
            rejects_single_record: counts_records && !is_array,
            record_count: 0,
            first_record_paths: None,
        }
    }

    /// Returns true as soon as the check has passed.
    fn scan_records(&mut self, bytes: &mut [u8]) -> bool {
        let mut cursor = JsonCursor::new(self.is_array);
        while let Some((start, result)) =
            cursor.parse_next(bytes, &mut self.extractor, &mut RecordBatch::default())
        {
            self.record_count += 1;
            if self.extractor.find_missing_path().or(self.extractor.find_missing_group()).is_none()
            {
                if !self.is_single_wrapper() {
                    return true;
                }
            } else if result.is_ok() && self.first_record_paths.is_none() {
                self.first_record_paths = Some(list_paths(&bytes[start..cursor.offset]));
            }
        }
        false
    }

    fn is_single_wrapper(&self) -> bool {
        self.rejects_single_record && self.record_count == 1 && self.extractor.has_entered_list()
    }

    /// Called at the end of a file that has not passed.
    fn finish(self, path: &Path, context: &ReadContext) -> Result<(), InputProblem> {
        if let Some(name) = self.extractor.find_missing_group()
            && let Some(names) = self.first_record_paths.clone()
        {
            let problem = InputProblem::NoSuchGroup { name: name.into(), names };
            context.record_file_without_group(path, problem);
        }
        let Some(name) = self.extractor.find_missing_path() else {
            return if self.is_single_wrapper() {
                Err(InputProblem::SingleJsonRecord)
            } else {
                Ok(())
            };
        };
        // The other fields have been counted by now, so the file can no longer be skipped.
        let is_tolerated = context.ignore_errors && self.extractor.has_found_any();
        match self.first_record_paths {
            Some(fields) if !is_tolerated => {
                Err(InputProblem::NoSuchField { name: name.into(), fields })
            }
            _ => Ok(()),
        }
    }
}
