//! Reads every row of a snapshot, or those of some prefixes.

use std::num::NonZeroUsize;
use std::sync::Arc;

use super::snapshot::{BatchIndex, Snapshot};
use crate::counts::{Count, Counts, CountsBuilder, Resources, Totals};
use crate::error::Result;
use crate::key_range::{KeyRange, get_successor};
use crate::progress::Phase;
use crate::scratch::Spool;
use crate::store::scan::Scan;
use crate::store::{KeySet, Query, Row};
use crate::table::dump::{DumpedRow, TableContent};
use crate::table::metadata::files::list_file_records;
use crate::table::metadata::key_list::read_key_lists;
use crate::table::runtime::{PARALLEL_SCANS, run_blocking, run_tasks};
use crate::table::schema::{CountType, MAX_KEY_BYTES, get_word};
use crate::table::spooled::Spooled;

/// The bytes of rows that are handed to a blocking thread at a time.
const BUFFER_BYTES: usize = 128 << 10;

/// The keys that are taken from the key lists at a time.
const KEYS_PER_LOOKUP: usize = 4096;

/// The rows to read: those whose words have one of the prefixes, in ranges for concurrent tasks.
#[derive(Clone)]
pub struct RowSelection {
    pub snapshot: Arc<Snapshot>,
    prefixes: Arc<[String]>,
    /// The number of words that a selected key has, if it is restricted.
    ngram_size: Option<NonZeroUsize>,
    /// The keys of all rows that have a count, if the snapshot's batches list them.
    listed_keys: Option<Counts>,
}

impl RowSelection {
    /// Also returns the ranges in key order. `samples` divide the table, if they were taken.
    pub async fn new(
        snapshot: Arc<Snapshot>,
        typed_prefix: &str,
        ngram_size: Option<NonZeroUsize>,
        samples: Option<&[Vec<u8>]>,
        resources: &Resources,
    ) -> Result<(Self, Vec<KeyRange>)> {
        let client = &snapshot.client;
        client.progress().begin_phase(Phase::Scanning, None);
        let prefixes = normalize_prefix(&snapshot, typed_prefix)?;
        let listed_keys = match snapshot.get_key_lists() {
            Some(lists) => {
                read_key_lists(client, &lists, CountsBuilder::new(resources, false)?).await?
            }
            None => None,
        };
        let samples = match (&listed_keys, samples) {
            (Some(keys), _) => {
                keys.split_into_ranges(PARALLEL_SCANS).into_iter().map(|it| it.start).collect()
            }
            (None, Some(samples)) => samples.into(),
            (None, None) => client.sample_keys().await?,
        };
        // Only the start of a long word is in its key.
        let truncate =
            |prefix: &String| prefix[..prefix.floor_char_boundary(MAX_KEY_BYTES / 2)].to_owned();
        let key_prefixes = remove_covered(prefixes.iter().map(truncate).collect());
        let divide = |prefix: &String| {
            KeyRange::with_prefix(prefix)
                .split_by_samples(samples.iter().map(Vec::as_slice), 2 * PARALLEL_SCANS)
        };
        let ranges = key_prefixes.iter().flat_map(divide).collect();
        Ok((Self { snapshot, prefixes: prefixes.into(), ngram_size, listed_keys }, ranges))
    }

    /// `None` if `row` is not selected, or has no count.
    pub fn select_row(&self, row: Row) -> Result<Option<(Row, Count)>> {
        let row = self.snapshot.filter_stale_cells(row)?;
        if !self.is_selected(get_word(&row)) {
            return Ok(None);
        }
        Ok(self.snapshot.get_count(&row)?.map(|count| (row, count)))
    }

    fn is_selected(&self, key: &[u8]) -> bool {
        let count_words = || key.split(|&byte| byte == b' ').count();
        self.prefixes.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
            && self.ngram_size.is_none_or(|size| count_words() == size.get())
    }

    /// Folds the selected rows of `range` into `state`, off the runtime's threads.
    pub async fn fold_rows<S: Send + 'static>(
        self,
        range: KeyRange,
        mut state: S,
        visit: fn(&mut S, &Row, Count) -> Result<()>,
    ) -> Result<S> {
        let mut source = match &self.listed_keys {
            Some(keys) => RowSource::Listed {
                keys: keys.clone().into(),
                unread: Some(range),
                rows: Default::default(),
            },
            None => {
                let query = Query::new(KeySet::Range(range), self.snapshot.select_columns());
                RowSource::Scanned(self.snapshot.client.scan(query).into())
            }
        };
        let mut has_more = true;
        while has_more {
            let (mut buffer, mut byte_count) = (Vec::new(), 0);
            while has_more && byte_count < BUFFER_BYTES {
                let row = source.next_row(&self.snapshot).await?;
                has_more = row.is_some();
                if let Some((row, count)) =
                    row.map(|row| self.select_row(row)).transpose()?.flatten()
                {
                    byte_count += get_word(&row).len() + row.cells.len() * size_of::<Row>();
                    buffer.push((row, count));
                }
            }
            self.snapshot.client.progress().advance(buffer.len() as u64);
            state = run_blocking(move || {
                buffer.iter().try_for_each(|(row, count)| visit(&mut state, row, *count))?;
                Ok(state)
            })
            .await?;
        }
        Ok(state)
    }
}

