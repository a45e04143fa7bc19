//! The steps of one transaction: validate, plan, store blobs, begin, set, fence, delete, commit.

use std::ops::ControlFlow::{self, Break, Continue};

use super::blobs::{BlobStager, StagedBlobs};
use super::catalog_diff::plan_records;
use super::cleanup::{Cleanup, OrphanSweep, plan_cleanup};
use super::executor::Executor;
use super::planner::{Planner, PriorContent};
use super::report::{NotAdded, PlanStats, RowChanges};
use super::request::Request;
use super::spec::{ReadScope, TableProperties, WriteSpec, collect_key_lists};
use super::validation::{Validator, validate_plan};
use super::writer::Writer;
use crate::counts::CountsBuilder;
use crate::error::{Error, Result};
use crate::net::retry::RpcErrorKind;
use crate::operation::{Mode, Operation};
use crate::progress::Phase;
use crate::table::bulk::{AckTracker, BulkSender, MutationBatches, MutationKind};
use crate::table::lease::{Lease, LeaseGrant};
use crate::table::manifest::{Batch, Manifest, ManifestUpdate, WriteSet};
use crate::table::metadata::catalog::Catalog;
use crate::table::metadata::key_list::read_key_lists;
use crate::table::schema::CountType;

pub struct Transaction<'a, E> {
    pub writer: &'a Writer,
    pub executor: &'a mut E,
    pub request: Request<'a>,
    pub prior_content: PriorContent,
    pub cells_expire: bool,
}

#[derive(Default)]
pub struct TransactionReport {
    pub rows: RowChanges,
    pub count_type: CountType,
    pub batches: Vec<String>,
    pub not_added: Option<NotAdded>,
    pub is_fencing: bool,
}

/// Everything that is decided before the first write.
struct PreparedTransaction {
    /// After `begin`.
    manifest: Manifest,
    update: ManifestUpdate,
    spec: WriteSpec,
    planner: Planner,
    stats: PlanStats,
    blobs: StagedBlobs,
    record_mutations: MutationBatches,
    sweep: OrphanSweep,
}

/// Only the requests for word rows and records can leave a transaction in doubt.
#[derive(Default)]
struct Trackers {
    words: AckTracker,
    records: AckTracker,
}

impl Trackers {
    fn are_all_resolved(&self) -> bool {
        self.words.are_all_resolved() && self.records.are_all_resolved()
    }
}

