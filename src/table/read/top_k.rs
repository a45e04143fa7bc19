//! Finds the most frequent words, while the server filters out those that cannot rank.
//!
//! Each range is read in pages. The top words so far set the minimum count of the next page, so one
//! pass over the table returns few rows and misses none that ranks.

use std::sync::{Arc, Mutex};

use super::export::RowSelection;
use super::results::WordEntry;
use crate::counts::TopK;
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::parallel::lock;
use crate::store::{KeySet, MinValueFilter, Query};
use crate::table::runtime::{PARALLEL_SCANS, run_tasks};
use crate::table::schema::{MAX_KEY_BYTES, OCCURRENCES, get_word};

/// Pages double from this size, so that counts that rise with the keys need few requests.
const FIRST_PAGE_ROWS: usize = 128;

type SharedTopK = Arc<Mutex<TopK>>;

pub async fn find_top_words(
    selection: RowSelection,
    ranges: Vec<KeyRange>,
    k: usize,
) -> Result<Vec<WordEntry>> {
    if k == 0 {
        return Ok(Vec::new());
    }
    let top = Arc::new(Mutex::new(TopK::new(k)));
    let search = |range| search_range(selection.clone(), range, top.clone());
    run_tasks(PARALLEL_SCANS, ranges.into_iter().map(search).collect()).await?;

    let has_documents = selection.snapshot.has_documents();
    let words = std::mem::replace(&mut *lock(&top), TopK::new(0)).into_sorted();
    Ok(words
        .into_iter()
        .map(|(word, count)| WordEntry { word, count: Some(count), has_documents })
        .collect())
}

async fn search_range(selection: RowSelection, range: KeyRange, top: SharedTopK) -> Result<()> {
    let snapshot = selection.snapshot.clone();
    if !snapshot.reads_totals() {
        // No server can filter on a sum of cells.
        let offer = |top: &mut SharedTopK, row: &_, count| {
            lock(top).offer(get_word(row), count);
            Ok(())
        };
        return selection.fold_rows(range, top, offer).await.map(drop);
    }
    let mut unread = Some(range);
    let mut page_rows = FIRST_PAGE_ROWS;
    while let Some(range) = unread {
        let min_count = get_min_count(&lock(&top), &range.start);
        let mut query =
            Query::new(KeySet::Range(range), snapshot.select_columns()).with_limit(page_rows);
        query.min_value =
            min_count.map(|minimum| MinValueFilter { column: OCCURRENCES.total, minimum });
        let mut scan = snapshot.client.scan(query);
        while let Some(row) = scan.next().await? {
            if let Some((row, count)) = selection.select_row(row)? {
                lock(&top).offer(get_word(&row), count);
            }
        }
        unread = scan.get_remaining_range().cloned();
        page_rows = page_rows.saturating_mul(2);
    }
    Ok(())
}

/// The count that a row at or after `key` needs in order to rank, once `top` is full.
fn get_min_count(top: &TopK, key: &[u8]) -> Option<u64> {
    let (worst_word, worst_count) = top.get_worst()?;
    // Keys are in the order of their words, except among long words with a common prefix.
    let loses_ties = key > worst_word && worst_word.len() < MAX_KEY_BYTES / 2;
    Some(worst_count.occurrences + u64::from(loses_ties))
}
