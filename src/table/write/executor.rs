//! Plans and mutates the word rows, in this process or in a cluster's tasks.

use super::planner::Planner;
use super::report::PlanStats;
use super::spec::WriteSpec;
use crate::counts::Counts;
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::table::bulk::{AckTracker, BulkSender, MutationBatches, MutationKind};
use crate::table::metadata::key_list::{KeyList, list_row_keys};
use crate::table::runtime::run_blocking;

pub trait Executor: Send {
    /// Cluster tasks hold the input. They read no key list, and find other rows by scanning.
    const HAS_TASKS: bool;

    /// The counts that this process holds, in the order of their row keys.
    fn local_counts(&self) -> &Counts;

    /// About `count` ranges that divide the input's keys evenly.
    fn partition_keys(&self, count: usize) -> Vec<KeyRange>;

    /// The row keys of the whole input.
    fn list_input_keys(&self) -> impl Future<Output = Result<KeyList>> + Send;

    fn plan_rows(
        &mut self,
        spec: &WriteSpec,
        planner: &Planner,
    ) -> impl Future<Output = Result<PlanStats>> + Send;

    /// Applies the planned mutations of one `kind`.
    fn mutate_rows(
        &mut self,
        kind: MutationKind,
        spec: &WriteSpec,
        sender: &BulkSender,
        tracker: &AckTracker,
    ) -> impl Future<Output = Result<()>> + Send;
}

pub struct LocalExecutor {
    counts: Counts,
    mutations: MutationBatches,
}

impl LocalExecutor {
    pub fn new(counts: Counts) -> Self {
        Self { counts, mutations: MutationBatches::default() }
    }
}

impl Executor for LocalExecutor {
    const HAS_TASKS: bool = false;

    fn local_counts(&self) -> &Counts {
        &self.counts
    }

    fn partition_keys(&self, count: usize) -> Vec<KeyRange> {
        self.counts.split_into_ranges(count)
    }

    async fn list_input_keys(&self) -> Result<KeyList> {
        let counts = self.counts.clone();
        run_blocking(move || list_row_keys(&counts)).await
    }

    async fn plan_rows(&mut self, spec: &WriteSpec, planner: &Planner) -> Result<PlanStats> {
        // An earlier plan releases its memory first.
        self.mutations = MutationBatches::default();
        let plan = planner.plan_range(spec, &KeyRange::default()).await?;
        self.mutations = plan.mutations;
        Ok(plan.stats)
    }

    async fn mutate_rows(
        &mut self,
        kind: MutationKind,
        _: &WriteSpec,
        sender: &BulkSender,
        tracker: &AckTracker,
    ) -> Result<()> {
        sender.send_batches(self.mutations.get(kind), tracker).await
    }
}
