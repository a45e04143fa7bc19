//! Visits entries in the order of their keys, without moving them.
//!
//! The sort is over one `u64` per entry: the leading bits of its key, then its index. That is about
//! three times as fast as sorting the entries, and only ties need more of their keys.

use super::accumulator::Accumulator;
use super::common::Keyed;
use super::hashing::prefetch;
use crate::error::Result;

/// How many entries ahead one is prefetched.
const PREFETCH_DISTANCE: usize = 32;

/// The keys are prefixes, and entries with equal keys are merged. `order` is a work array of the
/// same length as `entries`.
#[inline]
pub fn for_each_sorted<S: Accumulator>(
    entries: &[Keyed<S>],
    order: &mut [u64],
    mut visitor: impl FnMut(Keyed<S>) -> Result<()>,
) -> Result<()> {
    let index_bits = usize::BITS - entries.len().leading_zeros();
    let sorter = IndexSorter { entries, index_mask: (1 << index_bits) - 1 };
    order.iter_mut().zip(0..).for_each(|(item, index)| *item = index);
    sorter.sort_by_bits(order, 0);
    let mut sorted_length = 0;
    let mut last: Option<Keyed<S>> = None;
    for index in 0..order.len() {
        if let Some(&ahead) = order.get(index + PREFETCH_DISTANCE) {
            prefetch(entries, sorter.get_index(ahead));
            prefetch(entries, sorter.get_index(ahead) + 1);
        }
        if index == sorted_length {
            sorted_length += sorter.sort_first_group(&mut order[index..], 0);
        }
        let entry = entries[sorter.get_index(order[index])];
        match &mut last {
            Some(last) if last.key() == entry.key() => last.value = last.value.merge(entry.value),
            _ => last.replace(entry).map_or(Ok(()), &mut visitor)?,
        }
    }
    last.map_or(Ok(()), visitor)
}

struct IndexSorter<'a, V> {
    entries: &'a [Keyed<V>],
    index_mask: u64,
}

impl<V: Copy> IndexSorter<'_, V> {
    #[inline(always)]
    fn get_index(&self, item: u64) -> usize {
        (item & self.index_mask) as usize
    }

    /// Sorts `items` by as many key bits as fit, after the first `depth` bits.
    fn sort_by_bits(&self, items: &mut [u64], depth: u32) {
        for item in items.iter_mut() {
            let key = self.entries[self.get_index(*item)].key().swap_bytes();
            let bits = (key << depth >> u64::BITS) as u64;
            *item = bits & !self.index_mask | *item & self.index_mask;
        }
        items.sort_unstable();
    }

    /// Sorts the leading `items` whose bits at `depth` are equal, and returns their number.
    #[inline(always)]
    fn sort_first_group(&self, items: &mut [u64], depth: u32) -> usize {
        let ties = |item: &&u64| (**item ^ items[0]) <= self.index_mask;
        let length = 1 + items[1..].iter().take_while(ties).count();
        let deeper = depth + self.index_mask.leading_zeros();
        if length > 1 && deeper < u128::BITS {
            self.sort_fully(&mut items[..length], deeper);
        }
        length
    }

    fn sort_fully(&self, items: &mut [u64], depth: u32) {
        self.sort_by_bits(items, depth);
        let mut sorted_length = 0;
        while sorted_length < items.len() {
            sorted_length += self.sort_first_group(&mut items[sorted_length..], depth);
        }
    }
}
