//! Progress reporting and cancellation of a running job.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::parallel::lock;

/// The default time for which requests are retried without progress.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The current phase of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// No long-running phase is active.
    #[default]
    Idle,
    /// Reading the input, measured in stored bytes.
    Counting,
    /// Waiting for the lease of another writer, which the string describes.
    Waiting(String),
    /// Reading the table, measured in rows.
    Scanning,
    /// Changing the table, measured in rows.
    Writing,
    /// Running the named stage on a cluster.
    Stage(String),
}

/// A handle on a running job, for another thread to watch or cancel. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    state: Arc<ProgressState>,
}

#[derive(Debug, Default)]
struct ProgressState {
    phase: Mutex<(Phase, Option<u64>)>,
    completed: AtomicU64,
    retries: AtomicU64,
    cancellation: CancellationToken,
}

impl Progress {
    /// Returns the current phase, the amount completed, and the total if it is known.
    pub fn position(&self) -> (Phase, u64, Option<u64>) {
        let (phase, total) = lock(&self.state.phase).clone();
        (phase, self.state.completed.load(Relaxed), total)
    }

    /// Returns the number of retries so far.
    pub fn retries(&self) -> u64 {
        self.state.retries.load(Relaxed)
    }

    /// Asks the job to stop at its next safe point.
    pub fn cancel(&self) {
        self.state.cancellation.cancel();
    }

    /// The token that [`cancel`](Self::cancel) cancels, for async code to await.
    pub(crate) fn cancellation_token(&self) -> &CancellationToken {
        &self.state.cancellation
    }

    pub(crate) fn begin_phase(&self, phase: Phase, total: Option<u64>) {
        self.state.completed.store(0, Relaxed);
        *lock(&self.state.phase) = (phase, total);
    }

    pub(crate) fn advance(&self, amount: u64) {
        self.state.completed.fetch_add(amount, Relaxed);
    }

    pub(crate) fn add_retries(&self, retries: u64) {
        self.state.retries.fetch_add(retries, Relaxed);
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.state.cancellation.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
