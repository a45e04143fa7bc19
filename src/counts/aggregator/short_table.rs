//! The hash table for words of up to 16 bytes, which are stored inline in its slots.

use std::hash::BuildHasher;

use super::accumulator::Accumulator;
use super::common::{AggregatorConfig, BATCH_CAPACITY, DrainVisitor, KeyBuffer, Keyed, SizeLimit};
use super::hashing::{SeededHash, get_home_index, get_next_index, prefetch};
use super::hot_cache::{CacheBypass, CacheEntry, HotWordCache};
use super::index_sort;
use crate::counts::prefix::{PREFIX, decode_prefix, load_padded_prefix, load_prefix};
use crate::error::Result;
use crate::scratch::Pages;
use crate::words::kernel::Kernel;
use crate::words::key_batch::KeyBatch;
use crate::words::padded::{PADDING, Padded};
use crate::words::split::{BATCH, Span};

const MIN_SLOTS: usize = 8 * BATCH;

/// A table of fewer slots is kept sparse, for almost no collisions. A larger one is kept dense,
/// because page faults are slow.
const MAX_SPARSE_SLOTS: usize = 1 << 17;

/// One in this many cache misses is offered to the hot word cache.
const OFFER_INTERVAL: usize = 64;

/// A word's prefix and its home index, where probing starts.
type Probe = Keyed<u64>;

pub struct ShortWordTable<S> {
    /// A slot's key is the word's prefix, or zero if it is empty.
    slots: Pages<Keyed<S>>,
    entry_count: usize,
    limit: SizeLimit,
    hasher: SeededHash,
    probes: Box<[Probe; BATCH_CAPACITY]>,
    /// The probes whose words are not in their home slots.
    misses: Box<[u16; BATCH_CAPACITY]>,
    hot: HotWordCache<S>,
    /// The words of a batch that missed the cache.
    cold: KeyBuffer,
    /// The short words among `cold`.
    short: KeyBuffer,
    bypass: CacheBypass,
    /// Set if words rarely repeated before the last drain. They are then appended from slot 0
    /// without hashing, and the sort combines the few duplicates.
    is_append_only: bool,
}

impl<S: Accumulator> ShortWordTable<S> {
    pub fn new(config: AggregatorConfig) -> Result<Self> {
        Ok(Self {
            slots: Pages::new_prefaulted(MIN_SLOTS)?,
            entry_count: 0,
            limit: SizeLimit::new(config, size_of::<Keyed<S>>() / 2 * 3),
            hasher: SeededHash::default(),
            probes: bytemuck::zeroed_box(),
            misses: bytemuck::zeroed_box(),
            hot: HotWordCache::new(),
            cold: KeyBuffer::new(),
            short: KeyBuffer::new(),
            bypass: CacheBypass::default(),
            is_append_only: false,
        })
    }

    /// Reserves capacity for a batch of new words. Returns false if the table must be drained
    /// first.
    #[inline]
    pub fn reserve(&mut self) -> Result<bool> {
        let slots = self.slots.len();
        let sparseness = if slots < MAX_SPARSE_SLOTS { 4 } else { 2 };
        if self.entry_count + BATCH <= slots / sparseness {
            return Ok(true);
        }
        let max_slots = self.limit.get_max_bytes(self.entry_count) / size_of::<Keyed<S>>();
        let larger = max_slots.max(MIN_SLOTS).min(slots * sparseness);
        if larger < slots + slots / 2 {
            return Ok(self.entry_count + BATCH <= slots / 8 * 5);
        }
        self.grow(larger).map(|()| true)
    }

    #[cold]
    fn grow(&mut self, slots: usize) -> Result<()> {
        let old = std::mem::replace(&mut self.slots, Pages::new_prefaulted(slots)?);
        let slots = &mut *self.slots;
        if self.is_append_only {
            slots[..self.entry_count].copy_from_slice(&old[..self.entry_count]);
            return Ok(());
        }
        for slot in old.iter().filter(|slot| slot.key() != 0) {
            let home_index = hash_to_index(&self.hasher, slot.key(), slots.len());
            update_slot(slots, slot.key(), home_index, |_| slot.value);
        }
        Ok(())
    }

    /// Prefetches the slot of a word that is about to be added.
    #[inline]
    pub fn prefetch_slot(&self, text: &[u8], [start, end]: Span) {
        let key = load_prefix(text, start as usize, (end - start) as usize);
        let home_index = hash_to_index(&self.hasher, key, self.slots.len());
        prefetch(&self.slots, home_index);
        prefetch(&self.slots, home_index + 1);
    }

