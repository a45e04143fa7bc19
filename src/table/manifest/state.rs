//! The manifest's fields, and the queries on them.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::in_doubt::InDoubtTransaction;
use super::records::{
    Batch, BatchState, BlobRef, CorpusTotals, LeaseHolder, UnfinishedTransaction,
};
use crate::counts::Provenance;
use crate::operation::{Mode, Operation};
use crate::store::Timestamp;
use crate::table::schema::CountType;
use crate::words::{DEFAULT_DESCRIPTION, Per};

/// Keeps the cells of one row well within both stores' limits.
pub const MAX_UNFOLDED_BATCHES: u64 = 10_000;

/// It changes only by compare-and-swap, and its size does not grow with the number of batches.
/// Its fields are private to `manifest`, and only `transitions` and `format` assign them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub(super) format: u32,
    /// Incremented by every write, so that a waiter sees a live holder without comparing clocks.
    /// It is serialized early, as a store may compare only the start of the cell.
    pub(super) revision: u64,
    pub(super) holder: Option<LeaseHolder>,
    pub(super) unfinished: Vec<UnfinishedTransaction>,
    pub(super) count_type: Option<CountType>,
    pub(super) word_options: Option<String>,
    /// Records that may not be in their catalog rows yet. Format 1 kept all records here.
    #[serde(rename = "batches")]
    pub(super) pending_records: Vec<Batch>,
    pub(super) min_count: u64,
    /// Present if the table counts documents. It omits batches that are not in the totals.
    pub(super) totals: Option<CorpusTotals>,
    #[serde(rename = "unfolded")]
    pub(super) unfolded_count: u64,
    #[serde(rename = "folded")]
    pub(super) folded_count: u64,
    #[serde(rename = "next_batch")]
    pub(super) next_batch_number: u64,
    /// An unfinished transaction may have left counts of another width in any row.
    #[serde(rename = "resizing")]
    pub(super) is_resizing: bool,
    /// The timestamp of the latest transaction that began.
    #[serde(rename = "last_run")]
    pub(super) last_transaction: Timestamp,
    /// The timestamp of the latest transaction that did more than add batch counts.
    pub(super) last_rewrite: Timestamp,
    #[serde(rename = "doubts")]
    pub(super) in_doubt: Vec<InDoubtTransaction>,
    /// A transaction has changed counts that a reader could have been reading. The manifest is
    /// then kept for good, as a reader that finds none before and after a read trusts that read.
    #[serde(rename = "modified", skip_serializing_if = "Not::not")]
    pub(super) is_modified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) document_unit: Option<Per>,
    /// The stop list and the patterns for which `word_options` has digests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) word_lists: Option<BlobRef>,
    /// Part of the key of every valid file record, so that one change here forgets all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) file_epoch: Option<Timestamp>,
    /// Ingested files that may not have their own rows yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) pending_file_lists: Vec<BlobRef>,
    /// Blobs to delete once no write set has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) retired_blobs: Vec<BlobRef>,
    /// The checksum of the dump, if the latest transaction is a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) restored_dump: Option<String>,
}

impl Manifest {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn holder(&self) -> Option<&LeaseHolder> {
        self.holder.as_ref()
    }

    pub fn unfinished(&self) -> &[UnfinishedTransaction] {
        &self.unfinished
    }

    pub fn in_doubt(&self) -> &[InDoubtTransaction] {
        &self.in_doubt
    }

    pub fn pending_records(&self) -> &[Batch] {
        &self.pending_records
    }

    pub fn count_type(&self) -> Option<CountType> {
        self.count_type
    }

    /// `None` if none are recorded.
    pub fn word_options(&self) -> Option<&str> {
        self.word_options.as_deref()
    }

    pub fn word_lists(&self) -> Option<&BlobRef> {
        self.word_lists.as_ref()
    }

    pub fn totals(&self) -> Option<CorpusTotals> {
        self.totals
    }

    pub fn unfolded_count(&self) -> u64 {
        self.unfolded_count
    }

