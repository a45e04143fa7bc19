//! Table transactions that have no input, on a cluster.

use super::executor::ClusterExecutor;
use super::plan::{ClusterOptions, plan_maintenance};
use super::runner::StageRunner;
use crate::error::Result;
use crate::operation::BatchSelection;
use crate::table::write::Maintenance;
use crate::table::{MaintenanceReport, Table};

impl ClusterOptions {
    /// As [`Table::remove`], but the tasks check and write the rows.
    pub async fn remove(
        &self,
        table: &Table,
        batches: &BatchSelection,
        dry_run: bool,
    ) -> Result<MaintenanceReport> {
        self.run_maintenance(table, Maintenance::Remove(batches), dry_run).await
    }

    /// As [`Table::fold`], but the tasks check and write the rows.
    pub async fn fold(
        &self,
        table: &Table,
        batches: &BatchSelection,
        dry_run: bool,
    ) -> Result<MaintenanceReport> {
        self.run_maintenance(table, Maintenance::Fold(batches), dry_run).await
    }

    async fn run_maintenance(
        &self,
        table: &Table,
        operation: Maintenance<'_>,
        dry_run: bool,
    ) -> Result<MaintenanceReport> {
        let writer = table.writer();
        writer.check_maintenance(operation).await?;
        let plan = plan_maintenance(&writer.client.sample_keys().await?, self)?;
        let runner = StageRunner::new(&plan, self, writer.client.progress())?;
        // The empty totals give each later stage one task for each key range.
        runner.run_count().await?;
        writer
            .execute_maintenance(&mut ClusterExecutor::new(&runner, table)?, operation, dry_run)
            .await
    }
}
