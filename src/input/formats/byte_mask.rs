//! Compares a block of bytes at once, with the SIMD instructions that every CPU of the target has.

use wide::u8x16;

/// Returns a mask with bit `i` set if lane `i` of `compare(block)` is set. `N` is a multiple of 16,
/// up to 64.
#[inline(always)]
pub fn find_matches<const N: usize>(block: &[u8; N], compare: impl Fn(u8x16) -> u8x16) -> u64 {
    let (vectors, _) = block.as_chunks();
    let get_mask = |&vector| u64::from(compare(u8x16::from_array(vector)).to_bitmask());
    vectors.iter().rev().fold(0, |mask, vector| mask << 16 | get_mask(vector))
}

/// Returns a mask with bit `i` set if `block[i]` is `byte`.
#[inline(always)]
pub fn find_byte<const N: usize>(block: &[u8; N], byte: u8) -> u64 {
    find_matches(block, |vector| vector.simd_eq(u8x16::splat(byte)))
}
