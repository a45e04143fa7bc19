//! A table with the runtime and the progress display that a subcommand needs.

use tokio::runtime::Runtime;
use wordcount_bigtable::{Reader, Result, Table, TableOptions};

use crate::cli::args::{BatchArgs, TableArgs};
use crate::cli::runtime::build_runtime;
use crate::cli::status::StatusDisplay;

pub struct TableSession {
    pub table: Table,
    pub status: StatusDisplay,
    pub runtime: Runtime,
}

impl TableSession {
    pub fn open(args: &TableArgs) -> Result<Self> {
        Self::new(args.server.to_table_options(&args.table, &args.running)?, args.running.quiet)
    }

    /// Also prints the table's address, so that a write to the wrong one can be stopped.
    pub fn open_for_writing(args: &TableArgs, max_rows_per_second: Option<f64>) -> Result<Self> {
        let options = args.server.to_table_options(&args.table, &args.running)?;
        let session =
            Self::new(TableOptions { max_rows_per_second, ..options }, args.running.quiet)?;
        session.status.print_note(&format!("Destination: {}", session.table));
        Ok(session)
    }

    pub fn new(options: TableOptions, quiet: bool) -> Result<Self> {
        let runtime = build_runtime()?;
        let status = StatusDisplay::new(quiet);
        let table = runtime.block_on(Table::with(options, &status.progress))?;
        Ok(Self { table, status, runtime })
    }

    pub fn make_reader(&self, args: &BatchArgs) -> Reader {
        self.table.reader().of_batches(&args.batch).skip_folded(args.skip_folded)
    }

    /// Blocks on `work`, and then clears the progress display, so that a result can be printed.
    pub fn wait_for<T>(&mut self, work: impl AsyncFnOnce(&Table) -> Result<T>) -> Result<T> {
        let result = self.runtime.block_on(work(&self.table));
        self.status.clear();
        result
    }
}
