//! Resolves paths, directories and globs to the files to count.

mod walk;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::local::add_digests;
use super::stats::InputStats;
use super::storage::{
    DirectoryEntry, FileKind, RemoteAccess, Source, Storage, get_storage, is_url,
};
use crate::error::{Error, InputProblem, Result};
use crate::parallel;
use walk::{DirectoryWalker, attach_path};

/// The number of concurrent requests while remote directories are listed or files inspected.
const REMOTE_THREADS: usize = 32;

/// The listed input files.
#[derive(Debug, Default)]
pub struct Inputs {
    pub(crate) sources: Vec<Source>,
    stats: InputStats,
    threads: usize,
}

/// Identifies one version of an input file, identically on every machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    /// The canonical URL or absolute path. In a local path, a backslash is doubled and a byte that
    /// is not valid UTF-8 is written as `\xNN`.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// The ETag of an object, or the modification time of a local or HDFS file.
    pub version: String,
}

/// Lists the inputs, checks that each can be opened, and adds their numbers to `stats`.
pub fn list_inputs(
    paths: &[PathBuf],
    filter: &Filter,
    access: &RemoteAccess,
    threads: usize,
    mut stats: InputStats,
) -> Result<Inputs> {
    let files = find_files(paths, filter, access, &mut stats)?;
    let mut inputs = Inputs::new(&files, Storage::inspect_file, access, threads, stats)?;
    add_digests(&mut inputs.sources, threads, &access.progress)?;
    Ok(inputs)
}

impl Inputs {
    /// Like [`list`], but opens no file and sends no request per listed object. Call
    /// [`Self::open_files`] before counting.
    pub(crate) fn list_metadata(
        paths: &[PathBuf],
        filter: &Filter,
        access: &RemoteAccess,
        threads: usize,
        mut stats: InputStats,
    ) -> Result<Self> {
        let files = find_files(paths, filter, access, &mut stats)?;
        Self::new(&files, Storage::describe_file, access, threads, stats)
    }

    fn new(
        files: &[DirectoryEntry],
        create_source: fn(&(dyn Storage + 'static), &DirectoryEntry) -> io::Result<Source>,
        access: &RemoteAccess,
        threads: usize,
        stats: InputStats,
    ) -> Result<Self> {
        let has_urls = files.iter().any(|file| is_url(&file.path));
        let threads = if has_urls { REMOTE_THREADS } else { threads };
        let sources = parallel::map(threads, files, |_, file| {
            // Opening a pipe would block until it has a writer.
            if file.kind == Some(FileKind::Special) {
                return Ok(Source { path: file.path.clone(), ..Source::default() });
            }
            get_storage(&file.path, access)
                .and_then(|storage| create_source(&*storage, file))
                .map_err(attach_path(&file.path))
        })?;
        reject_repeated_pipes(&sources)?;
        let mut inputs = Self { sources, stats, threads };
        inputs.update_file_counts();
        Ok(inputs)
    }

    /// The path or URL of each file.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| &*source.path)
    }

    /// Returns the listed version of each file, in the order of [`Self::paths`]. A file that was
    /// reached twice appears twice. Opens no file and sends no request.
    ///
    /// # Errors
    /// [`Error::Setting`] if an input is standard input or a pipe.
    pub fn get_file_versions(&self) -> Result<Vec<FileVersion>> {
        if let Some(pipe) = self.sources.iter().find(|source| source.size.is_none()) {
            let path = pipe.path.display();
            let problem = format!("cannot track standard input or a pipe ({path}); name files");
            return Err(Error::setting("new_files", problem));
        }
        self.map_sources(|storage, source| {
            Ok(FileVersion {
                path: storage.get_canonical_path(&source.path)?,
                size: source.size.unwrap_or(0),
                version: format_portable_version(source),
            })
        })
    }

    /// Keeps the files whose element of `keep` is true, in the order of [`Self::paths`].
    ///
    /// # Panics
    /// If `keep` does not have one element per file.
    pub fn retain(&mut self, keep: &[bool]) {
        assert_eq!(keep.len(), self.sources.len(), "`keep` must have one element per file");
        let mut keep = keep.iter();
        self.sources.retain(|_| keep.next() == Some(&true));
        self.update_file_counts();
    }

    /// Checks that each file can be opened and still has its listed version, and enables parallel
    /// range reads of large objects. Only inputs that were listed without opening them need this.
    ///
    /// # Errors
    /// [`Error::Input`] if a file cannot be opened or has changed.
    pub fn open_files(&mut self) -> Result<()> {
        self.sources = self.map_sources(|storage, listed| {
            if listed.size.is_none() {
                return Ok(listed.clone());
            }
            let current = storage.inspect_file(&DirectoryEntry {
                path: listed.path.clone(),
                kind: Some(FileKind::File),
                size: listed.size,
                version: listed.version.clone(),
            })?;
            let is_listed_version = current.size == listed.size
                && format_portable_version(&current) == format_portable_version(listed);
            if is_listed_version { Ok(current) } else { Err(InputProblem::Changed.into()) }
        })?;
        Ok(())
    }

    /// The statistics of the listing.
    pub(crate) fn stats(&self) -> InputStats {
        self.stats.clone()
    }

    fn map_sources<T: Send>(
        &self,
        operation: impl Fn(&dyn Storage, &Source) -> io::Result<T> + Sync,
    ) -> Result<Vec<T>> {
        parallel::map(self.threads, &self.sources, |_, source| {
            get_storage(&source.path, &source.access)
                .and_then(|storage| operation(&*storage, source))
                .map_err(attach_path(&source.path))
        })
    }

    fn update_file_counts(&mut self) {
        // The version of a local file is its inode, which also identifies it through links.
        let identities = self.sources.iter().map(|source| {
            let inode = source.version.as_ref().filter(|_| !is_url(&source.path));
            inode.map_or(source.path.as_os_str(), |inode| inode.as_ref())
        });
        let distinct_count = identities.collect::<HashSet<_>>().len();
        self.stats.files = self.sources.len() as u64;
        self.stats.files_repeated = (self.sources.len() - distinct_count) as u64;
    }
}

fn find_files(
    paths: &[PathBuf],
    filter: &Filter,
    access: &RemoteAccess,
    stats: &mut InputStats,
) -> Result<Vec<DirectoryEntry>> {
    let mut files = Vec::new();
    for path in paths {
        let path = strip_file_scheme(path);
        let storage = &*get_storage(path, access).map_err(attach_path(path))?;
        let threads = if is_url(path) { REMOTE_THREADS } else { 1 };
        DirectoryWalker { storage, threads, filter, files: &mut files, stats }
            .add_argument(path)?;
    }
    Ok(files)
}

/// The version without device or inode numbers, which differ between machines.
fn format_portable_version(source: &Source) -> String {
    match &source.snapshot {
        Some(snapshot) => snapshot.mtime_nanos.to_string(),
        None => source.version.clone().unwrap_or_default(),
    }
}

/// As in Hadoop, the text after `file://` is a literal path, without percent-decoding.
fn strip_file_scheme(path: &Path) -> &Path {
    let local_path = path.to_str().and_then(|url| url.strip_prefix("file://"));
    local_path.filter(|local_path| local_path.starts_with('/')).map_or(path, Path::new)
}

fn reject_repeated_pipes(sources: &[Source]) -> Result<()> {
    let mut seen = HashSet::new();
    match sources.iter().find(|source| source.size.is_none() && !seen.insert(&source.path)) {
        Some(pipe) => {
            let problem = format!("{} can be read only once; name it once", pipe.path.display());
            Err(Error::setting("input", problem))
        }
        None => Ok(()),
    }
}
