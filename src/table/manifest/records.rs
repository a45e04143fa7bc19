//! The values that the manifest and the catalog store.

use serde::{Deserialize, Serialize};

use crate::counts::Totals;
use crate::operation::Operation;
use crate::store::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseHolder {
    /// Random, and new for each attempt to acquire the lease.
    pub id: String,
    pub process: String,
    pub lease_ms: u64,
    /// Cluster tasks write on the holder's behalf.
    pub has_tasks: bool,
}

/// The size of the corpus of a table that counts documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorpusTotals {
    /// The number of documents.
    pub documents: u64,
    /// The sum of the counts.
    pub words: u64,
}

/// Names an immutable list that is stored in `chunks` rows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlobRef {
    pub id: String,
    pub chunks: usize,
}

/// Key lists whose union has every word row that a transaction may mutate. `None` means any row.
pub type WriteSet = Option<Vec<BlobRef>>;

/// A transaction that has begun and has not committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnfinishedTransaction {
    #[serde(flatten)]
    pub operation: Operation,
    /// This and the following fields are absent before format 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
    /// The digest of an update's input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// It also covers the write sets of the transactions that it superseded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_set: WriteSet,
    /// An add of new files. Only a removal may supersede it, as no other input records those files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ingests_files: bool,
}

/// A set of counts that was added to a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The name that it was added under.
    pub name: String,
    /// Its size.
    #[serde(flatten)]
    pub totals: Totals,
    /// Its number of documents, in a table that counts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub documents: Option<u64>,
    /// When it was first added, in milliseconds since 1970. Formats 1 and 2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_at: Option<i64>,
    pub(crate) digest: String,
    /// Batches are numbered in the order in which they were first added.
    #[serde(default)]
    pub(crate) number: u64,
    #[serde(default)]
    pub(crate) folded: bool,
    /// The keys of its rows. Without the list they are found by a scan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_list: Option<BlobRef>,
}

impl Batch {
    pub(crate) fn has_same_counts(&self, other: &Self) -> bool {
        (self.totals, self.documents, &self.digest)
            == (other.totals, other.documents, &other.digest)
    }
}

/// The life cycle of a batch. The states that end in -ing last while a transaction is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchState {
    /// Its record was written after the manifest was read, so it is not part of this state.
    Absent,
    Adding,
    Committed,
    Amending,
    Removing,
    Folding,
    Folded,
}

impl BatchState {
    /// Whether its counts are part of the totals that readers report.
    pub fn is_in_totals(self) -> bool {
        matches!(self, Self::Committed | Self::Folding | Self::Folded)
    }
}
