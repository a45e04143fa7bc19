//! Decompresses gzip or zstd on several threads, if the file has many members or frames.
//!
//! The file is split speculatively at apparent headers. A segment that decodes to its last byte
//! proves that its end is a real boundary. From the first segment that does not, the rest is
//! decoded sequentially, which also reports corruption. So a false match costs only time.

use std::io::{self, Cursor, Read};

use memchr::memmem;

use super::codec::Codec;
use super::decoder_pool::DecoderPool;
use super::sequential::create_sequential_decoder;
use crate::input::storage::backend::Reader;

/// The compressed size of a segment.
const MIN_SEGMENT_SIZE: usize = 256 << 10;
const MAX_SEGMENT_SIZE: usize = 4 << 20;

const MAX_DECOMPRESSED_SIZE: u64 = 28 << 20;

/// The fixed part of a gzip header.
const HEADER_SIZE: usize = 10;

pub struct ParallelMemberDecoder<'a> {
    codec: Codec,
    pool: DecoderPool<DecodedSegment>,
    /// `None` after the fallback to sequential decoding.
    compressed: Option<Reader<'a>>,
    /// The bytes read since the last split point.
    unsplit: Vec<u8>,
    can_split: bool,
    /// The output of one segment, or the sequential decoder.
    decompressed: Reader<'a>,
}

struct DecodedSegment {
    compressed: Vec<u8>,
    decompressed: Option<Vec<u8>>,
}

impl<'a> ParallelMemberDecoder<'a> {
    pub fn new(codec: Codec, compressed: Reader<'a>, thread_count: usize) -> Self {
        Self {
            codec,
            pool: DecoderPool::new(thread_count),
            compressed: Some(compressed),
            unsplit: Vec::new(),
            can_split: true,
            decompressed: Box::new(io::empty()),
        }
    }

    /// Returns the bytes before the next apparent header, if it is within `MAX_SEGMENT_SIZE`.
    fn read_segment(&mut self, compressed: &mut Reader) -> io::Result<Option<Vec<u8>>> {
        let mut searched = MIN_SEGMENT_SIZE;
        loop {
            if let Some(start) = find_header(self.codec, &self.unsplit, searched) {
                let rest = self.unsplit.split_off(start);
                return Ok(Some(std::mem::replace(&mut self.unsplit, rest)));
            }
            searched = searched.max(self.unsplit.len().saturating_sub(HEADER_SIZE));
            let is_too_long = self.unsplit.len() >= MAX_SEGMENT_SIZE;
            if is_too_long
                || compressed.take(MIN_SEGMENT_SIZE as u64).read_to_end(&mut self.unsplit)? == 0
            {
                return Ok(None);
            }
        }
    }

    fn decode_next_segment(&mut self, mut compressed: Reader<'a>) -> io::Result<()> {
        while self.can_split && self.pool.has_capacity() {
            let codec = self.codec;
            match self.read_segment(&mut compressed)? {
                Some(segment) => {
                    self.pool.spawn_job(move || DecodedSegment::decompress(codec, segment))?
                }
                None => self.can_split = false,
            }
        }
        let mut pending = match self.pool.next() {
            Some(DecodedSegment { decompressed: Some(decompressed), .. }) => {
                self.decompressed = Box::new(Cursor::new(decompressed));
                self.compressed = Some(compressed);
                return Ok(());
            }
            failed => failed.map_or_else(Vec::new, |segment| segment.compressed),
        };
        self.pool.by_ref().for_each(|segment| pending.extend(segment.compressed));
        pending.append(&mut self.unsplit);
        self.decompressed = create_sequential_decoder(
            self.codec,
            Box::new(Cursor::new(pending).chain(compressed)),
        )?;
        Ok(())
    }
}

impl Read for ParallelMemberDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.decompressed.read(buffer)?;
            match self.compressed.take_if(|_| length == 0 && !buffer.is_empty()) {
                Some(compressed) => self.decode_next_segment(compressed)?,
                None => return Ok(length),
            }
        }
    }
}

impl DecodedSegment {
    fn decompress(codec: Codec, compressed: Vec<u8>) -> Self {
        let mut decompressed = Vec::new();
        let read = create_sequential_decoder(codec, Box::new(&compressed[..]))
            .and_then(|decoder| decoder.take(MAX_DECOMPRESSED_SIZE).read_to_end(&mut decompressed));
        let is_complete = read.is_ok_and(|length| (length as u64) < MAX_DECOMPRESSED_SIZE);
        Self { compressed, decompressed: is_complete.then_some(decompressed) }
    }
}

/// Returns the offset of the first apparent member or frame header at or after `from`.
fn find_header(codec: Codec, bytes: &[u8], from: usize) -> Option<usize> {
    let is_plausible = |&start: &usize| match bytes[start..].first_chunk::<HEADER_SIZE>() {
        // The compression method, the flags and the extra flags.
        Some(header) if codec == Codec::Gzip => matches!(header, [_, _, 8, ..32, .., 0 | 2 | 4, _]),
        header => header.is_some(),
    };
    memmem::find_iter(bytes.get(from..)?, codec.magic()?)
        .map(|index| from + index)
        .find(is_plausible)
}
