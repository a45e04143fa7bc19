//! What a caller asks of a transaction.

use super::input_summary::InputSummary;
use crate::counts::{Provenance, Resources};
use crate::input::FileVersion;
use crate::operation::{BatchSelection, Mode, Operation};
use crate::table::dump::VerifiedDump;
use crate::table::schema::CountType;

/// How to write counts to a table.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// What to do with the counts that are already there.
    pub mode: Mode,
    /// The default keeps the table's width, and is 4 bytes for a new table.
    pub count_type: Option<CountType>,
    /// Only report what would change.
    pub dry_run: bool,
    /// With [`Mode::Add`], the files that were counted, to record atomically with the batch.
    pub new_files: Option<NewFiles>,
}

impl WriteOptions {
    /// Whether the table must be able to recognize the same input again.
    pub(crate) fn needs_digest(&self) -> bool {
        !self.mode.is_load()
    }
}

/// The result of [`Table::select_new_files`](crate::Table::select_new_files).
#[derive(Clone, Debug)]
pub struct NewFiles {
    pub(crate) files: Vec<FileVersion>,
    pub(crate) known_count: usize,
}

impl NewFiles {
    /// The number of files that the table has not ingested.
    pub fn new_count(&self) -> usize {
        self.files.len()
    }

    /// The number of files that it has ingested before.
    pub fn known_count(&self) -> usize {
        self.known_count
    }
}

/// How to remove or fold batches, or repair a table.
#[derive(Clone, Debug, Default)]
pub struct MaintenanceOptions {
    /// Only report what would change.
    pub dry_run: bool,
    /// For the planned mutations.
    pub resources: Resources,
}

/// How to restore a dump.
#[derive(Clone, Debug, Default)]
pub struct RestoreOptions {
    /// Overwrite a table that has counts.
    pub replace: bool,
    /// Only verify the dump, and report what would change.
    pub dry_run: bool,
    /// For the dump's content and the planned mutations.
    pub resources: Resources,
}

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Write(WriteRequest<'a>),
    Maintenance(Maintenance<'a>),
}

impl<'a> Request<'a> {
    pub fn as_write(self) -> Option<WriteRequest<'a>> {
        match self {
            Self::Write(request) => Some(request),
            Self::Maintenance(_) => None,
        }
    }
}

/// A request with an input.
#[derive(Clone, Copy)]
pub struct WriteRequest<'a> {
    pub options: &'a WriteOptions,
    pub summary: &'a InputSummary,
    pub provenance: &'a Provenance,
    /// Makes it a restore, which overwrites counts only under `Mode::Replace`.
    pub dump: Option<&'a VerifiedDump>,
}

impl WriteRequest<'_> {
    pub fn get_operation(&self) -> Operation {
        match self.dump {
            Some(_) => Operation::Restore,
            None => Operation::Write(self.options.mode.clone()),
        }
    }
}

/// A request without an input.
#[derive(Clone, Copy)]
pub enum Maintenance<'a> {
    Remove(&'a BatchSelection),
    Fold(&'a BatchSelection),
    Repair,
    /// Removes the unfinished batches of new files, and completes an unfinished removal.
    RollBackNewFiles,
}
