//! Turns the paths that a user names into chunks of UTF-8 documents.
//!
//! The layers, each of which imports only those below it:
//!
//! 1. `scheduler` distributes chunks to threads, and `planner` divides files into splits.
//! 2. `dispatch` detects a file's container and opens its reader.
//! 3. `formats` has the readers, which implement the traits of `reader`.
//! 4. `chunk`, `splits`, `context`, `layout` and `options` are the data that readers share.
//! 5. `list`, `storage` and `decode` find, open and decompress files.

mod boundary;
mod buffer;
mod chunk;
mod codecs;
mod context;
mod decode;
mod dispatch;
mod documents;
mod file_stream;
mod filter;
mod formats;
pub mod glob;
mod layout;
mod list;
mod list_file;
mod local;
mod meter;
mod options;
mod parquet_layout;
mod partition;
mod planner;
mod random_access;
mod reader;
mod record_batch;
#[cfg(feature = "remote")]
mod remote;
mod scheduler;
mod signatures;
mod split_reader;
pub mod splits;
mod stats;
mod storage;
mod transcode;
mod word_lists;

pub use chunk::Chunk;
pub use codecs::DECODER_THREAD_MEMORY;
pub use context::ReadContext;
pub use decode::Decoding;
pub use filter::Filter;
pub use formats::count_list::reader::{ListOrigin, for_each_entry, get_list_origin};
#[cfg(feature = "parquet")]
pub use formats::parquet::get_error_for_panic;
pub use formats::text_formats::extract_records;
pub use list::{FileVersion, Inputs, list_inputs};
pub use options::{FormatOptions, InputFormat, Quoting};
pub use planner::plan_splits;
pub use scheduler::ChunkScheduler;
pub use stats::InputStats;
pub use storage::{Reader, RemoteAccess, Source, is_url};
pub use word_lists::{read_lines, read_stop_words, read_vocabulary, stream_lines};
