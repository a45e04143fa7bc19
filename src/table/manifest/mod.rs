//! The table's state machine, stored as one cell of the control row. Nothing here does I/O.
//!
//! `docs/protocol.md` gives the states, the invariants and the failure model.

mod format;
mod in_doubt;
#[cfg(test)]
mod invariants;
mod records;
mod state;
mod transitions;

pub use in_doubt::InDoubtTransaction;
pub use records::{Batch, BatchState, BlobRef, CorpusTotals, LeaseHolder, WriteSet};
pub use state::{MAX_UNFOLDED_BATCHES, Manifest};
pub use transitions::{CatalogSize, ManifestUpdate};
