//! The first 16 bytes of a word as one integer, for comparing without a loop.
//!
//! Each byte is incremented by one, and the padding is zero. UTF-8 has no 0xFF, so nothing carries,
//! a NUL differs from the padding, and the byte-swapped integer sorts as the word does.

pub const PREFIX: usize = 16;

const ONES: u128 = u128::MAX / 0xFF;

static MASKS: [u128; PREFIX + 1] = {
    let mut masks = [u128::MAX; _];
    let mut length = 0;
    while length < PREFIX {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// The prefix of the `length` bytes at `start` in `text`, with the first byte lowest.
#[inline(always)]
pub fn load_prefix(text: &[u8], start: usize, length: usize) -> u128 {
    match text.get(start..start + PREFIX) {
        Some(bytes) => load_padded_prefix(bytes, length),
        None => load_prefix_at_end(&text[start..], length),
    }
}

/// As `load_prefix`, for exactly `PREFIX` bytes. It makes no call, so a hot loop keeps its
/// registers.
#[inline(always)]
pub fn load_padded_prefix(bytes: &[u8], length: usize) -> u128 {
    u128::from_le(bytemuck::pod_read_unaligned(bytes)).wrapping_add(ONES)
        & MASKS[length.min(PREFIX)]
}

#[cold]
#[inline(never)]
fn load_prefix_at_end(tail: &[u8], length: usize) -> u128 {
    let mut bytes = [0; PREFIX];
    bytes[..tail.len()].copy_from_slice(tail);
    load_padded_prefix(&bytes, length)
}

/// The bytes that `prefix` was made from, and their number.
#[inline]
pub fn decode_prefix(prefix: u128) -> ([u8; PREFIX], usize) {
    (prefix.wrapping_sub(ONES).to_le_bytes(), PREFIX - prefix.leading_zeros() as usize / 8)
}

/// Whether a byte-swapped prefix is padded, and so holds its whole word.
#[inline]
pub fn is_whole_word(swapped: u128) -> bool {
    swapped as u8 == 0
}
