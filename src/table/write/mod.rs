//! Changes a table.
//!
//! `transaction` has the steps. `validation` decides whether it may begin, `spec` which rows it
//! reads and rewrites, `planner` and `row_diff` compute its mutations, and `executor` applies them.

mod blobs;
mod catalog_diff;
mod cleanup;
mod commands;
mod executor;
mod groups;
mod input_cursor;
mod input_summary;
mod planner;
mod report;
mod request;
mod row_diff;
mod spec;
mod target_row;
#[cfg(feature = "cluster")]
mod task;
mod transaction;
mod validation;
mod writer;

pub use report::{GroupReport, MaintenanceReport, NotAdded, RowChanges, WriteReport};
pub use request::{Maintenance, MaintenanceOptions, NewFiles, RestoreOptions, WriteOptions};
#[cfg(any(test, feature = "cluster"))]
pub use validation::validate_mode;
pub use writer::Writer;
#[cfg(feature = "cluster")]
pub use {
    commands::make_empty_counts, executor::Executor, input_summary::InputSummary, planner::Planner,
    report::PlanStats, request::WriteRequest, spec::WriteSpec,
};
