//! Reads the rows of a query in key order, and resumes after a failure.

use std::sync::Arc;

use futures::StreamExt;

use crate::error::Result;
use crate::key_range::{KeyRange, get_successor};
use crate::net::retry::{RetryPolicy, RetryableRequest, RpcError, RpcErrorKind, RpcResult};
use crate::store::{ColumnSelector, KeySet, Query, Row, RowStream, Store};

/// The bytes that a listed key adds to a request, besides its own.
const KEY_OVERHEAD: usize = 6;

pub struct Scan {
    store: Arc<dyn Store>,
    retry: RetryPolicy,
    query: Query,
    remaining_range: KeyRange,
    /// The number of rows until the query's limit.
    remaining_rows: usize,
    response: Option<OpenResponse>,
    buffered_rows: std::vec::IntoIter<Row>,
    previous_attempt_failed: bool,
    /// A server that filters a sparse range sends nothing for longer than any timeout, and a retry
    /// would start at the same key. Once that is suspected, it is asked for every row instead.
    filters_on_client: bool,
}

struct OpenResponse {
    rows: RowStream,
    /// The first listed key that did not fit in the request.
    next_key: Option<Vec<u8>>,
    /// The number of rows after which the server may end the response at the request's limit.
    rows_until_limit: usize,
}

impl Scan {
    pub fn new(store: &Arc<dyn Store>, retry: &RetryPolicy, query: Query) -> Self {
        let remaining_range = match &query.keys {
            KeySet::Range(range) => range.clone(),
            KeySet::Listed(keys) => {
                let end = keys.last().map_or(Vec::new(), |last| get_successor(last));
                KeyRange { start: Vec::new(), end: Some(end) }
            }
        };
        Self {
            store: store.clone(),
            retry: retry.clone(),
            remaining_rows: query.limit.unwrap_or(usize::MAX),
            query,
            remaining_range,
            response: None,
            buffered_rows: Default::default(),
            previous_attempt_failed: false,
            filters_on_client: false,
        }
    }

    /// Returns the next row that has cells, or `None` at the proven end of the keys or the limit.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        while self.remaining_rows > 0 {
            if let Some(mut row) = self.buffered_rows.next() {
                self.advance_past(&row.key)?;
                if self.filters_on_client {
                    self.filter_cells(&mut row);
                }
                if !row.cells.is_empty() {
                    self.remaining_rows -= 1;
                    return Ok(Some(row));
                }
            } else if self.get_remaining_range().is_some() {
                self.retry.progress.check_cancelled()?;
                self.retry.clone().complete(self).await?;
            } else {
                break;
            }
        }
        Ok(None)
    }

    pub async fn collect(mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        while let Some(row) = self.next().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    /// Returns the unread keys, if any. An empty range must not be sent: a server may take it for
    /// the whole table.
    pub fn get_remaining_range(&self) -> Option<&KeyRange> {
        let range = &self.remaining_range;
        range.ends_after(&range.start).then_some(range)
    }

    fn advance_past(&mut self, key: &[u8]) -> RpcResult<()> {
        if !self.remaining_range.contains(key) {
            let message = "the server sent a row out of order or outside the scanned range";
            return Err(RpcErrorKind::Permanent.with_message(message));
        }
        key.clone_into(&mut self.remaining_range.start);
        self.remaining_range.start.push(0);
        Ok(())
    }

    fn filter_cells(&self, row: &mut Row) {
        let Query { columns, min_value, .. } = &self.query;
        let is_match = min_value.is_none_or(|filter| filter.matches_row(row));
        let is_selected = |column: &[u8]| columns.iter().any(|selector| selector.contains(column));
        row.cells.retain(|cell| is_match && is_selected(&cell.column));
    }

    /// Requests the remaining range, or as many of the remaining keys as fit in one request.
    async fn send_request(&mut self) -> RpcResult<OpenResponse> {
        let mut next_key = None;
        let keys = match &self.query.keys {
            KeySet::Range(_) => KeySet::Range(self.remaining_range.clone()),
            KeySet::Listed(keys) => {
                let keys = &keys[keys.partition_point(|key| *key < self.remaining_range.start)..];
                let max_bytes = self.store.capabilities().key_bytes_per_read;
                let key_count = count_keys_within(keys, max_bytes);
                next_key = keys.get(key_count).cloned();
                KeySet::Listed(keys[..key_count].into())
            }
        };
        let mut query = Query::new(keys, self.query.columns.clone());
        if self.filters_on_client {
            query.columns.push(ColumnSelector::first_in_row());
            let min_value_column = self.query.min_value.map(|filter| filter.column);
            query.columns.extend(min_value_column.map(ColumnSelector::only));
        } else {
            query.min_value = self.query.min_value;
            query.limit = self.query.limit.map(|_| self.remaining_rows);
        }
        let rows = self.store.read(&query).await?;
        Ok(OpenResponse { rows, next_key, rows_until_limit: query.limit.unwrap_or(usize::MAX) })
    }

    async fn receive_rows(&mut self) -> RpcResult<()> {
        let mut response = match self.response.take() {
            Some(response) => response,
            None => self.send_request().await?,
        };
        if let Some(rows) = response.rows.next().await.transpose()? {
            response.rows_until_limit = response.rows_until_limit.saturating_sub(rows.len());
            self.buffered_rows = rows.into_iter();
            self.response = Some(response);
        } else if response.rows_until_limit > 0 {
            match response.next_key {
                Some(key) => self.remaining_range.start = key,
                None => self.remaining_range.end = Some(Vec::new()),
            }
        }
        Ok(())
    }

    /// A proxy's idle timeout can look like any error, so a second failure counts as a timeout.
    fn detect_stall(&mut self, error: &RpcError) {
        let is_stalled = error.kind == RpcErrorKind::TimedOut || self.previous_attempt_failed;
        if is_stalled && !self.filters_on_client && matches!(self.query.keys, KeySet::Range(_)) {
            tracing::info!("a scan made no progress; requesting every row of its range");
            self.filters_on_client = true;
        }
    }
}

