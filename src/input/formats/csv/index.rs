//! Finds the cells of well-formed CSV with bit masks, 64 bytes at a time, by the method of
//! Langdale and Lemire's simdjson.

use crate::input::formats::byte_mask::find_byte;
use crate::input::layout::CsvDialect;
use crate::input::options::Quoting;

const BLOCK_SIZE: usize = u64::BITS as usize;

/// Offsets are written this many at a time, so that their number rarely decides a branch.
const OFFSET_BATCH: usize = 8;

#[derive(Default)]
pub struct CellIndex {
    /// The offset of each delimiter and LF that is outside quotes.
    pub cell_ends: Vec<u32>,
    /// The offset of the first quote of each doubled quote.
    pub escapes: Vec<u32>,
}

/// Masks of one block, whose last bits the next block needs.
#[derive(Default)]
struct BlockMasks {
    /// From each opening quote to the byte before its closing quote.
    quoted: u64,
    cell_ends: u64,
    closing_quotes: u64,
    crs_after_quotes: u64,
}

impl CellIndex {
    /// Indexes the whole blocks of `bytes`, which start with a row. Stops at the first block with a
    /// quote that RFC 4180 does not allow, or anything else whose meaning depends on `dialect`.
    pub fn build(&mut self, bytes: &[u8], delimiter: u8, dialect: CsvDialect) {
        self.cell_ends.clear();
        self.escapes.clear();
        let mut previous = BlockMasks { cell_ends: u64::MAX, ..BlockMasks::default() };
        let (blocks, _) = bytes.as_chunks::<BLOCK_SIZE>();
        for (block, offset) in blocks.iter().zip((0..u32::MAX).step_by(BLOCK_SIZE)) {
            let quotes = if dialect.quoting == Quoting::None { 0 } else { find_byte(block, b'"') };
            let line_feeds = find_byte(block, b'\n');
            let quoted = compute_prefix_xor(quotes) ^ (previous.quoted.cast_signed() >> 63) as u64;
            let cell_ends = (find_byte(block, delimiter) | line_feeds) & !quoted;
            let closing_quotes = quotes & !quoted;
            let after_quotes = shift_mask(closing_quotes, previous.closing_quotes);
            let crs_after_quotes = after_quotes & find_byte(block, b'\r');

            let cell_starts = shift_mask(cell_ends, previous.cell_ends);
            let mut irregular = quotes & quoted & !(cell_starts | after_quotes);
            irregular |= after_quotes & !(quotes | cell_ends | crs_after_quotes);
            irregular |= shift_mask(crs_after_quotes, previous.crs_after_quotes) & !line_feeds;
            let mut doubled_quotes = after_quotes & quotes;
            if dialect.quoting == Quoting::Backslash {
                irregular |= doubled_quotes | quoted & find_byte(block, b'\\');
            }
            if dialect.may_be_unquoted {
                irregular |= quoted & line_feeds;
            }
            if irregular != 0 {
                return;
            }

            append_offsets(&mut self.cell_ends, cell_ends, offset);
            while doubled_quotes != 0 {
                self.escapes.push(offset + doubled_quotes.trailing_zeros() - 1);
                doubled_quotes &= doubled_quotes - 1;
            }
            previous = BlockMasks { quoted, cell_ends, closing_quotes, crs_after_quotes };
        }
    }
}

/// Returns the mask of the bytes that follow those of `mask`, given the previous block's mask.
#[inline(always)]
fn shift_mask(mask: u64, previous_mask: u64) -> u64 {
    mask << 1 | previous_mask >> 63
}

/// Sets each bit to the parity of `mask` up to and including that bit.
#[inline(always)]
fn compute_prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(mask, |mask, distance| mask ^ mask << distance)
}

/// Appends `offset` plus the index of each set bit of `mask`.
#[inline(always)]
fn append_offsets(offsets: &mut Vec<u32>, mut mask: u64, offset: u32) {
    let mut length = offsets.len();
    while mask != 0 {
        offsets.extend(std::array::from_fn::<_, OFFSET_BATCH, _>(|_| {
            let bit_index = mask.trailing_zeros();
            length += usize::from(mask != 0);
            mask &= mask.wrapping_sub(1);
            offset.wrapping_add(bit_index)
        }));
    }
    offsets.truncate(length);
}
