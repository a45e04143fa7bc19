//! What a Parquet file of counts records about them, as JSON. `docs/command.md` describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::words::{Per, WordLists};

/// The fields without a comment are those of `Provenance`.
#[derive(Serialize, Deserialize)]
pub struct FileMetadata {
    /// The format of this metadata.
    pub version: u32,
    pub word_options: String,
    pub word_lists: Option<Arc<WordLists>>,
    pub min_count: u64,
    pub documents: Option<u64>,
    pub document_unit: Option<Per>,
    pub from_count_lists: bool,
    pub group_by: Option<String>,
    /// As `InputStats::groups`.
    pub groups: BTreeMap<String, u64>,
    /// The number of words of each group that the file was limited to, if that omitted any.
    pub top: Option<usize>,
    /// The sum of the file's counts.
    pub words: u64,
    /// The file's number of rows.
    pub rows: u64,
}

impl FileMetadata {
    /// The key in the file's key-value metadata.
    pub const KEY: &str = "wordcount-bigtable";
    pub const CURRENT_VERSION: u32 = 1;

    /// Whether the file omits rare words, so that a sum with other counts would be too low.
    pub fn is_truncated(&self) -> bool {
        self.min_count > 1 || self.top.is_some()
    }
}
