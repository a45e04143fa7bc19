//! The count of a word, and the metadata of a set of counts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::words::{DEFAULT_DESCRIPTION, Per, WordLists};

/// The frequency of a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// The number of occurrences.
    pub occurrences: u64,
    /// The number of documents that contain the word, or 0 if documents are not counted.
    pub documents: u64,
}

impl Count {
    /// Saturates at `u64::MAX`, which a cursor reports as an overflow.
    #[inline(always)]
    pub(crate) fn add(&mut self, other: Self) {
        self.occurrences = self.occurrences.saturating_add(other.occurrences);
        self.documents = self.documents.saturating_add(other.documents);
    }
}

impl From<u64> for Count {
    #[inline(always)]
    fn from(occurrences: u64) -> Self {
        Self { occurrences, documents: 0 }
    }
}

/// How a set of counts was made, which decides what it may be added to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The word options in the form in which tables store them.
    pub word_options: String,
    /// Words with fewer occurrences are omitted.
    pub min_count: u64,
    /// The number of documents, if document frequencies are counted.
    pub documents: Option<u64>,
    /// The unit of a document. `None` if documents are not counted, or if the unit is unknown.
    #[serde(default)]
    pub document_unit: Option<Per>,
    /// The lists for which `word_options` has digests. `None` if it has none, or if they are unknown.
    #[serde(default)]
    pub word_lists: Option<Arc<WordLists>>,
    /// The input was lists of counts, which do not record their word options.
    #[serde(default)]
    pub from_count_lists: bool,
    /// The column, JSON path or partition key whose values were counted apart. If it is set, each
    /// key is a group name, a TAB and a word.
    #[serde(default)]
    pub group_by: Option<String>,
}

impl Default for Provenance {
    fn default() -> Self {
        Self {
            word_options: DEFAULT_DESCRIPTION.into(),
            min_count: 0,
            documents: None,
            document_unit: None,
            word_lists: None,
            from_count_lists: false,
            group_by: None,
        }
    }
}

/// The size of a set of counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The sum of the counts.
    pub words: u64,
    /// The number of distinct words.
    pub distinct: u64,
}

impl Totals {
    /// Adds one distinct word.
    #[inline]
    pub(crate) fn add(&mut self, occurrences: u64) {
        self.words = self.words.saturating_add(occurrences);
        self.distinct += 1;
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            words: sum.words.saturating_add(part.words),
            distinct: sum.distinct + part.distinct,
        })
    }
}
