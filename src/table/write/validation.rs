//! Decides whether a transaction may begin on a table's current state, and on which batches.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};

use super::report::{NotAdded, PlanStats};
use super::request::{Maintenance, NewFiles, Request, WriteOptions, WriteRequest};
use super::spec::{Coverage, WriteSpec};
use crate::counts::Provenance;
use crate::error::{Error, Mismatch, Refusal, Result, Unfinished};
use crate::operation::{BatchSelection, Mode, Operation};
use crate::store::Timestamp;
use crate::table::dump::VerifiedDump;
use crate::table::manifest::{Batch, BatchState, MAX_UNFOLDED_BATCHES, ManifestUpdate};
use crate::table::metadata::batch_name::validate_batch_name;
use crate::table::metadata::catalog::{Catalog, NamePattern};
use crate::table::metadata::files::find_file_records;
use crate::words::{DEFAULT_DESCRIPTION, Per};

/// `Break` if the request is valid and there is nothing to do.
pub type Validated = ControlFlow<Option<NotAdded>, ManifestUpdate>;

/// The checks that need no table.
pub fn validate_mode(options: &WriteOptions, provenance: &Provenance) -> Result<()> {
    let (mode, min_count) = (&options.mode, provenance.min_count);
    let is_grouped = provenance.group_by.is_some();
    if is_grouped && !matches!(mode, Mode::Add(_)) {
        let problem = "with --table requires --add PREFIX, which adds each group as a batch";
        return Err(Error::setting("group_by", problem));
    }
    if is_grouped && options.new_files.is_some() {
        let problem = "cannot be combined with --new-files, which records a file with one batch";
        return Err(Error::setting("group_by", problem));
    }
    if min_count > 1 && !mode.is_load() {
        let problem = format!(
            "{min_count} cannot be combined with --add, --amend or --update, as it applies to final totals"
        );
        return Err(Error::setting("min_count", problem));
    }
    if options.new_files.is_some() && !matches!(mode, Mode::Add(_)) {
        return Err(Error::setting("new_files", "requires --add NAME"));
    }
    match mode {
        Mode::Add(prefix) if is_grouped && prefix.is_empty() => Ok(()),
        Mode::Add(name) => validate_batch_name("add", name),
        Mode::Amend(name) => validate_batch_name("amend", name),
        Mode::Exact | Mode::Replace | Mode::Update => Ok(()),
    }
}

pub struct Validator<'a> {
    pub catalog: Catalog<'a>,
    pub table_exists: bool,
}

