//! The result of counting.

use std::fmt;
use std::sync::Arc;

use super::budget::Budget;
use super::count::{Count, Provenance, Totals};
use super::cursor::Cursor;
use super::join;
use super::run_set::SortedRuns;
use crate::error::{Error, Result};
use crate::input::InputStats;
use crate::key_range::KeyRange;
use crate::scratch::Spool;
use crate::words::padded::Padded;
use crate::{group, parallel};

/// Words and their counts, in byte order. They can be read any number of times, and clones share
/// their memory and temporary files.
///
/// If they [are grouped](Self::is_grouped), each word has its group's name and a TAB before it, as
/// in TSV output, and [`groups`](Self::groups) gives the counts of each group apart.
///
/// Every method that reads them fails if a temporary file cannot be read back, or if a sum does
/// not fit in 64 bits.
#[derive(Clone)]
pub struct Counts {
    runs: SortedRuns,
    budget: Budget,
    provenance: Provenance,
    input: Arc<InputStats>,
}

impl Counts {
    pub(super) fn new(runs: SortedRuns, budget: Budget, provenance: Provenance) -> Self {
        Self { runs, budget, provenance, input: Arc::default() }
    }

    /// How these counts were made.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// Whether each word has a count of the documents that hold it.
    pub fn has_documents(&self) -> bool {
        self.provenance.documents.is_some()
    }

    /// Whether the values of a column, JSON path or partition key were counted apart.
    pub fn is_grouped(&self) -> bool {
        self.provenance.group_by.is_some()
    }

    /// Statistics of the inputs from which these counts were made.
    pub fn input(&self) -> &InputStats {
        &self.input
    }

    /// The sum of the counts, and the number of distinct words. A word counts once in each group.
    pub fn totals(&self) -> Result<Totals> {
        let parts = self.map_ranges(|range| {
            let mut totals = Totals::default();
            self.for_each_in(range, |_, count| {
                totals.add(count.occurrences);
                Ok(())
            })?;
            Ok(totals)
        })?;
        Ok(parts.into_iter().sum())
    }

    /// The count of one word, spelled as it was counted.
    ///
    /// # Errors
    /// [`Error::Setting`] if the counts are grouped, and `word` does not start with a group name.
    pub fn get(&self, word: &str) -> Result<Option<Count>> {
        if self.is_grouped() && !word.as_bytes().contains(&group::SEPARATOR) {
            let problem = "needs a group name and a TAB before it, as the counts are grouped; \
                           or call Counts::groups";
            return Err(Error::setting("word", problem));
        }
        let mut cursor = self.cursor_in(&KeyRange::from_key(word.as_bytes()))?;
        Ok(cursor.next_entry()?.map(|(_, count)| count))
    }

    /// Iterates over the words and their counts. It ends after an error.
    pub fn iter(&self) -> impl Iterator<Item = Result<(String, Count)>> {
        let mut state = Some(self.cursor());
        std::iter::from_fn(move || {
            let mut cursor = match state.take()? {
                Ok(cursor) => cursor,
                Err(error) => return Some(Err(error)),
            };
            let entry = cursor.next_entry().transpose()?;
            let entry = entry.map(|(word, count)| (String::from_utf8_lossy(word).into(), count));
            state = entry.is_ok().then_some(Ok(cursor));
            Some(entry)
        })
    }

