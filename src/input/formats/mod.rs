//! The readers. Each turns one format into chunks of documents.

pub mod archive;
mod byte_mask;
mod chunker;
mod column_names;
pub mod count_list;
mod csv;
mod json;
#[cfg(feature = "parquet")]
pub mod parquet;
mod text;
pub mod text_formats;
mod wet;
