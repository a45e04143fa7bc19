//! `remove`, `fold` and `repair`.

use indicatif::HumanCount;
use wordcount_bigtable::{MaintenanceOptions, MaintenanceReport, Result, RowChanges, Table};

use super::session::TableSession;
use crate::cli::args::{BatchMaintenanceArgs, MaintenanceArgs};
use crate::cli::exit::{
    CommandOutcome, SHUTDOWN_GRACE_PERIOD, install_cluster_shutdown_handler,
    install_shutdown_handler,
};
use crate::cli::print;
use crate::cli::summary::format_quantity;

#[derive(Clone, Copy)]
pub enum BatchAction {
    Remove,
    Fold,
}

pub fn execute_batch_action(
    action: BatchAction,
    args: &BatchMaintenanceArgs,
) -> Result<CommandOutcome> {
    let BatchMaintenanceArgs { batches, common, cluster } = args;
    let cluster = cluster.to_cluster_options(&common.table.running)?;
    let selection = &batches.to_selection();
    let work = async |table: &Table, options: &MaintenanceOptions| match (action, &cluster) {
        (BatchAction::Remove, None) => table.remove(selection, options).await,
        (BatchAction::Fold, None) => table.fold(selection, options).await,
        (BatchAction::Remove, Some(cluster)) => {
            cluster.remove(table, selection, common.dry_run).await
        }
        (BatchAction::Fold, Some(cluster)) => cluster.fold(table, selection, common.dry_run).await,
    };
    let verb = match (action, common.dry_run) {
        (BatchAction::Remove, false) => "Removed",
        (BatchAction::Remove, true) => "Dry run: would remove",
        (BatchAction::Fold, false) => "Folded",
        (BatchAction::Fold, true) => "Dry run: would fold",
    };
    execute_maintenance(common, cluster.is_some(), work, |report| {
        let names: String = report.batches.iter().map(|name| format!("\n  {name}")).collect();
        format!("{verb} {}{names}", format_quantity(report.batches.len() as u64, "batch"))
    })
}

pub fn execute_repair(args: &MaintenanceArgs) -> Result<CommandOutcome> {
    let verb = if args.dry_run { "Dry run: would remove" } else { "Removed" };
    execute_maintenance(args, false, Table::repair, |_| {
        format!("{verb} the stale cells of delayed writes")
    })
}

fn execute_maintenance(
    args: &MaintenanceArgs,
    uses_cluster: bool,
    work: impl AsyncFnOnce(&Table, &MaintenanceOptions) -> Result<MaintenanceReport>,
    format_headline: impl FnOnce(&MaintenanceReport) -> String,
) -> Result<CommandOutcome> {
    let mut session = TableSession::open_for_writing(&args.table, args.max_rows_per_second)?;
    let progress = &session.status.progress;
    if uses_cluster {
        install_cluster_shutdown_handler(progress)?;
    } else {
        install_shutdown_handler(
            progress,
            SHUTDOWN_GRACE_PERIOD,
            "run the same command again to finish",
        )?;
    }
    let options =
        MaintenanceOptions { dry_run: args.dry_run, resources: args.table.running.resources() };
    let report = session.wait_for(async |table| work(table, &options).await)?;

    let RowChanges { changed, removed, .. } = report.rows;
    let rows = format!("Rows: {} changed, {} removed", HumanCount(changed), HumanCount(removed));
    print_summary(&session, args.dry_run, &format!("{}\n{rows}", format_headline(&report)))
}

/// The summary of a dry run is its result, so it goes to standard output.
pub fn print_summary(
    session: &TableSession,
    dry_run: bool,
    summary: &str,
) -> Result<CommandOutcome> {
    if dry_run {
        print::print_text(summary)?;
    } else {
        session.status.print_note(summary);
    }
    Ok(CommandOutcome::Success)
}
