//! Runs each step of a table transaction as a cluster stage, with one task for each key range.

use std::sync::Arc;

use super::protocol::{Record, Stage, TableStage, corrupt_data_error};
use super::runner::StageRunner;
use super::summary::JobSummary;
use crate::counts::{Counts, Resources};
use crate::error::Result;
use crate::input::InputStats;
use crate::key_range::KeyRange;
use crate::table::bulk::{AckTracker, BulkSender, MutationKind};
use crate::table::metadata::key_list::KeyList;
use crate::table::write::{
    Executor, InputSummary, PlanStats, Planner, WriteSpec, make_empty_counts,
};
use crate::table::{Table, TableOptions, WriteOptions};

pub struct ClusterExecutor<'a> {
    runner: &'a StageRunner,
    table_options: TableOptions,
    /// The driver has no counts: the totals stay on the cluster.
    empty_counts: Counts,
    /// Empty until `summarize_totals` has listed the keys of a batch.
    input_keys: KeyList,
}

impl<'a> ClusterExecutor<'a> {
    /// `runner` must have finished `run_count`.
    pub fn new(runner: &'a StageRunner, table: &Table) -> Result<Self> {
        let mut table_options = table.options.clone();
        if let Some(rate) = &mut table_options.max_rows_per_second {
            // All key ranges may be written concurrently.
            *rate /= runner.key_ranges().len() as f64;
        }
        let empty_counts = make_empty_counts(&Resources::default())?;
        let input_keys = KeyList::new(&Arc::new(empty_counts.create_spool()));
        Ok(Self { runner, table_options, empty_counts, input_keys })
    }

    /// Must precede a transaction with an input. Also returns what the counting tasks have read.
    pub async fn summarize_totals(
        &mut self,
        options: &WriteOptions,
    ) -> Result<(InputSummary, InputStats)> {
        let summary = JobSummary::compute(self.runner, options, self.input_keys.clone()).await?;
        self.input_keys = summary.keys;
        Ok((summary.input, summary.read_stats))
    }

    async fn run_table_stage(
        &self,
        kind: Option<MutationKind>,
        spec: &WriteSpec,
    ) -> Result<Vec<Record>> {
        let stage = TableStage { kind, table: self.table_options.clone(), spec: spec.clone() };
        self.runner.run_stage(Stage::Table(stage.into())).await
    }
}

impl Executor for ClusterExecutor<'_> {
    const HAS_TASKS: bool = true;

    fn local_counts(&self) -> &Counts {
        &self.empty_counts
    }

    fn partition_keys(&self, range_count: usize) -> Vec<KeyRange> {
        let start_keys = self.runner.key_ranges().iter().map(|range| &*range.start);
        KeyRange::default().split_by_samples(start_keys, range_count)
    }

    async fn list_input_keys(&self) -> Result<KeyList> {
        Ok(self.input_keys.clone())
    }

    async fn plan_rows(&mut self, spec: &WriteSpec, _: &Planner) -> Result<PlanStats> {
        let mut plan_stats = PlanStats::default();
        for record in self.run_table_stage(None, spec).await? {
            let Record::PlanStats(range_stats) = record else {
                return Err(corrupt_data_error("expected a record of plan statistics"));
            };
            plan_stats.merge(range_stats);
        }
        Ok(plan_stats)
    }

    async fn mutate_rows(
        &mut self,
        kind: MutationKind,
        spec: &WriteSpec,
        _: &BulkSender,
        tracker: &AckTracker,
    ) -> Result<()> {
        tracker.register_request();
        let mut all_tasks_acknowledged = true;
        for record in self.run_table_stage(Some(kind), spec).await? {
            let Record::Written { row_count, all_acknowledged } = record else {
                return Err(corrupt_data_error("expected a record of written rows"));
            };
            tracker.acknowledge_rows(row_count);
            all_tasks_acknowledged &= all_acknowledged;
        }
        if all_tasks_acknowledged {
            tracker.resolve_request();
        }
        Ok(())
    }
}