impl<E: Executor> Transaction<'_, E> {
    pub async fn plan_dry_run(mut self, grant: LeaseGrant) -> Result<TransactionReport> {
        Ok(match self.prepare(&grant, None).await? {
            Continue(prepared) => prepared.make_report(),
            Break(report) => report,
        })
    }

    pub async fn execute(mut self) -> Result<TransactionReport> {
        let (lease, grant, planned) = self.acquire_lease().await?;
        let (permit, timestamp) = (lease.permit(), grant.timestamp);
        let mut prepared = match permit.run_while_valid(self.prepare(&grant, planned)).await {
            Ok(Continue(prepared)) => prepared,
            Ok(Break(report)) => return lease.release(&grant.manifest).await.map(|()| report),
            Err(error) => {
                lease.release_after_error(|manifest| manifest.abort(timestamp, true, &[])).await;
                return Err(error);
            }
        };
        let report = prepared.make_report();
        let trackers = Trackers::default();
        let applied = permit.run_while_valid(self.apply(&lease, &mut prepared, &trackers)).await;
        let are_all_resolved = trackers.are_all_resolved();
        let result = match applied {
            Ok(sender) => self.commit(lease, &sender, &mut prepared, are_all_resolved).await,
            // Tasks may outlive their job, so their lease is left to expire.
            Err(error) if E::HAS_TASKS => Err(error),
            Err(error) => {
                let blobs = &prepared.blobs.blobs;
                lease.release_after_error(|it| it.abort(timestamp, are_all_resolved, blobs)).await;
                Err(error)
            }
        };
        let total = prepared.stats.get_mutation_rows();
        let unwritten = total.saturating_sub(trackers.words.get_acknowledged_rows());
        result.map_err(|cause| Error::Incomplete { unwritten, total, cause: cause.into() })?;
        Ok(report)
    }

    /// A load into a table that was just created plans its rows meanwhile. It also returns that
    /// plan's statistics, if the table is still empty under the lease.
    async fn acquire_lease(&mut self) -> Result<(Lease, LeaseGrant, Option<PlanStats>)> {
        let Writer { client, timing, .. } = self.writer;
        let is_load = self
            .request
            .as_write()
            .is_some_and(|it| it.options.mode.is_load() && it.dump.is_none());
        if E::HAS_TASKS || !is_load || self.prior_content != PriorContent::Small {
            let (lease, grant) = Lease::acquire(client, *timing, E::HAS_TASKS).await?;
            return Ok((lease, grant, None));
        }
        let ((lease, grant), planned) =
            tokio::try_join!(Lease::acquire_on_new_table(client, *timing), async {
                Ok(self.plan_empty_table().await)
            })?;
        let planned = planned.filter(|_| grant.is_table_empty);
        Ok((lease, grant, planned))
    }

    /// The mutations stay in the executor, and have no timestamp yet. `None` after an error, which
    /// planning under the lease reports.
    async fn plan_empty_table(&mut self) -> Option<PlanStats> {
        let mut dry_run = Transaction {
            writer: self.writer,
            executor: &mut *self.executor,
            request: self.request,
            prior_content: PriorContent::NoTable,
            cells_expire: self.cells_expire,
        };
        let prepared = dry_run.prepare(&LeaseGrant::for_dry_run(Manifest::new()), None).await;
        Some(prepared.ok()?.continue_value()?.stats)
    }

    /// `planned` is given if the executor already holds the mutations.
    async fn prepare(
        &mut self,
        grant: &LeaseGrant,
        planned: Option<PlanStats>,
    ) -> Result<ControlFlow<TransactionReport, Box<PreparedTransaction>>> {
        let (client, manifest) = (&self.writer.client, &grant.manifest);
        let table_exists = self.prior_content != PriorContent::NoTable;
        let validator = Validator { catalog: Catalog { client, manifest }, table_exists };
        let validated = validator.validate_request(self.request, grant.timestamp).await?;
        let (stored_type, properties) = self.inspect_table(manifest).await?;
        let mut update = match validated {
            Continue(update) => update,
            Break(not_added) => {
                let count_type = stored_type.unwrap_or_default();
                return Ok(Break(TransactionReport {
                    count_type,
                    not_added,
                    ..Default::default()
                }));
            }
        };
        let requested_type = self.request.as_write().and_then(|it| it.options.count_type);
        update.count_type = requested_type.or(stored_type).unwrap_or_default();
        update.resizes = stored_type.is_some_and(|stored| stored != update.count_type);

        let (spec, planner, key_lists) = self.choose_rows(manifest, &update, properties).await?;
        let stats = match planned {
            Some(stats) => stats,
            None => self.executor.plan_rows(&spec, &planner).await?,
        };
        validate_plan(&spec, &stats)?;
        update.fences = spec.is_fencing();
        let is_first_load = spec.read_scope == ReadScope::WholeTable && stats.stored_rows == 0;
        update.modifies_counts = stats.modified_rows > 0 && !is_first_load;
        update.purged_timestamps = spec.get_purged_timestamps(manifest, key_lists.is_some());
        // Without lists, the input's keys are the write set if no other row is mutated. Tasks plan
        // again, and may then mutate any row that they read.
        let reads_input_only = spec.operation.is_add() && spec.read_scope != ReadScope::WholeTable;
        let mutates_input_only =
            stats.mutated_other_rows == 0 && (!E::HAS_TASKS || reads_input_only);
        // The retry of any other operation must also read the rows of what it has superseded, which
        // a delayed request may yet create.
        let retries_input_only =
            matches!(update.operation, Operation::Write(Mode::Add(_) | Mode::Update));
        update.write_set = key_lists.or((mutates_input_only && retries_input_only).then(Vec::new));
        let (blobs, restored_records) =
            self.stage_blobs(&planner, manifest, properties, &stats, &mut update).await?;

        let mut begun = manifest.clone();
        begun.begin(&update);
        let new_records = match &update.operation {
            operation if operation.is_load() => &restored_records,
            Operation::Repair => &[][..],
            _ => begun.pending_records(),
        };
        let may_have_records = manifest.has_batches()
            || !manifest.unfinished().is_empty()
            || !manifest.in_doubt().is_empty();
        let scans_catalog = may_have_records
            && (spec.read_scope == ReadScope::WholeTable
                || spec.is_fencing()
                || !update.purged_timestamps.is_empty());
        let record_mutations =
            plan_records(client, &spec, new_records, scans_catalog, &planner.limits).await?;
        if stats.rows_to_delete > 0 || !record_mutations.get(MutationKind::Delete).is_empty() {
            client.check_can_delete().await?;
        }
        let sweep = choose_sweep(grant, &update.operation);
        Ok(Continue(Box::new(PreparedTransaction {
            manifest: begun,
            update,
            spec,
            planner,
            stats,
            blobs,
            record_mutations,
            sweep,
        })))
    }

    /// Also returns the width of the table's counts, if it has any.
    async fn inspect_table(
        &self,
        manifest: &Manifest,
    ) -> Result<(Option<CountType>, TableProperties)> {
        let mut properties = TableProperties { cells_expire: self.cells_expire, is_empty: false };
        if manifest.count_type().is_some() || self.prior_content != PriorContent::Unknown {
            properties.is_empty = manifest.count_type().is_none();
            return Ok((manifest.count_type(), properties));
        }
        // A load reads the whole table anyway, and its words need not be there.
        let request = self.request.as_write().filter(|it| !it.options.mode.is_load());
        let likely_word = request.map_or("", |it| &it.summary.most_frequent_word);
        let cells = self.writer.client.sample_counts(likely_word).await?;
        properties.is_empty = cells.is_empty();
        Ok((cells.iter().filter_map(|cell| CountType::from_value(&cell.value)).max(), properties))
    }

    /// Decides which rows to read, and returns the key lists that the planner takes them from.
    async fn choose_rows(
        &self,
        manifest: &Manifest,
        update: &ManifestUpdate,
        properties: TableProperties,
    ) -> Result<(WriteSpec, Planner, WriteSet)> {
        let counts = self.executor.local_counts();
        let mut planner = self.writer.make_planner(counts.clone(), self.prior_content);
        if let Some(dump) = self.request.as_write().and_then(|it| it.dump) {
            planner.restore_batches(dump);
        }
        let spec = WriteSpec::new(manifest, update, properties, true);
        if let Some(lists) = collect_key_lists(manifest, update)
            && spec.read_scope != ReadScope::WholeTable
            && !E::HAS_TASKS
        {
            let builder = CountsBuilder::sharing_budget(counts);
            planner.listed_keys = read_key_lists(&self.writer.client, &lists, builder).await?;
            if planner.listed_keys.is_some() {
                return Ok((spec, planner, Some(lists)));
            }
        }
        Ok((WriteSpec::new(manifest, update, properties, false), planner, None))
    }

    /// Completes `update` with the new blobs. Also returns the records that a restore stores.
    async fn stage_blobs(
        &self,
        planner: &Planner,
        manifest: &Manifest,
        properties: TableProperties,
        stats: &PlanStats,
        update: &mut ManifestUpdate,
    ) -> Result<(StagedBlobs, Vec<Batch>)> {
        let Some(request) = self.request.as_write() else { return Ok(Default::default()) };
        let mut stager = BlobStager::new(planner, update.timestamp);
        let stores_keys = match update.operation {
            _ if update.operation.is_load() => false,
            // An update's list only serves its retry, and must be deleted afterwards.
            Operation::Write(Mode::Update) => {
                stats.get_mutation_rows() > 0
                    && update.write_set.is_some()
                    && !properties.is_empty
                    && !properties.cells_expire
                    && self.writer.client.check_can_delete().await.is_ok()
            }
            _ => true,
        };
        let input_keys = if stores_keys {
            stager.stage_input_keys(&*self.executor, update).await?
        } else {
            None
        };
        update.write_set =
            update.write_set.take().zip(input_keys).map(|(mut lists, input_keys)| {
                if !lists.contains(&input_keys) {
                    lists.push(input_keys);
                }
                lists
            });
        stager.stage_input_lists(request, manifest, properties.cells_expire, update).await?;
        let restored_records = match request.dump {
            Some(dump) => stager.stage_restored_batches(dump).await?,
            None => Vec::new(),
        };
        Ok((stager.finish().await?, restored_records))
    }

    /// Returns once every mutation is acknowledged.
    async fn apply(
        &mut self,
        lease: &Lease,
        prepared: &mut PreparedTransaction,
        trackers: &Trackers,
    ) -> Result<BulkSender> {
        let (client, timestamp) = (&self.writer.client, prepared.spec.timestamp);
        let sender = self.writer.make_sender(lease.permit(), timestamp)?;
        let blob_mutations = prepared.blobs.mutations.get(MutationKind::Set);
        sender.send_batches(blob_mutations, &AckTracker::default()).await?;
        let total = prepared.stats.get_mutation_rows();
        if total > 0 || !prepared.record_mutations.is_empty() {
            lease.store_manifest(&prepared.manifest).await?;
            tracing::info!(operation = %prepared.spec.operation, timestamp, rows = total, "began");
        }
        client.progress().begin_phase(Phase::Writing, Some(total));

        self.mutate_rows(MutationKind::Set, prepared, &sender, trackers).await?;
        if prepared.spec.is_fencing() {
            prepared.manifest.fence(timestamp);
            prepared.spec.complete_fencing(&prepared.manifest);
            lease.store_manifest(&prepared.manifest).await?;
            tracing::info!(timestamps = ?prepared.spec.fenced_timestamps, "fenced in-doubt transactions");
        }
        self.mutate_rows(MutationKind::Delete, prepared, &sender, trackers).await?;

        if E::HAS_TASKS && !trackers.are_all_resolved() {
            lease.revoke_task_permits().await?;
        }
        let may_be_hidden = client.store.capabilities().has_tombstones
            && self.prior_content == PriorContent::Unknown;
        if may_be_hidden && prepared.stats.rows_to_set > 0 {
            self.verify_rows(prepared).await?;
        }
        Ok(sender)
    }

    async fn mutate_rows(
        &mut self,
        kind: MutationKind,
        prepared: &PreparedTransaction,
        sender: &BulkSender,
        trackers: &Trackers,
    ) -> Result<()> {
        let row_count = match kind {
            MutationKind::Set => prepared.stats.rows_to_set,
            MutationKind::Delete => prepared.stats.rows_to_delete,
        };
        if row_count > 0 {
            self.executor.mutate_rows(kind, &prepared.spec, sender, &trackers.words).await?;
        }
        sender.send_batches(prepared.record_mutations.get(kind), &trackers.records).await
    }

    /// HBase acknowledges a write that a tombstone with a later timestamp hides.
    async fn verify_rows(&mut self, prepared: &PreparedTransaction) -> Result<()> {
        let missing = self.executor.plan_rows(&prepared.spec, &prepared.planner).await?.rows_to_set;
        if missing == 0 {
            return Ok(());
        }
        let message = format!(
            "HBase acknowledged {missing} rows that do not read back, as happens under a tombstone \
             with a timestamp in the future; run a major compaction of the table first"
        );
        Err(RpcErrorKind::Permanent.with_message(message).into())
    }

    /// Commits and releases the lease in one step, unless there is a cleanup to do between them.
    async fn commit(
        &self,
        lease: Lease,
        sender: &BulkSender,
        prepared: &mut PreparedTransaction,
        are_all_resolved: bool,
    ) -> Result<()> {
        let PreparedTransaction { manifest, update, planner, sweep, .. } = prepared;
        manifest.commit(update, are_all_resolved);
        if !are_all_resolved {
            tracing::warn!(update.timestamp, "committing in doubt: a request's outcome is unknown");
        }
        let (client, permit) = (&self.writer.client, lease.permit());
        let planning = plan_cleanup(client, manifest, *sweep, update.timestamp, &planner.limits);
        let Cleanup { mutations, manifest: cleaned } = match permit.run_while_valid(planning).await
        {
            Ok(cleanup) => cleanup,
            Err(error) => {
                tracing::warn!(%error, "left the cleanup to a later transaction");
                return lease.release(manifest).await;
            }
        };
        if mutations.is_empty() {
            return lease.release(&cleaned).await;
        }

        lease.store_manifest(manifest).await?;
        client.progress().begin_phase(Phase::Idle, None);
        let tracker = AckTracker::default();
        let sending = permit.run_while_valid(async {
            sender.send_batches(mutations.get(MutationKind::Set), &tracker).await?;
            sender.send_batches(mutations.get(MutationKind::Delete), &tracker).await
        });
        let sent = sending.await;
        let released = lease.release(if sent.is_ok() { &cleaned } else { manifest }).await;
        // Every count is stored by now, so neither error fails the transaction.
        if let Err(error) = sent.and(released) {
            tracing::warn!(%error, "left the cleanup to a later transaction");
        }
        Ok(())
    }
}

impl PreparedTransaction {
    fn make_report(&self) -> TransactionReport {
        TransactionReport {
            rows: self.stats.changes,
            count_type: self.spec.count_type,
            batches: self.spec.operation.get_batch_names().into(),
            not_added: None,
            is_fencing: self.spec.is_fencing(),
        }
    }
}

fn choose_sweep(grant: &LeaseGrant, operation: &Operation) -> OrphanSweep {
    let last_transaction = grant.manifest.last_transaction();
    if *operation == Operation::Repair || operation.is_load() && last_transaction > 0 {
        OrphanSweep::All
    } else if grant.is_takeover {
        OrphanSweep::BlobsSince(last_transaction + 1)
    } else {
        OrphanSweep::None
    }
}
