//! Counts in a table, the same for every store: what the cells mean, who may write when, and how
//! a transaction gets from any state to the correct one. `docs/protocol.md` states the protocol.

mod api;
pub(crate) mod bulk;
mod client;
mod dump;
mod lease;
mod manifest;
pub(crate) mod metadata;
mod options;
mod read;
pub(crate) mod runtime;
mod schema;
#[cfg(all(test, feature = "bigtable"))]
mod simulation;
mod spooled;
mod stored_row;
pub(crate) mod write;

pub use api::Table;
pub use manifest::{Batch, CorpusTotals};
pub use options::{Server, TableOptions};
pub use read::{BatchCount, BatchCounts, InDoubtWrite, Reader, TableInfo, WordEntry};
pub use schema::CountType;
pub use write::{
    GroupReport, MaintenanceOptions, MaintenanceReport, NewFiles, NotAdded, RestoreOptions,
    RowChanges, WriteOptions, WriteReport,
};
