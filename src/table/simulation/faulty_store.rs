//! One process's connection to the table in memory, with injected faults.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::error::Result;
use crate::net::permit::WritePermit;
use crate::net::retry::{RpcErrorKind, RpcResult};
use crate::parallel::lock;
use crate::store::memory::MemoryStore;
use crate::store::{
    CellMutation, CompareAndSwap, Query, RowOutcome, RowStream, Schema, Store, StoreCapabilities,
    Timestamp,
};
use crate::table::manifest::Manifest;

/// The maximum delay of a request.
pub const MAX_DELAY: Duration = Duration::from_secs(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    Running,
    Killed,
    PausedUntil(Instant),
}

/// The faults to inject into one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultPlan {
    /// Of the requests that change the table.
    pub error_percent: u8,
    pub delays_requests: bool,
    /// It is killed at this number of such requests.
    pub kill_at: Option<u32>,
    /// It is paused at this number of them, counted from its first bulk write.
    pub pause_at: Option<u32>,
}

impl FaultPlan {
    pub fn can_fail(&self) -> bool {
        self.error_percent > 0 || self.kill_at.is_some() || self.pause_at.is_some()
    }
}

#[derive(Clone)]
pub struct FaultyStore {
    memory: MemoryStore,
    /// The same, under the process's permit.
    permitted: Arc<dyn Store>,
    pub process_state: watch::Sender<ProcessState>,
    fault_state: Arc<Mutex<FaultState>>,
}

struct FaultState {
    random: Rng,
    faults: FaultPlan,
    write_count: u32,
    writes_since_first_row: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RequestOutcome {
    Delivered,
    Refused(RpcErrorKind),
    ResponseLost,
    /// A write is applied to its first row, or to the first cell of a delete.
    PartlyApplied,
    Delayed(Duration),
}

impl FaultyStore {
    pub fn new(memory: &MemoryStore, faults: FaultPlan, random: Rng) -> Self {
        let fault_state = FaultState { random, faults, write_count: 0, writes_since_first_row: 0 };
        Self {
            memory: memory.clone(),
            permitted: Arc::new(memory.clone()),
            process_state: watch::Sender::new(ProcessState::Running),
            fault_state: Arc::new(Mutex::new(fault_state)),
        }
    }

    /// Polls `work` while the process is running. `None` if it is killed.
    pub async fn run_process<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        let mut process_state = self.process_state.subscribe();
        loop {
            let now = *process_state.borrow_and_update();
            match now {
                ProcessState::Killed => return None,
                ProcessState::PausedUntil(end) => sleep_until(end).await,
                ProcessState::Running => {}
            }
            tokio::select! {
                biased;
                _ = process_state.changed() => {}
                result = &mut work => return Some(result),
            }
        }
    }

    async fn simulate_latency(&self) {
        let process_state = *self.process_state.borrow();
        if let ProcessState::PausedUntil(end) = process_state {
            sleep_until(end).await;
        }
        let delay = Duration::from_millis(lock(&self.fault_state).random.u64(1..20));
        sleep(delay).await;
    }

    fn choose_outcome(&self, is_bulk_write: bool) -> RequestOutcome {
        let FaultState { random, faults, write_count, writes_since_first_row } =
            &mut *lock(&self.fault_state);
        *write_count += 1;
        *writes_since_first_row += u32::from(is_bulk_write || *writes_since_first_row > 0);
        let delayed = RequestOutcome::Delayed(MAX_DELAY.mul_f64(random.f64().powi(2)));
        if faults.kill_at == Some(*write_count) {
            self.process_state.send_replace(ProcessState::Killed);
            return if faults.delays_requests { delayed } else { RequestOutcome::ResponseLost };
        }
        if faults.pause_at == Some(*writes_since_first_row) {
            let end = Instant::now() + Duration::from_secs(random.u64(16..90));
            self.process_state.send_replace(ProcessState::PausedUntil(end));
            return if faults.delays_requests && random.bool() {
                delayed
            } else {
                RequestOutcome::Delivered
            };
        }
        if random.u8(..100) >= faults.error_percent {
            return RequestOutcome::Delivered;
        }
        match random.u8(..8) {
            0 => RequestOutcome::Refused(RpcErrorKind::Denied),
            1 => RequestOutcome::Refused(RpcErrorKind::Overloaded),
            2 => RequestOutcome::PartlyApplied,
            3.. if faults.delays_requests => delayed,
            _ => RequestOutcome::ResponseLost,
        }
    }
}

