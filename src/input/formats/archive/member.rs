//! The interface that the tar and zip readers implement.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::error::InputProblem;
use crate::input::storage::Reader;

/// Iterates over the members of an archive, in their stored order.
pub trait ArchiveReader<'a>: Send {
    /// Advances to the next member. Returns `None` at the end of the archive.
    fn next_member(&mut self) -> Result<Option<Member>, InputProblem>;

    /// Returns the content of the current member. It is valid until the next `next_member`.
    fn open_member(&mut self) -> Result<Reader<'a>, InputProblem>;
}

pub struct Member {
    /// The path relative to the directory into which the archive would be extracted.
    pub name: PathBuf,
    pub kind: MemberKind,
}

#[derive(PartialEq, Eq)]
pub enum MemberKind {
    File,
    Directory,
    HardLink {
        target: PathBuf,
    },
    SymbolicLink {
        target: PathBuf,
    },
    /// A file that cannot be read. `description` completes "this archive member is".
    Unsupported {
        description: String,
    },
    /// A device, a pipe or a volume label.
    Special,
}

impl Member {
    pub fn new(stored_name: &[u8], kind: MemberKind) -> Self {
        // Zip and the oldest tar format mark a directory only by a trailing slash.
        let kind = if stored_name.ends_with(b"/") { MemberKind::Directory } else { kind };
        let components = convert_to_path(stored_name).components();
        Self { name: components.filter(|it| matches!(it, Component::Normal(_))).collect(), kind }
    }
}

pub fn convert_to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
