//! The entry points of each kind of transaction, up to its first step.

use std::collections::HashSet;

use super::executor::{Executor, LocalExecutor};
use super::input_summary::InputSummary;
use super::planner::PriorContent;
use super::report::{MaintenanceReport, NotAdded, WriteReport};
use super::request::{
    Maintenance, MaintenanceOptions, NewFiles, Request, RestoreOptions, WriteOptions, WriteRequest,
};
use super::transaction::{Transaction, TransactionReport};
use super::validation::{Validator, validate_mode};
use super::writer::Writer;
use crate::counts::{Counts, CountsBuilder, Provenance, Resources};
use crate::error::{Error, Refusal, Result};
use crate::input::{FileVersion, Inputs};
use crate::operation::{Mode, Operation};
use crate::progress::Phase;
use crate::table::dump::VerifiedDump;
use crate::table::lease::{LeaseGrant, swap_manifest};
use crate::table::manifest::Manifest;
use crate::table::metadata::catalog::Catalog;
use crate::table::metadata::files::find_file_records;
use crate::table::runtime::run_blocking;

/// A new table gets a tablet for this many rows, up to Bigtable's limit of 100 splits.
const ROWS_PER_TABLET: u64 = 25_000;
const MAX_TABLETS: u64 = 101;

impl Writer {
    /// Fails for what would stop `write_counts` whatever the counts are.
    pub async fn check_preconditions(
        &self,
        provenance: &Provenance,
        options: &WriteOptions,
    ) -> Result<()> {
        validate_mode(options, provenance)?;
        if options.new_files.as_ref().is_some_and(|it| it.files.is_empty()) {
            return Ok(());
        }
        self.check_expiry(options.mode.get_batch_name().is_some()).await?;
        let table_exists = self.client.get_schema().await?.is_ready();
        let mut manifest = Manifest::new();
        if table_exists {
            let permission = self.check_write_permission(options.dry_run);
            (manifest, ()) = tokio::try_join!(self.client.read_manifest(), permission)?;
        } else if !options.dry_run {
            self.client.check_can_create().await?;
        }
        // Another writer may be about to change what the validation depends on.
        if manifest.holder().is_some() {
            return Ok(());
        }
        let catalog = Catalog { client: &self.client, manifest: &manifest };
        match (Validator { catalog, table_exists }).validate_options(options, provenance).await {
            // A list of counts may bring its own provenance, which is known once it is read.
            Err(Error::Refused(Refusal::Mismatch(_))) if provenance.from_count_lists => Ok(()),
            validated => validated.map(drop),
        }
    }

    /// Fails for a selection that `execute_maintenance` would refuse, before a job is started.
    #[cfg(feature = "cluster")]
    pub async fn check_maintenance(&self, request: Maintenance<'_>) -> Result<()> {
        self.client.require_table().await?;
        let manifest = self.client.read_manifest().await?;
        if manifest.holder().is_none() {
            let catalog = Catalog { client: &self.client, manifest: &manifest };
            let validator = Validator { catalog, table_exists: true };
            let _update = validator.validate_request(Request::Maintenance(request), 0).await?;
        }
        Ok(())
    }

    pub async fn write_counts(
        &self,
        counts: &Counts,
        options: &WriteOptions,
    ) -> Result<WriteReport> {
        validate_mode(options, counts.provenance())?;
        if let Mode::Add(prefix) = &options.mode
            && counts.is_grouped()
        {
            return self.add_groups(counts, prefix, options).await;
        }
        if options.new_files.as_ref().is_some_and(|it| it.files.is_empty()) {
            return self.report_no_new_files().await;
        }
        self.write_locally(counts, options, None).await
    }

    pub async fn restore_dump(
        &self,
        dump: &VerifiedDump,
        options: &RestoreOptions,
    ) -> Result<WriteReport> {
        let options = WriteOptions {
            mode: if options.replace { Mode::Replace } else { Mode::Exact },
            count_type: dump.count_type,
            dry_run: options.dry_run,
            new_files: None,
        };
        self.write_locally(&dump.counts, &options, Some(dump)).await
    }

    pub async fn run_maintenance(
        &self,
        request: Maintenance<'_>,
        options: &MaintenanceOptions,
    ) -> Result<MaintenanceReport> {
        let result = self.maintain_locally(request, options).await;
        self.repair_after_lease_loss(result).await
    }

