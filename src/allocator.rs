//! Tunes glibc's allocator. This belongs to the binary: the settings are process-wide, so the
//! library leaves them to its host.
#![allow(unsafe_code)]

use wordcount_bigtable::Resources;

/// A thread's heap may retain freed blocks of up to its memory divided by this.
const RETAINED_BLOCK_DIVISOR: usize = 64;
const MAX_RETAINED_BLOCK_BYTES: usize = 8 << 20;

/// If the budget allows only smaller retained blocks, the thresholds are fixed at their size.
const MIN_ADAPTIVE_BLOCK_BYTES: usize = 1 << 20;

/// glibc reserves 64 MiB of address space for each thread's arena. Under `ulimit -v`, all threads
/// share one arena instead. Call this before any thread starts.
pub fn limit_arenas() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        // SAFETY: `mallopt` takes no pointer, and glibc changes the setting under its own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// Lets each heap reuse freed memory, instead of page-faulting it in again for every Parquet page
/// and every request, as far as the budget of `resources` allows.
pub fn retain_freed_memory(resources: &Resources) {
    // Invalid `resources` are reported by the job that uses them.
    let Ok(thread_bytes) = resources.get_memory_per_thread() else { return };
    let block_bytes = (thread_bytes / RETAINED_BLOCK_DIVISOR).min(MAX_RETAINED_BLOCK_BYTES);
    if block_bytes < MIN_ADAPTIVE_BLOCK_BYTES {
        // Otherwise one record of megabytes would make every arena retain blocks of that size.
        fix_thresholds(block_bytes);
    } else {
        // Freeing a block raises glibc's mmap threshold to its size, and the trim threshold to
        // twice that. Unlike `mallopt`, this lets both go on adapting to larger blocks.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(block_bytes)));
    }
}

/// Makes glibc unmap every freed block of over `_block_bytes`.
fn fix_thresholds(_block_bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointer, and glibc changes the settings under its own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, _block_bytes as libc::c_int);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * _block_bytes as libc::c_int);
    }
}
