//! Every change to a manifest: `begin`, `fence`, `commit` and `abort`, the lease, and the cleanup
//! after a commit.

use super::format::CURRENT_FORMAT;
use super::in_doubt::InDoubtTransaction;
use super::records::{
    Batch, BatchState, BlobRef, CorpusTotals, LeaseHolder, UnfinishedTransaction, WriteSet,
};
use super::state::Manifest;
use crate::counts::Provenance;
use crate::operation::{Mode, Operation};
use crate::store::Timestamp;
use crate::table::schema::CountType;

/// What one transaction does to the manifest.
#[derive(Clone, Debug)]
pub struct ManifestUpdate {
    pub operation: Operation,
    pub timestamp: Timestamp,
    /// The provenance to record. `None` for an operation without an input.
    pub provenance: Option<Provenance>,
    /// The sum of the input's counts.
    pub word_count: u64,
    /// Identifies the input of an update or a restore.
    pub digest: Option<String>,
    /// The current records of the batches that the operation names, sorted by number.
    pub old_records: Vec<Batch>,
    /// The record of the batch that is added or amended.
    pub new_record: Option<Batch>,
    /// The catalog that a load leaves, which is empty unless it is a restore.
    pub loaded_catalog: CatalogSize,
    pub count_type: CountType,
    /// The table has counts of another width than `count_type`.
    pub resizes: bool,
    /// It rewrites cells in order to fence the in-doubt transactions.
    pub fences: bool,
    /// It changes a total, and is not the first load of an empty table.
    pub modifies_counts: bool,
    pub write_set: WriteSet,
    /// An update's own key list, which no record will refer to.
    pub temporary_key_list: Option<BlobRef>,
    /// Replaces the stored word lists.
    pub word_lists: Option<BlobRef>,
    /// The files to record at the commit.
    pub file_list: Option<BlobRef>,
    /// Expired fenced timestamps whose stale cells it deletes.
    pub purged_timestamps: Vec<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CatalogSize {
    pub unfolded_count: u64,
    pub folded_count: u64,
    pub next_batch_number: u64,
}

impl ManifestUpdate {
    pub fn new(operation: Operation, timestamp: Timestamp) -> Self {
        Self {
            operation,
            timestamp,
            provenance: None,
            word_count: 0,
            digest: None,
            old_records: Vec::new(),
            new_record: None,
            loaded_catalog: CatalogSize::default(),
            count_type: CountType::default(),
            resizes: false,
            fences: false,
            modifies_counts: false,
            write_set: None,
            temporary_key_list: None,
            word_lists: None,
            file_list: None,
            purged_timestamps: Vec::new(),
        }
    }

    /// `None` unless there is an input with document counts.
    pub fn get_input_totals(&self) -> Option<CorpusTotals> {
        let documents = self.provenance.as_ref()?.documents?;
        Some(CorpusTotals { documents, words: self.word_count })
    }

    /// Whether it adds a batch that is already committed in `manifest`.
    pub fn repeats_committed_add(&self, manifest: &Manifest) -> bool {
        let is_committed = |record| manifest.get_batch_state(record) == BatchState::Committed;
        self.operation.is_add() && self.old_records.iter().any(is_committed)
    }
}

impl Manifest {
    /// Marks the transaction as unfinished and in doubt. It must be stored before the first
    /// mutation of a word row or a record. A repair changes no valid cell, and leaves no mark.
    pub fn begin(&mut self, update: &ManifestUpdate) {
        let ManifestUpdate { operation, timestamp, .. } = update;
        if *operation == Operation::Repair {
            return;
        }
        // No reader has trusted a table whose first load is still unfinished.
        let continues_first_load = self.format == CURRENT_FORMAT && !self.unfinished.is_empty();
        self.is_modified |= update.modifies_counts && !continues_first_load;
        if !operation.is_add() || update.fences || update.repeats_committed_add(self) {
            self.last_rewrite = *timestamp;
        }
        self.last_transaction = *timestamp;
        self.format = CURRENT_FORMAT;
        self.count_type = Some(update.count_type);
        self.is_resizing |= update.resizes;
        self.restored_dump = update.digest.clone().filter(|_| *operation == Operation::Restore);
        if matches!(operation, Operation::Restore | Operation::Write(Mode::Replace)) {
            self.file_epoch = None;
            self.retired_blobs.append(&mut self.pending_file_lists);
        }
        self.retired_blobs.extend(update.temporary_key_list.clone());
        self.record_provenance(update);
        self.subtract_old_records(update);
        self.replace_old_records(update);

        self.in_doubt.push(InDoubtTransaction::new(*timestamp, update.write_set.clone()));
        self.unfinished.retain(|earlier| !operation.supersedes(&earlier.operation));
        self.unfinished.push(UnfinishedTransaction {
            operation: operation.clone(),
            timestamp: Some(*timestamp),
            digest: update.digest.clone(),
            write_set: update.write_set.clone(),
            ingests_files: operation.is_add() && update.file_list.is_some(),
        });
    }

    /// Declares the in-doubt timestamps before `timestamp` stale. Every valid cell that those
    /// transactions may touch must have been rewritten at `timestamp`.
    pub fn fence(&mut self, timestamp: Timestamp) {
        for transaction in &mut self.in_doubt {
            transaction.is_fenced |= transaction.timestamp < timestamp;
        }
    }