impl Validator<'_> {
    pub async fn validate_request(
        &self,
        request: Request<'_>,
        timestamp: Timestamp,
    ) -> Result<Validated> {
        match request {
            Request::Write(request) => self.validate_write(request, timestamp).await,
            Request::Maintenance(request) => self.validate_maintenance(request, timestamp).await,
        }
    }

    /// The checks that can precede counting. Returns the current record of the mode's batch, and
    /// the provenance that the table is to record.
    pub async fn validate_options(
        &self,
        options: &WriteOptions,
        provenance: &Provenance,
    ) -> Result<(Option<Batch>, Provenance)> {
        let (mode, manifest) = (&options.mode, self.catalog.manifest);
        if provenance.group_by.is_some() {
            // The names depend on the groups. The empty one conflicts only with what every add does.
            self.check_conflicts(&Operation::Write(Mode::Add(String::new())))?;
            return Ok((None, self.validate_provenance(mode, provenance).await?));
        }
        self.check_conflicts(&Operation::Write(mode.clone()))?;
        let record = match mode.get_batch_name() {
            Some(name) => self.catalog.find_batch(name).await?,
            None => None,
        };
        match (mode, &record, &options.new_files) {
            (Mode::Exact | Mode::Update, ..) if manifest.has_batches() => {
                return Err(
                    Refusal::HasBatches { batches: self.catalog.list_names().await? }.into()
                );
            }
            (Mode::Amend(name), None, _) => {
                return Err(self.catalog.make_no_such_batch_error(name).await);
            }
            (Mode::Amend(name), Some(record), _) if record.folded => {
                return Err(Refusal::Folded { name: name.clone() }.into());
            }
            (Mode::Add(_), None, _) if manifest.unfolded_count() >= MAX_UNFOLDED_BATCHES => {
                return Err(Refusal::TooManyBatches { limit: MAX_UNFOLDED_BATCHES }.into());
            }
            (Mode::Add(name), Some(record), Some(new_files)) => {
                if manifest.get_batch_state(record) == BatchState::Adding {
                    return Err(make_unfinished_error(&Operation::Write(mode.clone())));
                }
                let files = new_files.files.len() as u64;
                return Err(Refusal::NameInUse { name: name.clone(), files }.into());
            }
            _ => {}
        }
        Ok((record, self.validate_provenance(mode, provenance).await?))
    }

    async fn validate_write(
        &self,
        request: WriteRequest<'_>,
        timestamp: Timestamp,
    ) -> Result<Validated> {
        let WriteRequest { options, summary, provenance, dump } = request;
        let mut update = ManifestUpdate::new(request.get_operation(), timestamp);
        update.word_count = summary.totals.words;
        let is_empty = summary.totals.distinct == 0;
        if provenance.documents == Some(0) && !is_empty {
            let problem = "is required with --table when the --counts input has a documents column";
            return Err(Error::setting("total_documents", problem));
        }
        if let Some(dump) = dump {
            self.validate_restore(dump, options.mode == Mode::Replace).await?;
            update.provenance = Some(provenance.clone());
            update.digest = Some(dump.checksum.clone());
            update.loaded_catalog = dump.get_catalog_size();
            return Ok(Continue(update));
        }

        let (old_record, recorded_provenance) = self.validate_options(options, provenance).await?;
        update.provenance = Some(recorded_provenance);
        let new_record = options.mode.get_batch_name().map(|name| Batch {
            name: name.clone(),
            totals: summary.totals,
            documents: provenance.documents,
            added_at: old_record.as_ref().map_or(Some(timestamp), |old| old.added_at),
            digest: summary.format_digest(),
            number: old_record
                .as_ref()
                .map_or(self.catalog.manifest.next_batch_number(), |old| old.number),
            folded: false,
            key_list: None,
        });
        let has_same_counts =
            old_record.as_ref().zip(new_record.as_ref()).is_some_and(|(a, b)| a.has_same_counts(b));
        match (&options.mode, &old_record) {
            (Mode::Replace | Mode::Amend(_), _) if is_empty => {
                return Err(Refusal::NoWords { operation: update.operation }.into());
            }
            (Mode::Add(_), None) if is_empty => return Ok(Break(Some(NotAdded::NoWords))),
            (Mode::Add(name), Some(_)) if !has_same_counts => {
                return Err(Refusal::DifferentCounts { name: name.clone() }.into());
            }
            (Mode::Add(_), Some(old)) if old.folded => return Ok(Break(Some(NotAdded::Folded))),
            (Mode::Update, _) => {
                update.digest = Some(self.validate_digest(summary.format_digest())?)
            }
            _ => {}
        }
        if let Some(new_files) = &options.new_files {
            self.check_files_are_new(new_files).await?;
        }
        // The same counts have the same keys, so the old record and its key list stay.
        update.new_record = if has_same_counts { old_record.clone() } else { new_record };
        update.old_records.extend(old_record);
        Ok(Continue(update))
    }

    async fn validate_restore(&self, dump: &VerifiedDump, may_overwrite: bool) -> Result<()> {
        let is_repeat = self.catalog.manifest.restored_dump() == Some(&dump.checksum);
        if !may_overwrite && !is_repeat && self.has_counts().await? {
            return Err(Refusal::NotEmpty.into());
        }
        Ok(())
    }

    /// An unfinished update has set some of its rows, so only the same input completes it.
    fn validate_digest(&self, digest: String) -> Result<String> {
        let mut unfinished = self.catalog.manifest.unfinished().iter();
        match unfinished.find(|it| it.digest.as_ref().is_some_and(|other| *other != digest)) {
            Some(other) => Err(make_unfinished_error(&other.operation)),
            None => Ok(digest),
        }
    }

    /// The files were selected without the lease, so another writer may have ingested one since.
    async fn check_files_are_new(&self, new_files: &NewFiles) -> Result<()> {
        let Catalog { client, manifest } = self.catalog;
        let records = find_file_records(client, manifest, &new_files.files).await?;
        let Some((path, record)) = records.into_iter().next() else { return Ok(()) };
        Err(Refusal::FileIngestedConcurrently { path, batch: record.batch }.into())
    }

    /// Returns the provenance of the table once the `input` is written in `mode`.
    async fn validate_provenance(&self, mode: &Mode, input: &Provenance) -> Result<Provenance> {
        let table = self.catalog.manifest.get_provenance();
        if *mode == Mode::Replace {
            return Ok(input.clone());
        }
        let mut merged = input.clone();
        merged.document_unit = input.document_unit.or(table.document_unit);
        // Lists of counts, such as the table's own export, do not tell how they were counted.
        if *mode == Mode::Exact && input.from_count_lists {
            merged.min_count = input.min_count.max(table.min_count);
            if input.word_options == DEFAULT_DESCRIPTION {
                merged.word_options.clone_from(&table.word_options);
            }
        }
        match find_mismatch(mode, &table, &merged) {
            Some(mismatch) if self.has_counts().await? => Err(Refusal::Mismatch(mismatch).into()),
            _ => Ok(merged),
        }
    }

    async fn validate_maintenance(
        &self,
        request: Maintenance<'_>,
        timestamp: Timestamp,
    ) -> Result<Validated> {
        let unfinished = self.catalog.manifest.unfinished();
        let (mut records, make_operation): (_, fn(_) -> _) = match request {
            Maintenance::Repair => {
                return Ok(Continue(ManifestUpdate::new(Operation::Repair, timestamp)));
            }
            Maintenance::Remove(selection) => {
                (self.select_to_remove(selection).await?, Operation::Remove)
            }
            Maintenance::Fold(selection) => {
                (self.select_to_fold(selection).await?, Operation::Fold)
            }
            Maintenance::RollBackNewFiles => {
                (self.select_unfinished_ingests().await?, Operation::Remove)
            }
        };
        // Two patterns may match the same batch.
        let by_number: BTreeMap<_, _> = records.into_iter().map(|it| (it.number, it)).collect();
        records = by_number.into_values().collect();

        // It takes over the batches of an unfinished transaction of its kind.
        let kind = std::mem::discriminant(&make_operation(Vec::new()));
        let same_kind =
            unfinished.iter().filter(|it| std::mem::discriminant(&it.operation) == kind);
        let mut names: Vec<_> =
            same_kind.flat_map(|it| it.operation.get_batch_names()).cloned().collect();
        names.extend(records.iter().map(|record| record.name.clone()));
        names.sort_unstable();
        names.dedup();
        let operation = make_operation(names);
        self.check_conflicts(&operation)?;
        if operation.get_batch_names().is_empty() {
            return Ok(Break(None));
        }
        Ok(Continue(ManifestUpdate {
            old_records: records,
            ..ManifestUpdate::new(operation, timestamp)
        }))
    }

    async fn select_to_remove(&self, selection: &BatchSelection) -> Result<Vec<Batch>> {
        let BatchSelection::Named(patterns) = selection else {
            return self.select_by_order(selection).await;
        };
        let mut records = Vec::new();
        for text in patterns {
            let pattern = NamePattern::new(text)?;
            self.catalog.check_none_folded(&pattern).await?;
            let matches = self.catalog.match_batches(&pattern, false).await?;
            let is_being_removed = self.catalog.manifest.unfinished().iter().any(|it| {
                matches!(&it.operation, Operation::Remove(names) if names.iter().any(|name| pattern.is_match(name)))
            });
            if matches.is_empty() && !is_being_removed {
                return Err(self.catalog.make_no_such_batch_error(text).await);
            }
            records.extend(matches);
        }
        Ok(records)
    }

    async fn select_to_fold(&self, selection: &BatchSelection) -> Result<Vec<Batch>> {
        let BatchSelection::Named(patterns) = selection else {
            return self.select_by_order(selection).await;
        };
        let mut records = Vec::new();
        for text in patterns {
            let pattern = NamePattern::new(text)?;
            let matches = self.catalog.match_batches(&pattern, false).await?;
            if matches.is_empty() && self.catalog.match_batches(&pattern, true).await?.is_empty() {
                return Err(self.catalog.make_no_such_batch_error(text).await);
            }
            records.extend(matches);
        }
        Ok(records)
    }

    async fn select_by_order(&self, selection: &BatchSelection) -> Result<Vec<Batch>> {
        let mut records = self.catalog.list_batches("", false).await?;
        if let BatchSelection::Before(name) = selection {
            records.retain(|record| record.name < *name);
        }
        if let &BatchSelection::KeepLast(mut keep_count) = selection {
            // An unfinished batch does not count toward `keep_count`.
            while keep_count > 0
                && let Some(last) = records.pop()
            {
                keep_count -=
                    usize::from(self.catalog.manifest.get_batch_state(&last).is_in_totals());
            }
        }
        Ok(records)
    }

    async fn select_unfinished_ingests(&self) -> Result<Vec<Batch>> {
        let mut records = Vec::new();
        for transaction in self.catalog.manifest.unfinished().iter().filter(|it| it.ingests_files) {
            for name in transaction.operation.get_batch_names() {
                records.extend(self.catalog.find_batch(name).await?);
            }
        }
        Ok(records)
    }

    pub fn check_conflicts(&self, operation: &Operation) -> Result<()> {
        for unfinished in self.catalog.manifest.unfinished() {
            let earlier = &unfinished.operation;
            // Adding a folded batch again writes nothing, even while it is being folded.
            if operation.is_add() && matches!(earlier, Operation::Fold(_)) {
                continue;
            }
            let would_lose_files = unfinished.ingests_files
                && matches!(operation, Operation::Write(Mode::Add(_) | Mode::Amend(_)))
                && operation.supersedes(earlier);
            if operation.conflicts_with(earlier) || would_lose_files {
                return Err(make_unfinished_error(earlier));
            }
        }
        Ok(())
    }

    async fn has_counts(&self) -> Result<bool> {
        let Catalog { client, manifest } = self.catalog;
        if manifest.has_batches() || !manifest.unfinished().is_empty() {
            return Ok(true);
        }
        Ok(self.table_exists && client.sample_count_type("").await?.is_some())
    }
}

