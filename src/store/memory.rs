//! An in-memory store for tests. `conformance` checks that it behaves as the real ones do.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    Cell, CellMutation, CompareAndSwap, KeySet, Query, Row, RowOutcome, RowStream, Schema, Store,
    StoreCapabilities, Timestamp,
};
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::net::permit::WritePermit;
use crate::net::retry::{RpcErrorKind, RpcResult};
use crate::parallel::lock;

/// Clones share one table.
#[derive(Clone)]
pub struct MemoryStore {
    table: Arc<Mutex<MemoryTable>>,
    /// Deletes behave as in HBase if true, and as in Bigtable if false.
    has_tombstones: bool,
    start_time: Instant,
    permit: Option<WritePermit>,
    scan_time_per_row: Duration,
}

#[derive(Default)]
struct MemoryTable {
    exists: bool,
    rows: BTreeMap<Vec<u8>, BTreeMap<Vec<u8>, Column>>,
    last_swap_timestamp: Timestamp,
}

#[derive(Default)]
struct Column {
    versions: BTreeMap<Timestamp, Vec<u8>>,
    tombstone: Option<Timestamp>,
}

impl MemoryStore {
    pub fn new(has_tombstones: bool) -> Self {
        Self {
            table: Arc::default(),
            has_tombstones,
            start_time: Instant::now(),
            permit: None,
            scan_time_per_row: Duration::ZERO,
        }
    }

    /// Makes a read take `scan_time_per_row` for each row that it scans, returned or not.
    pub fn with_scan_time_per_row(self, scan_time_per_row: Duration) -> Self {
        Self { scan_time_per_row, ..self }
    }

    /// Returns the newest cell of every column.
    pub fn rows(&self) -> Vec<Row> {
        self.copy_rows(&KeySet::Range(KeyRange::default()))
    }

    fn copy_rows(&self, keys: &KeySet) -> Vec<Row> {
        let table = lock(&self.table);
        let rows =
            table.rows.iter().filter(|(key, _)| contains_key(keys, key)).map(|(key, columns)| {
                let cells = columns.iter().filter_map(|(name, column)| {
                    let (&timestamp, value) = column.versions.last_key_value()?;
                    Some(Cell { column: name.clone(), timestamp, value: value.clone() })
                });
                Row { key: key.clone(), cells: cells.collect() }
            });
        rows.filter(|row| !row.cells.is_empty()).collect()
    }

    pub fn apply(&self, mutation: &CellMutation, timestamp: Timestamp) {
        let mut table = lock(&self.table);
        let column = table.get_column_mut(mutation.key, mutation.column);
        let latest = mutation.replaces.unwrap_or(timestamp).max(timestamp);
        match (mutation.value, self.has_tombstones) {
            (Some(_), true) if column.tombstone >= Some(latest) => {}
            (Some(value), true) => drop(column.versions.insert(latest, value.into())),
            (None, true) => {
                column.tombstone = column.tombstone.max(Some(timestamp));
                column.versions.retain(|&version, _| version > timestamp);
            }
            (value, false) => {
                if mutation.replaces.is_some() {
                    column.versions.retain(|&version, _| version > latest);
                }
                column.versions.extend(value.map(|value| (timestamp, value.into())));
            }
        }
    }
}

impl MemoryTable {
    fn get_column_mut(&mut self, key: &[u8], column: &[u8]) -> &mut Column {
        self.rows.entry(key.into()).or_default().entry(column.into()).or_default()
    }
}

fn contains_key(keys: &KeySet, key: &Vec<u8>) -> bool {
    match keys {
        KeySet::Range(range) => range.contains(key),
        KeySet::Listed(keys) => keys.contains(key),
    }
}

fn filter_row(mut row: Row, query: &Query) -> Option<Row> {
    let is_match = query.min_value.is_none_or(|filter| filter.matches_row(&row));
    let mut selected_columns = Vec::new();
    for selector in &query.columns {
        let cells = row.cells.iter().filter(|cell| selector.contains(&cell.column));
        let max_cells = if selector.first_only { 1 } else { usize::MAX };
        selected_columns.extend(cells.take(max_cells).map(|cell| cell.column.clone()));
    }
    row.cells.retain(|cell| selected_columns.contains(&cell.column));
    (is_match && !row.cells.is_empty()).then_some(row)
}

impl fmt::Display for MemoryStore {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table in memory")
    }
}

#[async_trait]
impl Store for MemoryStore {
    /// The limits are small, so that a few rows take several requests.
    fn capabilities(&self) -> StoreCapabilities {
        StoreCapabilities {
            rows_per_write: 2,
            rows_per_delete: 2,
            requests_in_flight: 2,
            key_bytes_per_read: 32,
            rows_scanned_per_lookup: 2,
            connect_timeout: Duration::from_secs(60),
            has_tombstones: self.has_tombstones,
        }
    }

    fn get_unreachable_hint(&self) -> String {
        String::new()
    }

    fn with_write_permit(&self, permit: &WritePermit) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self { permit: Some(permit.clone()), ..self.clone() }))
    }

    async fn fetch_schema(&self) -> RpcResult<Schema> {
        let exists = lock(&self.table).exists;
        Ok(if exists { Schema::Ready { max_age: None } } else { Schema::NoTable })
    }

    async fn create(&self, _: Schema, _: &[Vec<u8>]) -> RpcResult<bool> {
        Ok(!std::mem::replace(&mut lock(&self.table).exists, true))
    }

    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        Ok(self.rows().into_iter().skip(4).step_by(5).map(|row| row.key).collect())
    }

    async fn read(&self, query: &Query) -> RpcResult<RowStream> {
        let rows = self.copy_rows(&query.keys);
        let results: Vec<_> = rows.into_iter().map(|row| filter_row(row, query)).collect();
        let limit = query.limit.unwrap_or(usize::MAX);
        let delay = self.scan_time_per_row;
        if delay.is_zero() {
            let rows = results.into_iter().flatten().take(limit).collect();
            return Ok(stream::iter([Ok(rows)]).boxed());
        }
        let rows = stream::iter(results).filter_map(move |result| async move {
            tokio::time::sleep(delay).await;
            result.map(|row| Ok(vec![row]))
        });
        Ok(rows.take(limit).boxed())
    }

    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        if self.permit.as_ref().is_some_and(|permit| permit.check().is_err()) {
            return Err(RpcErrorKind::Unreachable.with_message("the write permit has expired"));
        }
        rows.iter().copied().flatten().for_each(|mutation| self.apply(mutation, timestamp));
        Ok(vec![Ok(()); rows.len()])
    }

    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        let mut table = lock(&self.table);
        let now =
            (self.start_time.elapsed().as_millis() as Timestamp).max(table.last_swap_timestamp + 1);
        table.last_swap_timestamp = now;
        let versions = &mut table.get_column_mut(swap.key, swap.column).versions;
        let matches = versions.values().next_back().map(Vec::as_slice) == swap.expected;
        if matches {
            *versions = swap.new.map(|value| (now, value.into())).into_iter().collect();
        }
        Ok(matches)
    }
}
