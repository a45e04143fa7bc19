//! Reads grouped counts group by group, or across their groups.

use std::collections::btree_map;
use std::iter::Peekable;

use super::builder::CountsBuilder;
use super::count::{Count, Provenance};
use super::cursor::Cursor;
use super::run_set::SortedRuns;
use super::sorted_counts::Counts;
use super::sorter::Sorter;
use crate::error::Result;
use crate::group::{parse_group_name, split_key};
use crate::input::InputStats;

impl Counts {
    /// Iterates over the groups in key order: the value of each, or `None` for the null group, and
    /// its counts, which are not grouped. A group that was read but has no word has empty counts.
    /// Counts that are not grouped have no group. It ends after an error.
    ///
    /// All groups together cost one pass over the counts, and share their memory budget.
    pub fn groups(&self) -> impl Iterator<Item = Result<(Option<String>, Self)>> + Send {
        let mut state = self.is_grouped().then(|| GroupReader::new(self));
        std::iter::from_fn(move || {
            let mut reader = match state.take()? {
                Ok(reader) => reader,
                Err(error) => return Some(Err(error)),
            };
            let group = reader.read_group().transpose()?;
            state = group.is_ok().then_some(Ok(reader));
            Some(group)
        })
    }

    /// The number of distinct words. Unlike in [`totals`](Self::totals), a word that is in several
    /// groups counts once.
    pub fn count_distinct_words(&self) -> Result<u64> {
        if !self.is_grouped() {
            return Ok(self.totals()?.distinct);
        }
        let builder = CountsBuilder::with_budget(self.budget(), false);
        self.map_ranges(|range| {
            let mut sorter = Sorter::new(&builder);
            self.for_each_in(range, |key, _| sorter.push(split_key(&key).1, 1.into()))?;
            sorter.finish()
        })?;
        Ok(builder.finish(Provenance::default())?.totals()?.distinct)
    }
}

/// Copies each group into a run of its own. A view would seek in every run for every group.
struct GroupReader<'a> {
    counts: &'a Counts,
    cursor: Cursor<'a>,
    /// The first entry of the next group that has words.
    pending_entry: Option<(Vec<u8>, Count)>,
    /// The remaining groups of the input, with their numbers of documents.
    input_groups: Peekable<btree_map::Iter<'a, String, u64>>,
    /// Its runs share one temporary file.
    builder: CountsBuilder,
}

impl<'a> GroupReader<'a> {
    fn new(counts: &'a Counts) -> Result<Self> {
        let mut cursor = counts.cursor()?;
        let pending_entry = cursor.next_entry()?.map(|(key, count)| (key.to_vec(), count));
        Ok(Self {
            counts,
            cursor,
            pending_entry,
            input_groups: counts.input().groups.iter().peekable(),
            builder: CountsBuilder::sharing_budget(counts),
        })
    }

    fn read_group(&mut self) -> Result<Option<(Option<String>, Counts)>> {
        let Some(name) = self.get_next_name() else { return Ok(None) };
        let input_group = self.input_groups.next_if(|(input_name, _)| **input_name == name);
        let document_count = input_group.map_or(0, |(_, &count)| count);
        let documents = self.counts.has_documents().then_some(document_count);
        let provenance = Provenance { group_by: None, ..self.counts.provenance().clone() };
        let runs = self.copy_words(name.as_bytes())?;
        let group = Counts::new(runs, self.counts.budget().clone(), provenance)
            .with_input(InputStats { documents, ..InputStats::default() });
        Ok(Some((parse_group_name(&name), group)))
    }

    fn get_next_name(&mut self) -> Option<String> {
        let counted_name = self.pending_entry.as_ref().map(|(key, _)| split_key(key).0);
        let input_name = self.input_groups.peek().map(|(name, _)| name.as_bytes());
        let name = counted_name.into_iter().chain(input_name).min()?;
        Some(String::from_utf8_lossy(name).into())
    }

    fn copy_words(&mut self, name: &[u8]) -> Result<SortedRuns> {
        let mut runs = SortedRuns::default();
        let first_entry = self.pending_entry.take_if(|(key, _)| split_key(key).0 == name);
        let Some((first_key, first_count)) = first_entry else { return Ok(runs) };
        let (prefix, first_word) = first_key.split_at(name.len() + 1);
        let mut run = self.builder.start_run();
        run.push(first_word.into(), first_count)?;
        while let Some((key, count)) = self.cursor.next_entry()? {
            let Some(word) = key.strip_prefix(prefix) else {
                self.pending_entry = Some((key.to_vec(), count));
                break;
            };
            run.push(word.into(), count)?;
        }
        runs.push(run.finish()?);
        Ok(runs)
    }
}
