//! Why a directory, an archive or a file's container format cannot be read.

use std::fmt;
use std::path::PathBuf;

/// What is wrong with a directory, an archive or a container format.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceProblem {
    /// The directory is a table whose log decides which of its files are live.
    #[error("this {0} table may also hold superseded files and deleted rows")]
    LakehouseTable(LakehouseFormat),

    /// The file is empty, but its extension names a format that has no empty files.
    #[error("the file is empty, which a valid .{extension} file never is")]
    EmptyFile {
        /// The extension, without the dot.
        extension: &'static str,
    },

    /// The file is the placeholder that Git LFS leaves until the content is downloaded.
    #[error("this is a Git LFS pointer, not the file's content")]
    GitLfsPointer,

    /// The file has the named data format, which cannot be read.
    #[error("this is not text but {0}, which is not supported")]
    UnsupportedFormat(&'static str),

    /// The file is an office document or an e-book, whose zip members are markup.
    #[error("this is not text but an office document or an e-book")]
    DocumentPackage,

    /// The archive member is a link, and its content cannot be read a second time.
    #[error("this archive member is a link to {target:?}")]
    LinkMember {
        /// The target as the archive stores it.
        target: PathBuf,
    },

    /// The archive member replaces an earlier one that has already been counted.
    #[error("the archive holds more than one version of this member")]
    DuplicateMember,

    /// The archive member is stored in the described way, which cannot be read.
    #[error("this archive member is {0}")]
    UnsupportedMember(String),

    /// Every member of the archive that would be counted has a hidden name.
    #[error("the archive has only hidden members, such as {example:?}")]
    OnlyHiddenMembers {
        /// The first of them.
        example: PathBuf,
    },
}

impl SourceProblem {
    /// Whether the file is reported and skipped like other binary files.
    pub(crate) fn is_not_text(&self) -> bool {
        matches!(self, Self::UnsupportedFormat(_) | Self::DocumentPackage)
    }
}

/// A table format that keeps superseded data files in its directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LakehouseFormat {
    /// Delta Lake.
    Delta,
    /// Apache Hudi.
    Hudi,
    /// Apache Iceberg.
    Iceberg,
    /// A transactional table of Apache Hive.
    HiveAcid,
}

impl fmt::Display for LakehouseFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Delta => "Delta Lake",
            Self::Hudi => "Hudi",
            Self::Iceberg => "Iceberg",
            Self::HiveAcid => "Hive ACID",
        })
    }
}