    pub fn folded_count(&self) -> u64 {
        self.folded_count
    }

    pub fn next_batch_number(&self) -> u64 {
        self.next_batch_number
    }

    pub fn is_resizing(&self) -> bool {
        self.is_resizing
    }

    /// Zero if no transaction is recorded.
    pub fn last_transaction(&self) -> Timestamp {
        self.last_transaction
    }

    pub fn file_epoch(&self) -> Option<Timestamp> {
        self.file_epoch
    }

    pub fn pending_file_lists(&self) -> &[BlobRef] {
        &self.pending_file_lists
    }

    pub fn restored_dump(&self) -> Option<&str> {
        self.restored_dump.as_deref()
    }

    pub fn has_batches(&self) -> bool {
        self.unfolded_count + self.folded_count > 0
    }

    /// Counts without recorded word options are assumed to have the default ones.
    pub fn get_provenance(&self) -> Provenance {
        Provenance {
            word_options: self.word_options().unwrap_or(DEFAULT_DESCRIPTION).into(),
            min_count: self.min_count,
            documents: self.totals.map(|totals| totals.documents),
            document_unit: self.document_unit,
            ..Provenance::default()
        }
    }

    /// The timestamps that stale cells have.
    pub fn get_fenced_timestamps(&self) -> Vec<Timestamp> {
        self.in_doubt.iter().filter(|it| it.is_fenced).map(|it| it.timestamp).collect()
    }

    pub fn get_batch_state(&self, record: &Batch) -> BatchState {
        if record.number >= self.next_batch_number {
            return BatchState::Absent;
        }
        let at_rest = if record.folded { BatchState::Folded } else { BatchState::Committed };
        self.get_pending_state(record.name.as_bytes()).unwrap_or(at_rest)
    }

    /// `None` unless an unfinished transaction names the batch.
    pub fn get_pending_state(&self, batch_name: &[u8]) -> Option<BatchState> {
        let transaction = self.unfinished.iter().find(|it| it.operation.names_batch(batch_name))?;
        Some(match transaction.operation {
            Operation::Remove(_) => BatchState::Removing,
            Operation::Fold(_) => BatchState::Folding,
            Operation::Write(Mode::Amend(_)) => BatchState::Amending,
            _ => BatchState::Adding,
        })
    }

    /// Whether the transaction that began at `timestamp`, and is known to have committed since,
    /// had committed when this manifest was read.
    pub fn includes_commit(&self, timestamp: Timestamp) -> bool {
        timestamp <= self.last_transaction
            && self.unfinished.iter().all(|it| it.timestamp != Some(timestamp))
    }

    /// Whether no transaction began, fenced or committed between this manifest and `later`.
    pub fn is_same_state(&self, later: &Self) -> bool {
        self.last_transaction == later.last_transaction
            && self.unfinished == later.unfinished
            && self.pending_records == later.pending_records
            && self.get_fenced_timestamps() == later.get_fenced_timestamps()
    }

    /// Whether every transaction between this manifest and `later` only added batch counts.
    pub fn has_only_adds_until(&self, later: &Self) -> bool {
        self.last_transaction > 0
            && later.last_transaction > 0
            && self.last_rewrite == later.last_rewrite
            && self.get_fenced_timestamps() == later.get_fenced_timestamps()
    }

    /// The blobs that the manifest needs. Those of the catalog's records are not among them.
    pub fn get_live_blobs(&self) -> impl Iterator<Item = &BlobRef> {
        let unfinished = self.unfinished.iter().map(|it| &it.write_set);
        let write_sets = unfinished.chain(self.in_doubt.iter().map(|it| &it.write_set));
        write_sets.flatten().flatten().chain(&self.word_lists).chain(&self.pending_file_lists)
    }

    /// The retired blobs that can be deleted now.
    pub fn get_garbage_blobs(&self) -> Vec<BlobRef> {
        let live: std::collections::BTreeSet<_> = self.get_live_blobs().collect();
        self.retired_blobs.iter().filter(|blob| !live.contains(blob)).cloned().collect()
    }
}
