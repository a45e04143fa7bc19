//! Writes counts as text or Parquet: to a stream, or to a directory in Hadoop's layout.

mod directory;
pub mod dump_file;
mod format;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod stream;

pub use directory::OutputFolder;
pub use format::LineFormat;
#[cfg(feature = "parquet")]
pub use parquet::BatchParquetWriter;
pub use rows::Order;
pub use stream::OutputFormat;