    #[inline]
    pub fn add(&mut self, text: &[u8], span: Span, occurrences: u64, document: S::Document) {
        let [start, end] = span;
        let key = load_prefix(text, start as usize, (end - start) as usize);
        if self.is_append_only {
            self.slots[self.entry_count] =
                Keyed::new(key, S::default().add_occurrences(occurrences, document));
            self.entry_count += 1;
        } else if !self.hot.add(key, occurrences, document) {
            let home_index = hash_to_index(&self.hasher, key, self.slots.len());
            self.entry_count += update_slot(&mut self.slots, key, home_index, |accumulator| {
                accumulator.add_occurrences(occurrences, document)
            });
        }
        self.limit.added_count += 1;
    }

    /// Counts the short words of a batch, and appends the others to `long`.
    pub fn add_batch(&mut self, words: KeyBatch, long: &mut KeyBuffer, kernel: Kernel) {
        // The passes read 16 bytes of each word, which those at the end of the text lack.
        let lacks_padding = |[start, _]: &&Span| *start as usize + PREFIX > words.text.len();
        let tail_count = words.spans.iter().rev().take_while(lacks_padding).count();
        let (padded_words, tail) = words.split_at(words.spans.len() - tail_count);
        if self.is_append_only {
            self.append_batch(padded_words, long);
        } else {
            self.add_padded_batch(padded_words, long, kernel);
        }
        for (index, &span) in tail.spans.iter().enumerate() {
            self.add(tail.text, span, 1, S::get_document(tail.documents, index));
        }
    }

    /// Whether a word is cached, is short, or is in its home slot cannot be predicted. So each pass
    /// partitions the words for the next one without branching on them.
    fn add_padded_batch(&mut self, words: KeyBatch, long: &mut KeyBuffer, kernel: Kernel) {
        let word_count = words.spans.len();
        // With documents the cache is never bypassed: a word's last document must be in one
        // accumulator.
        let uses_cache = S::HAS_DOCUMENTS || self.bypass.should_use_cache(word_count);
        let mut words = words;
        if uses_cache {
            self.hot.add_batch(words, &mut self.cold, kernel);
            self.bypass.record_batch(word_count, self.cold.length);
            words = self.cold.get_batch(words.text);
        }
        partition_words::<S>(words, &mut self.short, long, kernel);
        let short_count = self.short.length;
        let long_count = words.spans.len() - short_count;
        let short_spans = &self.short.spans[..short_count];
        prepare_probes(words.text, short_spans, &self.hasher, &self.slots, &mut self.probes);
        self.add_probes(short_count);
        if uses_cache {
            (0..short_count)
                .step_by(OFFER_INTERVAL)
                .for_each(|index| self.offer_to_cache(self.probes[index]));
        }
        self.limit.added_count += word_count - long_count;
    }

    /// Append mode is never used with documents.
    #[inline(never)]
    fn append_batch(&mut self, words: KeyBatch, long: &mut KeyBuffer) {
        for &span @ [start, end] in words.spans {
            if (end - start) as usize <= PREFIX {
                self.add(words.text, span, 1, S::Document::default());
            } else {
                long.spans[long.length] = span;
                long.length += 1;
            }
        }
    }

    #[inline(never)]
    fn add_probes(&mut self, probe_count: usize) {
        let slots = &mut *self.slots;
        let probes = &self.probes[..probe_count];
        let misses = &mut *self.misses;
        let documents = &*self.short.documents;
        let mut miss_count = 0;
        for (index, probe) in probes.iter().enumerate() {
            let slot = &mut slots[probe.value as usize];
            let hit = slot.key() == probe.key();
            slot.value = slot.value.add_occurrences(hit.into(), S::get_document(documents, index));
            misses[miss_count % BATCH_CAPACITY] = index as u16;
            miss_count += usize::from(!hit);
        }
        for &index in &misses[..miss_count] {
            let probe = probes[usize::from(index)];
            self.entry_count +=
                update_slot(slots, probe.key(), probe.value as usize, |accumulator| {
                    accumulator.add_occurrences(1, S::get_document(documents, index.into()))
                });
        }
    }

    /// Moves a counted word's accumulator to the hot word cache, if that admits it.
    fn offer_to_cache(&mut self, probe: Probe) {
        let index = find_slot(&self.slots, probe.key(), probe.value as usize);
        let entry = (probe.key(), self.slots[index].value);
        if self.hot.should_admit(entry) {
            self.slots[index].value = S::default();
            if let Some(evicted) = self.hot.insert(entry) {
                merge_evicted(&mut self.slots, &self.hasher, evicted);
            }
        }
    }

