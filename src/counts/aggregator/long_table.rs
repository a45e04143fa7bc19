//! The hash table for words of over 16 bytes, which are stored in an arena.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::accumulator::Accumulator;
use super::arena::{self, SortKey, get_header_size, read_word};
use super::common::{AggregatorConfig, DrainVisitor, SizeLimit};
use super::hashing::{SeededHash, get_home_index, get_next_index, prefetch};
use crate::error::Result;
use crate::scratch::Pages;
use crate::words::kernel::Kernel;
use crate::words::key_batch::KeyBatch;
use crate::words::padded::Padded;
use crate::words::split::{BATCH, Span};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    hash: u32,
    /// The word's offset in the arena, or zero if the slot is empty.
    start: u32,
}

const EMPTY_SLOT: Slot = Slot { hash: 0, start: 0 };

/// The total memory of a typical word.
const TYPICAL_BYTES_PER_WORD: usize = 160;

/// The number of slots from a word's home index that are compared without a branch.
const PROBE_WINDOW: usize = 4;

/// A word's memory besides its record: slots at the lowest load factor, and a sort key.
const OVERHEAD_BYTES: usize = 3 * size_of::<Slot>() + size_of::<SortKey>();

/// The lookup state of one word of a batch.
#[derive(Clone, Copy, Default)]
struct Probe<D> {
    span: Span,
    document: D,
    hash: u32,
    /// The arena offset of a word with this hash, or zero if the probe window has none.
    start: u32,
}

pub struct LongWordTable<S: Accumulator> {
    slots: Pages<Slot>,
    arena: Pages<u8>,
    arena_length: usize,
    entry_count: usize,
    limit: SizeLimit,
    hasher: SeededHash,
    probes: Vec<Probe<S::Document>>,
    misses: Vec<Probe<S::Document>>,
}

impl<S: Accumulator> LongWordTable<S> {
    pub fn new(config: AggregatorConfig) -> Result<Self> {
        Ok(Self {
            slots: Pages::new_prefaulted(8 * BATCH)?,
            arena: Pages::new(config.bytes)?,
            arena_length: 0,
            entry_count: 0,
            limit: SizeLimit::new(config, TYPICAL_BYTES_PER_WORD),
            hasher: SeededHash::default(),
            probes: Vec::new(),
            misses: Vec::new(),
        })
    }

    /// Reserves capacity for `word_count` new words that total `bytes`. Returns false if the table
    /// must be drained first.
    #[inline]
    pub fn reserve(&mut self, word_count: usize, bytes: usize) -> Result<bool> {
        let entry_count = self.entry_count + word_count;
        let arena_length = self.arena_length + bytes + word_count * get_header_size::<S>();
        if self.entry_count > 0
            && arena_length + entry_count * OVERHEAD_BYTES
                > self.limit.get_max_bytes(self.entry_count)
        {
            return Ok(false);
        }
        if arena_length > self.arena.len() {
            self.arena = Pages::new(arena_length)?;
        }
        if entry_count > self.slots.len() / 2 {
            self.grow()?;
        }
        Ok(true)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let larger = Pages::new_prefaulted(self.slots.len() * 2)?;
        let old = std::mem::replace(&mut self.slots, larger);
        let slots = &mut *self.slots;
        for &slot in old.iter().filter(|slot| slot.start != 0) {
            let mut index = get_home_index(slot.hash, slots.len());
            while slots[index].start != 0 {
                index = get_next_index(index, slots.len());
            }
            slots[index] = slot;
        }
        Ok(())
    }