    /// Returns `inputs` without the files that the table has ingested.
    pub async fn select_new_files(
        &self,
        inputs: Inputs,
        options: &MaintenanceOptions,
    ) -> Result<(Inputs, NewFiles)> {
        let (files, mut inputs) =
            run_blocking(move || Ok((inputs.get_file_versions()?, inputs))).await?;
        let (is_new, new_files) = self.find_new_files(files, options).await?;
        inputs.retain(&is_new);
        Ok((run_blocking(move || inputs.open_files().map(|()| inputs)).await?, new_files))
    }

    /// Also returns whether each of `files` is new.
    pub async fn find_new_files(
        &self,
        mut files: Vec<FileVersion>,
        options: &MaintenanceOptions,
    ) -> Result<(Vec<bool>, NewFiles)> {
        let mut manifest = Manifest::new();
        if self.client.get_schema().await?.is_ready() {
            manifest = self.client.read_manifest().await?;
        }
        // The files of an unfinished batch are not recorded, so they are about to be counted again.
        let mut unfinished = manifest.unfinished().iter();
        if unfinished.any(|it| it.ingests_files || matches!(it.operation, Operation::Remove(_))) {
            self.run_maintenance(Maintenance::RollBackNewFiles, options).await?;
            manifest = self.client.read_manifest().await?;
        }

        let records = find_file_records(&self.client, &manifest, &files).await?;
        let mut seen_paths = HashSet::new();
        let mut is_new = Vec::new();
        for file in &files {
            let record = records.get(&file.path);
            if let Some(record) = record.filter(|record| record.file != *file) {
                let difference = describe_difference(&record.file, file);
                let (path, batch) = (file.path.clone(), record.batch.clone());
                return Err(Refusal::FileChanged { path, batch, difference }.into());
            }
            is_new.push(record.is_none() && seen_paths.insert(&file.path));
        }
        let mut flags = is_new.iter();
        files.retain(|_| flags.next() == Some(&true));
        Ok((is_new, NewFiles { files, known_count: records.len() }))
    }

    pub async fn execute_write(
        &self,
        executor: &mut impl Executor,
        request: WriteRequest<'_>,
    ) -> Result<WriteReport> {
        let WriteRequest { options, summary, dump, .. } = request;
        let prior_content = self.create_table_if_missing(executor, request).await?;
        let has_batches = options.mode.get_batch_name().is_some()
            || dump.is_some_and(|it| !it.batches.is_empty());
        let cells_expire = self.check_expiry(has_batches).await?;
        let request = Request::Write(request);
        let transaction =
            Transaction { writer: self, executor, request, prior_content, cells_expire };
        let report = self.execute_transaction(transaction, options.dry_run).await?;
        Ok(WriteReport {
            totals: summary.totals,
            rows: report.rows,
            count_type: report.count_type,
            created_table: prior_content != PriorContent::Unknown && report.not_added.is_none(),
            not_added: report.not_added,
            fenced: report.is_fencing,
            groups: None,
        })
    }

    pub async fn execute_maintenance(
        &self,
        executor: &mut impl Executor,
        request: Maintenance<'_>,
        dry_run: bool,
    ) -> Result<MaintenanceReport> {
        self.client.require_table().await?;
        let transaction = Transaction {
            writer: self,
            executor,
            request: Request::Maintenance(request),
            prior_content: PriorContent::Unknown,
            cells_expire: false,
        };
        let report = self.execute_transaction(transaction, dry_run).await?;
        Ok(MaintenanceReport { batches: report.batches, rows: report.rows })
    }

    pub(super) async fn write_locally(
        &self,
        counts: &Counts,
        options: &WriteOptions,
        dump: Option<&VerifiedDump>,
    ) -> Result<WriteReport> {
        let (input, with_digest) = (counts.clone(), options.needs_digest());
        let (summary, in_key_order) =
            run_blocking(move || InputSummary::compute(&input, with_digest)).await?;
        let request =
            WriteRequest { options, summary: &summary, provenance: counts.provenance(), dump };
        let result = self.execute_write(&mut LocalExecutor::new(in_key_order), request).await;
        self.repair_after_lease_loss(result).await
    }

    async fn maintain_locally(
        &self,
        request: Maintenance<'_>,
        options: &MaintenanceOptions,
    ) -> Result<MaintenanceReport> {
        let mut executor = LocalExecutor::new(make_empty_counts(&options.resources)?);
        self.execute_maintenance(&mut executor, request, options.dry_run).await
    }

