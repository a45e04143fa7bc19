//! Adds grouped counts, as one batch and one transaction for each group.
//!
//! All groups are validated before the first transaction. An add is idempotent, so the same call
//! completes the job from any point.

use std::collections::HashMap;

use super::input_summary::InputSummary;
use super::report::{GroupReport, NotAdded, WriteReport};
use super::request::{Request, WriteOptions, WriteRequest};
use super::validation::Validator;
use super::writer::Writer;
use crate::counts::{Counts, CountsBuilder};
use crate::error::{Error, Refusal, Result};
use crate::key_range::KeyRange;
use crate::operation::{Mode, Operation};
use crate::table::lease::Lease;
use crate::table::manifest::{BatchState, MAX_UNFOLDED_BATCHES, Manifest};
use crate::table::metadata::batch_name::make_group_batch_name;
use crate::table::metadata::catalog::Catalog;
use crate::table::runtime::run_blocking;

/// The state of each batch whose name has the prefix.
type BatchStates = HashMap<String, BatchState>;

struct GroupBatch {
    name: String,
    state: BatchState,
    counts: Counts,
    /// It has a digest only if the table knows `name`.
    summary: InputSummary,
}

impl GroupBatch {
    fn is_new(&self) -> bool {
        self.state == BatchState::Absent
    }

    fn make_options(&self, options: &WriteOptions) -> WriteOptions {
        WriteOptions { mode: Mode::Add(self.name.clone()), ..options.clone() }
    }
}

struct GroupPlan {
    /// In the order of their groups.
    batches_to_write: Vec<GroupBatch>,
    /// Of the job so far, in which nothing has been written.
    report: WriteReport,
    /// What adding the new batches would do, if there are any.
    new_batches_report: Option<WriteReport>,
}

impl Writer {
    /// `prefix` is the batch name of `options`.
    pub(super) async fn add_groups(
        &self,
        counts: &Counts,
        prefix: &str,
        options: &WriteOptions,
    ) -> Result<WriteReport> {
        let plan = match self.plan_groups(counts, prefix, options).await {
            Err(Error::Unfinished(_)) if !options.dry_run => {
                self.wait_for_other_writer().await?;
                self.plan_groups(counts, prefix, options).await?
            }
            planned => planned?,
        };
        let GroupPlan { mut batches_to_write, mut report, new_batches_report } = plan;
        if options.dry_run {
            new_batches_report.inspect(|planned| report.merge_transaction(planned));
            batches_to_write.retain(|batch| !batch.is_new());
        }

        let total = count_rows(&batches_to_write);
        let mut unwritten = total;
        for batch in batches_to_write {
            let row_count = batch.summary.totals.distinct;
            tracing::info!(batch = batch.name, row_count, "adding a group");
            match self.write_locally(&batch.counts, &batch.make_options(options), None).await {
                Ok(written) => report.merge_transaction(&written),
                Err(Error::Incomplete { unwritten: batch_rows, cause, .. }) => {
                    let unwritten = unwritten - row_count.saturating_sub(batch_rows);
                    return Err(Error::Incomplete { unwritten, total, cause });
                }
                Err(error) if options.dry_run || unwritten == total => return Err(error),
                Err(error) => {
                    return Err(Error::Incomplete { unwritten, total, cause: error.into() });
                }
            }
            unwritten -= row_count;
        }
        Ok(report)
    }

    /// It takes no lease, and each transaction validates its own batch again.
    async fn plan_groups(
        &self,
        counts: &Counts,
        prefix: &str,
        options: &WriteOptions,
    ) -> Result<GroupPlan> {
        self.check_expiry(true).await?;
        let table_exists = self.client.get_schema().await?.is_ready();
        let manifest =
            if table_exists { self.client.read_manifest().await? } else { Manifest::new() };
        let catalog = Catalog { client: &self.client, manifest: &manifest };
        let validator = Validator { catalog, table_exists };
        validator.validate_options(options, counts.provenance()).await?;

        let states = read_batch_states(catalog, prefix).await?;
        let (counts, prefix, unfolded_count) =
            (counts.clone(), prefix.to_owned(), manifest.unfolded_count());
        let (mut batches, groups) =
            run_blocking(move || split_groups(&counts, &prefix, &states, unfolded_count)).await?;
        for batch in &batches {
            validate_batch(&validator, batch, options).await?;
        }
        let new_batches_report = self.plan_new_batches(&batches, options).await?;

        let mut report = WriteReport {
            totals: batches.iter().map(|batch| batch.summary.totals).sum(),
            not_added: batches.is_empty().then_some(NotAdded::NoWords),
            groups: Some(groups),
            ..WriteReport::for_unchanged_table(manifest.count_type())
        };
        let all_rows = count_rows(&batches);
        if groups.added > 0 {
            batches.retain(|batch| !batch.state.is_in_totals());
        } else {
            // Repeating an add deletes stale cells and applies `count_type`. One is enough for that.
            let repeated = batches.into_iter().rfind(|it| it.state == BatchState::Committed);
            batches = Vec::from_iter(repeated);
        }
        report.rows.unchanged = all_rows - count_rows(&batches);
        Ok(GroupPlan { batches_to_write: batches, report, new_batches_report })
    }