    /// Reads the counts from the first word, without allocating for each.
    pub fn cursor(&self) -> Result<Cursor<'_>> {
        self.cursor_in(&KeyRange::default())
    }

    /// Calls `visitor`, in byte order, with every word whose count differs in `other`: the word,
    /// its count in `self` and its count in `other`. Documents are compared if both sides have
    /// them.
    ///
    /// # Errors
    /// [`Error::Setting`] if only one side is grouped.
    pub fn compare(
        &self,
        other: &Self,
        mut visitor: impl FnMut(&[u8], Option<Count>, Option<Count>) -> Result<()>,
    ) -> Result<()> {
        if self.is_grouped() != other.is_grouped() {
            let problem = "must be set for both or neither of the counts that are compared";
            return Err(Error::setting("group_by", problem));
        }
        let with_documents = self.has_documents() && other.has_documents();
        let to_compared_count = |(_, count): (&[u8], Count)| {
            if with_documents { count } else { count.occurrences.into() }
        };
        let mut left_cursor = self.cursor()?;
        let mut right_cursor = other.cursor()?;
        let mut left = left_cursor.next_entry()?;
        let mut right = right_cursor.next_entry()?;
        while let Some(side) = join::step(left.map(get_word), right.map(get_word)) {
            let left_entry = left.filter(|_| side.has_left());
            let right_entry = right.filter(|_| side.has_right());
            if left_entry.map(to_compared_count) != right_entry.map(to_compared_count)
                && let Some((word, _)) = left_entry.or(right_entry)
            {
                visitor(
                    word,
                    left_entry.map(to_compared_count),
                    right_entry.map(to_compared_count),
                )?;
            }
            if side.has_left() {
                left = left_cursor.next_entry()?;
            }
            if side.has_right() {
                right = right_cursor.next_entry()?;
            }
        }
        Ok(())
    }

    pub(crate) fn cursor_in(&self, range: &KeyRange) -> Result<Cursor<'_>> {
        self.runs.cursor(range, self.provenance.min_count)
    }

    #[inline]
    pub(crate) fn for_each_in(
        &self,
        range: &KeyRange,
        visitor: impl FnMut(Padded, Count) -> Result<()>,
    ) -> Result<()> {
        self.cursor_in(range)?.for_each(visitor)
    }

    /// At most `parts` ranges of about equal size that cover all keys.
    pub(crate) fn split_into_ranges(&self, parts: usize) -> Vec<KeyRange> {
        self.runs.ranges(parts)
    }

    /// Calls `mapper` in parallel with ranges that cover all keys, and returns the results in key
    /// order.
    pub(crate) fn map_ranges<T: Send>(
        &self,
        mapper: impl Fn(&KeyRange) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_indexed_ranges(|_, range| mapper(range))
    }

    /// As `map_ranges`, with the index of each range.
    pub(crate) fn map_indexed_ranges<T: Send>(
        &self,
        mapper: impl Fn(usize, &KeyRange) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // Half of the memory is left for `mapper`.
        let max_cursors = self.get_spare_memory() / 2 / self.get_cursor_memory();
        parallel::map(
            max_cursors.clamp(1, self.budget.threads),
            &self.runs.split_for_threads(),
            mapper,
        )
    }

    /// An upper bound on the bytes that one [`Cursor`] holds. It is never zero.
    pub(crate) fn get_cursor_memory(&self) -> usize {
        self.runs.get_cursor_memory()
    }

    /// Adds the counts of `other` to these. The provenance is unchanged.
    pub(crate) fn include(&mut self, other: Self) {
        self.runs.include(other.runs);
    }

    pub(crate) fn with_min_count(mut self, min_count: u64) -> Self {
        self.provenance.min_count = min_count;
        self
    }

    /// Records the input statistics, and the number of documents if they are counted.
    pub(crate) fn with_input(mut self, input: InputStats) -> Self {
        if self.has_documents() {
            self.provenance.documents = Some(input.documents.unwrap_or(0));
        }
        self.input = Arc::new(input);
        self
    }

    /// Storage for more data within the same budget.
    pub(crate) fn create_spool(&self) -> Spool {
        Spool::new(&self.budget.scratch)
    }

    /// The bytes that the hash tables have freed.
    pub(crate) fn get_spare_memory(&self) -> usize {
        self.budget.threads * self.budget.aggregator_bytes
    }

    pub(crate) fn get_spare_memory_per_thread(&self) -> usize {
        self.budget.aggregator_bytes
    }

    #[cfg(test)]
    pub(crate) fn get_run_count(&self) -> usize {
        self.runs.len()
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }
}

fn get_word((word, _): (&[u8], Count)) -> &[u8] {
    word
}

/// The words are omitted, as reading them could be slow or fail.
impl fmt::Debug for Counts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Counts")
            .field("provenance", &self.provenance)
            .field("runs", &self.runs.len())
            .finish_non_exhaustive()
    }
}
