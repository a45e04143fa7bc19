//! What holds of every stored manifest.

use std::collections::BTreeSet;

use super::state::{MAX_UNFOLDED_BATCHES, Manifest};

impl Manifest {
    /// Returns the first invariant that is violated.
    pub fn check_invariants(&self) -> Result<(), &'static str> {
        let operations = || self.unfinished.iter().map(|it| &it.operation);
        let names: Vec<_> = operations().flat_map(|it| it.get_batch_names()).collect();
        let is_idle = self.unfinished.is_empty();
        let invariants = [
            (
                self.unfinished.len() <= 1 || operations().all(|it| it.is_batch_operation()),
                "only batch operations are unfinished together",
            ),
            (
                names.len() == BTreeSet::from_iter(&names).len(),
                "at most one unfinished transaction names a batch",
            ),
            (
                operations().all(|it| it.get_batch_names().is_sorted()),
                "an operation's batch names are sorted",
            ),
            (
                !is_idle || self.pending_records.is_empty() || self.format == 1,
                "records are pending only while a transaction is unfinished",
            ),
            (
                !is_idle || !self.is_resizing,
                "widths are mixed only while a transaction is unfinished",
            ),
            (
                self.pending_records.iter().all(|it| it.number < self.next_batch_number),
                "a pending record's number is below next_batch_number",
            ),
            (
                self.unfolded_count + self.folded_count <= self.next_batch_number,
                "each batch has its own number",
            ),
            (self.unfolded_count <= MAX_UNFOLDED_BATCHES, "unfolded_count is within the limit"),
            (self.last_rewrite <= self.last_transaction, "last_rewrite is not after the latest"),
            (
                self.in_doubt.iter().all(|it| it.timestamp <= self.last_transaction),
                "an in-doubt transaction has begun",
            ),
            (
                self.in_doubt.is_sorted_by(|a, b| {
                    a.timestamp < b.timestamp && (a.is_fenced || !b.is_fenced)
                }),
                "in-doubt timestamps increase, and the fenced ones come first",
            ),
            (
                self.document_unit.is_none() || self.totals.is_some(),
                "only a table that counts documents has a document unit",
            ),
            (
                self.pending_file_lists.is_empty() || self.file_epoch.is_some(),
                "pending file lists have an epoch",
            ),
            (
                self.word_lists.as_ref().is_none_or(|blob| !self.retired_blobs.contains(blob)),
                "the word lists are not retired",
            ),
        ];
        invariants.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, name)| Err(name))
    }
}