    /// Plans the sum of the new batches as one add, which finds a total that would overflow.
    async fn plan_new_batches(
        &self,
        batches: &[GroupBatch],
        options: &WriteOptions,
    ) -> Result<Option<WriteReport>> {
        let new_batches = || batches.iter().filter(|batch| batch.is_new());
        let Some(first) = new_batches().next() else { return Ok(None) };
        let parts: Vec<_> = new_batches().map(|batch| batch.counts.clone()).collect();
        let sum = run_blocking(move || sum_counts(&parts)).await?;
        let options = WriteOptions { dry_run: true, ..first.make_options(options) };
        let mut report = self.write_locally(&sum, &options, None).await?;
        // Each further batch that has a word changes its row again.
        report.rows.changed += count_rows(new_batches()) - report.totals.distinct;
        Ok(Some(report))
    }

    /// A live writer's transaction is unfinished only until it releases the lease.
    async fn wait_for_other_writer(&self) -> Result<()> {
        if self.client.read_manifest().await?.holder().is_none() {
            return Ok(());
        }
        let (lease, grant) = Lease::acquire(&self.client, self.timing, false).await?;
        lease.release(&grant.manifest).await
    }
}

async fn read_batch_states(catalog: Catalog<'_>, prefix: &str) -> Result<BatchStates> {
    let (unfolded, folded) =
        tokio::try_join!(catalog.list_batches(prefix, false), catalog.list_batches(prefix, true))?;
    let records = unfolded.iter().chain(&folded);
    Ok(records.map(|it| (it.name.clone(), catalog.manifest.get_batch_state(it))).collect())
}

/// Omits a group without words, unless the table knows its name.
fn split_groups(
    counts: &Counts,
    prefix: &str,
    states: &BatchStates,
    unfolded_count: u64,
) -> Result<(Vec<GroupBatch>, GroupReport)> {
    let mut batches = Vec::new();
    let mut report = GroupReport::default();
    let mut new_count = 0;
    for group in counts.groups() {
        let (value, counts) = group?;
        let name = make_group_batch_name(prefix, value.as_deref())?;
        let state = states.get(&name).copied().unwrap_or(BatchState::Absent);
        let (summary, _) = InputSummary::compute(&counts, state != BatchState::Absent)?;
        let batch = GroupBatch { name, state, counts, summary };
        if batch.is_new() && batch.summary.totals.distinct == 0 {
            report.without_words += 1;
            continue;
        }
        if state.is_in_totals() {
            report.known += 1;
        } else {
            report.added += 1;
        }
        new_count += u64::from(batch.is_new());
        // Beyond the limit, groups are only counted for the message.
        if !batch.is_new() || unfolded_count + new_count <= MAX_UNFOLDED_BATCHES {
            batches.push(batch);
        }
    }
    if unfolded_count + new_count > MAX_UNFOLDED_BATCHES {
        let limit = MAX_UNFOLDED_BATCHES;
        return Err(Refusal::TooManyGroups { new_count, unfolded_count, limit }.into());
    }
    Ok((batches, report))
}

/// A new batch needs no request here, as `plan_new_batches` validates all of them at once.
async fn validate_batch(
    validator: &Validator<'_>,
    batch: &GroupBatch,
    options: &WriteOptions,
) -> Result<()> {
    let options = batch.make_options(options);
    if batch.is_new() {
        return validator.check_conflicts(&Operation::Write(options.mode));
    }
    let request = WriteRequest {
        options: &options,
        summary: &batch.summary,
        provenance: batch.counts.provenance(),
        dump: None,
    };
    validator.validate_request(Request::Write(request), 0).await.map(drop)
}

/// `parts` must not be empty.
fn sum_counts(parts: &[Counts]) -> Result<Counts> {
    let builder = CountsBuilder::sharing_budget(&parts[0]);
    let mut writer = builder.create_part_writer();
    for part in parts {
        part.for_each_in(&KeyRange::default(), |word, count| writer.push(&word, count))?;
    }
    writer.finish()?;
    builder.finish(parts[0].provenance().clone())
}

fn count_rows<'a>(batches: impl IntoIterator<Item = &'a GroupBatch>) -> u64 {
    batches.into_iter().map(|batch| batch.summary.totals.distinct).sum()
}
