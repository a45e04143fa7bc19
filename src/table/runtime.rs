//! Where work executes. The runtime's threads renew the lease, so none of them may block on a disk.

use std::panic::resume_unwind;

use tokio::task::{JoinError, JoinSet};

use crate::error::{Error, Result};

/// The number of key ranges that are read concurrently.
pub const PARALLEL_SCANS: usize = 8;

/// Executes `work`, which is CPU-bound or uses a disk, off the runtime's threads.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(convert_join_error)?
}

/// Executes up to `concurrency` of the `tasks` at a time, and returns their results in order.
/// The first error aborts the others.
pub async fn run_tasks<T: Send + 'static>(
    concurrency: usize,
    tasks: Vec<impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = tasks.iter().map(|_| None).collect();
    let mut queued = tasks.into_iter().enumerate();
    let mut running = JoinSet::new();
    loop {
        while running.len() < concurrency
            && let Some((index, task)) = queued.next()
        {
            running.spawn(async move { (index, task.await) });
        }
        let Some(joined) = running.join_next().await else { break };
        let (index, result) = joined.map_err(convert_join_error)?;
        results[index] = Some(result?);
    }
    Ok(results.into_iter().flatten().collect())
}

fn convert_join_error(error: JoinError) -> Error {
    match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_shutdown) => Error::Cancelled,
    }
}