    /// Empties the table into `visitor`, in byte order.
    pub fn drain(&mut self, visitor: DrainVisitor<S>) -> Result<()> {
        let slots = &mut *self.slots;
        self.hot.evict_all().for_each(|entry| merge_evicted(slots, &self.hasher, entry));
        let mut entry_count = 0;
        for index in 0..slots.len() {
            let slot = slots[index];
            slots[entry_count] = slot;
            entry_count += usize::from(slot.key() != 0);
        }
        self.entry_count = 0;
        let (words, free) = slots.split_at_mut(entry_count);
        // The maximum load factor leaves enough empty slots for this array.
        let order = &mut bytemuck::cast_slice_mut(free)[..entry_count];
        let mut distinct_count = 0;
        let result = index_sort::for_each_sorted(words, order, |slot| {
            distinct_count += 1;
            let (word, length) = decode_prefix(slot.key());
            let mut padded = [0; PADDING];
            padded[..PREFIX].copy_from_slice(&word);
            visitor(Padded::new(&padded, length), slot.value)
        });
        bytemuck::fill_zeroes(slots);
        // A word's last document must be in one accumulator.
        self.is_append_only = !S::HAS_DOCUMENTS && distinct_count > self.limit.added_count / 8 * 7;
        self.limit.record_drain(distinct_count);
        result
    }
}

fn merge_evicted<S: Accumulator>(
    slots: &mut [Keyed<S>],
    hasher: &SeededHash,
    (key, accumulator): CacheEntry<S>,
) {
    update_slot(slots, key, hash_to_index(hasher, key, slots.len()), |current| {
        current.merge(accumulator)
    });
}

/// Replaces `short` with the short words, and appends the others to `long`.
#[inline(always)]
fn partition_words<S: Accumulator>(
    words: KeyBatch,
    short: &mut KeyBuffer,
    long: &mut KeyBuffer,
    kernel: Kernel,
) {
    let long_spans = &mut long.spans[long.length..];
    short.length = kernel.run(
        #[inline(always)]
        |kernel| {
            kernel.partition_by_length(words.spans, PREFIX as u32, &mut *short.spans, long_spans)
        },
    );
    if S::HAS_DOCUMENTS {
        let mut short_count = 0;
        for (index, (&[start, end], &document)) in
            words.spans.iter().zip(words.documents).enumerate()
        {
            short.documents[short_count % BATCH_CAPACITY] = document;
            long.documents[(long.length + index - short_count) % BATCH_CAPACITY] = document;
            short_count += usize::from(end - start <= PREFIX as u32);
        }
    }
    long.length += words.spans.len() - short.length;
}

/// Creates a probe for each word, and prefetches its slot.
#[inline(never)]
fn prepare_probes<S>(
    text: &[u8],
    spans: &[Span],
    hasher: &SeededHash,
    slots: &[Keyed<S>],
    probes: &mut [Probe; BATCH_CAPACITY],
) {
    for (probe, &[start, end]) in probes.iter_mut().zip(spans) {
        let length = (end - start) as usize;
        let start = start as usize;
        let key = load_padded_prefix(&text[start..start + PREFIX], length);
        let home_index = hash_to_index(hasher, key, slots.len());
        // A slot may straddle two cache lines.
        prefetch(slots, home_index);
        prefetch(slots, home_index + 1);
        *probe = Probe::new(key, home_index as u64);
    }
}

#[inline(always)]
fn hash_to_index(hasher: &SeededHash, key: u128, slots: usize) -> usize {
    get_home_index((hasher.hash_one(key) >> 32) as u32, slots)
}

/// The index of the slot that holds `key`, or of the empty one where it belongs.
#[inline(always)]
fn find_slot<S: Accumulator>(slots: &[Keyed<S>], key: u128, home_index: usize) -> usize {
    let mut index = home_index;
    while slots[index].key() != key && slots[index].key() != 0 {
        index = get_next_index(index, slots.len());
    }
    index
}

/// Applies `change` to the accumulator of `key`. Returns 1 if the key is new, and otherwise 0.
#[inline(always)]
fn update_slot<S: Accumulator>(
    slots: &mut [Keyed<S>],
    key: u128,
    home_index: usize,
    change: impl FnOnce(S) -> S,
) -> usize {
    let index = find_slot(slots, key, home_index);
    let is_new = slots[index].key() == 0;
    slots[index] = Keyed::new(key, change(slots[index].value));
    // The more frequent word takes the home slot. The other stays within its cluster, so probing
    // still finds it.
    if slots[index].value.to_count().occurrences > slots[home_index].value.to_count().occurrences {
        slots.swap(index, home_index);
    }
    is_new.into()
}
