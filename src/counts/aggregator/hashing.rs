//! The hash function, slot indexing and prefetching of the hash tables.
#![allow(unsafe_code)]

/// Not foldhash's `fast`: with one seed in a thousand, serial ids take up to tenfold the probes.
pub type SeededHash = foldhash::quality::RandomState;

/// Starts loading `items[index]` into the cache.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    let _address = items.as_ptr().wrapping_add(index);
    // SAFETY: every x86-64 has SSE, and a prefetch never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
    // SAFETY: this prefetch never faults either, and changes no register or flag.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// The index where probing for `hash` starts. It is monotonic in `hash`, so a resize writes
/// sequentially.
#[inline(always)]
pub fn get_home_index(hash: u32, slot_count: usize) -> usize {
    ((u64::from(hash) * slot_count as u64) >> 32) as usize
}

/// The index to probe after `index`.
#[inline(always)]
pub fn get_next_index(index: usize, slot_count: usize) -> usize {
    if index + 1 == slot_count { 0 } else { index + 1 }
}
