//! OS threads for CPU-bound work.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::error::{Error, Result};

/// Ignores poisoning: a panic already reaches the caller when its thread is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `task` once on each of `threads` threads, including the caller's.
pub fn run_on_threads<T: Send>(
    threads: usize,
    task: impl Fn() -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let handles: Vec<_> =
            (1..threads).map(|_| thread::Builder::new().spawn_scoped(scope, &task)).collect();
        let mut results = vec![task()];
        for handle in handles {
            let joined = handle.map_err(Error::Resources)?.join();
            results.push(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results.into_iter().collect()
    })
}

/// Maps `items` in parallel and keeps their order. No item is started after one has failed.
pub fn map<I: Sync, T: Send>(
    threads: usize,
    items: &[I],
    task: impl Fn(usize, &I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next_index = AtomicUsize::new(0);
    let thread_results = run_on_threads(threads.min(items.len()), || {
        let mut results = Vec::new();
        loop {
            let index = next_index.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { return Ok(results) };
            let result = task(index, item);
            if result.is_err() {
                next_index.store(items.len(), Relaxed);
            }
            results.push((index, result));
        }
    })?;
    let mut results: Vec<_> = thread_results.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