fn make_connection_error<T>() -> RpcResult<T> {
    Err(RpcErrorKind::Transient.with_message("the connection broke"))
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.memory.fmt(formatter)
    }
}

#[async_trait]
impl Store for FaultyStore {
    fn capabilities(&self) -> StoreCapabilities {
        self.memory.capabilities()
    }

    fn get_unreachable_hint(&self) -> String {
        String::new()
    }

    fn with_write_permit(&self, permit: &WritePermit) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self { permitted: self.memory.with_write_permit(permit)?, ..self.clone() }))
    }

    async fn fetch_schema(&self) -> RpcResult<Schema> {
        self.memory.fetch_schema().await
    }

    async fn create(&self, schema: Schema, splits: &[Vec<u8>]) -> RpcResult<bool> {
        self.memory.create(schema, splits).await
    }

    async fn sample_keys(&self) -> RpcResult<Vec<Vec<u8>>> {
        self.memory.sample_keys().await
    }

    async fn read(&self, query: &Query) -> RpcResult<RowStream> {
        self.simulate_latency().await;
        self.memory.read(query).await
    }

    async fn write(
        &self,
        rows: &[&[CellMutation]],
        timestamp: Timestamp,
    ) -> RpcResult<Vec<RowOutcome>> {
        self.simulate_latency().await;
        let outcome = self.choose_outcome(true);
        if let RequestOutcome::Delayed(delay) = outcome {
            let memory = self.memory.clone();
            let bytes = postcard::to_vec(&rows.concat()).unwrap();
            tokio::spawn(async move {
                sleep(delay).await;
                let changes: Vec<CellMutation> = postcard::from_bytes(&bytes).unwrap();
                changes.iter().for_each(|change| memory.apply(change, timestamp));
            });
            // A server or a proxy may answer with any status, and apply the request later.
            let kinds = [RpcErrorKind::Transient, RpcErrorKind::Overloaded];
            let kind = kinds[lock(&self.fault_state).random.usize(..kinds.len())];
            return Err(kind.with_message("delayed"));
        }
        let is_hbase_delete = rows[0][0].value.is_none() && self.capabilities().has_tombstones;
        let first = [if is_hbase_delete { &rows[0][..1] } else { rows[0] }];
        match outcome {
            RequestOutcome::Refused(kind) => Err(kind.with_message("refused").mark_unapplied()),
            RequestOutcome::PartlyApplied => {
                self.permitted.write(&first, timestamp).await.and(make_connection_error())
            }
            RequestOutcome::ResponseLost => {
                self.permitted.write(rows, timestamp).await.and(make_connection_error())
            }
            _ => {
                self.simulate_latency().await;
                self.permitted.write(rows, timestamp).await
            }
        }
    }

    async fn compare_and_swap(&self, swap: CompareAndSwap<'_>) -> RpcResult<bool> {
        assert_eq!(Manifest::decode(swap.new).unwrap().check_invariants(), Ok(()));
        self.simulate_latency().await;
        match self.choose_outcome(false) {
            RequestOutcome::Delivered => self.memory.compare_and_swap(swap).await,
            RequestOutcome::Refused(kind) => Err(kind.with_message("refused").mark_unapplied()),
            RequestOutcome::ResponseLost | RequestOutcome::PartlyApplied => {
                self.memory.compare_and_swap(swap).await.and(make_connection_error())
            }
            RequestOutcome::Delayed(delay) => {
                let memory = self.memory.clone();
                let [key, column] = [swap.key, swap.column].map(Vec::from);
                let [expected, new] = [swap.expected, swap.new].map(|value| value.map(Vec::from));
                tokio::spawn(async move {
                    sleep(delay).await;
                    let [expected, new] = [&expected, &new].map(Option::as_deref);
                    memory
                        .compare_and_swap(CompareAndSwap {
                            key: &key,
                            column: &column,
                            expected,
                            new,
                        })
                        .await
                });
                make_connection_error()
            }
        }
    }
}
