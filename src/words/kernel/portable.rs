//! The operations for any CPU, without data-dependent branches.

use crate::words::syntax::{Span, is_separator};

/// The number of bytes or words that one `u64` mask covers.
pub const GROUP: usize = u64::BITS as usize;

/// For each byte, the positions of its set bits.
static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let mut rest = byte;
        let mut count = 0;
        while rest != 0 {
            table[byte][count] = usize::trailing_zeros(rest);
            rest &= rest - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

#[inline(always)]
pub fn find_separators(block: &[u8; GROUP]) -> u64 {
    // Compilers vectorize the comparison; the product gathers eight flags into one byte.
    let flags = block.map(|byte| u8::from(is_separator(byte)));
    let (octets, _) = flags.as_chunks();
    octets.iter().rev().fold(0, |mask, octet| {
        mask << 8 | u64::from_le_bytes(*octet).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

#[inline(always)]
pub fn expand_bit_positions(bits: u64, mut offset: u32, output: &mut [u32; GROUP]) {
    let mut count = 0;
    for byte in bits.to_le_bytes() {
        let positions = SET_BITS[usize::from(byte)].map(|bit| offset + bit);
        output[count..count + 8].copy_from_slice(&positions);
        count += byte.count_ones() as usize;
        offset += 8;
    }
}

#[inline(always)]
pub fn gather_first_bytes(text: &[u8], spans: &[Span], output: &mut [u64]) {
    let Some(last_start) = text.len().checked_sub(8) else { return };
    for (bytes, &[start, _]) in output.iter_mut().zip(spans) {
        debug_assert!(start as usize <= last_start);
        // This removes the bounds check, which would prevent unrolling.
        let start = (start as usize).min(last_start);
        *bytes = u64::from_le(bytemuck::pod_read_unaligned(&text[start..][..8]));
    }
}

#[inline(always)]
pub fn select_spans(group: &[Span], mut bits: u64, output: &mut [Span; GROUP]) {
    for selected in &mut output[..bits.count_ones() as usize] {
        *selected = group[bits.trailing_zeros() as usize];
        bits &= bits - 1;
    }
}

#[inline(always)]
pub fn partition_by_length(
    spans: &[Span],
    length: u32,
    short: &mut [Span],
    long: &mut [Span],
) -> usize {
    let mut short_count = 0;
    for (index, &span @ [start, end]) in spans.iter().enumerate() {
        short[short_count] = span;
        long[index - short_count] = span;
        short_count += usize::from(end - start <= length);
    }
    short_count
}
