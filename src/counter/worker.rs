//! The interface between the counter and the code that runs on each thread.

use crate::error::Result;
use crate::input::Chunk;

/// Counts the chunks that one thread receives.
pub trait CountWorker {
    fn count_chunk(&mut self, chunk: &mut Chunk) -> Result<()>;

    /// Passes the remaining counts to the `CountsBuilder`.
    fn finish(self: Box<Self>) -> Result<()>;
}
