//! Sends mutation batches concurrently, and retries each until all of its rows are acknowledged.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::batcher::{BATCH_BYTES, MutationBatch};
use super::flow_control::FlowController;
use crate::error::{Error, Result};
use crate::net::permit::WritePermit;
use crate::net::retry::{RetryPolicy, RetryableRequest, RpcError, RpcErrorKind, RpcResult};
use crate::parallel::lock;
use crate::store::{RowOutcome, Store, Timestamp};

/// Counts acknowledged rows and unresolved requests. It stays correct if sending is dropped midway.
#[derive(Default)]
pub struct AckTracker {
    acknowledged_rows: AtomicU64,
    unresolved_requests: AtomicU64,
}

impl AckTracker {
    pub fn acknowledge_rows(&self, row_count: u64) {
        self.acknowledged_rows.fetch_add(row_count, Relaxed);
    }

    pub fn get_acknowledged_rows(&self) -> u64 {
        self.acknowledged_rows.load(Relaxed)
    }

    /// Must precede each request, whose outcome is unknown until `resolve_request`.
    pub fn register_request(&self) {
        self.unresolved_requests.fetch_add(1, Relaxed);
    }

    pub fn resolve_request(&self) {
        self.unresolved_requests.fetch_sub(1, Relaxed);
    }

    /// Whether no request can be applied any more.
    pub fn are_all_resolved(&self) -> bool {
        self.unresolved_requests.load(Relaxed) == 0
    }
}

/// Sends mutations with one timestamp, while a permit is valid.
pub struct BulkSender {
    store: Arc<dyn Store>,
    retry: RetryPolicy,
    permit: WritePermit,
    /// How long `send_batches` waits after a request has timed out.
    drain_time: Duration,
    timestamp: Timestamp,
    flow_controller: FlowController,
}

impl BulkSender {
    pub fn new(
        store: &dyn Store,
        retry: &RetryPolicy,
        permit: WritePermit,
        drain_time: Duration,
        timestamp: Timestamp,
        rows_per_second: Option<f64>,
    ) -> Result<Self> {
        let max_window = store.capabilities().requests_in_flight;
        Ok(Self {
            store: store.with_write_permit(&permit)?,
            retry: retry.clone(),
            permit,
            drain_time,
            timestamp,
            flow_controller: FlowController::new(max_window, rows_per_second),
        })
    }

    /// After an error no more is sent, but the requests in flight are awaited, so that `tracker`
    /// resolves as many as it can.
    pub async fn send_batches(
        &self,
        batches: &[MutationBatch],
        tracker: &AckTracker,
    ) -> Result<()> {
        let state = SendState {
            sender: self,
            tracker,
            cancellation: self.retry.progress.cancellation_token().child_token(),
            first_error: OnceLock::new(),
            last_timeout_at: Mutex::default(),
        };
        let concurrency = self.store.capabilities().requests_in_flight;
        // Consecutive batches go to one tablet, so concurrent ones are taken `stride` apart.
        let stride = batches.len().div_ceil(concurrency);
        let interleaved: Vec<_> =
            (0..stride).flat_map(|first| batches[first..].iter().step_by(stride)).collect();
        let send = |batch| state.send_batch(batch);
        stream::iter(interleaved).for_each_concurrent(concurrency, send).await;

        // A request that timed out gets time to arrive before the next writer, which would
        // otherwise have to repair its cells.
        let last_timeout_at = *lock(&state.last_timeout_at);
        if let Some(timeout_at) = last_timeout_at {
            sleep_until(timeout_at + self.drain_time).await;
        }
        state.first_error.into_inner().map_or(Ok(()), Err)
    }
}

/// What the requests of one call to `send_batches` share.
struct SendState<'a> {
    sender: &'a BulkSender,
    tracker: &'a AckTracker,
    /// Cancelled with the job, and by the first batch that fails permanently.
    cancellation: CancellationToken,
    first_error: OnceLock<Error>,
    last_timeout_at: Mutex<Option<Instant>>,
}

