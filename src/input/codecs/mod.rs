//! Detects a file's compression format, and decompresses all of the file or fails.

mod bzip2_segments;
mod codec;
mod decoder_pool;
mod hadoop_blocks;
mod members;
mod parallel_bzip2;
mod parallel_members;
mod sequential;
#[cfg(all(test, feature = "c-codecs"))]
mod tests;

use std::io::{self, BufRead, BufReader, Read};

pub use codec::Codec;
use parallel_bzip2::ParallelBzip2Decoder;
use parallel_members::ParallelMemberDecoder;

use super::storage::backend::Reader;
use crate::error::InputProblem;

/// The maximum number of bytes that one decompression thread holds.
pub const DECODER_THREAD_MEMORY: usize = 48 << 20;

/// Uses up to `thread_count` threads, if the file has independently compressed parts.
pub fn create_decoder(
    codec: Codec,
    compressed: Reader<'_>,
    thread_count: usize,
) -> Result<Reader<'_>, InputProblem> {
    let mut compressed = Box::new(BufReader::new(compressed));
    if compressed.fill_buf()?.is_empty() {
        return Err(InputProblem::damaged(codec.name(), "the file is empty"));
    }
    let decoder: Reader = match (codec, thread_count) {
        (Codec::Bzip2, 2..) => Box::new(ParallelBzip2Decoder::new(compressed, thread_count)),
        (Codec::Gzip | Codec::Zstd, 2..) => {
            Box::new(ParallelMemberDecoder::new(codec, compressed, thread_count))
        }
        #[cfg(feature = "c-codecs")]
        (Codec::Xz, 2..) => {
            let memory = thread_count * DECODER_THREAD_MEMORY;
            sequential::create_xz_decoder(compressed, thread_count, memory)
        }
        _ => sequential::create_sequential_decoder(codec, compressed)?,
    };
    Ok(Box::new(LabeledDecoder { codec, decoder }))
}

/// Adds the name of `codec` to every error of `decoder`.
struct LabeledDecoder<'a> {
    codec: Codec,
    decoder: Reader<'a>,
}

impl Read for LabeledDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.decoder.read(buffer);
        result.map_err(|error| InputProblem::while_reading(self.codec.name(), error).into())
    }
}