enum RowSource {
    Scanned(Box<Scan>),
    Listed { keys: Box<Counts>, unread: Option<KeyRange>, rows: std::vec::IntoIter<Row> },
}

impl RowSource {
    async fn next_row(&mut self, snapshot: &Snapshot) -> Result<Option<Row>> {
        let (keys, unread, rows) = match self {
            Self::Scanned(scan) => return scan.next().await,
            Self::Listed { keys, unread, rows } => (keys, unread, rows),
        };
        while rows.len() == 0
            && let Some(range) = unread.take()
        {
            let (keys, end) = (keys.clone(), range.end.clone());
            let next_keys = run_blocking(move || read_keys(&keys, &range)).await?;
            if let Some(last) = next_keys.get(KEYS_PER_LOOKUP - 1) {
                *unread = Some(KeyRange { start: get_successor(last), end });
            }
            *rows = snapshot
                .client
                .fetch_rows(&next_keys, &snapshot.select_columns())
                .await?
                .into_iter();
        }
        Ok(rows.next())
    }
}

fn read_keys(keys: &Counts, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
    let mut cursor = keys.cursor_in(range)?;
    let mut next_keys = Vec::new();
    while next_keys.len() < KEYS_PER_LOOKUP
        && let Some((key, _)) = cursor.next_entry()?
    {
        next_keys.push(key.into());
    }
    Ok(next_keys)
}

/// `typed`, and its forms under the table's word options. A table may hold older spellings.
fn normalize_prefix(snapshot: &Snapshot, typed: &str) -> Result<Vec<String>> {
    let mut prefixes = vec![typed.to_owned()];
    if !typed.is_empty() {
        prefixes.extend(snapshot.make_normalizer()?.normalize_prefix(typed));
    }
    Ok(remove_covered(prefixes))
}

/// Sorts `prefixes`, and drops each that starts with another.
fn remove_covered(mut prefixes: Vec<String>) -> Vec<String> {
    prefixes.sort_unstable();
    prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter.as_str()));
    prefixes
}

pub async fn export_counts(
    selection: RowSelection,
    ranges: Vec<KeyRange>,
    with_word_lists: bool,
    resources: &Resources,
) -> Result<Counts> {
    let snapshot = &selection.snapshot;
    let builder = match &selection.listed_keys {
        Some(keys) => CountsBuilder::with_budget(keys.budget(), snapshot.has_documents()),
        None => CountsBuilder::new(resources, snapshot.has_documents())?,
    };
    let export_range = |range| {
        let (selection, part) = (selection.clone(), builder.create_part_writer());
        async move {
            let part = selection
                .fold_rows(range, part, |part, row, count| part.push(get_word(row), count))
                .await?;
            run_blocking(move || part.finish()).await
        }
    };
    run_tasks(PARALLEL_SCANS, ranges.into_iter().map(export_range).collect()).await?;
    let provenance = snapshot.read_provenance(with_word_lists).await?;
    run_blocking(move || builder.finish(provenance)).await
}

/// The selected rows with their counts of the `batches`, in key order, and the rows' totals.
pub async fn export_rows(
    selection: RowSelection,
    ranges: Vec<KeyRange>,
    batches: BatchIndex,
    spool: &Arc<Spool>,
) -> Result<(Spooled<DumpedRow>, Totals)> {
    struct RangeState {
        snapshot: Arc<Snapshot>,
        batches: Arc<BatchIndex>,
        rows: Spooled<DumpedRow>,
        totals: Totals,
    }
    let push_row = |state: &mut RangeState, row: &Row, total: Count| {
        let word = String::from_utf8_lossy(get_word(row)).into();
        let batch_counts = state.snapshot.get_batch_counts(row, &state.batches)?;
        state.totals.add(total.occurrences);
        state.rows.push(&DumpedRow { word, total, batch_counts })
    };
    let batches = Arc::new(batches);
    let export_range = |range| {
        let (snapshot, batches) = (selection.snapshot.clone(), batches.clone());
        let state =
            RangeState { snapshot, batches, rows: Spooled::new(spool), totals: Totals::default() };
        selection.clone().fold_rows(range, state, push_row)
    };
    let parts = run_tasks(PARALLEL_SCANS, ranges.into_iter().map(export_range).collect()).await?;
    let totals = parts.iter().map(|part| part.totals).sum();
    let mut rows = Spooled::new(spool);
    parts.into_iter().try_for_each(|part| rows.append(part.rows))?;
    Ok((rows, totals))
}

/// Everything that a dump holds.
pub async fn export_content(
    selection: RowSelection,
    ranges: Vec<KeyRange>,
    spool: &Arc<Spool>,
) -> Result<TableContent> {
    let snapshot = selection.snapshot.clone();
    let Snapshot { client, manifest, .. } = &*snapshot;
    let unfolded = snapshot.list_batches().await?;
    let mut batches = snapshot.catalog().list_batches("", true).await?;
    batches.extend(unfolded.values().cloned());
    batches.sort_by_key(|batch| batch.number);
    let provenance = snapshot.read_provenance(true).await?;
    let files = list_file_records(client, manifest, spool).await?;
    let (rows, totals) = export_rows(selection, ranges, unfolded, spool).await?;
    let count_type: Option<CountType> = match manifest.count_type() {
        None => client.sample_count_type("").await?,
        recorded => recorded,
    };
    Ok(TableContent { provenance, totals, count_type, batches, files, rows })
}
