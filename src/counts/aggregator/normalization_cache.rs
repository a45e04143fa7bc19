//! Rewrites a text as its normalized words, for when the word options cannot be deferred to a
//! drain.
//!
//! The words of each token are kept in a direct-mapped cache, where a new token evicts an older
//! one.

use std::hash::{BuildHasher, Hasher};

use bytemuck::{Pod, Zeroable};

use super::hashing::{SeededHash, get_home_index, prefetch};
use crate::counts::prefix::{PREFIX, load_prefix};
use crate::error::Result;
use crate::scratch::Pages;
use crate::words::documents::TextBreak;
use crate::words::kernel::Kernel;
use crate::words::padded::Padded;
use crate::words::rules::WordRules;
use crate::words::split::{Span, split};

const MIN_SLOTS: usize = 1 << 10;

/// A larger cache is no faster than normalizing a token again.
const MAX_SLOTS: usize = 1 << 20;

/// A longer token is unlikely to recur.
const MAX_TOKEN_BYTES: usize = 256;

/// Words that total at most this many bytes are stored in their slot.
const INLINE_BYTES: usize = 15;
const IN_ARENA: u8 = u8::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    /// A short token's prefix, a long token's hash, or zero.
    key: u128,
    /// The words, or else an `ArenaEntry`.
    bytes: [u8; INLINE_BYTES],
    length: u8,
}

/// The offsets in the arena of a token, of its words, and of their end.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ArenaEntry {
    token: u32,
    words: u32,
    end: u32,
}

pub struct NormalizationCache {
    rules: WordRules,
    slots: Pages<Slot>,
    arena: Vec<u8>,
    /// The limit of the slots, and separately of the arena.
    max_bytes: usize,
    /// Insertions since the last reset.
    insert_count: usize,
    hasher: SeededHash,
    probes: Vec<(u128, usize)>,
}

impl NormalizationCache {
    pub fn new(rules: &WordRules, bytes: usize) -> Result<Self> {
        Ok(Self {
            rules: rules.clone(),
            slots: Pages::new_prefaulted(MIN_SLOTS)?,
            arena: Vec::new(),
            max_bytes: (bytes / 2).min(MAX_SLOTS * size_of::<Slot>()),
            insert_count: 0,
            hasher: SeededHash::default(),
            probes: Vec::new(),
        })
    }

    /// Replaces `words` with those of `text`. The separators between its tokens stay as they are,
    /// and `breaks` move with them.
    pub fn normalize_text(
        &mut self,
        text: &str,
        kernel: Kernel,
        words: &mut Vec<u8>,
        breaks: &mut [TextBreak],
    ) -> Result<()> {
        let bytes = text.as_bytes();
        let mut copied = 0;
        let mut breaks = breaks.iter_mut().peekable();
        let mut move_breaks = |up_to: usize, old_offset: usize, new_offset: usize| {
            while let Some(text_break) = breaks.next_if(|next| next.offset <= up_to) {
                text_break.offset = new_offset + (text_break.offset - old_offset);
            }
        };
        words.clear();
        split(bytes, kernel, |spans| -> Result<()> {
            self.maybe_reset()?;
            let mut probes = std::mem::take(&mut self.probes);
            probes.clear();
            probes.extend(spans.iter().map(|&span| self.prepare_probe(bytes, span)));
            for (&[start, end], &(key, index)) in spans.iter().zip(&probes) {
                let (start, end) = (start as usize, end as usize);
                move_breaks(start, copied, words.len());
                Padded::new(&bytes[copied..], start - copied).append_to(words);
                copied = end;
                if !self.append_cached(&self.slots[index], key, &bytes[start..end], words) {
                    self.normalize_token(&text[start..end], key, index, words);
                }
            }
            self.probes = probes;
            Ok(())
        })?;
        move_breaks(bytes.len(), copied, words.len());
        words.extend_from_slice(&bytes[copied..]);
        Ok(())
    }

    /// Returns a token's key and the index of its slot, which is prefetched.
    #[inline(always)]
    fn prepare_probe(&self, text: &[u8], [start, end]: Span) -> (u128, usize) {
        let length = (end - start) as usize;
        let key = if length <= PREFIX {
            load_prefix(text, start as usize, length)
        } else {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(&text[start as usize..end as usize]);
            // No prefix starts with a zero.
            u128::from(hasher.finish() | 1) << u64::BITS
        };
        let index = self.hash_to_slot(key);
        prefetch(&self.slots, index);
        (key, index)
    }

