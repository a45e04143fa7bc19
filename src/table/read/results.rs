//! What a read returns for a word.

use serde::{Deserialize, Serialize};

use crate::counts::Count;

/// A word and its count in a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WordEntry {
    /// As the table spells it, or as it was requested if the table lacks it.
    pub word: String,
    /// `None` if the table has no count for it.
    pub count: Option<Count>,
    /// Whether the table counts documents.
    pub has_documents: bool,
}

/// A word's count, batch by batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BatchCounts {
    /// The word, and the sum of `counts`.
    pub total: WordEntry,
    /// The base, if it is not zero, and then the batches in the order of adding.
    pub counts: Vec<BatchCount>,
}

/// A summand of a word's count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BatchCount {
    /// `None` for the base: the count before the first batch, and what was folded.
    pub batch: Option<String>,
    /// Zero if the batch lacks the word.
    pub count: Count,
}

impl BatchCounts {
    /// The base is what `batch_counts` leave of `total`.
    pub(super) fn new(
        total: WordEntry,
        batch_counts: impl Iterator<Item = (String, Count)>,
    ) -> Self {
        let mut base = total.count.unwrap_or_default();
        let mut counts = Vec::new();
        for (name, count) in batch_counts {
            base.occurrences = base.occurrences.saturating_sub(count.occurrences);
            base.documents = base.documents.saturating_sub(count.documents);
            counts.push(BatchCount { batch: Some(name), count });
        }
        if base.occurrences > 0 {
            counts.insert(0, BatchCount { batch: None, count: base });
        }
        Self { total, counts }
    }
}
