//! Reads a table, always as of one committed state.

mod export;
mod get;
mod info;
mod reader;
mod results;
mod snapshot;
mod top_k;

pub use info::{InDoubtWrite, TableInfo};
pub use reader::Reader;
pub use results::{BatchCount, BatchCounts, WordEntry};