    async fn report_no_new_files(&self) -> Result<WriteReport> {
        let mut count_type = None;
        if self.client.get_schema().await?.is_ready() {
            count_type = self.client.read_manifest().await?.count_type();
        }
        let not_added = Some(NotAdded::NoNewFiles);
        Ok(WriteReport { not_added, ..WriteReport::for_unchanged_table(count_type) })
    }

    async fn execute_transaction<E: Executor>(
        &self,
        transaction: Transaction<'_, E>,
        dry_run: bool,
    ) -> Result<TransactionReport> {
        let table_exists = transaction.prior_content != PriorContent::NoTable;
        let report = if dry_run || !table_exists {
            let manifest =
                if table_exists { self.client.read_manifest().await? } else { Manifest::new() };
            transaction.plan_dry_run(LeaseGrant::for_dry_run(manifest)).await
        } else {
            transaction.execute().await
        };
        self.client.progress().begin_phase(Phase::Idle, None);
        report
    }

    /// A missing table is not created for a request that would be refused or would store nothing.
    async fn create_table_if_missing(
        &self,
        executor: &mut impl Executor,
        request: WriteRequest<'_>,
    ) -> Result<PriorContent> {
        if self.client.get_schema().await?.is_ready() {
            return Ok(PriorContent::Unknown);
        }
        let WriteRequest { options, summary, .. } = request;
        let catalog = Catalog { client: &self.client, manifest: &Manifest::new() };
        let validator = Validator { catalog, table_exists: false };
        let validated = validator.validate_request(Request::Write(request), 0).await?;
        let count_type = options.count_type.unwrap_or_default();
        count_type.check_overflow(summary.most_frequent_word.as_bytes(), summary.max_count)?;
        if options.dry_run || validated.is_break() {
            return Ok(PriorContent::NoTable);
        }
        let tablet_count = (summary.totals.distinct / ROWS_PER_TABLET).min(MAX_TABLETS);
        let ranges = executor.partition_keys(tablet_count as usize);
        let splits: Vec<_> = ranges.into_iter().filter_map(|range| range.end).collect();
        // Another writer may have created the table while we were counting.
        let is_created = self.client.create_table(&splits).await?;
        Ok(if is_created { PriorContent::Small } else { PriorContent::Unknown })
    }

    /// Returns whether the table's cells expire, which is an error if it is to hold batches.
    pub(super) async fn check_expiry(&self, has_batches: bool) -> Result<bool> {
        let cells_expire = self.client.get_max_age().await?.is_some();
        if cells_expire && has_batches {
            return Err(Refusal::CellsExpire.into());
        }
        Ok(cells_expire)
    }

    /// The manifest never has this value, so the swap needs write permission and writes nothing.
    async fn check_write_permission(&self, dry_run: bool) -> Result<()> {
        if !dry_run {
            swap_manifest(&self.client, Some(b"?"), None).await?;
        }
        Ok(())
    }

    /// A request may have left just as this process was paused. If another writer has fenced the
    /// transaction since, the cells that this request recreated are deleted.
    async fn repair_after_lease_loss<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(Error::Incomplete { cause, .. }) = &result
            && matches!(**cause, Error::LeaseLost)
            && let Err(error) = self.repair_if_fenced().await
        {
            // The lost lease is the error to report. Readers of a stale cell ask for a repair.
            tracing::warn!(%error, "could not repair the table after losing the lease");
        }
        result
    }

    async fn repair_if_fenced(&self) -> Result<()> {
        // A server that is down has already used up the timeout.
        let read = tokio::time::timeout(self.timing.safety_margin(), self.client.read_manifest());
        let Ok(manifest) = read.await else { return Ok(()) };
        if !manifest?.get_fenced_timestamps().is_empty() {
            self.maintain_locally(Maintenance::Repair, &MaintenanceOptions::default()).await?;
        }
        Ok(())
    }
}

/// The input of a transaction that has none. Its budget holds the planned mutations.
pub fn make_empty_counts(resources: &Resources) -> Result<Counts> {
    CountsBuilder::new(resources, false)?.finish(Provenance::default())
}

fn describe_difference(recorded: &FileVersion, current: &FileVersion) -> String {
    if recorded.size == current.size {
        format!("version {:?}, now {:?}", recorded.version, current.version)
    } else {
        format!("{} bytes, now {}", recorded.size, current.size)
    }
}
