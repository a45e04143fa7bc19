//! The async runtime of the commands that use a table.

use tokio::runtime::{Builder, Runtime};
use wordcount_bigtable::{Error, Result};

/// The task polls between two checks of timers and sockets. A poll that plans rows is long, so
/// Tokio's default of 61 can delay the lease's renewal on a busy machine.
const EVENT_INTERVAL: u32 = 4;

pub fn build_runtime() -> Result<Runtime> {
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 8);
    Builder::new_multi_thread()
        .worker_threads(thread_count)
        .event_interval(EVENT_INTERVAL)
        .enable_all()
        .build()
        .map_err(Error::Resources)
}
