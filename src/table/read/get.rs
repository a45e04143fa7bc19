//! Looks up given words.

use std::collections::HashMap;

use super::results::{BatchCounts, WordEntry};
use super::snapshot::{BatchIndex, Snapshot};
use crate::counts::Count;
use crate::error::Result;
use crate::store::Row;
use crate::table::runtime::{PARALLEL_SCANS, run_tasks};
use crate::table::schema::make_row_key;
use crate::words::Tokenizer;

const KEYS_PER_TASK: usize = 2048;

/// Looks up any number of lists of words in one snapshot.
pub struct WordLookup<'a> {
    snapshot: &'a Snapshot,
    normalizer: Tokenizer,
}

/// The rows of some words, under each of their spellings.
pub struct FetchedWords<'a> {
    snapshot: &'a Snapshot,
    /// Each word as it was typed, and normalized if that differs.
    spellings: Vec<(String, Option<String>)>,
    rows_by_key: HashMap<Vec<u8>, Row>,
}

impl<'a> WordLookup<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Result<Self> {
        Ok(Self { snapshot, normalizer: snapshot.make_normalizer()? })
    }

    pub async fn fetch_words(&self, words: Vec<String>) -> Result<FetchedWords<'a>> {
        let add_spelling = |typed: String| {
            let normalized = self.normalizer.normalize_key(&typed).filter(|key| *key != typed);
            (typed, normalized)
        };
        let spellings: Vec<_> = words.into_iter().map(add_spelling).collect();
        let words =
            spellings.iter().flat_map(|(typed, normalized)| [Some(typed), normalized.as_ref()]);
        let mut keys: Vec<_> = words.flatten().map(|word| make_row_key(word.as_bytes())).collect();
        keys.retain(|key| !key.is_empty());
        keys.sort_unstable();
        keys.dedup();

        let snapshot = self.snapshot;
        let columns = snapshot.select_columns();
        let fetch = |keys: &[Vec<u8>]| {
            let (client, keys, columns) = (snapshot.client.clone(), keys.to_vec(), columns.clone());
            async move { client.fetch_rows(&keys, &columns).await }
        };
        let parts =
            run_tasks(PARALLEL_SCANS, keys.chunks(KEYS_PER_TASK).map(fetch).collect()).await?;
        let mut rows_by_key = HashMap::new();
        for row in parts.into_iter().flatten() {
            rows_by_key.insert(row.key.clone(), snapshot.filter_stale_cells(row)?);
        }
        Ok(FetchedWords { snapshot, spellings, rows_by_key })
    }
}

impl FetchedWords<'_> {
    pub fn get_entries(&self) -> impl Iterator<Item = Result<WordEntry>> {
        self.spellings.iter().map(|spellings| Ok(self.find_entry(spellings)?.0))
    }

    /// With a count for each of the `batches`, even if it is zero.
    pub fn get_batch_counts(
        &self,
        batches: &BatchIndex,
    ) -> impl Iterator<Item = Result<BatchCounts>> {
        let mut in_order: Vec<_> = batches.values().collect();
        in_order.sort_by_key(|batch| batch.number);
        self.spellings.iter().map(move |spellings| {
            let (total, row) = self.find_entry(spellings)?;
            let stored = row.map(|row| self.snapshot.get_batch_counts(row, batches)).transpose()?;
            let mut stored = stored.into_iter().flatten().peekable();
            let counts = in_order.iter().map(|batch| {
                let count = stored.next_if(|&(number, _)| number == batch.number);
                (batch.name.clone(), count.map_or(Count::default(), |(_, count)| count))
            });
            Ok(BatchCounts::new(total, counts))
        })
    }

    fn find_entry(
        &self,
        (typed, normalized): &(String, Option<String>),
    ) -> Result<(WordEntry, Option<&Row>)> {
        let has_documents = self.snapshot.has_documents();
        for word in [Some(typed), normalized.as_ref()].into_iter().flatten() {
            if let Some(row) = self.rows_by_key.get(&make_row_key(word.as_bytes()))
                && let count @ Some(_) = self.snapshot.get_count(row)?
            {
                return Ok((WordEntry { word: word.clone(), count, has_documents }, Some(row)));
            }
        }
        Ok((WordEntry { word: typed.clone(), count: None, has_documents }, None))
    }
}
