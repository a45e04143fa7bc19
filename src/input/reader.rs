//! The interfaces that formats and archives implement.

use super::chunk::Chunk;
use crate::error::{InputProblem, Result};

/// Reads the content of one file, archive member or split.
pub trait FormatReader: Send {
    /// Fills `chunk`, which is empty and has its `path` set. Returns false at the end of the input.
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool, InputProblem>;
}

/// Reads a file or an archive. Errors name the file or the member.
pub trait ChunkStream: Send {
    /// Fills the empty `chunk`, or leaves it empty. Returns false at the end of the stream.
    fn fill_chunk(&mut self, chunk: &mut Chunk) -> Result<bool>;
}
