//! Fetches rows by key: as a key list, or with a scan where the keys are dense.

use std::sync::Arc;

use super::scan::Scan;
use crate::error::Result;
use crate::key_range::{KeyRange, get_successor};
use crate::net::retry::RetryPolicy;
use crate::store::{ColumnSelector, KeySet, Query, Row, Store};

/// A scan of this many keys estimates the number of other rows between the keys.
const SAMPLE_KEYS: usize = 32;

/// For fewer keys, the estimate would cost more than a scan could save.
const MIN_SCANNED_KEYS: usize = 16 * SAMPLE_KEYS;

/// Returns the rows that exist at `keys`, in order. The keys must be sorted and distinct.
pub async fn fetch_rows(
    store: &Arc<dyn Store>,
    retry: &RetryPolicy,
    keys: &[Vec<u8>],
    columns: &[ColumnSelector],
) -> Result<Vec<Row>> {
    let mut lookup = KeyLookup { store, retry, columns, keys, rows: Vec::new() };
    if keys.len() >= MIN_SCANNED_KEYS && lookup.scan_keys(SAMPLE_KEYS).await? {
        lookup.scan_keys(lookup.keys.len()).await?;
    }
    let query = Query::new(KeySet::Listed(lookup.keys.into()), columns.into());
    lookup.rows.extend(Scan::new(store, retry, query).collect().await?);
    Ok(lookup.rows)
}

struct KeyLookup<'a> {
    store: &'a Arc<dyn Store>,
    retry: &'a RetryPolicy,
    columns: &'a [ColumnSelector],
    /// The keys that are not yet fetched.
    keys: &'a [Vec<u8>],
    rows: Vec<Row>,
}

impl KeyLookup<'_> {
    /// Scans the range of the next `key_count` keys, and returns whether it reached the last. It
    /// stops once it has cost as much as their lookup, so a wrong estimate at most doubles the cost.
    async fn scan_keys(&mut self, key_count: usize) -> Result<bool> {
        let keys = &self.keys[..key_count];
        let range =
            KeyRange { start: keys[0].clone(), end: Some(get_successor(&keys[key_count - 1])) };
        let max_rows = key_count * self.store.capabilities().rows_scanned_per_lookup;
        let query = Query::new(KeySet::Range(range), self.columns.into()).with_limit(max_rows);
        let mut scan = Scan::new(self.store, self.retry, query);
        while let Some(row) = scan.next().await? {
            if keys.binary_search(&row.key).is_ok() {
                self.rows.push(row);
            }
        }
        let resolved_count = match scan.get_remaining_range() {
            Some(range) => keys.partition_point(|key| *key < range.start),
            None => key_count,
        };
        self.keys = &self.keys[resolved_count..];
        Ok(resolved_count == key_count)
    }
}

#[cfg(all(test, feature = "bigtable", feature = "hbase"))]
mod tests {
    use std::time::{Duration, Instant};

    use futures::{StreamExt, stream};

    use super::*;
    use crate::progress::Progress;
    use crate::store::conformance::{open_emulator, open_hbase};
    use crate::store::{CellMutation, Schema};

    const ROW_COUNT: usize = 200_000;

    #[derive(Clone, Copy, Debug)]
    enum Strategy {
        KeyList,
        RangeScan,
        Adaptive,
    }

    async fn count_rows(store: Arc<dyn Store>, keys: Vec<Vec<u8>>, strategy: Strategy) -> usize {
        let retry = RetryPolicy::new(Duration::from_secs(120), &Progress::default());
        let columns = vec![ColumnSelector::only(b"count")];
        let scan = |keys| Scan::new(&store, &retry, Query::new(keys, columns.clone())).collect();
        let range =
            KeyRange { start: keys[0].clone(), end: keys.last().map(|key| get_successor(key)) };
        let rows = match strategy {
            Strategy::KeyList => scan(KeySet::Listed(keys.clone())).await,
            Strategy::RangeScan => scan(KeySet::Range(range)).await,
            Strategy::Adaptive => fetch_rows(&store, &retry, &keys, &columns).await,
        };
        rows.unwrap().iter().filter(|row| keys.binary_search(&row.key).is_ok()).count()
    }

    async fn measure_lookup(
        store: &Arc<dyn Store>,
        keys: &[Vec<u8>],
        strategy: Strategy,
    ) -> Duration {
        let start_time = Instant::now();
        let spawn = |keys: &[_]| tokio::spawn(count_rows(store.clone(), keys.into(), strategy));
        let tasks = stream::iter(keys.chunks(8192)).map(spawn).buffered(8);
        let row_counts: Vec<_> = tasks.map(Result::unwrap).collect().await;
        assert_eq!(row_counts.iter().sum::<usize>(), keys.len());
        start_time.elapsed()
    }

    async fn load_rows(store: &dyn Store, keys: &[Vec<u8>]) {
        assert!(store.create(Schema::NoTable, &[]).await.unwrap());
        for keys in keys.chunks(store.capabilities().rows_per_write) {
            let value = Some(&[0, 0, 0, 1][..]);
            let mutations: Vec<_> = keys
                .iter()
                .map(|key| CellMutation { key, column: b"count", value, replaces: None })
                .collect();
            let rows: Vec<_> = mutations.chunks(1).collect();
            assert!(store.write(&rows, 1000).await.unwrap().iter().all(Result::is_ok));
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "a measurement for docs/performance.md; needs scripts/hbase"]
    async fn measure_lookup_strategies() {
        let all_keys: Vec<Vec<u8>> =
            (0..ROW_COUNT).map(|index| format!("w{index:07}").into()).collect();
        let stores: [Arc<dyn Store>; 2] =
            [Arc::new(open_emulator("lookups").await), Arc::new(open_hbase("lookups"))];
        for store in stores {
            load_rows(&*store, &all_keys).await;
            println!("{store}");
            for step in [1, 2, 3, 4, 8, 128] {
                let keys: Vec<_> = all_keys.iter().step_by(step).cloned().collect();
                print!("one row in {step}:");
                for strategy in [Strategy::KeyList, Strategy::RangeScan, Strategy::Adaptive] {
                    let mut best_time = Duration::MAX;
                    for _ in 0..3 {
                        best_time = best_time.min(measure_lookup(&store, &keys, strategy).await);
                    }
                    print!(" {strategy:?} {best_time:.2?}");
                }
                println!();
            }
        }
    }
}
