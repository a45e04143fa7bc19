//! Selects the storage backend of a path. Listing, globs and reading are written once, above it.

pub mod backend;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use backend::{DirectoryEntry, FileKind, Reader, RemoteAccess, Source, Storage};

use super::local::LocalStorage;

impl Source {
    /// See [`Storage::open`].
    pub(super) fn open(&self, range: Range<u64>) -> io::Result<Reader<'static>> {
        get_storage(&self.path, &self.access)?.open(self, range)
    }
}

/// Whether `path` is the URL of an object store or of HDFS.
pub fn is_url(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let scheme_length = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    bytes[scheme_length..].starts_with(b"://") && path.to_str().is_some()
}

#[cfg_attr(not(feature = "remote"), expect(unused_variables))]
pub fn get_storage(path: &Path, access: &RemoteAccess) -> io::Result<Arc<dyn Storage>> {
    if !is_url(path) {
        return Ok(Arc::new(LocalStorage));
    }
    #[cfg(feature = "remote")]
    return super::remote::get_remote_storage(path, access);
    #[cfg(not(feature = "remote"))]
    Err(crate::InputProblem::Unsupported("URLs need a build with the `remote` feature").into())
}
