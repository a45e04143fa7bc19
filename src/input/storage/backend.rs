//! The interface that the local file system and the remote stores implement.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::progress::{DEFAULT_TIMEOUT, Progress};

/// An object of up to this many bytes is prefetched with a single request.
const MAX_SMALL_OBJECT_SIZE: u64 = 1 << 20;

/// A byte stream from any source.
pub type Reader<'a> = Box<dyn Read + Send + 'a>;

/// A file system or an object store.
pub trait Storage: Send + Sync {
    /// Returns `None` if `path` does not exist.
    fn get_file_kind(&self, path: &Path) -> io::Result<Option<FileKind>>;

    /// Returns the direct children of `directory`, in any order.
    fn list_directory(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>>;

    /// Returns the size and version of `file` without opening it. Sends no request if the
    /// directory listing included them.
    fn describe_file(&self, file: &DirectoryEntry) -> io::Result<Source>;

    /// Like `describe_file`, but also checks that `file` is readable and returns what range reads
    /// need. A small object is only described, to save a request.
    fn inspect_file(&self, file: &DirectoryEntry) -> io::Result<Source>;

    /// Returns the one spelling of `path` that is the same on every machine.
    fn get_canonical_path(&self, path: &Path) -> io::Result<String>;

    /// Reads the listed version of `source` from `range.start` to the end of the file. The caller
    /// expects to stop at or shortly after `range.end`.
    fn open(&self, source: &Source, range: Range<u64>) -> io::Result<Reader<'static>>;
}

/// The settings for requests to remote storage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteAccess {
    pub anonymous: bool,
    /// How long requests are retried without progress.
    pub timeout: Duration,
    #[serde(skip)]
    pub progress: Progress,
}

impl Default for RemoteAccess {
    fn default() -> Self {
        Self { anonymous: false, timeout: DEFAULT_TIMEOUT, progress: Progress::default() }
    }
}

/// An input file as it was when the inputs were listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    /// A local path or a URL.
    pub path: PathBuf,
    /// `None` for a pipe, which can be read only once.
    pub size: Option<u64>,
    /// Detects that another file replaced this one: the device and inode of a local file, the
    /// ETag of an object, or the modification time on HDFS.
    pub version: Option<String>,
    /// The generation or ETag that range requests for an object send as their precondition.
    pub precondition: Option<String>,
    /// Detects that a local file was modified in place.
    pub snapshot: Option<FileSnapshot>,
    /// The file must be read sequentially from offset 0.
    pub is_sequential_only: bool,
    pub access: RemoteAccess,
}

impl Source {
    /// Whether opening the source starts a download of the whole object.
    pub fn is_small_object(&self) -> bool {
        self.is_sequential_only && self.size.is_some_and(|size| size <= MAX_SMALL_OBJECT_SIZE)
    }
}

/// The state of a local file. It is valid on every machine that mounts the file system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileSnapshot {
    pub size: u64,
    /// The modification time, in nanoseconds since the Unix epoch.
    pub mtime_nanos: i128,
    /// The inode change time, in nanoseconds since the Unix epoch.
    pub ctime_nanos: i128,
    /// If `None`, an append cannot be distinguished from a rewrite, and both are errors.
    pub digest: Option<ContentDigest>,
}

/// Proves that a file which has grown still starts with its listed content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContentDigest {
    /// The CRC-32 of each fixed-size block.
    pub block_checksums: Arc<[u32]>,
    /// The offset of the last word, if no separator follows it and an append could extend it.
    pub last_word_offset: Option<u64>,
}

/// The type of a directory entry, after following symbolic links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    File,
    Directory,
    /// A pipe, a socket or a device.
    Special,
}

/// A result of a listing or a glob. In a bucket, a file and a directory may have the same path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DirectoryEntry {
    pub path: PathBuf,
    /// `None` if the listing did not include it.
    pub kind: Option<FileKind>,
    /// The size of a remote file, if the listing included it.
    pub size: Option<u64>,
    /// The [`Source::version`] of a remote file, if the listing included it.
    pub version: Option<String>,
}

impl DirectoryEntry {
    pub fn new(path: impl Into<PathBuf>, kind: Option<FileKind>) -> Self {
        Self { path: path.into(), kind, size: None, version: None }
    }
}