    /// Every mutation must have been acknowledged. The transaction stays in doubt unless
    /// `are_all_resolved`, which means that no earlier attempt at a request can still arrive.
    pub fn commit(&mut self, update: &ManifestUpdate, are_all_resolved: bool) {
        self.in_doubt.retain(|it| !update.purged_timestamps.contains(&it.timestamp));
        if update.operation == Operation::Repair {
            return;
        }
        if are_all_resolved {
            self.resolve_in_doubt(update.timestamp);
        }
        self.unfinished.retain(|it| it.operation != update.operation);
        self.pending_records.clear();
        self.is_resizing = false;
        if let Some(file_list) = &update.file_list {
            self.file_epoch.get_or_insert(update.timestamp);
            self.pending_file_lists.push(file_list.clone());
        }
        let Some(provenance) = &update.provenance else { return };
        self.totals = update.get_input_totals().map(|input| match self.totals {
            Some(table) if update.operation.is_batch_operation() => CorpusTotals {
                documents: table.documents.saturating_add(input.documents),
                words: table.words.saturating_add(input.words),
            },
            _ => input,
        });
        self.document_unit = provenance.document_unit.filter(|_| self.totals.is_some());
        if update.operation.is_load() {
            self.min_count = provenance.min_count;
            self.unfolded_count = update.loaded_catalog.unfolded_count;
            self.folded_count = update.loaded_catalog.folded_count;
            self.next_batch_number = update.loaded_catalog.next_batch_number;
        }
    }

    /// Releases the lease after an error. Nothing is rolled back: a transaction that has begun
    /// stays unfinished. `uploaded_blobs` are retired if the one at `timestamp` has not begun.
    pub fn abort(
        &mut self,
        timestamp: Timestamp,
        are_all_resolved: bool,
        uploaded_blobs: &[BlobRef],
    ) {
        self.holder = None;
        if self.last_transaction != timestamp {
            self.retired_blobs.extend_from_slice(uploaded_blobs);
        } else if are_all_resolved {
            self.resolve_in_doubt(timestamp);
        }
    }

    /// Records that the pending file lists have their rows, and that the garbage blobs and those
    /// lists are about to be deleted. Returns all of these blobs.
    pub fn take_garbage_blobs(&mut self) -> Vec<BlobRef> {
        self.retired_blobs.append(&mut self.pending_file_lists);
        let garbage = self.get_garbage_blobs();
        let deleted = std::collections::BTreeSet::from_iter(&garbage);
        self.retired_blobs.retain(|blob| !deleted.contains(blob));
        garbage
    }

    /// Prepares it to be stored in place of `previous`, with `holder` as the lease's.
    pub fn set_lease(&mut self, previous: &Self, holder: Option<LeaseHolder>) {
        self.revision = previous.revision.wrapping_add(1);
        self.holder = holder;
    }

    /// For a new holder. `last_active_at` is when the manifest that it replaced was written.
    pub fn expire_in_doubt(&mut self, last_active_at: Timestamp, now: Timestamp) {
        self.in_doubt.iter_mut().for_each(|it| it.start_expiry(last_active_at));
        // A fenced entry stays until its stale cells are purged, and recovery needs the others.
        if self.unfinished.is_empty() {
            self.in_doubt.retain(|it| it.is_fenced || !it.is_expired(now));
        }
    }

    fn resolve_in_doubt(&mut self, timestamp: Timestamp) {
        self.in_doubt.retain(|it| it.timestamp != timestamp);
    }

    fn record_provenance(&mut self, update: &ManifestUpdate) {
        let Some(provenance) = &update.provenance else { return };
        let has_new_options = self.word_options() != Some(&provenance.word_options);
        if has_new_options || update.word_lists.is_some() {
            self.retired_blobs.extend(self.word_lists.take());
            self.word_lists.clone_from(&update.word_lists);
        }
        self.word_options = Some(provenance.word_options.clone());
        if update.operation.is_batch_operation() {
            self.min_count = 0;
        }
        if provenance.documents.is_some() {
            self.totals.get_or_insert_default();
            self.document_unit = provenance.document_unit;
        } else if !update.operation.is_load() {
            // The table is empty. A load keeps `totals` until it has deleted the document cells.
            self.totals = None;
            self.document_unit = None;
        }
    }

    /// A batch leaves `totals` until its transaction commits, as it leaves the counts of readers.
    fn subtract_old_records(&mut self, update: &ManifestUpdate) {
        let Some(mut totals) = self.totals else { return };
        if matches!(update.operation, Operation::Fold(_)) {
            return;
        }
        for record in &update.old_records {
            if self.get_batch_state(record).is_in_totals() {
                totals.documents = totals.documents.saturating_sub(record.documents.unwrap_or(0));
                totals.words = totals.words.saturating_sub(record.totals.words);
            }
        }
        self.totals = Some(totals);
    }

    fn replace_old_records(&mut self, update: &ManifestUpdate) {
        let ManifestUpdate { operation, old_records, new_record, .. } = update;
        if new_record.is_some() && new_record.as_ref() == old_records.first() {
            return;
        }
        let is_old = |record: &Batch| {
            old_records.binary_search_by_key(&record.number, |it| it.number).is_ok()
        };
        self.pending_records.retain(|record| !is_old(record));
        self.unfolded_count = self.unfolded_count.saturating_sub(old_records.len() as u64);
        self.retired_blobs.extend(old_records.iter().filter_map(|it| it.key_list.clone()));
        if matches!(operation, Operation::Fold(_)) {
            let fold = |record: &Batch| Batch { folded: true, key_list: None, ..record.clone() };
            self.pending_records.extend(old_records.iter().map(fold));
            self.folded_count += old_records.len() as u64;
        }
        if let Some(record) = new_record {
            self.pending_records.push(record.clone());
            self.unfolded_count += 1;
            self.next_batch_number = self.next_batch_number.max(record.number + 1);
        }
    }
}
