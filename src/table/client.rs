//! A store with its retry policy: what the reader, the writer and the lease all use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::manifest::Manifest;
use super::schema::{CONTROL_KEY, CountType, MANIFEST_COLUMN, OCCURRENCES, select_all_columns};
use crate::error::{Error, Result, ServerProblem};
use crate::key_range::KeyRange;
use crate::net::retry::{RetryPolicy, RpcErrorKind, RpcResult};
use crate::parallel::lock;
use crate::progress::Progress;
use crate::store::scan::Scan;
use crate::store::{Cell, ColumnSelector, KeySet, Query, Row, Schema, Store, lookup};

/// The number of counts that are read to find the width of a table without a manifest.
const SAMPLED_ROWS: usize = 16;

#[derive(Clone)]
pub struct Client {
    pub store: Arc<dyn Store>,
    pub retry: RetryPolicy,
    /// An outdated `NoTable` only costs a creation that finds the table there.
    cached_schema: Arc<Mutex<Option<Schema>>>,
}

impl Client {
    pub fn new(store: Arc<dyn Store>, retry: RetryPolicy) -> Self {
        Self { store, retry, cached_schema: Arc::default() }
    }

    pub fn progress(&self) -> &Progress {
        &self.retry.progress
    }

    pub fn scan(&self, query: Query) -> Scan {
        Scan::new(&self.store, &self.retry, query)
    }

    /// Scans one column of `keys`.
    pub fn scan_column(&self, keys: KeySet, column: &[u8]) -> Scan {
        self.scan(Query::new(keys, vec![ColumnSelector::only(column)]))
    }

    /// The rows that exist at `keys`, which are sorted and distinct.
    pub async fn fetch_rows(
        &self,
        keys: &[Vec<u8>],
        columns: &[ColumnSelector],
    ) -> Result<Vec<Row>> {
        lookup::fetch_rows(&self.store, &self.retry, keys, columns).await
    }

    pub async fn sample_keys(&self) -> Result<Vec<Vec<u8>>> {
        self.retry.run(|| self.store.sample_keys()).await
    }

    pub async fn read_manifest_cell(&self) -> Result<Option<Cell>> {
        let mut scan = self.scan_column(KeySet::Listed(vec![CONTROL_KEY.into()]), MANIFEST_COLUMN);
        Ok(scan.next().await?.and_then(|mut row| row.cells.pop()))
    }

    pub async fn read_manifest(&self) -> Result<Manifest> {
        Manifest::decode(self.read_manifest_cell().await?.as_ref().map(|cell| &*cell.value))
    }

