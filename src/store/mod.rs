//! Bigtable and HBase behind one interface.
//!
//! A store translates a request, attempts it once and classifies the response. Batching and the
//! meaning of cells belong to `table`, and retries to `net`.

#[cfg(feature = "bigtable")]
pub mod bigtable;
mod cells;
#[cfg(test)]
mod conformance;
#[cfg(feature = "hbase")]
pub mod hbase;
pub mod lookup;
#[cfg(test)]
pub mod memory;
mod query;
pub mod scan;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::error::Result;
use crate::net::permit::WritePermit;
use crate::net::retry::{RpcError, RpcResult};
pub use cells::{Cell, CellMutation, CompareAndSwap, FAMILY, Row, Timestamp};
pub use query::{ColumnSelector, KeySet, MinValueFilter, Query};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    NoTable,
    NoFamily,
    /// `max_age` is the age at which the family's garbage collection expires a cell.
    Ready {
        max_age: Option<Duration>,
    },
}

impl Schema {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready { .. })
    }
}

/// The limits and tuning parameters of a store.
#[derive(Clone, Copy)]
pub struct StoreCapabilities {
    pub rows_per_write: usize,
    pub rows_per_delete: usize,
    pub requests_in_flight: usize,
    /// The bytes of listed keys that fit in one read.
    pub key_bytes_per_read: usize,
    /// The number of rows that a scan reads in the time of one lookup by key.
    pub rows_scanned_per_lookup: usize,
    /// The timeout of the first request, short so that a wrong address fails fast.
    pub connect_timeout: Duration,
    /// A delete hides every write with a timestamp up to its own, even one acknowledged later.
    pub has_tombstones: bool,
}

/// A server's request to change the write rate.
#[derive(Clone, Copy)]
pub struct RateLimitHint {
    /// The multiplier for the current rate.
    pub factor: f64,
    /// The time for which further hints must be ignored.
    pub period: Duration,
}

/// The error is boxed, because a request has thousands of outcomes and nearly all are `Ok`.
pub type RowOutcome = Result<(), Box<RpcError>>;

pub type RowStream = BoxStream<'static, RpcResult<Vec<Row>>>;

#[async_trait]
pub trait Store: std::fmt::Display + Send + Sync {
    fn capabilities(&self) -> StoreCapabilities;

    /// Returns the user's next step when the server is unreachable.
    fn get_unreachable_hint(&self) -> String;

    /// Returns a command of the store's own tools that prints the rows.
    fn get_read_command(&self) -> Option<String> {
        None
    }

    /// Returns the same table on new connections, which send only while `permit` is valid.
    fn with_write_permit(&self, permit: &WritePermit) -> Result<Arc<dyn Store>>;

    /// Fetches the schema, and fails if the server cannot give exact reads.
    async fn fetch_schema(&self) -> RpcResult<Schema>;

    /// Fails if what `schema` lacks could not be created, or not be written to afterwards.
    async fn check_can_create(&self, _schema: Schema) -> RpcResult<()> {
        Ok(())
    }

    /// Fails if cells could not be deleted. Call it while the table has at least one row.
    async fn check_can_delete(&self) -> RpcResult<()> {
        Ok(())
    }

    /// Creates what `schema` lacks. Returns false if another client created it first.
    async fn create(&self, schema: Schema, splits: &[Vec<u8>]) -> RpcResult<bool>;

    /// Returns keys that divide the table into ranges of about equal size.
    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>>;

    /// Streams rows in key order, with the newest cell of each selected column. The stream ends
    /// without an error only at the proven end of the keys, or after at least `query.limit` rows.
    async fn read(&self, query: &Query) -> RpcResult<RowStream>;

    /// Applies each row's mutations, which are all sets or all deletes, and returns each row's
    /// outcome. The sets of a row are atomic, and its deletes are applied in order.
    ///
    /// No cell newer than `timestamp` is affected, unless a mutation names it in `replaces`. So a
    /// delayed request can neither overwrite nor delete the cell of a later transaction.
    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>>;

    /// Returns the latest hint that came with a write since the last call.
    fn take_rate_limit_hint(&self) -> Option<RateLimitHint> {
        None
    }

    /// Returns whether the cell had the expected value, and so was updated.
    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool>;
}