/// The checks that need the table's rows.
pub fn validate_plan(spec: &WriteSpec, stats: &PlanStats) -> Result<()> {
    if stats.conflict_count > 0 {
        let examples = stats.conflict_examples.clone();
        return Err(Refusal::WouldLower { rows: stats.conflict_count, examples }.into());
    }
    match (stats.uncovered_rows, spec.coverage) {
        (0, _) => Ok(()),
        (rows, Coverage::AllRows) => Err(Refusal::PartialDocumentUpdate { rows }.into()),
        _ => Err(make_unfinished_error(&spec.operation)),
    }
}

fn make_unfinished_error(operation: &Operation) -> Error {
    Unfinished::Transaction { operation: operation.clone(), writer: None }.into()
}

/// Why counts of the `input` provenance cannot be written to counts of the `table` provenance.
fn find_mismatch(mode: &Mode, table: &Provenance, input: &Provenance) -> Option<Mismatch> {
    // A load may record what the table lacks, but only `Mode::Replace` drops a record.
    let is_load = mode.is_load();
    let records_options = is_load && table.word_options == DEFAULT_DESCRIPTION;
    let table_has_documents = table.documents.is_some();
    if table_has_documents != input.documents.is_some() && (table_has_documents || !is_load) {
        return Some(Mismatch::Documents { table_has_them: table_has_documents });
    }
    if table.word_options != input.word_options && !records_options {
        let [table, input] = [table, input].map(|it| it.word_options.clone());
        return Some(Mismatch::WordOptions { table, input });
    }
    let format_unit = |unit: Per| format!("{unit:?}").to_lowercase();
    match (mode, table.document_unit.zip(input.document_unit)) {
        (Mode::Add(_) | Mode::Amend(_), Some((table, input))) if table != input => {
            Some(Mismatch::DocumentUnit { table: format_unit(table), input: format_unit(input) })
        }
        (Mode::Add(_), _) if table.min_count > 1 => {
            Some(Mismatch::MinCount { table: table.min_count })
        }
        _ => None,
    }
}
