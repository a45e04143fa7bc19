//! The decoders of the compression libraries, set up to read every member of a file.

use std::io::{self, BufReader};

use bzip2::bufread::BzDecoder;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use lz4_flex::frame::FrameDecoder;

use super::codec::Codec;
use super::hadoop_blocks::{HadoopBlockDecoder, decompress_lz4, decompress_snappy};
use super::members::{EofIsError, MemberSequence, skip_frames, skip_zeros};
use crate::input::storage::backend::Reader;

const INPUT_BUFFER_SIZE: usize = 128 << 10;

pub fn create_sequential_decoder(codec: Codec, compressed: Reader<'_>) -> io::Result<Reader<'_>> {
    let buffer_input = |compressed| BufReader::with_capacity(INPUT_BUFFER_SIZE, compressed);
    Ok(match codec {
        Codec::Gzip => MemberSequence::create_reader(
            buffer_input(compressed),
            skip_zeros,
            |input| Ok(GzDecoder::new(input)),
            GzDecoder::into_inner,
        ),
        Codec::Bzip2 => MemberSequence::create_reader(
            buffer_input(compressed),
            skip_zeros,
            |input| Ok(BzDecoder::new(input)),
            BzDecoder::into_inner,
        ),
        Codec::Zlib => MemberSequence::create_reader(
            buffer_input(compressed),
            |_| Ok(()),
            |input| Ok(ZlibDecoder::new(input)),
            ZlibDecoder::into_inner,
        ),
        Codec::Lz4 => MemberSequence::create_reader(
            buffer_input(compressed),
            skip_frames,
            |compressed| Ok(FrameDecoder::new(EofIsError { compressed })),
            |decoder| decoder.into_inner().compressed,
        ),
        #[cfg(feature = "c-codecs")]
        Codec::Xz => create_xz_decoder(compressed, 1, 0),
        #[cfg(feature = "c-codecs")]
        Codec::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(buffer_input(compressed))?;
            // Large public corpora are compressed with `--long=31`.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        #[cfg(not(feature = "c-codecs"))]
        Codec::Xz | Codec::Zstd => {
            let reason = "xz and zstd need a build with the `c-codecs` feature";
            return Err(crate::error::InputProblem::Unsupported(reason).into());
        }
        Codec::HadoopSnappy => {
            Box::new(HadoopBlockDecoder::new(buffer_input(compressed), decompress_snappy))
        }
        Codec::HadoopLz4 => {
            Box::new(HadoopBlockDecoder::new(buffer_input(compressed), decompress_lz4))
        }
    })
}

/// liblzma itself decodes blocks in parallel, if their headers give their sizes and they fit in
/// `parallel_memory` bytes.
#[cfg(feature = "c-codecs")]
pub fn create_xz_decoder(
    compressed: Reader<'_>,
    thread_count: usize,
    parallel_memory: usize,
) -> Reader<'_> {
    use liblzma::bufread::XzDecoder;
    let create_decoder = move |input| {
        let stream = liblzma::stream::MtStreamBuilder::new()
            .threads(thread_count as u32)
            .memlimit_threading(parallel_memory as u64)
            .memlimit_stop(u64::MAX)
            .decoder()?;
        Ok(XzDecoder::new_stream(input, stream))
    };
    let input = BufReader::with_capacity(INPUT_BUFFER_SIZE, compressed);
    MemberSequence::create_reader(input, skip_zeros, create_decoder, XzDecoder::into_inner)
}
