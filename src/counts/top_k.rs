//! A bounded heap of the most frequent words.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::count::Count;

/// An estimate of the allocator's header and rounding for one word.
const ALLOCATION_OVERHEAD: usize = 32;

/// Keeps the `k` most frequent of the words offered. Ties go to the first word in byte order.
pub struct TopK {
    k: usize,
    /// The worst entry is at the top.
    heap: BinaryHeap<HeapEntry>,
    word_bytes: usize,
}

/// The derived order is the order of the result.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry {
    occurrences: Reverse<u64>,
    word: Box<[u8]>,
    documents: u64,
}

impl HeapEntry {
    fn get_count(&self) -> Count {
        Count { occurrences: self.occurrences.0, documents: self.documents }
    }
}

impl TopK {
    /// Allocates nothing, so `k` may exceed the number of words.
    pub fn new(k: usize) -> Self {
        Self { k, heap: BinaryHeap::new(), word_bytes: 0 }
    }

    /// Copies `word` only if it ranks among the best `k` so far. Each word is offered at most once.
    pub fn offer(&mut self, word: &[u8], count: Count) {
        if self.k == 0 || self.get_worst().is_some_and(|worst| outranks(worst, (word, count))) {
            return;
        }
        if self.heap.len() == self.k
            && let Some(evicted) = self.heap.pop()
        {
            self.word_bytes -= evicted.word.len();
        }
        self.word_bytes += word.len();
        self.heap.push(HeapEntry {
            occurrences: Reverse(count.occurrences),
            word: word.into(),
            documents: count.documents,
        });
    }

    /// The entry that a new word must outrank, or `None` until the heap holds `k` entries.
    pub fn get_worst(&self) -> Option<(&[u8], Count)> {
        let worst = self.heap.peek().filter(|_| self.heap.len() == self.k)?;
        Some((&worst.word, worst.get_count()))
    }

    /// The bytes allocated for the heap and its words.
    pub fn get_memory_bytes(&self) -> usize {
        let heap_bytes = self.heap.capacity() * size_of::<HeapEntry>();
        heap_bytes + self.heap.len() * ALLOCATION_OVERHEAD + self.word_bytes
    }

    /// The entries by descending count, with ties in byte order.
    pub fn into_sorted(self) -> Vec<(String, Count)> {
        let to_pair = |entry: HeapEntry| {
            let count = entry.get_count();
            (String::from_utf8_lossy_owned(entry.word.into()), count)
        };
        self.heap.into_sorted_vec().into_iter().map(to_pair).collect()
    }
}

/// Whether `left` precedes `right` in the result.
#[inline]
pub fn outranks(left: (&[u8], Count), right: (&[u8], Count)) -> bool {
    (Reverse(left.1.occurrences), left.0) < (Reverse(right.1.occurrences), right.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_k_words_are_kept_with_ties_in_byte_order() {
        let mut top = TopK::new(2);
        top.offer(b"c", 5.into());
        assert_eq!(top.get_worst(), None);
        top.offer(&[b'z'; 1000], 1.into());
        assert!(top.get_memory_bytes() > 1000);
        top.offer(b"d", 5.into());
        top.offer(b"b", 5.into());
        top.offer(b"a", 4.into());
        assert!(top.get_memory_bytes() < 1000);
        assert_eq!(top.get_worst(), Some((&b"c"[..], 5.into())));
        assert_eq!(top.into_sorted(), [("b".into(), 5.into()), ("c".into(), 5.into())]);

        let mut empty = TopK::new(0);
        empty.offer(b"a", 1.into());
        assert_eq!(empty.into_sorted(), []);
    }
}
