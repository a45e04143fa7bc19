//! Runs a count or a table transaction as a job on Hadoop or Spark.
//!
//! The engine schedules, shuffles and retries tasks. Each task runs this program on one of the
//! stages in `protocol::Stage`. The submitting process, or driver, plans the tasks and holds the
//! table's lease.

mod driver;
mod engine;
mod executor;
mod hadoop;
mod maintenance;
mod partition;
mod plan;
mod process;
mod protocol;
mod runner;
mod shuffle;
mod spark;
mod summary;
mod task;

pub use driver::ClusterJob;
pub use plan::{ClusterOptions, Engine};
pub use task::run_task;
