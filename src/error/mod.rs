//! The error type, with one variant for each kind of failure.

mod format;
pub mod input;
mod output_directory;
pub mod source;
#[cfg(feature = "_table")]
mod table;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::escape::escape_path;
pub(crate) use format::{format_with_causes, quote};
pub use input::{InputProblem, RecordPosition, RecordProblem};
pub use output_directory::OutputDirectoryProblem;
#[cfg(feature = "_table")]
pub use table::{Conflict, Mismatch, Refusal, Unfinished};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped. Messages name the cause, and never hold a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A variable or a settings file of the environment cannot be used.
    #[error("{0}")]
    Environment(String),

    /// An option has a value that cannot be used.
    #[error("{name} {problem}")]
    Setting {
        /// The option's field, such as `max_length`.
        name: &'static str,
        /// What is wrong with it, worded to follow the name.
        problem: String,
    },

    /// An output directory was not changed, to protect its content.
    #[error("{} {problem}", escape_path(path))]
    OutputDirectory {
        /// The directory.
        path: PathBuf,
        /// Why it was not changed.
        problem: OutputDirectoryProblem,
    },

    /// An input cannot be counted. Nothing has been written.
    #[error("{}: {problem}", escape_path(path))]
    Input {
        /// The file, directory or URL.
        path: PathBuf,
        /// What is wrong with it.
        problem: InputProblem,
    },

    /// A count is too large for the table's cells. Nothing has been written.
    #[error("the count of {word} is {count}, too large for a cell of {bytes} bytes")]
    Overflow {
        /// The word, quoted.
        word: String,
        /// Its count.
        count: u64,
        /// The width of a cell.
        bytes: usize,
    },

    /// The table holds something that this job would damage or cannot read.
    #[cfg(feature = "_table")]
    #[error(transparent)]
    Refused(#[from] Refusal),

    /// The table has no committed state to read or to build on.
    #[cfg(feature = "_table")]
    #[error(transparent)]
    Unfinished(#[from] Unfinished),

    /// The table to read does not exist.
    #[error("{}; check the names", if *lacks_only_family {
        format!("{table} has no family cf, and so no counts")
    } else {
        format!("there is no {table}")
    })]
    NoTable {
        /// Its full address.
        table: String,
        /// It exists, but without the family `cf`.
        lacks_only_family: bool,
    },

    /// The credentials or a server failed.
    #[error("{message}")]
    Server {
        /// The kind of failure.
        problem: ServerProblem,
        /// It includes the server's own message.
        message: String,
        /// The option that is most likely at fault.
        setting: Option<&'static str>,
    },

    /// A writer has lost its lease, and has stopped sending.
    #[error(
        "lost the table's lease: another writer took it, or the server did not renew it in time"
    )]
    LeaseLost,

    /// Writing stopped midway. Repeating the same call completes it.
    #[error("{cause}\n{unwritten} of {total} rows are unwritten or unconfirmed")]
    Incomplete {
        /// Rows that the server has not confirmed.
        unwritten: u64,
        /// Rows that were to be written or removed.
        total: u64,
        /// What stopped the writing.
        cause: Box<Error>,
    },

    /// A temporary file could not be written or read back.
    #[error("temporary file in {}: {cause}", escape_path(directory))]
    Scratch {
        /// The temporary directory.
        directory: PathBuf,
        /// The failure.
        cause: io::Error,
    },

    /// The system refused memory or a thread.
    #[error("out of memory or threads: {0}")]
    Resources(io::Error),

    /// The result could not be written.
    #[error("cannot write the output: {0}")]
    Output(io::Error),

    /// Hadoop or Spark failed, or one of the tasks on it.
    #[error("{0}")]
    Cluster(String),

    /// [`Progress::cancel`](crate::Progress::cancel) was called.
    #[error("interrupted")]
    Cancelled,
}

/// How a server, or the connection to it, has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerProblem {
    /// It cannot be reached, or does not answer in time.
    Unreachable,
    /// There are no credentials, or they are broken or rejected.
    Credentials,
    /// The credentials lack a permission.
    Denied,
    /// It knows no such project, instance, table or object.
    NotFound,
    /// Anything else.
    Failed,
}

impl Error {
    /// An [`Error::Setting`].
    pub fn setting(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting { name, problem: problem.into() }
    }
}

impl InputProblem {
    pub(crate) fn at(self, path: impl Into<PathBuf>) -> Error {
        Error::Input { path: path.into(), problem: self }
    }
}

pub(crate) fn validate_duration(name: &'static str, duration: Duration) -> Result<()> {
    if !(Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&duration) {
        return Err(Error::setting(
            name,
            format!("must be from 0.1 seconds to a day, got {duration:?}"),
        ));
    }
    Ok(())
}
