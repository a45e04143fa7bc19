//! Bulk writes: batching, sending and flow control. Nothing here knows what the cells mean.

mod batcher;
mod flow_control;
mod rate_limiter;
mod sender;

pub use batcher::{BatchLimits, Batcher, MutationBatches, MutationKind};
pub use sender::{AckTracker, BulkSender};
