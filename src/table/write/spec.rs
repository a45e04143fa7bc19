//! Which rows a validated transaction reads, and which cells it rewrites. Nothing here does I/O.

use serde::{Deserialize, Serialize};

use crate::operation::{Mode, Operation};
use crate::store::Timestamp;
use crate::table::manifest::{InDoubtTransaction, Manifest, ManifestUpdate, WriteSet};
use crate::table::schema::CountType;

/// All that is needed to plan any range of word rows, here or in a cluster task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteSpec {
    pub operation: Operation,
    pub timestamp: Timestamp,
    pub count_type: CountType,
    pub document_columns: DocumentColumns,
    pub read_scope: ReadScope,
    pub rewrite_scope: RewriteScope,
    /// The input's cells are set at `timestamp` even where their values are correct.
    pub refreshes_input: bool,
    /// A fold stays unfinished after this transaction.
    pub leaves_fold_unfinished: bool,
    pub coverage: Coverage,
    /// A cell with one of these timestamps is stale.
    pub fenced_timestamps: Vec<Timestamp>,
    pub holder_id: String,
}

/// What becomes of the columns for document counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DocumentColumns {
    /// They may belong to another application.
    Ignored,
    Maintained,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadScope {
    /// The rows of the input and of the key lists. Each total is trusted to equal the sum of its
    /// summands, so the counts of other batches are not read.
    OwnCells,
    /// The same rows, with all of their cells.
    OwnRows,
    WholeTable,
}

/// The cells within the `ReadScope` to rewrite at `timestamp`. Afterwards, any cell with an
/// in-doubt timestamp is stale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RewriteScope {
    None,
    /// These transactions committed, so a delayed request can only repeat a cell that they set.
    Timestamps(Vec<Timestamp>),
    /// One did not commit, so it is unknown which cells it was about to change.
    AllCells,
}

/// The stored rows that an update's input must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coverage {
    None,
    /// Those that an unfinished update of format 2, which has no digest, set at this timestamp.
    RowsSetAt(Timestamp),
    /// Otherwise the total of documents could not be computed.
    AllRows,
}

/// What is known of a table, besides its manifest.
#[derive(Clone, Copy)]
pub struct TableProperties {
    pub cells_expire: bool,
    /// It is expected to have no counts, so that a scan is the cheapest way to read it.
    pub is_empty: bool,
}

impl WriteSpec {
    /// `has_key_lists` says whether the lists of `collect_key_lists` are available.
    pub fn new(
        manifest: &Manifest,
        update: &ManifestUpdate,
        properties: TableProperties,
        has_key_lists: bool,
    ) -> Self {
        let operation = &update.operation;
        let has_input_documents = update.get_input_totals().is_some();
        let document_columns = match (&update.provenance, manifest.totals()) {
            _ if has_input_documents => DocumentColumns::Maintained,
            (None, Some(_)) => DocumentColumns::Maintained,
            (Some(_), Some(_)) => DocumentColumns::Deleted,
            (_, None) => DocumentColumns::Ignored,
        };
        // A retried add sets the same cells that its earlier attempt may still send.
        let overwrites_earlier_attempt = operation.is_add()
            && !manifest.unfinished().is_empty()
            && get_unfenced(manifest).next().is_some()
            && !update.repeats_committed_add(manifest);
        let leaves_fold_unfinished = manifest.unfinished().iter().any(|it| {
            matches!(it.operation, Operation::Fold(_)) && !operation.supersedes(&it.operation)
        });
        let mut spec = Self {
            operation: operation.clone(),
            timestamp: update.timestamp,
            count_type: update.count_type,
            document_columns,
            read_scope: ReadScope::WholeTable,
            rewrite_scope: choose_rewrite_scope(manifest, update),
            refreshes_input: properties.cells_expire || overwrites_earlier_attempt,
            leaves_fold_unfinished,
            coverage: choose_coverage(manifest, update),
            fenced_timestamps: manifest.get_fenced_timestamps(),
            holder_id: manifest.holder().map_or_default(|holder| holder.id.clone()),
        };
        if !properties.is_empty {
            spec.read_scope = spec.choose_read_scope(manifest, update, has_key_lists);
        }
        spec
    }

    pub fn is_fencing(&self) -> bool {
        self.rewrite_scope != RewriteScope::None
    }

    /// Whether a cell at `timestamp` must be set again although its value is correct.
    pub fn must_rewrite(&self, timestamp: Timestamp) -> bool {
        match &self.rewrite_scope {
            RewriteScope::None => false,
            RewriteScope::Timestamps(timestamps) => timestamps.contains(&timestamp),
            RewriteScope::AllCells => timestamp < self.timestamp,
        }
    }

    /// Whether a row without a base needs a base of zero until the fence. A fold's delayed request
    /// sets the base and zeroes a batch count. A rewritten batch count hides only that zero, so the
    /// batch would count twice.
    pub fn must_mask_bases(&self) -> bool {
        self.leaves_fold_unfinished && self.is_fencing()
    }

