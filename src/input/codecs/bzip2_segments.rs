//! Splits a bzip2 file at every bit offset that has the magic number of a block or a trailer.

use std::io::{self, Read};
use std::ops::Range;

use crate::input::storage::backend::Reader;

pub const MAGIC_BITS: usize = 48;
const BLOCK_MAGIC: u64 = 0x3141_5926_5359;
pub const END_MAGIC: u64 = 0x1772_4538_5090;

const READ_SIZE: usize = 128 << 10;

/// Larger than any compressed block.
const MAX_SEGMENT_SIZE: usize = 4 << 20;

/// A prefilter: the byte pairs that can follow the byte in which a magic number starts.
static MAGIC_PREFILTER: [bool; 1 << 16] = {
    let mut pairs = [false; _];
    let mut bit = 0;
    while bit < 8 {
        pairs[(BLOCK_MAGIC >> (24 + bit)) as u16 as usize] = true;
        pairs[(END_MAGIC >> (24 + bit)) as u16 as usize] = true;
        bit += 1;
    }
    pairs
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MagicNumber {
    Block,
    End,
}

/// The bits from one magic number to the next.
pub struct Segment {
    /// `None` at the start of the file.
    pub magic: Option<MagicNumber>,
    bytes: Vec<u8>,
    /// Bit offsets in `bytes`, counted from the most significant bit of the first byte.
    bits: Range<usize>,
}

impl Segment {
    pub fn join(&mut self, next: Self) {
        self.bytes.truncate(self.bits.end / 8);
        self.bytes.extend(next.bytes);
        self.bits.end += next.bits.len();
    }

    /// Returns the integer of `bits` bits at bit `offset`, or `None` if the segment is shorter.
    pub fn read_bits(&self, offset: usize, bits: usize) -> Option<u64> {
        let start = self.bits.start + offset;
        (start + bits <= self.bits.end).then(|| read_bits(&self.bytes, start, bits))
    }

    /// Returns the bytes from the file's first byte boundary at or after bit `offset`.
    pub fn get_bytes_from(&self, offset: usize) -> &[u8] {
        &self.bytes[(self.bits.start + offset).div_ceil(8)..]
    }

    /// Returns the segment's bits shifted to a byte boundary, directly followed by those of `tail`.
    pub fn align_and_append(&self, tail: &[u8]) -> Vec<u8> {
        let whole_bytes = self.bits.len() / 8;
        let remainder_bits = self.bits.len() % 8;
        let get_byte = |index: usize| read_bits(&self.bytes, self.bits.start + 8 * index, 8) as u8;
        let mut aligned: Vec<_> = (0..whole_bytes).map(get_byte).collect();
        let last = (u16::from(get_byte(whole_bytes)) >> (8 - remainder_bits)) as u8;
        let rest = [&[last], tail].concat();
        aligned.extend(
            (0..rest.len()).map(|index| read_bits(&rest, 8 * index + 8 - remainder_bits, 8) as u8),
        );
        aligned
    }
}

pub struct SegmentScanner<'a> {
    compressed: Reader<'a>,
    /// The bytes read since the last magic number. `None` after the last segment.
    pending: Option<Segment>,
}

impl<'a> SegmentScanner<'a> {
    pub fn new(compressed: Reader<'a>) -> Self {
        Self { compressed, pending: Some(Segment { magic: None, bytes: Vec::new(), bits: 0..0 }) }
    }

    pub fn next_segment(&mut self) -> io::Result<Option<Segment>> {
        let Some(mut segment) = self.pending.take() else { return Ok(None) };
        let mut from = segment.bits.start + 1;
        loop {
            if let Some((bit, magic)) = find_magic_number(&segment.bytes, from) {
                let bytes = segment.bytes[bit / 8..].to_vec();
                self.pending = Some(Segment { magic: Some(magic), bytes, bits: bit % 8..bit % 8 });
                segment.bytes.truncate(bit.div_ceil(8));
                segment.bits.end = bit;
                return Ok(Some(segment));
            }
            if segment.bytes.len() > MAX_SEGMENT_SIZE {
                let is_padded =
                    segment.bytes[READ_SIZE..].iter().take(MAX_SEGMENT_SIZE / 2).all(|&it| it == 0);
                if segment.magic != Some(MagicNumber::End) || !is_padded {
                    return Err(io::Error::other("a block does not end"));
                }
                segment.bytes.drain(READ_SIZE..READ_SIZE + MAX_SEGMENT_SIZE / 2);
            }
            from = (8 * segment.bytes.len()).saturating_sub(MAGIC_BITS).max(segment.bits.start + 1);
            if self.compressed.by_ref().take(READ_SIZE as u64).read_to_end(&mut segment.bytes)? == 0
            {
                segment.bits.end = 8 * segment.bytes.len();
                return Ok(Some(segment));
            }
        }
    }
}

/// Returns the first magic number that starts at or after bit `from`.
fn find_magic_number(bytes: &[u8], from: usize) -> Option<(usize, MagicNumber)> {
    let pairs = bytes.get(from / 8 + 1..)?.array_windows().zip(from / 8..);
    let candidates =
        pairs.filter(|(pair, _)| MAGIC_PREFILTER[usize::from(u16::from_be_bytes(**pair))]);
    let bits = candidates.flat_map(|(_, byte)| 8 * byte..8 * byte + 8);
    let mut in_bounds = bits.filter(|&bit| bit >= from && bit + MAGIC_BITS <= 8 * bytes.len());
    in_bounds.find_map(|bit| match read_bits(bytes, bit, MAGIC_BITS) {
        BLOCK_MAGIC => Some((bit, MagicNumber::Block)),
        END_MAGIC => Some((bit, MagicNumber::End)),
        _ => None,
    })
}

/// Returns the integer of up to 56 `bits` at bit `start`. Bits beyond `bytes` read as zero.
#[inline]
fn read_bits(bytes: &[u8], start: usize, bits: usize) -> u64 {
    let rest = &bytes[start / 8..];
    let window = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    u64::from_be_bytes(window) << (start % 8) >> (64 - bits)
}
