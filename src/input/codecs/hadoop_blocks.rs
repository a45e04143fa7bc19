//! The framing of Hadoop's `.snappy` and `.lz4` files.
//!
//! A block is its decompressed length, followed by length-prefixed compressed segments whose
//! content adds up to that length. Lengths are 4 bytes, big-endian.

use std::io::{self, BufRead, Cursor, Read};

/// Hadoop's default segment size is 256 KiB.
const MAX_SEGMENT_SIZE: usize = 64 << 20;

/// Decompresses a segment into a large enough buffer, and returns the decompressed length.
type SegmentDecoder = fn(&[u8], &mut [u8]) -> io::Result<usize>;

pub fn decompress_snappy(segment: &[u8], output: &mut [u8]) -> io::Result<usize> {
    Ok(snap::raw::Decoder::new().decompress(segment, output)?)
}

pub fn decompress_lz4(segment: &[u8], output: &mut [u8]) -> io::Result<usize> {
    lz4_flex::block::decompress_into(segment, output).map_err(io::Error::other)
}

pub struct HadoopBlockDecoder<R> {
    input: R,
    decompress: SegmentDecoder,
    remaining_in_block: usize,
    segment: Vec<u8>,
    output: Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopBlockDecoder<R> {
    pub fn new(input: R, decompress: SegmentDecoder) -> Self {
        Self {
            input,
            decompress,
            remaining_in_block: 0,
            segment: Vec::new(),
            output: Cursor::default(),
        }
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut length = [0; 4];
        self.input.read_exact(&mut length)?;
        Ok(u32::from_be_bytes(length) as usize)
    }

    fn read_segment(&mut self) -> io::Result<()> {
        let length = self.read_length()?;
        if length > MAX_SEGMENT_SIZE {
            return Err(io::Error::other("a block has a declared size over 64 MiB"));
        }
        self.segment.resize(length, 0);
        self.input.read_exact(&mut self.segment)?;
        let output = self.output.get_mut();
        // Neither codec has a compression ratio above 255.
        output.resize(
            self.remaining_in_block.min(MAX_SEGMENT_SIZE).min(length.saturating_mul(255)),
            0,
        );
        let output_length = (self.decompress)(&self.segment, output)?;
        output.truncate(output_length);
        self.output.set_position(0);
        self.remaining_in_block -= output_length;
        Ok(())
    }
}

impl<R: BufRead> Read for HadoopBlockDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.fill_buf()?.is_empty() {
            if self.remaining_in_block > 0 {
                self.read_segment()?;
            } else if self.input.fill_buf()?.is_empty() {
                break;
            } else {
                self.remaining_in_block = self.read_length()?;
            }
        }
        self.output.read(buffer)
    }
}
