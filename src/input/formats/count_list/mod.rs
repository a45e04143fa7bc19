//! Count lists: earlier results, with a word and its count in each line or row.

mod columns;
pub mod detect;
#[cfg(feature = "parquet")]
pub mod parquet;
mod parser;
pub mod reader;
