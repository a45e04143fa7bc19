//! Merges sorted runs with a loser tree, and sums the counts of equal words.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::count::Count;
use super::prefix::is_whole_word;
use super::sorted_run::{EXHAUSTED_KEY, RunReader, SortedRun};
use crate::error::{Error, Result, quote};
use crate::key_range::KeyRange;
use crate::words::padded::{PADDING, Padded};

/// Reads counts in byte order.
pub struct Cursor<'a> {
    readers: Vec<RunReader<'a>>,
    /// A loser tree: the overall winner at index 0, and at every other node the loser there.
    tree: Vec<LoserTreeNode>,
    min_count: u64,
    word: Vec<u8>,
}

#[derive(Clone, Copy)]
struct LoserTreeNode {
    key: u128,
    reader: usize,
}

struct Comparison {
    /// The node with the smaller word.
    winner: LoserTreeNode,
    loser: LoserTreeNode,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(
        runs: &'a [Arc<SortedRun>],
        range: &KeyRange,
        min_count: u64,
    ) -> Result<Self> {
        let readers = runs.iter().map(|run| RunReader::new(run, range));
        let mut readers = readers.collect::<Result<Vec<_>>>()?;
        readers.retain(|reader| reader.key != EXHAUSTED_KEY);
        // With every leaf at the same depth, the CPU can predict the length of a path to the root.
        readers.resize_with(readers.len().next_power_of_two(), RunReader::exhausted);
        let tree = vec![LoserTreeNode { key: EXHAUSTED_KEY, reader: 0 }; readers.len()];
        let mut cursor = Self { readers, tree, min_count, word: vec![0; PADDING] };
        cursor.tree[0] = cursor.build_subtree(1);
        Ok(cursor)
    }

    /// The next word and its count, or `None` after the last.
    ///
    /// # Errors
    /// If a temporary file cannot be read back, or a sum does not fit in 64 bits.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<(&[u8], Count)>> {
        Ok(self.next_padded()?.map(|(word, count)| (word.as_bytes(), count)))
    }

    #[inline]
    pub(super) fn for_each(
        mut self,
        mut visitor: impl FnMut(Padded, Count) -> Result<()>,
    ) -> Result<()> {
        while let Some((word, count)) = self.next_padded()? {
            visitor(word, count)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn next_padded(&mut self) -> Result<Option<(Padded<'_>, Count)>> {
        loop {
            let LoserTreeNode { key, reader } = self.tree[0];
            // As `==`, this would be one wide load that waits for two narrow stores.
            if key >= EXHAUSTED_KEY {
                return Ok(None);
            }
            let first = &self.readers[reader];
            let length = first.word().len();
            let mut count = first.count();
            if length > self.word.len() {
                self.word = vec![0; length];
            }
            first.word().copy_to(&mut self.word);
            loop {
                let next = self.advance()?;
                let reader = &self.readers[next.reader];
                let is_same_word = next.key == key
                    && (is_whole_word(key) || *reader.word() == self.word[..length]);
                if !is_same_word {
                    break;
                }
                count.add(reader.count());
            }
            if count.occurrences == u64::MAX {
                return Err(overflow_error(&self.word[..length]));
            }
            if count.occurrences >= self.min_count {
                return Ok(Some((Padded::new(&self.word, length), count)));
            }
        }
    }

    /// Fills the subtree at `node`, and returns its winner.
    fn build_subtree(&mut self, node: usize) -> LoserTreeNode {
        if let Some(reader) = node.checked_sub(self.readers.len()) {
            return LoserTreeNode { key: self.readers[reader].key, reader };
        }
        let left = self.build_subtree(2 * node);
        let right = self.build_subtree(2 * node + 1);
        let comparison = compare_nodes(&self.readers, left, right);
        self.tree[node] = comparison.loser;
        comparison.winner
    }

    /// Advances the winner's reader, updates its path to the root, and returns the new winner.
    #[inline(always)]
    fn advance(&mut self) -> Result<LoserTreeNode> {
        let readers = &mut self.readers[..];
        let tree = &mut self.tree[..];
        let reader = tree[0].reader;
        readers[reader].advance()?;
        let mut winner = LoserTreeNode { key: readers[reader].key, reader };
        let mut node = (reader + tree.len()) / 2;
        while node > 0 {
            let comparison = compare_nodes(readers, tree[node], winner);
            tree[node] = comparison.loser;
            winner = comparison.winner;
            node /= 2;
        }
        tree[0] = winner;
        Ok(winner)
    }
}

#[inline(always)]
fn compare_nodes(readers: &[RunReader], a: LoserTreeNode, b: LoserTreeNode) -> Comparison {
    let mut a_wins = a.key < b.key;
    if a.key == b.key && !is_whole_word(a.key) {
        a_wins = *readers[a.reader].word() < *readers[b.reader].word();
    }
    let select = |if_a_wins: LoserTreeNode, otherwise: LoserTreeNode| LoserTreeNode {
        key: select_unpredictable(a_wins, if_a_wins.key, otherwise.key),
        reader: select_unpredictable(a_wins, if_a_wins.reader, otherwise.reader),
    };
    Comparison { winner: select(a, b), loser: select(b, a) }
}

#[cold]
fn overflow_error(word: &[u8]) -> Error {
    Error::Overflow { word: quote(word), count: u64::MAX, bytes: 8 }
}