impl RetryableRequest for Scan {
    type Reply = ();

    async fn attempt(&mut self, retry: &RetryPolicy) -> RpcResult<()> {
        let result = retry.with_attempt_timeout(self.receive_rows()).await;
        if let Err(error) = &result {
            self.detect_stall(error);
        }
        self.previous_attempt_failed = result.is_err();
        result
    }
}

/// Returns how many of the first `keys` fit in `max_bytes`, but at least one.
fn count_keys_within(keys: &[Vec<u8>], max_bytes: usize) -> usize {
    let mut total_bytes = 0;
    let fits = |key: &&Vec<u8>| {
        total_bytes += key.len() + KEY_OVERHEAD;
        total_bytes <= max_bytes
    };
    keys.iter().take_while(fits).count().max(1)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::progress::Progress;
    use crate::store::memory::MemoryStore;
    use crate::store::{CellMutation, MinValueFilter};

    #[test]
    fn a_request_takes_the_keys_that_fit_and_at_least_one() {
        let keys = vec![vec![0; 10 - KEY_OVERHEAD]; 5];
        assert_eq!([0, 29, 30, 99].map(|bytes| count_keys_within(&keys, bytes)), [1, 2, 3, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_sparse_scan_finishes_although_it_takes_longer_than_the_timeout() {
        let memory = MemoryStore::new(false).with_scan_time_per_row(Duration::from_millis(100));
        for index in 0..200u8 {
            let set_cell = |column, value: u32| {
                let value = Some(&value.to_be_bytes()[..]);
                memory.apply(&CellMutation { key: &[index], column, value, replaces: None }, 1);
            };
            set_cell(b"count", if index % 70 == 69 { 9 } else { 1 });
            if index == 150 {
                set_cell(b"rare", 1);
            }
        }
        let store: Arc<dyn Store> = Arc::new(memory);
        let retry = RetryPolicy::new(Duration::from_secs(2), &Progress::default());
        let select = |column| {
            Query::new(KeySet::Range(KeyRange::default()), vec![ColumnSelector::only(column)])
        };
        let min_value = Some(MinValueFilter { column: b"count", minimum: 5 });
        let cases = [
            (select(b"rare"), vec![150]),
            (Query { min_value, ..select(b"count") }, vec![69, 139]),
            (Query { min_value, ..select(b"count").with_limit(1) }, vec![69]),
        ];
        for (query, expected_keys) in cases {
            let rows = Scan::new(&store, &retry, query).collect().await.unwrap();
            assert!(rows.iter().map(|row| row.key[0]).eq(expected_keys));
            assert!(rows.iter().all(|row| row.cells.len() == 1));
        }
    }
}