    #[inline(always)]
    fn hash_to_slot(&self, key: u128) -> usize {
        get_home_index((self.hasher.hash_one(key) >> 32) as u32, self.slots.len())
    }

    /// Appends the words of `token` and returns true, if `slot` holds them.
    #[inline(always)]
    fn append_cached(&self, slot: &Slot, key: u128, token: &[u8], words: &mut Vec<u8>) -> bool {
        if slot.key != key {
            return false;
        }
        if slot.length != IN_ARENA {
            let end = words.len() + usize::from(slot.length);
            words.extend_from_slice(&bytemuck::bytes_of(slot)[PREFIX..]);
            words.truncate(end);
            return true;
        }
        let entry: ArenaEntry =
            bytemuck::pod_read_unaligned(&slot.bytes[..size_of::<ArenaEntry>()]);
        let is_token = self.arena[entry.token as usize..entry.words as usize] == *token;
        if is_token {
            let length = (entry.end - entry.words) as usize;
            Padded::new(&self.arena[entry.words as usize..], length).append_to(words);
        }
        is_token
    }

    #[inline(never)]
    fn normalize_token(&mut self, token: &str, key: u128, index: usize, words: &mut Vec<u8>) {
        let start = words.len();
        let Ok(()) = self.rules.for_each_word::<!>(token, |word| {
            if words.len() > start {
                words.push(b' ');
            }
            words.extend_from_slice(word.as_bytes());
            Ok(())
        });
        if token.len() <= MAX_TOKEN_BYTES {
            self.slots[index] = self.create_slot(key, token.as_bytes(), &words[start..]);
            self.insert_count += 1;
        }
    }

    fn create_slot(&mut self, key: u128, token: &[u8], words: &[u8]) -> Slot {
        let mut bytes = [0; INLINE_BYTES];
        if token.len() <= PREFIX && words.len() <= INLINE_BYTES {
            bytes[..words.len()].copy_from_slice(words);
            return Slot { key, bytes, length: words.len() as u8 };
        }
        let start = self.arena.len() as u32;
        self.arena.extend_from_slice(token);
        self.arena.extend_from_slice(words);
        let entry = ArenaEntry {
            token: start,
            words: start + token.len() as u32,
            end: self.arena.len() as u32,
        };
        bytes[..size_of::<ArenaEntry>()].copy_from_slice(bytemuck::bytes_of(&entry));
        Slot { key, bytes, length: IN_ARENA }
    }

    /// Clears the cache if the arena is full, or if the slot array should grow.
    fn maybe_reset(&mut self) -> Result<()> {
        let is_overloaded = self.insert_count > self.slots.len() / 4;
        let grows = is_overloaded && 4 * size_of_val(&*self.slots) <= self.max_bytes;
        if grows || self.arena.len() > self.max_bytes {
            self.slots = Pages::new_prefaulted(self.slots.len() * if grows { 4 } else { 1 })?;
            self.arena.clear();
            self.insert_count = 0;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::{MemoryLimit, WordOptions};

    #[test]
    fn most_tokens_are_cached_within_the_memory_limit() {
        let options = WordOptions { lowercase: true, ..Default::default() };
        let rules = WordRules::new(&options, MemoryLimit::UNLIMITED).unwrap();
        for start in ["A", "A-START-OF-OVER-SIXTEEN-BYTES-"] {
            let mut cache = NormalizationCache::new(&rules, 1 << 20).unwrap();
            let mut normalize_text = |tokens| {
                let text: String = (0..tokens).map(|number| format!("{start}{number} ")).collect();
                let mut words = Vec::new();
                cache.normalize_text(&text, Kernel::fastest(), &mut words, &mut []).unwrap();
                assert!(words == text.to_lowercase().as_bytes());
                assert!(size_of_val(&*cache.slots) <= 1 << 19 && cache.arena.len() < 530_000);
                cache.insert_count
            };
            let counts = [2000; 4].map(&mut normalize_text);
            assert!((1..400).contains(&(counts[3] - counts[2])), "{counts:?}");
            normalize_text(50_000);
        }
    }
}
