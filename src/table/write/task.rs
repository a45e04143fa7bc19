//! A cluster task's part in a transaction: one step on one range of keys.

use super::input_summary::InputSummary;
use super::planner::{Plan, PriorContent};
use super::spec::WriteSpec;
use super::validation::validate_plan;
use super::writer::Writer;
use crate::counts::Counts;
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::table::bulk::{AckTracker, MutationKind};
use crate::table::lease::TaskLease;

impl Writer {
    pub async fn plan_range(
        &self,
        counts: &Counts,
        range: &KeyRange,
        spec: &WriteSpec,
    ) -> Result<Plan> {
        let (_, in_key_order) = InputSummary::compute(counts, false)?;
        self.make_planner(in_key_order, PriorContent::Small).plan_range(spec, range).await
    }

    /// It plans again, so that it does not matter how far an earlier attempt got.
    pub async fn mutate_range(
        &self,
        kind: MutationKind,
        counts: &Counts,
        range: &KeyRange,
        spec: &WriteSpec,
    ) -> Result<AckTracker> {
        let plan = self.plan_range(counts, range, spec).await?;
        validate_plan(spec, &plan.stats)?;
        let lease = TaskLease::acquire(&self.client, self.timing, spec.holder_id.clone()).await?;
        let sender = self.make_sender(lease.permit.clone(), spec.timestamp)?;
        let tracker = AckTracker::default();
        lease
            .permit
            .run_while_valid(sender.send_batches(plan.mutations.get(kind), &tracker))
            .await?;
        Ok(tracker)
    }
}
