//! Decompresses bzip2 on several threads, by wrapping each block in a stream of its own.
//!
//! A stream is a header, blocks and a trailer. Each block, and the trailer, starts at an arbitrary
//! bit offset with a magic number and a checksum. Compressed data may contain a magic number by
//! chance, so a segment that fails to decode is joined with the next.

use std::io::{self, Cursor, Read};

use bzip2::bufread::BzDecoder;

use super::bzip2_segments::{END_MAGIC, MAGIC_BITS, MagicNumber, Segment, SegmentScanner};
use super::decoder_pool::DecoderPool;
use crate::input::storage::backend::Reader;

const CHECKSUM_BITS: usize = 32;

/// A false match occurs about once in 17 TB, so more than this in one block indicate corruption.
const MAX_FALSE_MATCHES: usize = 8;

pub struct ParallelBzip2Decoder<'a> {
    scanner: SegmentScanner<'a>,
    pool: DecoderPool<(Segment, Option<DecodedSegment>)>,
    decompressed: Cursor<Vec<u8>>,
    /// The combined checksum of the current stream's blocks. `None` between streams.
    checksum: Option<u32>,
}

enum DecodedSegment {
    Block {
        decompressed: Vec<u8>,
        checksum: u32,
    },
    /// A stream's trailer and what follows it. `checksum` is `None` at the start of the file.
    Gap {
        checksum: Option<u32>,
        starts_stream: bool,
    },
}

impl<'a> ParallelBzip2Decoder<'a> {
    pub fn new(compressed: Reader<'a>, thread_count: usize) -> Self {
        Self {
            scanner: SegmentScanner::new(compressed),
            pool: DecoderPool::new(thread_count),
            decompressed: Cursor::default(),
            checksum: None,
        }
    }

    fn next_segment(&mut self) -> io::Result<Option<(Segment, Option<DecodedSegment>)>> {
        while self.pool.has_capacity()
            && let Some(segment) = self.scanner.next_segment()?
        {
            self.pool.spawn_job(move || {
                let content = DecodedSegment::decode(&segment);
                (segment, content)
            })?;
        }
        Ok(self.pool.next())
    }

    fn next_content(&mut self) -> io::Result<Option<DecodedSegment>> {
        let Some((mut segment, mut content)) = self.next_segment()? else { return Ok(None) };
        for _ in 0..MAX_FALSE_MATCHES {
            if content.is_none()
                && let Some((next, _)) = self.next_segment()?
            {
                segment.join(next);
                content = DecodedSegment::decode(&segment);
            }
        }
        content.map(Some).ok_or_else(create_block_error)
    }
}

impl Read for ParallelBzip2Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.decompressed.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            match (self.next_content()?, self.checksum) {
                (Some(DecodedSegment::Block { decompressed, checksum }), Some(stream_checksum)) => {
                    self.checksum = Some(stream_checksum.rotate_left(1) ^ checksum);
                    self.decompressed = Cursor::new(decompressed);
                }
                (Some(DecodedSegment::Gap { checksum, starts_stream }), stream_checksum)
                    if checksum == stream_checksum =>
                {
                    self.checksum = starts_stream.then_some(0);
                }
                (None, None) => return Ok(0),
                _ => return Err(create_block_error()),
            }
        }
    }
}

impl DecodedSegment {
    fn decode(segment: &Segment) -> Option<Self> {
        let Some(magic) = segment.magic else {
            return Self::parse_gap(None, segment.get_bytes_from(0));
        };
        let checksum = segment.read_bits(MAGIC_BITS, CHECKSUM_BITS)? as u32;
        if magic == MagicNumber::End {
            return Self::parse_gap(
                Some(checksum),
                segment.get_bytes_from(MAGIC_BITS + CHECKSUM_BITS),
            );
        }
        // The checksum of a single-block stream equals the block's.
        let trailer = [&END_MAGIC.to_be_bytes()[2..], &checksum.to_be_bytes()].concat();
        let stream = [&b"BZh9"[..], &segment.align_and_append(&trailer)].concat();
        let mut decompressed = Vec::new();
        BzDecoder::new(&stream[..]).read_to_end(&mut decompressed).ok()?;
        Some(Self::Block { decompressed, checksum })
    }

    /// Parses the `bytes` between two streams: optional zero padding, then an optional header.
    fn parse_gap(checksum: Option<u32>, bytes: &[u8]) -> Option<Self> {
        let padding = bytes.iter().take_while(|&&byte| byte == 0).count();
        let starts_stream = match bytes[padding..] {
            [] => false,
            [b'B', b'Z', b'h', b'1'..=b'9'] => true,
            _ => return None,
        };
        Some(Self::Gap { checksum, starts_stream })
    }
}

fn create_block_error() -> io::Error {
    io::Error::other("a block is truncated or does not match its checksum")
}