    /// For when `manifest` has fenced the transactions whose cells were rewritten.
    pub fn complete_fencing(&mut self, manifest: &Manifest) {
        self.fenced_timestamps = manifest.get_fenced_timestamps();
        self.rewrite_scope = RewriteScope::None;
    }

    /// The expired fenced timestamps of which it reads, and so deletes, every stale cell.
    pub fn get_purged_timestamps(
        &self,
        manifest: &Manifest,
        has_key_lists: bool,
    ) -> Vec<Timestamp> {
        let is_read = |transaction: &&InDoubtTransaction| {
            self.read_scope == ReadScope::WholeTable
                || has_key_lists && !self.operation.is_add() && transaction.write_set.is_some()
        };
        get_purgeable(manifest, self.timestamp).filter(is_read).map(|it| it.timestamp).collect()
    }

    fn choose_read_scope(
        &self,
        manifest: &Manifest,
        update: &ManifestUpdate,
        has_key_lists: bool,
    ) -> ReadScope {
        let operation = &self.operation;
        let follows_unfinished = !manifest.unfinished().is_empty();
        let is_recovery = self.is_fencing() || follows_unfinished && !operation.is_add();
        // Repeating the last command is what a user tries first when a read finds a stale cell.
        let repairs = update.repeats_committed_add(manifest) && !self.fenced_timestamps.is_empty();
        let needs_every_row = operation.is_load()
            || *operation == Operation::Repair
            || update.resizes
            || manifest.is_resizing()
            || self.coverage != Coverage::None
            || repairs
            || is_recovery && !has_key_lists;
        let purges = has_key_lists
            && !operation.is_add()
            && get_purgeable(manifest, self.timestamp).any(|it| it.write_set.is_some());
        if needs_every_row {
            ReadScope::WholeTable
        } else if is_recovery || follows_unfinished || purges {
            ReadScope::OwnRows
        } else {
            ReadScope::OwnCells
        }
    }
}

/// The key lists of the rows that `update` must read besides those of its input. `None` if some
/// of those rows are in no list.
pub fn collect_key_lists(manifest: &Manifest, update: &ManifestUpdate) -> WriteSet {
    let operation = &update.operation;
    let mut lists = Vec::new();
    if operation.is_add() {
        return Some(lists);
    }
    for record in &update.old_records {
        lists.push(record.key_list.clone()?);
    }
    for superseded in manifest.unfinished().iter().filter(|it| operation.supersedes(&it.operation))
    {
        lists.extend(superseded.write_set.clone()?);
    }
    if choose_rewrite_scope(manifest, update) != RewriteScope::None {
        for transaction in get_unfenced(manifest) {
            lists.extend(transaction.write_set.clone()?);
        }
    }
    lists.extend(
        get_purgeable(manifest, update.timestamp).flat_map(|it| it.write_set.clone()).flatten(),
    );
    lists.sort_unstable();
    lists.dedup();
    Some(lists)
}

fn get_unfenced(manifest: &Manifest) -> impl Iterator<Item = &InDoubtTransaction> {
    manifest.in_doubt().iter().filter(|it| !it.is_fenced)
}

fn get_purgeable(manifest: &Manifest, now: Timestamp) -> impl Iterator<Item = &InDoubtTransaction> {
    manifest.in_doubt().iter().filter(move |it| it.is_fenced && it.is_expired(now))
}

fn choose_rewrite_scope(manifest: &Manifest, update: &ManifestUpdate) -> RewriteScope {
    let operation = &update.operation;
    let unfenced: Vec<_> = get_unfenced(manifest).map(|it| it.timestamp).collect();
    if *operation == Operation::Repair {
        return RewriteScope::None;
    }
    // A resize rewrites every total. A delayed delete could then remove only a row's batch count.
    let may_be_deleting = !unfenced.is_empty() && !manifest.unfinished().is_empty();
    if manifest.is_resizing() || update.resizes && may_be_deleting {
        return RewriteScope::AllCells;
    }
    if unfenced.is_empty() || operation.is_add() {
        return RewriteScope::None;
    }
    if !manifest.unfinished().is_empty() {
        return RewriteScope::AllCells;
    }
    // A delayed batch count of zero would make a plain total look like a sum of batch counts.
    let has_had_batches = manifest.next_batch_number() > 0;
    if operation.deletes_counts() || has_had_batches {
        RewriteScope::Timestamps(unfenced)
    } else {
        RewriteScope::None
    }
}

fn choose_coverage(manifest: &Manifest, update: &ManifestUpdate) -> Coverage {
    if update.operation != Operation::Write(Mode::Update) {
        return Coverage::None;
    }
    if update.get_input_totals().is_some() {
        return Coverage::AllRows;
    }
    // Format 1 recorded no timestamp either, so its unfinished update accepts any input.
    let lacks_digest = manifest.unfinished().iter().any(|it| it.digest.is_none());
    match manifest.last_transaction() {
        timestamp @ 1.. if lacks_digest => Coverage::RowsSetAt(timestamp),
        _ => Coverage::None,
    }
}
