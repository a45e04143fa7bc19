//! Reads bytes into chunks that end where a format allows a cut.

use crate::error::InputProblem;
use crate::input::chunk::{Chunk, count_lines};
use crate::input::context::ReadContext;
use crate::input::storage::Reader;

pub struct Chunker<'a> {
    input: Reader<'a>,
    chunk_size: usize,
    /// The bytes that were read after the last cut.
    remainder: Vec<u8>,
    /// The offset in the file of the next chunk.
    offset: u64,
    /// The number of lines before `offset`, if lines are counted.
    preceding_line_count: Option<u64>,
}

/// The bytes that have been read for a chunk so far.
pub struct PendingBytes<'a> {
    pub bytes: &'a [u8],
    /// The length of the prefix that is already known to have no cut.
    pub searched_length: usize,
    /// The offset of `bytes` in the file.
    pub offset: u64,
}

pub struct Cut {
    pub end: usize,
    pub next_start: usize,
    /// The cut is within a document.
    pub continues: bool,
}

impl Cut {
    pub fn at(end: usize) -> Self {
        Self { end, next_start: end, continues: false }
    }
}

impl<'a> Chunker<'a> {
    /// `input` starts at `offset` in its file. Lines are counted only if `preceding_line_count`
    /// is given.
    pub fn new(
        input: Reader<'a>,
        offset: u64,
        preceding_line_count: Option<u64>,
        context: &ReadContext,
    ) -> Self {
        let chunk_size = context.chunk_size;
        Self { input, chunk_size, remainder: Vec::new(), offset, preceding_line_count }
    }

    /// Reads until `find_cut` returns a cut. Returns false at the end of the input.
    pub fn fill_chunk(
        &mut self,
        chunk: &mut Chunk,
        mut find_cut: impl FnMut(PendingBytes) -> Result<Option<Cut>, InputProblem>,
    ) -> Result<bool, InputProblem> {
        chunk.offset = self.offset;
        chunk.preceding_line_count = self.preceding_line_count;
        chunk.bytes.append(&self.remainder);
        let cut = loop {
            let searched_length = chunk.bytes.len();
            chunk.is_last = !chunk.bytes.read_from(&mut self.input, self.chunk_size)?;
            if chunk.is_last {
                return Ok(false);
            }
            let pending =
                PendingBytes { bytes: &chunk.bytes, searched_length, offset: self.offset };
            if let Some(cut) = find_cut(pending)? {
                break cut;
            }
        };
        chunk.bytes[cut.next_start..].clone_into(&mut self.remainder);
        chunk.bytes.truncate(cut.end);
        chunk.continues = cut.continues;
        self.offset += cut.next_start as u64;
        if let Some(line_count) = &mut self.preceding_line_count {
            *line_count += count_lines(&chunk.bytes);
        }
        Ok(true)
    }
}
