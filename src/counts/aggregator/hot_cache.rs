//! A direct-mapped cache of the most frequent words of up to 8 bytes, which fits in the CPU cache.
//!
//! Each cached word also has a slot in the short word table, whose accumulator it holds until it is
//! evicted.

use bytemuck::{Pod, Zeroable};

use super::accumulator::Accumulator;
use super::common::KeyBuffer;
use crate::words::kernel::{GROUP, Kernel};
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::split::Span;

const KEY_BYTES: usize = size_of::<u64>();
const SLOT_BITS: u32 = 14;
const SLOTS: usize = 1 << SLOT_BITS;

/// No word has this key, as no prefix has a zero byte before a non-zero one.
const EMPTY_KEY: u64 = 1 << 8;

/// A word is admitted if it has more occurrences than the resident's divided by this.
const ADMISSION_DIVISOR: u64 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Slot<S> {
    /// The lower half of the word's prefix.
    key: u64,
    accumulator: S,
}

/// Aligned, so that no vector of `keys` or `indexes` straddles two cache lines.
#[repr(C, align(64))]
pub struct HotWordCache<S> {
    /// The keys and slot indexes of the current group of words.
    keys: [u64; GROUP],
    indexes: [usize; GROUP],
    slots: Box<[Slot<S>; SLOTS]>,
}

/// A word's prefix and its accumulator.
pub type CacheEntry<S> = (u128, S);

impl<S: Accumulator> HotWordCache<S> {
    pub fn new() -> Self {
        let mut slots: Box<[Slot<S>; SLOTS]> = bytemuck::zeroed_box();
        slots.fill(Slot::empty());
        Self { keys: [0; _], indexes: [0; _], slots }
    }

    /// Counts the cached words, and writes the others to `missed`. The text must have 8 bytes from
    /// the start of each word.
    pub fn add_batch(&mut self, words: KeyBatch, missed: &mut KeyBuffer, kernel: Kernel) {
        missed.length = kernel.run(
            #[inline(always)]
            |kernel| {
                let mut miss_count = 0;
                for (group_index, group) in words.spans.chunks(GROUP).enumerate() {
                    kernel.gather_first_bytes(words.text, group, &mut self.keys);
                    self.make_keys(group);
                    let misses = if S::HAS_DOCUMENTS {
                        let documents = &words.documents[group_index * GROUP..][..group.len()];
                        self.add_keys_in_order(documents, &mut missed.documents[miss_count..])
                    } else {
                        self.add_keys(group.len())
                    };
                    let output = missed.spans[miss_count..]
                        .first_chunk_mut()
                        .expect("the capacity is a multiple of GROUP");
                    kernel.select_spans(group, misses, output);
                    miss_count += misses.count_ones() as usize;
                }
                miss_count
            },
        );
    }

    /// Converts the first bytes of the words to `keys` and `indexes`. The compiler vectorizes this.
    #[inline(always)]
    fn make_keys(&mut self, group: &[Span]) {
        for ((key, index), &[start, end]) in self.keys.iter_mut().zip(&mut self.indexes).zip(group)
        {
            // A longer word gets the key 0, which no slot holds.
            let spare_bits = (KEY_BYTES as u64).wrapping_sub((end - start).into()).wrapping_mul(8);
            let mask = if spare_bits < 64 { u64::MAX >> spare_bits } else { 0 };
            *key = key.wrapping_add(u64::MAX / 0xFF) & mask;
            *index = hash_to_slot(*key);
        }
    }

    /// Counts the key at `index` if it is cached. Returns 1 if it is, and otherwise 0.
    #[inline(always)]
    fn add_key(&mut self, index: usize, document: S::Document) -> u64 {
        let slot = &mut self.slots[self.indexes[index] % SLOTS];
        let hit = u64::from(slot.key == self.keys[index]);
        slot.accumulator = slot.accumulator.add_occurrences(hit, document);
        hit
    }

    /// Counts the first `word_count` keys, without documents. Returns a mask of the misses.
    #[inline(always)]
    fn add_keys(&mut self, word_count: usize) -> u64 {
        let word_count = word_count.min(GROUP);
        let mut hits = u64::MAX;
        let mut add = |index: usize| hits = hits << 1 | self.add_key(index, S::Document::default());
        // In reverse, so that the first word's bit is the lowest. Groups of eight are unrolled.
        for index in (word_count / 8 * 8..word_count).rev() {
            add(index);
        }
        for octet in (0..word_count / 8).rev() {
            for index in (0..8).rev() {
                add(8 * octet + index);
            }
        }
        !hits
    }