    /// Up to `SAMPLED_ROWS` count cells, and none only if the table has none. Prefixes of
    /// `likely_word` are tried first, as the emulator sorts a whole range whatever the limit.
    pub async fn sample_counts(&self, likely_word: &str) -> Result<Vec<Cell>> {
        let get_prefix = |bytes| &likely_word[..likely_word.floor_char_boundary(bytes)];
        let mut prefixes = [6, 3, 1, 0].map(get_prefix).to_vec();
        prefixes.dedup();
        for prefix in prefixes {
            let keys = KeySet::Range(KeyRange::with_prefix(prefix));
            let query = Query::new(keys, vec![ColumnSelector::only(OCCURRENCES.total)]);
            let rows = self.scan(query.with_limit(SAMPLED_ROWS)).collect().await?;
            if !rows.is_empty() {
                return Ok(rows.into_iter().flat_map(|row| row.cells).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Whether any row has a column that we write in a word's row.
    pub async fn has_word_rows(&self) -> Result<bool> {
        let query = Query::new(KeySet::Range(KeyRange::default()), select_all_columns(true));
        Ok(!self.scan(query.with_limit(1)).collect().await?.is_empty())
    }

    /// The greatest width among some of the table's counts.
    pub async fn sample_count_type(&self, likely_word: &str) -> Result<Option<CountType>> {
        let cells = self.sample_counts(likely_word).await?;
        Ok(cells.iter().filter_map(|cell| CountType::from_value(&cell.value)).max())
    }

    pub async fn get_schema(&self) -> Result<Schema> {
        if let Some(cached) = *lock(&self.cached_schema) {
            return Ok(cached);
        }
        let schema = match self.connect().await? {
            Some(schema) => schema,
            None => self.retry.run(|| self.store.fetch_schema()).await?,
        };
        *lock(&self.cached_schema) = Some(schema);
        Ok(schema)
    }

    /// The age at which the family drops a cell, if it does.
    pub async fn get_max_age(&self) -> Result<Option<Duration>> {
        match self.get_schema().await? {
            Schema::Ready { max_age } => Ok(max_age),
            _ => Ok(None),
        }
    }

    /// Fails unless the table and its family exist.
    pub async fn require_table(&self) -> Result<()> {
        lock(&self.cached_schema).take_if(|cached| !cached.is_ready());
        match self.get_schema().await? {
            Schema::Ready { .. } => Ok(()),
            missing => Err(Error::NoTable {
                table: self.store.to_string(),
                lacks_only_family: missing == Schema::NoFamily,
            }),
        }
    }

    /// Fails if the table is missing, and could not be created and written.
    pub async fn check_can_create(&self) -> Result<()> {
        match self.get_schema().await? {
            Schema::Ready { .. } => Ok(()),
            missing => self.retry.run(|| self.store.check_can_create(missing)).await,
        }
    }

    pub async fn check_can_delete(&self) -> Result<()> {
        self.retry.run(|| self.store.check_can_delete()).await
    }

    /// Creates the table or its family if either is missing. False if another client did.
    pub async fn create_table(&self, splits: &[Vec<u8>]) -> Result<bool> {
        let cached = self.get_schema().await?;
        if cached.is_ready() {
            return Ok(false);
        }
        self.check_can_create().await?;
        // Creation is slow on the real service.
        let retry = RetryPolicy { attempt_timeout: self.retry.total_timeout, ..self.retry.clone() };
        let mut known_schema = Some(cached);
        let before = retry.run(|| self.try_create(known_schema.take(), splits)).await?;
        let after = if before.is_ready() { before } else { Schema::Ready { max_age: None } };
        *lock(&self.cached_schema) = Some(after);
        Ok(!before.is_ready())
    }

    /// Returns the schema as it was before.
    async fn try_create(&self, known: Option<Schema>, splits: &[Vec<u8>]) -> RpcResult<Schema> {
        let schema = match known {
            Some(schema) => schema,
            None => self.store.fetch_schema().await?,
        };
        if schema.is_ready() || self.store.create(schema, splits).await? {
            return Ok(schema);
        }
        // The client that won the race may have created the table without our family.
        Err(RpcErrorKind::Transient.with_message("the table is being created by another client"))
    }

    /// Reads the schema within `connect_timeout`, so that a wrong endpoint fails fast. `None`
    /// means that the server responded, but is overloaded.
    async fn connect(&self) -> Result<Option<Schema>> {
        let connect_timeout = self.store.capabilities().connect_timeout;
        let retry = RetryPolicy {
            attempt_timeout: connect_timeout.min(self.retry.attempt_timeout),
            total_timeout: connect_timeout.min(self.retry.total_timeout),
            ..self.retry.clone()
        };
        let mut result = retry.run(|| self.read_schema_unless_overloaded()).await;
        if let Err(Error::Server { problem: ServerProblem::Unreachable, message, .. }) = &mut result
        {
            let hint = self.store.get_unreachable_hint();
            *message = format!("cannot reach {}: {message}\n{hint}", self.store);
        }
        result
    }

    async fn read_schema_unless_overloaded(&self) -> RpcResult<Option<Schema>> {
        match self.store.fetch_schema().await {
            Err(error) if error.kind == RpcErrorKind::Overloaded => Ok(None),
            result => result.map(Some),
        }
    }
}
