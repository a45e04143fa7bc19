//! The subcommands that work on a table.

mod batch_counts;
pub mod dump;
pub mod export;
pub mod get;
pub mod info;
pub mod maintenance;
mod session;
pub mod tokenize;
pub mod verify;