    /// As `add_keys`, with a key for each of `documents`. Writes those of the misses to `missed`.
    #[inline(always)]
    fn add_keys_in_order(&mut self, documents: &[DocumentId], missed: &mut [DocumentId]) -> u64 {
        let missed: &mut [_; GROUP] = missed.first_chunk_mut().expect("the capacity has a group");
        let mut misses = 0;
        let mut miss_count = 0;
        for index in 0..documents.len().min(GROUP) {
            let miss = 1 - self.add_key(index, S::get_document(documents, index));
            misses |= miss << index;
            missed[miss_count % GROUP] = documents[index];
            miss_count += miss as usize;
        }
        misses
    }

    /// Returns false, and counts nothing, if the word is not cached.
    pub fn add(&mut self, prefix: u128, occurrences: u64, document: S::Document) -> bool {
        let slot = &mut self.slots[hash_to_slot(prefix as u64)];
        let has_word = u128::from(slot.key) == prefix;
        if has_word {
            slot.accumulator = slot.accumulator.add_occurrences(occurrences, document);
        }
        has_word
    }

    /// Whether an uncached word should replace the resident of its slot.
    pub fn should_admit(&self, (prefix, accumulator): CacheEntry<S>) -> bool {
        let Ok(key) = u64::try_from(prefix) else { return false };
        let resident = self.slots[hash_to_slot(key)];
        resident.key != key
            && accumulator.to_count().occurrences
                > resident.accumulator.to_count().occurrences / ADMISSION_DIVISOR
    }

    /// Caches a word that `should_admit` accepts, and returns the evicted entry.
    pub fn insert(&mut self, (prefix, accumulator): CacheEntry<S>) -> Option<CacheEntry<S>> {
        let key = prefix as u64;
        std::mem::replace(&mut self.slots[hash_to_slot(key)], Slot { key, accumulator })
            .into_entry()
    }

    pub fn evict_all(&mut self) -> impl Iterator<Item = CacheEntry<S>> {
        self.slots.iter_mut().filter_map(|slot| std::mem::replace(slot, Slot::empty()).into_entry())
    }
}

/// Bypasses the cache while its hit rate is too low to pay for the lookups.
#[derive(Default)]
pub struct CacheBypass {
    lookup_count: usize,
    miss_count: usize,
    remaining_bypass_count: usize,
}

impl CacheBypass {
    const SAMPLE_WORDS: usize = 1 << 14;
    const BYPASS_WORDS: usize = 16 * Self::SAMPLE_WORDS;

    pub fn should_use_cache(&mut self, word_count: usize) -> bool {
        self.remaining_bypass_count = self.remaining_bypass_count.saturating_sub(word_count);
        self.remaining_bypass_count == 0
    }

    pub fn record_batch(&mut self, lookup_count: usize, miss_count: usize) {
        self.lookup_count += lookup_count;
        self.miss_count += miss_count;
        if self.lookup_count >= Self::SAMPLE_WORDS {
            let is_beneficial = self.miss_count < self.lookup_count / 5 * 3;
            *self = Self {
                remaining_bypass_count: if is_beneficial { 0 } else { Self::BYPASS_WORDS },
                ..Self::default()
            };
        }
    }
}

impl<S: Accumulator> Slot<S> {
    fn empty() -> Self {
        Self { key: EMPTY_KEY, accumulator: S::default() }
    }

    fn into_entry(self) -> Option<CacheEntry<S>> {
        (self.key != EMPTY_KEY).then_some((self.key.into(), self.accumulator))
    }
}

/// A collision only costs a lookup in the larger table, so this hash needs no seed.
#[inline(always)]
fn hash_to_slot(key: u64) -> usize {
    let low = u64::from(key as u32) * 0x9E37_79B1;
    let high = (key >> 32) * 0x85EB_CA6B;
    (low.wrapping_add(high) >> (u32::BITS - SLOT_BITS)) as usize % SLOTS
}