    /// Adds `occurrences` to each word. Each pass prefetches what the next one needs, and separates
    /// known words from new ones without branching on them.
    #[inline(always)]
    pub fn add_batch(&mut self, words: KeyBatch, occurrences: u64, kernel: Kernel) {
        let KeyBatch { text, spans, .. } = words;
        self.limit.added_count += spans.len();
        self.prepare_probes(words);
        let candidate_count = self.probe_windows(spans.len());
        let mut miss_count = spans.len() - candidate_count;

        let slots = &mut *self.slots;
        let arena = &mut *self.arena;
        let misses = &mut self.misses[..];
        let add = |arena: &mut [u8], start: u32, document| {
            let accumulator: S = arena::read_accumulator(arena, start as usize);
            arena::write_accumulator(
                arena,
                start as usize,
                accumulator.add_occurrences(occurrences, document),
            );
        };
        for &probe in &self.probes[..candidate_count] {
            if kernel.are_equal(
                &read_word(arena, probe.start as usize),
                &Padded::from_span(text, probe.span),
            ) {
                add(arena, probe.start, probe.document);
            } else {
                misses[miss_count] = probe;
                miss_count += 1;
            }
        }
        for probe in &misses[..miss_count] {
            let word = Padded::from_span(text, probe.span);
            let slot = find_slot(slots, arena, probe.hash, word);
            if slot.start != 0 {
                add(arena, slot.start, probe.document);
                continue;
            }
            let accumulator = S::default().add_occurrences(occurrences, probe.document);
            let start = arena::append(arena, self.arena_length, word, accumulator);
            *slot = Slot { hash: probe.hash, start: start as u32 };
            self.arena_length = start + word.len();
            self.entry_count += 1;
        }
    }

    /// Creates a probe for each word, and prefetches its slots.
    #[inline(always)]
    fn prepare_probes(&mut self, KeyBatch { text, spans, documents }: KeyBatch) {
        if self.probes.len() < spans.len() {
            self.probes.resize(spans.len(), Probe::default());
            self.misses.resize(spans.len(), Probe::default());
        }
        let slots = &*self.slots;
        for (index, (probe, &span)) in self.probes.iter_mut().zip(spans).enumerate() {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(&Padded::from_span(text, span));
            *probe = Probe {
                span,
                document: S::get_document(documents, index),
                hash: (hasher.finish() >> 32) as u32,
                start: 0,
            };
            prefetch(slots, get_home_index(probe.hash, slots.len()));
            prefetch(slots, get_home_index(probe.hash, slots.len()) + PROBE_WINDOW - 1);
        }
    }

    /// Keeps the probes whose hash is in their probe window, prefetches their records and returns
    /// their number. The others become misses.
    #[inline(always)]
    fn probe_windows(&mut self, word_count: usize) -> usize {
        let slots = &*self.slots;
        let arena = &*self.arena;
        let probes = &mut self.probes[..];
        let misses = &mut self.misses[..];
        let mut candidate_count = 0;
        for index in 0..word_count {
            let mut probe = probes[index];
            let window =
                slots[get_home_index(probe.hash, slots.len())..].first_chunk::<PROBE_WINDOW>();
            for slot in window.unwrap_or(&[EMPTY_SLOT; PROBE_WINDOW]) {
                probe.start =
                    select_unpredictable(slot.hash == probe.hash, slot.start, probe.start);
            }
            arena::prefetch_record::<S>(arena, probe.start as usize);
            probes[candidate_count] = probe;
            misses[index - candidate_count] = probe;
            candidate_count += usize::from(probe.start != 0);
        }
        candidate_count
    }

    /// Empties the table into `visitor`, in byte order.
    pub fn drain(&mut self, visitor: DrainVisitor<S>) -> Result<()> {
        let record_count = std::mem::take(&mut self.entry_count);
        self.slots.fill(EMPTY_SLOT);
        self.arena_length = 0;
        self.limit.record_drain(record_count);
        arena::for_each_sorted(&self.arena, record_count, visitor)
    }
}

/// The slot that holds `word`, or the empty one where it belongs.
#[inline(always)]
fn find_slot<'a>(slots: &'a mut [Slot], arena: &[u8], hash: u32, word: Padded) -> &'a mut Slot {
    let holds_other_word = |slot: Slot| {
        slot.start != 0 && (slot.hash != hash || *read_word(arena, slot.start as usize) != *word)
    };
    let mut index = get_home_index(hash, slots.len());
    while holds_other_word(slots[index]) {
        index = get_next_index(index, slots.len());
    }
    &mut slots[index]
}
