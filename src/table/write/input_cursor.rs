//! An async cursor over counts. It reads a buffer at a time, off the runtime's threads.

use std::ops::Range;

use crate::counts::{Count, Counts};
use crate::error::Result;
use crate::key_range::{KeyRange, get_successor};
use crate::table::runtime::run_blocking;

/// Large relative to the half block that each refill skips in every sorted run.
pub const BUFFER_BYTES: usize = 1 << 20;

/// Returns the key and the word of an entry of a `Counts`, or `None` to skip it.
pub type EntrySplitter = fn(&[u8]) -> Option<(&[u8], &[u8])>;

#[derive(Clone, Copy)]
pub struct InputEntry<'a> {
    pub key: &'a [u8],
    pub word: &'a [u8],
    pub count: Count,
}

#[derive(Default)]
pub struct EntryBuffer {
    bytes: Vec<u8>,
    entries: Vec<EntryOffsets>,
}

struct EntryOffsets {
    key: Range<usize>,
    word: Range<usize>,
    count: Count,
}

impl EntryBuffer {
    pub fn push(&mut self, entry: InputEntry) {
        let key = self.append_bytes(entry.key);
        let is_own_key = entry.word.len() == key.len();
        let word = if is_own_key { key.clone() } else { self.append_bytes(entry.word) };
        self.entries.push(EntryOffsets { key, word, count: entry.count });
    }

    pub fn get(&self, index: usize) -> Option<InputEntry<'_>> {
        let EntryOffsets { key, word, count } = self.entries.get(index)?;
        let (key, word) = (&self.bytes[key.clone()], &self.bytes[word.clone()]);
        Some(InputEntry { key, word, count: *count })
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.entries.len() * size_of::<EntryOffsets>() >= BUFFER_BYTES
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len()
    }
}

pub struct InputCursor {
    counts: Counts,
    split_entry: EntrySplitter,
    buffer: EntryBuffer,
    index: usize,
    /// The keys after the buffer's, if there may be any.
    unread_range: Option<KeyRange>,
}

impl InputCursor {
    pub async fn open(
        counts: &Counts,
        range: KeyRange,
        split_entry: EntrySplitter,
    ) -> Result<Self> {
        let mut cursor = Self {
            counts: counts.clone(),
            split_entry,
            buffer: EntryBuffer::default(),
            index: 0,
            unread_range: None,
        };
        cursor.refill_buffer(range).await?;
        Ok(cursor)
    }

    pub fn peek(&self) -> Option<InputEntry<'_>> {
        self.buffer.get(self.index)
    }

    pub async fn advance(&mut self) -> Result<()> {
        self.index += 1;
        if self.peek().is_none()
            && let Some(range) = self.unread_range.take()
        {
            self.refill_buffer(range).await?;
        }
        Ok(())
    }

    async fn refill_buffer(&mut self, range: KeyRange) -> Result<()> {
        let (counts, split_entry) = (self.counts.clone(), self.split_entry);
        let mut buffer = std::mem::take(&mut self.buffer);
        self.index = 0;
        (self.buffer, self.unread_range) = run_blocking(move || {
            buffer.bytes.clear();
            buffer.entries.clear();
            let mut cursor = counts.cursor_in(&range)?;
            while let Some((entry, count)) = cursor.next_entry()? {
                let Some((key, word)) = split_entry(entry) else { continue };
                buffer.push(InputEntry { key, word, count });
                if buffer.is_full() {
                    let unread = KeyRange { start: get_successor(entry), end: range.end.clone() };
                    return Ok((buffer, Some(unread)));
                }
            }
            Ok((buffer, None))
        })
        .await?;
        Ok(())
    }
}
