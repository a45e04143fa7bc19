//! Stores long words and their accumulators contiguously. A record is identified by the offset of
//! its word.
//!
//! A record is the accumulator, the word's length in four bytes, and the word.

use super::accumulator::Accumulator;
use super::common::{DrainVisitor, Keyed};
use super::hashing::prefetch;
use crate::counts::prefix::{PREFIX, is_whole_word, load_prefix};
use crate::error::Result;
use crate::scratch::Pages;
use crate::words::padded::{PADDING, Padded};

const LENGTH_BYTES: usize = size_of::<u32>();

/// How many records ahead one is prefetched.
const PREFETCH_DISTANCE: usize = 24;

/// Sixteen bytes of a word, and its offset in the arena.
pub type SortKey = Keyed<usize>;

/// The bytes of a record that come before its word.
pub const fn get_header_size<S>() -> usize {
    size_of::<S>() + LENGTH_BYTES
}

/// Writes a record at `offset`, and returns the offset of its word.
#[inline(always)]
pub fn append<S: Accumulator>(
    arena: &mut [u8],
    offset: usize,
    word: Padded,
    accumulator: S,
) -> usize {
    let start = offset + get_header_size::<S>();
    write_accumulator(arena, start, accumulator);
    arena[start - LENGTH_BYTES..start].copy_from_slice(&(word.len() as u32).to_ne_bytes());
    word.copy_to(&mut arena[start..]);
    start
}

/// Calls `visitor` with the first `record_count` records, in byte order.
pub fn for_each_sorted<S: Accumulator>(
    arena: &[u8],
    record_count: usize,
    visitor: DrainVisitor<S>,
) -> Result<()> {
    let mut keys = Pages::<SortKey>::new(record_count)?;
    let keys = &mut *keys;
    let mut start = get_header_size::<S>();
    for key in keys.iter_mut() {
        *key = make_sort_key(arena, start, 0);
        start += read_word(arena, start).len() + get_header_size::<S>();
    }
    sort_words(arena, keys);
    for (index, key) in keys.iter().enumerate() {
        if let Some(ahead) = keys.get(index + PREFETCH_DISTANCE) {
            prefetch_record::<S>(arena, ahead.value);
        }
        // This record's header has been prefetched, so the end of its word is known.
        if let Some(nearer) = keys.get(index + PREFETCH_DISTANCE / 2) {
            let length = read_word(arena, nearer.value).len();
            prefetch(arena, nearer.value + length / 3 * 2);
            prefetch(arena, nearer.value + length);
        }
        visitor(read_word(arena, key.value), read_accumulator(arena, key.value))?;
    }
    Ok(())
}

/// Words whose first `depth` bytes are the same.
struct TiedKeys<'a> {
    keys: &'a mut [SortKey],
    depth: usize,
}

/// Sorts by 16 bytes at a time, going deeper only where words still tie.
fn sort_words(arena: &[u8], keys: &mut [SortKey]) {
    let prefetch_key = |key: &SortKey, depth| {
        prefetch(arena, key.value - LENGTH_BYTES);
        prefetch(arena, key.value + depth + PREFIX - 1);
    };
    let mut pending = vec![TiedKeys { keys, depth: 0 }];
    while let Some(TiedKeys { keys, depth }) = pending.pop() {
        // Most groups are too small to prefetch within, so a later group is prefetched here.
        if let Some(later) = pending.iter().nth_back(PREFETCH_DISTANCE / 4) {
            later
                .keys
                .iter()
                .take(PREFETCH_DISTANCE)
                .for_each(|key| prefetch_key(key, later.depth));
        }
        if depth > 0 {
            for index in 0..keys.len() {
                if let Some(ahead) = keys.get(index + PREFETCH_DISTANCE) {
                    prefetch_key(ahead, depth);
                }
                keys[index] = make_sort_key(arena, keys[index].value, depth);
            }
        }
        keys.sort_unstable_by_key(Keyed::key);
        let ties = keys.chunk_by_mut(|a, b| a.key() == b.key());
        let ties = ties.filter(|keys| keys.len() > 1 && !is_whole_word(keys[0].key()));
        pending.extend(ties.map(|keys| TiedKeys { keys, depth: depth + PREFIX }));
    }
}

/// The key that orders the word at `start` by its bytes from `depth` on.
#[inline(always)]
fn make_sort_key(arena: &[u8], start: usize, depth: usize) -> SortKey {
    let key = load_prefix(arena, start + depth, read_word(arena, start).len() - depth);
    SortKey::new(key.swap_bytes(), start)
}

#[inline(always)]
pub fn prefetch_record<S>(arena: &[u8], start: usize) {
    let record = start.saturating_sub(get_header_size::<S>());
    prefetch(arena, record);
    prefetch(arena, record + get_header_size::<S>() + PADDING);
}

#[inline(always)]
pub fn read_word(arena: &[u8], start: usize) -> Padded<'_> {
    let length: u32 = bytemuck::pod_read_unaligned(&arena[start - LENGTH_BYTES..start]);
    Padded::new(&arena[start..], length as usize)
}

#[inline(always)]
pub fn read_accumulator<S: Accumulator>(arena: &[u8], start: usize) -> S {
    bytemuck::pod_read_unaligned(&arena[start - get_header_size::<S>()..start - LENGTH_BYTES])
}

#[inline(always)]
pub fn write_accumulator<S: Accumulator>(arena: &mut [u8], start: usize, accumulator: S) {
    arena[start - get_header_size::<S>()..start - LENGTH_BYTES]
        .copy_from_slice(bytemuck::bytes_of(&accumulator));
}
