//! The kinds of transaction on a table, and which may follow an unfinished one.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What to do with the counts that a table already holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "mode", content = "batch", rename_all = "lowercase")]
pub enum Mode {
    /// End with exactly the input's counts, but refuse to lower or drop any.
    #[default]
    Exact,
    /// End with exactly the input's counts.
    Replace,
    /// Set the input's counts and leave the other rows.
    Update,
    /// Add the input's counts as a batch of this name, exactly once.
    Add(String),
    /// Replace the counts of the batch of this name.
    Amend(String),
}

impl Mode {
    pub(crate) fn get_batch_name(&self) -> Option<&String> {
        match self {
            Self::Add(name) | Self::Amend(name) => Some(name),
            Self::Exact | Self::Replace | Self::Update => None,
        }
    }

    /// Whether the table ends with the input's counts and no others.
    pub(crate) fn is_load(&self) -> bool {
        matches!(self, Self::Exact | Self::Replace)
    }
}

/// What a transaction does to a table. It displays as it is typed on the command line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "mode", content = "batches", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    /// Subtracts these batches from the totals. The names are sorted.
    Remove(Vec<String>),
    /// Moves the counts of these batches into the base. The names are sorted.
    Fold(Vec<String>),
    /// Deletes the stale cells that delayed requests have written.
    Repair,
    /// Replaces the table's content with a dump.
    Restore,
    /// Stores an input's counts.
    #[serde(untagged)]
    Write(Mode),
}

impl Operation {
    /// The sorted names of the batches that it changes.
    pub(crate) fn get_batch_names(&self) -> &[String] {
        match self {
            Self::Remove(names) | Self::Fold(names) => names,
            Self::Write(mode) => mode.get_batch_name().map_or(&[], std::slice::from_ref),
            Self::Repair | Self::Restore => &[],
        }
    }

    pub(crate) fn names_batch(&self, batch: &[u8]) -> bool {
        self.get_batch_names().binary_search_by(|name| name.as_bytes().cmp(batch)).is_ok()
    }

    /// Whether the table ends with the input's content and no other.
    pub(crate) fn is_load(&self) -> bool {
        matches!(self, Self::Restore | Self::Write(Mode::Exact | Mode::Replace))
    }

    pub(crate) fn is_add(&self) -> bool {
        matches!(self, Self::Write(Mode::Add(_)))
    }

    pub(crate) fn is_batch_operation(&self) -> bool {
        matches!(self, Self::Remove(_) | Self::Fold(_) | Self::Write(Mode::Add(_) | Mode::Amend(_)))
    }

    /// False if readers can derive a committed state from the batch counts while it is unfinished.
    pub(crate) fn blocks_readers(&self) -> bool {
        !matches!(self, Self::Remove(_) | Self::Fold(_) | Self::Write(Mode::Add(_)))
    }

    /// Whether it can delete a total or a batch count.
    pub(crate) fn deletes_counts(&self) -> bool {
        !matches!(self, Self::Repair | Self::Write(Mode::Exact | Mode::Update | Mode::Add(_)))
    }

    /// Whether it must not begin while `unfinished` is unfinished. There are two rules: a load or
    /// an update admits only what supersedes it, and batch operations conflict only on a name.
    pub(crate) fn conflicts_with(&self, unfinished: &Self) -> bool {
        if *self == Self::Repair || self.supersedes(unfinished) {
            return false;
        }
        if !self.is_batch_operation() || !unfinished.is_batch_operation() {
            return true;
        }
        self.get_batch_names().iter().any(|name| unfinished.names_batch(name.as_bytes()))
    }

    /// Whether committing it also completes or undoes `unfinished`.
    pub(crate) fn supersedes(&self, unfinished: &Self) -> bool {
        match (self, unfinished) {
            _ if self.is_load() => true,
            // These take over the names of their predecessor.
            (Self::Remove(_), Self::Remove(_)) | (Self::Fold(_), Self::Fold(_)) => true,
            (
                Self::Remove(_) | Self::Write(Mode::Amend(_)),
                Self::Write(Mode::Add(name) | Mode::Amend(name)),
            ) => self.names_batch(name.as_bytes()),
            _ => self == unfinished,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (command, hyphen_separator) = match self {
            Self::Write(Mode::Exact) => ("a load in the default mode", ""),
            Self::Write(Mode::Replace) => ("--replace", ""),
            Self::Write(Mode::Update) => ("--update", ""),
            Self::Write(Mode::Add(_)) => ("--add", "="),
            Self::Write(Mode::Amend(_)) => ("--amend", "="),
            Self::Remove(_) => ("remove", " -- "),
            Self::Fold(_) => ("fold", " -- "),
            Self::Repair => ("repair", ""),
            Self::Restore => ("restore", ""),
        };
        let names = self.get_batch_names();
        if names.is_empty() {
            return formatter.write_str(command);
        }
        // A name that starts with a hyphen would otherwise be parsed as a flag.
        let has_hyphen = names.iter().any(|name| name.starts_with('-'));
        let separator = if has_hyphen { hyphen_separator } else { " " };
        write!(formatter, "{command}{separator}{}", format_name_list(names, " "))
    }
}

/// Which batches to remove or fold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchSelection {
    /// Names or globs, of which each must match a batch. Here `*` also matches `/`.
    Named(Vec<String>),
    /// Those that were added before the last so many committed batches.
    KeepLast(usize),
    /// Those whose names sort before this one, in byte order. It need not name a batch.
    Before(String),
}

/// The first ten of `names` and the number of the others, for a message.
pub(crate) fn format_name_list(names: &[String], separator: &str) -> String {
    const MAX_SHOWN: usize = 10;
    match names.len() {
        0 => "none".into(),
        1..=MAX_SHOWN => names.join(separator),
        count => format!("{} and {} more", names[..MAX_SHOWN].join(separator), count - MAX_SHOWN),
    }
}
