//! A sorted run: distinct words in byte order with their counts, stored in blocks.
//!
//! A record is the word's length, its occurrences, its documents if the run has them, and its
//! bytes. Each number is one byte, or 255 and then eight bytes. A block ends with padding.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::count::Count;
use super::prefix::load_prefix;
use crate::error::Result;
use crate::key_range::{KeyRange, truncate_to_boundary};
use crate::scratch::{Block, SlabWriter, Spool};
use crate::words::padded::{PADDING, Padded};

/// Extra capacity for the typical last record of a block, and for the padding.
const SPARE_BYTES: usize = 512;

/// Marks a number that follows in eight bytes.
const WIDE_MARKER: u8 = 255;

/// The key of an exhausted reader. It sorts after every real key, and satisfies `is_whole_word`.
pub const EXHAUSTED_KEY: u128 = u128::MAX << 8;

pub struct SortedRun {
    blocks: Vec<IndexedBlock>,
    /// The size of the largest block, which bounds the length of a word.
    pub max_block_bytes: usize,
    /// The most bytes that a reader allocates: the size of the largest block on disk.
    pub reader_bytes: usize,
}

struct IndexedBlock {
    /// A prefix of the block's first word.
    first_key: Box<[u8]>,
    has_documents: bool,
    records: Block,
}

impl SortedRun {
    fn from_blocks(blocks: Vec<IndexedBlock>) -> Self {
        let records = blocks.iter().map(|block| &block.records);
        let max_block_bytes = records.clone().map(Block::len).max().unwrap_or(0);
        let on_disk = records.filter(|block| block.is_on_disk());
        let reader_bytes = on_disk.map(Block::len).max().unwrap_or(0);
        Self { blocks, max_block_bytes, reader_bytes }
    }

