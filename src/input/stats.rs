//! The statistics of listing and reading the inputs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::input::{Examples, MAX_EXAMPLES};

/// What was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputStats {
    /// Files read. An archive counts as one.
    pub files: u64,
    /// Files read within archives.
    pub archive_members: u64,
    /// Hidden, excluded and special entries. A directory counts as one.
    pub files_skipped: u64,
    /// Hidden entries that were skipped, other than the usual markers such as `_SUCCESS`.
    pub files_hidden: Examples,
    /// Files that were reached again, and so counted again.
    pub files_repeated: u64,
    /// Files that were skipped for not being text.
    pub files_not_text: Examples,
    /// Files that were skipped for lacking the selected column or field.
    pub files_without_field: Examples,
    /// Files with a JSON extension that were counted as plain text.
    pub json_files_as_text: u64,
    /// Files with a CSV or TSV extension that were counted as plain text.
    pub csv_files_as_text: u64,
    /// The number of delimited files that were read in each of the first 20 dialects.
    pub dialects: BTreeMap<String, u64>,
    /// Documents read, if they are counted.
    pub documents: Option<u64>,
    /// The name of each group that was read, with its number of documents, or 0 if they are not
    /// counted.
    pub groups: BTreeMap<String, u64>,
    /// Records whose field or column is missing or null.
    pub records_without_text: u64,
    /// Records that were skipped for being malformed.
    pub records_malformed: Examples,
    /// Last rows of count lists that were skipped for being the total of the other rows.
    pub total_rows_skipped: u64,
    /// Bytes read, as stored.
    pub bytes: u64,
    /// Invalid bytes that were replaced with U+FFFD.
    pub bytes_replaced: u64,
    /// The same for each of the first 20 files that have any.
    pub bytes_replaced_in: BTreeMap<String, u64>,
    /// Bytes of counts that did not fit in memory.
    pub bytes_spilled: u64,
    /// Entries of the stop list that are not one word.
    pub stop_words_unused: u64,
    /// The number of distinct entries of the vocabulary, if there is one.
    pub vocabulary_entries: Option<u64>,
    /// Entries of the vocabulary of which the word options leave no word.
    pub vocabulary_unused: u64,
    /// The sum of all counts, if [`Counter::count_top`](crate::Counter::count_top) omitted words.
    pub total_words: Option<u64>,
    /// Some word has a no-break space or a decomposed accent.
    pub has_lookalikes: bool,
}

impl InputStats {
    /// Adds the statistics of a read pass, local or of a cluster task, to those of the listing.
    pub(crate) fn merge_read_stats(&mut self, other: &Self) {
        self.archive_members += other.archive_members;
        self.files_skipped += other.files_skipped;
        self.files_hidden.merge(&other.files_hidden);
        self.files_not_text.merge(&other.files_not_text);
        self.files_without_field.merge(&other.files_without_field);
        self.json_files_as_text += other.json_files_as_text;
        self.csv_files_as_text += other.csv_files_as_text;
        for (dialect, file_count) in &other.dialects {
            add_to_bounded_map(&mut self.dialects, dialect.clone(), *file_count);
        }
        if let Some(documents) = other.documents {
            *self.documents.get_or_insert(0) += documents;
        }
        for (group, document_count) in &other.groups {
            *self.groups.entry(group.clone()).or_default() += document_count;
        }
        self.records_without_text += other.records_without_text;
        self.records_malformed.merge(&other.records_malformed);
        self.total_rows_skipped += other.total_rows_skipped;
        self.bytes += other.bytes;
        self.bytes_replaced += other.bytes_replaced;
        for (name, byte_count) in &other.bytes_replaced_in {
            add_to_bounded_map(&mut self.bytes_replaced_in, name.clone(), *byte_count);
        }
        self.bytes_spilled += other.bytes_spilled;
        self.has_lookalikes |= other.has_lookalikes;
    }

    pub(super) fn add_replaced_bytes(&mut self, path: &Path, byte_count: u64) {
        self.bytes_replaced += byte_count;
        add_to_bounded_map(&mut self.bytes_replaced_in, path.display().to_string(), byte_count);
    }

    pub(super) fn add_dialect(&mut self, description: String) {
        add_to_bounded_map(&mut self.dialects, description, 1);
    }
}

/// Keeps the first `MAX_EXAMPLES` keys.
fn add_to_bounded_map(map: &mut BTreeMap<String, u64>, key: String, amount: u64) {
    *map.entry(key).or_default() += amount;
    if map.len() > MAX_EXAMPLES {
        map.pop_last();
    }
}
