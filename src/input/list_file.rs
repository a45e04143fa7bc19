//! The state that all chunks of one count list share.

use std::sync::Mutex;

use super::layout::CountLayout;
use crate::file_metadata::FileMetadata;

pub struct ListFile {
    pub layout: CountLayout,
    pub footer: Mutex<FooterState>,
    /// Only our own Parquet output has any.
    pub metadata: Option<FileMetadata>,
    /// The entries have the groups that `metadata` describes.
    pub keeps_recorded_groups: bool,
}

impl ListFile {
    pub fn new(layout: CountLayout) -> Self {
        Self { layout, footer: Mutex::default(), metadata: None, keeps_recorded_groups: false }
    }
}

/// Finds out whether the last row is the total of the others, although the chunks are parsed in any
/// order.
#[derive(Default)]
pub struct FooterState {
    /// The sum of all counts, including those in `candidates`.
    pub count_sum: u128,
    /// The offset of the last chunk that has a row.
    pub last_chunk_offset: u64,
    /// The rows that end a chunk and are named like a total. They have not been counted yet.
    pub candidates: Vec<FooterCandidate>,
}

pub struct FooterCandidate {
    pub chunk_offset: u64,
    pub word: String,
    pub count: u64,
    pub documents: Option<u64>,
}
