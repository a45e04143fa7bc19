//! Tokenization and the word options. Nothing here does I/O.

pub mod documents;
pub mod kernel;
pub mod key_batch;
mod memory;
pub mod ngrams;
mod options;
pub mod padded;
mod patterns;
pub mod rules;
pub mod segments;
pub mod split;
pub mod stop_list;
mod syntax;
mod tokenizer;
#[cfg_attr(not(feature = "unicode"), path = "unicode/disabled.rs")]
mod unicode;
pub mod utf8;
pub mod vocabulary;

pub use memory::{MemoryFootprint, MemoryLimit};
pub use options::{DEFAULT_DESCRIPTION, Per, WordLists, WordOptions};
pub use syntax::{MAX_WORD_BYTES, is_line_end, is_separator, is_valid_key, is_valid_utf8_key};
pub use tokenizer::Tokenizer;