impl SendState<'_> {
    async fn send_batch(&self, batch: &MutationBatch) {
        let mut request = BatchRequest {
            state: self,
            batch,
            pending_rows: (0..batch.row_count).collect(),
            last_acknowledged_rows: self.tracker.get_acknowledged_rows(),
        };
        if let Err(error) = self.sender.retry.complete(&mut request).await.flatten() {
            // Later errors are caused by the cancellation.
            self.first_error.get_or_init(|| error);
            self.cancellation.cancel();
        }
    }
}

struct BatchRequest<'a> {
    state: &'a SendState<'a>,
    batch: &'a MutationBatch,
    /// The indexes of the batch's rows that are not acknowledged.
    pending_rows: Vec<usize>,
    last_acknowledged_rows: u64,
}

impl RetryableRequest for BatchRequest<'_> {
    /// An error here is local, and is not retried.
    type Reply = Result<()>;

    async fn attempt(&mut self, retry: &RetryPolicy) -> RpcResult<Result<()>> {
        match self.send_pending_rows(retry).await {
            Ok(Some(rpc_error)) => Err(rpc_error),
            Ok(None) => Ok(Ok(())),
            Err(error) => Ok(Err(error)),
        }
    }

    fn has_advanced(&mut self) -> bool {
        let acknowledged_rows = self.state.tracker.get_acknowledged_rows();
        std::mem::replace(&mut self.last_acknowledged_rows, acknowledged_rows) != acknowledged_rows
    }

    fn cancellation_token(&self) -> Option<&CancellationToken> {
        Some(&self.state.cancellation)
    }
}

impl BatchRequest<'_> {
    /// Sends `pending_rows` once, and returns the most severe of their errors.
    async fn send_pending_rows(&mut self, retry: &RetryPolicy) -> Result<Option<RpcError>> {
        let SendState { sender, tracker, cancellation, last_timeout_at, .. } = self.state;
        let weight = (self.batch.get_size() / BATCH_BYTES).max(1);
        let slot = tokio::select! {
            biased;
            () = cancellation.cancelled() => return Err(Error::Cancelled),
            slot = sender.flow_controller.acquire_slot(self.pending_rows.len(), weight) => slot,
        };
        let bytes = self.batch.read_bytes().await?;
        let mutations = self.batch.decode_mutations(&bytes)?;
        let rows: Vec<_> = mutations.chunk_by(|a, b| a.key == b.key).collect();
        let rows: Vec<_> = self.pending_rows.iter().map(|&index| rows[index]).collect();

        sender.permit.check()?;
        tracker.register_request();
        let write = sender.store.write(&rows, sender.timestamp);
        let errors = match retry.with_attempt_timeout(write).await {
            Ok(outcomes) => self.record_outcomes(outcomes),
            Err(error) => vec![error],
        };
        if !errors.iter().any(RpcError::is_outcome_unknown) {
            tracker.resolve_request();
        }
        if errors.iter().any(|error| error.kind == RpcErrorKind::TimedOut) {
            *lock(last_timeout_at) = Some(Instant::now());
        }
        let most_severe = errors.into_iter().max_by_key(|error| {
            (error.is_final(), error.retry_after, error.kind == RpcErrorKind::Overloaded)
        });
        let has_backpressure = most_severe.as_ref().is_some_and(is_backpressure);
        slot.release(has_backpressure, sender.store.take_rate_limit_hint());
        Ok(most_severe)
    }

    /// Removes the acknowledged rows from `pending_rows`, and returns the errors of the others.
    fn record_outcomes(&mut self, outcomes: Vec<RowOutcome>) -> Vec<RpcError> {
        let sent_rows = self.pending_rows.len();
        let mut has_failed = outcomes.iter().map(Result::is_err);
        self.pending_rows.retain(|_| has_failed.next().unwrap_or(true));
        let acknowledged_rows = (sent_rows - self.pending_rows.len()) as u64;
        self.state.tracker.acknowledge_rows(acknowledged_rows);
        self.state.sender.retry.progress.advance(acknowledged_rows);
        outcomes.into_iter().filter_map(Result::err).map(|error| *error).collect()
    }
}

fn is_backpressure(error: &RpcError) -> bool {
    error.retry_after.is_some()
        || matches!(error.kind, RpcErrorKind::Overloaded | RpcErrorKind::TimedOut)
}
