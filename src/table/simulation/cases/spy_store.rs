//! The table in memory, with a log of its requests and a hook that can delay or fail them.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::net::permit::WritePermit;
use crate::net::retry::RpcResult;
use crate::parallel::lock;
use crate::store::memory::MemoryStore;
use crate::store::{
    CellMutation, CompareAndSwap, KeySet, Query, Row, RowOutcome, RowStream, Schema, Store,
    StoreCapabilities, Timestamp,
};
use crate::table::schema::{BLOB_COLUMN, CONTROL_KEY};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpyEvent {
    Schema,
    Create,
    /// Of word rows, and not of metadata rows.
    Read,
    /// Of word rows or records, and not of blobs.
    Write,
    CheckCanDelete,
    /// It has not been sent yet.
    Swap,
    /// It has taken effect, and its reply is on the way.
    Swapped,
}

/// Gets the number of earlier events of its kind.
type Hook = dyn Fn(usize) -> BoxFuture<'static, RpcResult<()>> + Send + Sync;

#[derive(Clone)]
pub struct SpyStore {
    memory: MemoryStore,
    pub capabilities: StoreCapabilities,
    /// The first keys of its tablets.
    pub samples: Vec<Vec<u8>>,
    hook: Option<(SpyEvent, Arc<Hook>)>,
    log: Arc<Mutex<SpyLog>>,
}

#[derive(Default)]
pub struct SpyLog {
    events: Vec<SpyEvent>,
    /// What the reads of words have returned.
    pub rows: Vec<Row>,
    pub listed_keys: usize,
    pub range_scans: usize,
    pub splits: usize,
    /// Every compare-and-swap of the manifest, whether or not it was applied.
    pub swaps: Vec<LoggedSwap>,
}

pub struct LoggedSwap {
    pub expected: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
}

impl SpyStore {
    pub fn new(memory: &MemoryStore) -> Self {
        Self {
            memory: memory.clone(),
            capabilities: memory.capabilities(),
            samples: Vec::new(),
            hook: None,
            log: Arc::default(),
        }
    }

    pub fn with_hook<F>(
        self,
        event: SpyEvent,
        hook: impl Fn(usize) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = RpcResult<()>> + Send + 'static,
    {
        Self { hook: Some((event, Arc::new(move |number| hook(number).boxed()))), ..self }
    }

    pub fn count_events(&self, event: SpyEvent) -> usize {
        lock(&self.log).events.iter().filter(|&&seen| seen == event).count()
    }

    pub fn take_log(&self) -> SpyLog {
        std::mem::take(&mut lock(&self.log))
    }

    async fn handle_event(&self, event: SpyEvent) -> RpcResult<()> {
        let earlier = self.count_events(event);
        lock(&self.log).events.push(event);
        match &self.hook {
            Some((hooked, hook)) if *hooked == event => hook(earlier).await,
            _ => Ok(()),
        }
    }
}

impl fmt::Display for SpyStore {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.memory.fmt(formatter)
    }
}

#[async_trait]
impl Store for SpyStore {
    fn capabilities(&self) -> StoreCapabilities {
        self.capabilities
    }

    fn get_unreachable_hint(&self) -> String {
        String::new()
    }

    fn with_write_permit(&self, _: &WritePermit) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(self.clone()))
    }

    async fn fetch_schema(&self) -> RpcResult<Schema> {
        self.handle_event(SpyEvent::Schema).await?;
        self.memory.fetch_schema().await
    }

    async fn create(&self, schema: Schema, splits: &[Vec<u8>]) -> RpcResult<bool> {
        self.handle_event(SpyEvent::Create).await?;
        lock(&self.log).splits = splits.len();
        self.memory.create(schema, splits).await
    }

    async fn check_can_delete(&self) -> RpcResult<()> {
        self.handle_event(SpyEvent::CheckCanDelete).await
    }

    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        Ok(self.samples.clone())
    }

    async fn read(&self, query: &Query) -> RpcResult<RowStream> {
        let (first, listed) = match &query.keys {
            KeySet::Range(range) => (&range.start, 0),
            KeySet::Listed(keys) => (&keys[0], keys.len()),
        };
        if first.starts_with(CONTROL_KEY) {
            return self.memory.read(query).await;
        }
        self.handle_event(SpyEvent::Read).await?;
        let rows: Vec<Row> = self.memory.read(query).await?.try_concat().await?;
        let mut log = lock(&self.log);
        log.listed_keys += listed;
        log.range_scans += usize::from(listed == 0);
        log.rows.extend(rows.clone());
        Ok(stream::iter([Ok(rows)]).boxed())
    }

    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        if rows[0][0].column != BLOB_COLUMN {
            self.handle_event(SpyEvent::Write).await?;
        }
        self.memory.write(rows, timestamp).await
    }

    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        let [expected, new] = [swap.expected, swap.new].map(|value| value.map(Vec::from));
        lock(&self.log).swaps.push(LoggedSwap { expected, new });
        self.handle_event(SpyEvent::Swap).await?;
        let matched = self.memory.compare_and_swap(swap).await?;
        self.handle_event(SpyEvent::Swapped).await.map(|()| matched)
    }
}
