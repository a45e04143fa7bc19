//! Sorts words that already have their counts, a buffer at a time.

use std::ops::Range;

use super::builder::{CountsBuilder, SortedPartWriter};
use super::count::Count;
use super::prefix::load_prefix;
use crate::error::Result;

/// A larger buffer would only save a little merging.
const MAX_BUFFER_BYTES: usize = 32 << 20;

/// This many words in order are worth a run of their own.
const MIN_RUN_LENGTH: usize = 1024;

/// Adds one thread's words to a builder, in any order. Words that are already in order go directly
/// into a run.
pub struct Sorter {
    writer: SortedPartWriter,
    text: Vec<u8>,
    entries: Vec<BufferedEntry>,
    max_bytes: usize,
    /// Words in order since the last one that was not.
    in_order_count: usize,
}

struct BufferedEntry {
    key: u128,
    word: Range<usize>,
    count: Count,
}

impl Sorter {
    pub fn new(builder: &CountsBuilder) -> Self {
        // The rest of the thread's memory is for the vectors' growth and for the sort.
        let max_bytes = (builder.budget().aggregator_bytes / 3).min(MAX_BUFFER_BYTES);
        Self {
            writer: builder.create_part_writer(),
            text: Vec::new(),
            entries: Vec::new(),
            max_bytes,
            in_order_count: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, word: &[u8], count: Count) -> Result<()> {
        if self.entries.is_empty() {
            if self.writer.is_in_order(word) {
                self.in_order_count += 1;
                return self.writer.append(word, count);
            }
            if std::mem::take(&mut self.in_order_count) >= MIN_RUN_LENGTH {
                return self.writer.push(word, count);
            }
        }
        let start = self.text.len();
        self.text.extend_from_slice(word);
        let key = load_prefix(word, 0, word.len()).swap_bytes();
        self.entries.push(BufferedEntry { key, word: start..self.text.len(), count });
        if self.text.len() + size_of_val(&*self.entries) > self.max_bytes {
            self.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()
    }

    fn flush(&mut self) -> Result<()> {
        let word = |entry: &BufferedEntry| &self.text[entry.word.clone()];
        let compare = |a: &BufferedEntry, b: &BufferedEntry| {
            a.key.cmp(&b.key).then_with(|| word(a).cmp(word(b)))
        };
        // The stable sort takes advantage of presorted subsequences.
        self.entries.sort_by(compare);
        for same_word in self.entries.chunk_by(|a, b| compare(a, b).is_eq()) {
            let mut sum = Count::default();
            for entry in same_word {
                sum.add(entry.count);
            }
            self.writer.push(word(&same_word[0]), sum)?;
        }
        self.entries.clear();
        self.text.clear();
        Ok(())
    }
}
