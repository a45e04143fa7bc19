//! A part of one file that a thread can count independently of the rest.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::buffer::ByteBuffer;
use super::context::ReadContext;
use super::list_file::ListFile;
use super::record_batch::RecordBatch;
use crate::error::{InputProblem, RecordPosition, Result};
use crate::words::utf8;

/// Each thread reuses one chunk.
pub struct Chunk {
    /// The file or the archive member.
    pub path: Arc<Path>,
    /// The offset of the chunk in its file.
    pub offset: u64,
    /// The last document continues in the next chunk, which must go to the same thread.
    pub(super) continues: bool,
    /// The file or the split ends with this chunk.
    pub(super) is_last: bool,
    /// The number of lines before `offset`; `None` in a split that starts within its file.
    pub(super) preceding_line_count: Option<u64>,
    /// The group of the whole file, if `ReadContext::group_by` is a partition key of `path`.
    pub(super) partition_group: Option<Arc<str>>,
    pub(super) content: ChunkContent,
    pub(super) bytes: ByteBuffer,
    pub(super) records: RecordBatch,
}

pub enum ChunkContent {
    Empty,
    /// `bytes` is the text.
    Text,
    /// `records` has the text.
    Records,
    /// `bytes` holds whole JSON records, which are not parsed yet.
    Json {
        is_array: bool,
    },
    /// `bytes` holds whole lines of a count list.
    Counts(Arc<ListFile>),
}

impl Chunk {
    pub(super) fn new() -> Self {
        Self {
            path: Path::new("").into(),
            offset: 0,
            continues: false,
            is_last: false,
            preceding_line_count: None,
            partition_group: None,
            content: ChunkContent::Empty,
            bytes: ByteBuffer::default(),
            records: RecordBatch::default(),
        }
    }

    /// Returns the text of the records, or `bytes` validated as UTF-8.
    pub fn decode_text(&self, context: &ReadContext) -> Result<Cow<'_, str>> {
        if matches!(self.content, ChunkContent::Records) {
            return Ok(self.records.text().into());
        }
        let decoded = utf8::decode(&self.bytes, context.decoding.lossy).map_err(|index| {
            let offset = self.offset + index as u64;
            InputProblem::InvalidText { encoding: "UTF-8", offset }.at(&*self.path)
        })?;
        context.record_replaced_bytes(&self.path, decoded.replaced);
        Ok(decoded.text)
    }

    /// Returns the group name of the record at `record_index` of `RecordBatch::record_ends`, or
    /// of all of a chunk of plain text. Requires `ReadContext::group_by`.
    #[inline]
    pub fn get_group(&self, record_index: usize) -> &str {
        self.partition_group.as_deref().unwrap_or_else(|| self.records.get_group(record_index))
    }

    /// Keeps the buffers, unless a large record has enlarged them.
    pub(super) fn clear(&mut self, context: &ReadContext) {
        if context.is_large_record(self.bytes.len().max(self.records.text().len())) {
            self.bytes = ByteBuffer::default();
            self.records = RecordBatch::default();
        }
        self.continues = false;
        self.content = ChunkContent::Empty;
        self.bytes.truncate(0);
        self.records.clear();
    }

    /// Returns the position in the file that follows `prefix`, which is the start of this chunk.
    pub(super) fn get_position_after(&self, prefix: &[u8]) -> RecordPosition {
        match self.preceding_line_count {
            Some(line_count) => RecordPosition::Line(line_count + count_lines(prefix) + 1),
            None => RecordPosition::Byte(self.offset + prefix.len() as u64),
        }
    }
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