    /// Concatenates runs whose key ranges are disjoint and ascending.
    pub fn concat(pieces: Vec<Self>) -> Self {
        Self::from_blocks(pieces.into_iter().flat_map(|piece| piece.blocks).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// One key for each block.
    pub fn get_samples(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.blocks.iter().map(|block| &*block.first_key)
    }
}

pub struct RunWriter {
    slab_writer: SlabWriter,
    block_size: usize,
    has_documents: bool,
    /// A prefix of each block's first word.
    first_keys: Vec<Box<[u8]>>,
    block: Vec<u8>,
}

impl RunWriter {
    pub fn new(spool: Arc<Spool>, block_size: usize, has_documents: bool) -> Self {
        let slab_writer = SlabWriter::new(spool);
        Self { slab_writer, block_size, has_documents, first_keys: Vec::new(), block: Vec::new() }
    }

    /// `word` must sort after the previous one.
    #[inline]
    pub fn push(&mut self, word: Padded, count: Count) -> Result<()> {
        if self.block.is_empty() {
            self.first_keys.push(truncate_to_boundary(&word).into());
            self.block.reserve_exact(self.block_size + SPARE_BYTES);
        }
        write_number(&mut self.block, word.len() as u64);
        write_number(&mut self.block, count.occurrences);
        if self.has_documents {
            write_number(&mut self.block, count.documents);
        }
        word.append_to(&mut self.block);
        if self.block.len() >= self.block_size { self.end_block() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<SortedRun> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        let Self { slab_writer, first_keys, has_documents, .. } = self;
        let index = |(first_key, records)| IndexedBlock { first_key, has_documents, records };
        Ok(SortedRun::from_blocks(
            first_keys.into_iter().zip(slab_writer.finish()).map(index).collect(),
        ))
    }

    fn end_block(&mut self) -> Result<()> {
        self.block.extend([0; PADDING]);
        self.slab_writer.push(&self.block)?;
        self.block.clear();
        // Frees the capacity that a word of megabytes needed.
        self.block.shrink_to(2 * self.block_size + SPARE_BYTES);
        Ok(())
    }
}

/// Iterates over the words of a run that are within a key range.
#[derive(Default)]
pub struct RunReader<'a> {
    later_blocks: &'a [IndexedBlock],
    range: KeyRange,
    /// The length of the prefix that all words of the range share, which `key` omits.
    common_prefix_length: usize,
    block: Cow<'a, [u8]>,
    has_documents: bool,
    /// Where the range's records end in the block.
    limit: usize,
    record: Record,
    /// The word's next 16 bytes after the common prefix, byte-swapped so that they sort.
    pub key: u128,
}

#[derive(Default)]
struct Record {
    /// Where the word is in its block. The next record starts at its end.
    word: Range<usize>,
    count: Count,
}

impl<'a> RunReader<'a> {
    pub fn new(run: &'a SortedRun, range: &KeyRange) -> Result<Self> {
        let before = run
            .blocks
            .partition_point(|block| *block.first_key < *truncate_to_boundary(&range.start));
        let mut reader = Self {
            later_blocks: &run.blocks[before.saturating_sub(1)..],
            range: range.clone(),
            common_prefix_length: range.get_common_prefix_length(),
            ..Self::default()
        };
        reader.advance()?;
        Ok(reader)
    }

    pub fn exhausted() -> Self {
        Self { key: EXHAUSTED_KEY, ..Self::default() }
    }

    #[inline(always)]
    pub fn word(&self) -> Padded<'_> {
        let Range { start, end } = self.record.word;
        Padded::new(&self.block[start..], end - start)
    }

    #[inline(always)]
    pub fn count(&self) -> Count {
        self.record.count
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        while self.record.word.end >= self.limit {
            if !self.load_block()? {
                self.key = EXHAUSTED_KEY;
                return Ok(());
            }
        }
        self.record = self.parse_record(self.record.word.end);
        let start = self.record.word.start + self.common_prefix_length;
        self.key = load_prefix(&self.block, start, self.record.word.end - start).swap_bytes();
        Ok(())
    }

    /// Only the first and last blocks of the range have their words compared with its bounds.
    #[cold]
    fn load_block(&mut self) -> Result<bool> {
        // Freed first, so that a reader never holds two blocks.
        self.block = Cow::default();
        let next = self.later_blocks.split_off_first();
        let Some(next) = next.filter(|next| self.range.ends_after(&next.first_key)) else {
            return Ok(false);
        };
        self.block = next.records.read()?;
        self.has_documents = next.has_documents;
        self.limit = self.block.len() - PADDING;
        let start =
            if *next.first_key < *self.range.start { self.seek(0, &self.range.start) } else { 0 };
        if let Some(end) = &self.range.end
            && self
                .later_blocks
                .first()
                .is_none_or(|after| *after.first_key >= *truncate_to_boundary(end))
        {
            self.limit = self.seek(start, end);
        }
        self.record.word = start..start;
        Ok(true)
    }

    /// The offset of the first record from `offset` on whose word is at least `key`.
    fn seek(&self, mut offset: usize, key: &[u8]) -> usize {
        while offset < self.limit {
            let word = self.parse_record(offset).word;
            if self.block[word.clone()] >= *key {
                break;
            }
            offset = word.end;
        }
        offset
    }

    #[inline(always)]
    fn parse_record(&self, mut offset: usize) -> Record {
        let block = &*self.block;
        let length = read_number(block, &mut offset) as usize;
        let occurrences = read_number(block, &mut offset);
        let documents = if self.has_documents { read_number(block, &mut offset) } else { 0 };
        Record { word: offset..offset + length, count: Count { occurrences, documents } }
    }
}

#[inline(always)]
fn write_number(block: &mut Vec<u8>, number: u64) {
    block.push(number.min(WIDE_MARKER.into()) as u8);
    if number >= WIDE_MARKER.into() {
        block.extend(number.to_le_bytes());
    }
}

#[inline(always)]
fn read_number(block: &[u8], offset: &mut usize) -> u64 {
    let first_byte = block[*offset];
    *offset += 1;
    if first_byte != WIDE_MARKER {
        return first_byte.into();
    }
    let bytes = &block[*offset..*offset + 8];
    *offset += 8;
    u64::from_le(bytemuck::pod_read_unaligned(bytes))
}
