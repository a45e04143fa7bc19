//! Expands one command-line argument: a file, a directory tree or a glob.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::error::source::{LakehouseFormat, SourceProblem};
use crate::error::{Error, InputProblem, Result};
use crate::input::filter::{Filter, is_marker, lakehouse};
use crate::input::glob;
use crate::input::stats::InputStats;
use crate::input::storage::{DirectoryEntry, FileKind, Storage, is_url};
use crate::parallel;

pub struct DirectoryWalker<'a> {
    pub storage: &'a dyn Storage,
    /// The number of directories that are listed concurrently.
    pub threads: usize,
    pub filter: &'a Filter,
    /// Receives the selected files, in order.
    pub files: &'a mut Vec<DirectoryEntry>,
    /// Receives the skipped entries. A directory counts as one.
    pub stats: &'a mut InputStats,
}

impl DirectoryWalker<'_> {
    pub fn add_argument(&mut self, path: &Path) -> Result<()> {
        if self.filter.excludes(path) {
            self.stats.files_skipped += 1;
            return Ok(());
        }
        let kind = self.storage.get_file_kind(path).map_err(attach_path(path))?;
        let entry = DirectoryEntry::new(path, kind);
        match kind {
            Some(FileKind::Special) => {
                self.files.push(entry);
                Ok(())
            }
            Some(FileKind::File) => self.add_entries(vec![entry]),
            Some(FileKind::Directory) => {
                self.reject_enclosing_tables([path])?;
                self.add_entries(vec![entry])
            }
            None => self.add_glob_matches(path),
        }
    }

    fn add_glob_matches(&mut self, path: &Path) -> Result<()> {
        let mut matches = Vec::new();
        if let Some(pattern) = path.to_str().filter(|pattern| glob::is_glob(pattern)) {
            for pattern in glob::expand_braces(pattern)? {
                matches.extend(self.expand_glob(&pattern)?);
            }
        }
        if matches.is_empty() {
            return Err(InputProblem::Missing.at(path));
        }
        matches.sort_unstable();
        matches.dedup_by(|a, b| a.path == b.path && a.kind == b.kind);
        let selected = matches.iter().filter(|entry| !self.filter.excludes(&entry.path));
        self.reject_enclosing_tables(selected.filter_map(|entry| match entry.kind {
            Some(FileKind::Directory) => Some(&*entry.path),
            _ => entry.path.parent(),
        }))?;
        self.add_entries(matches)
    }

    /// Returns the paths that match `pattern`, resolved one path component at a time.
    fn expand_glob(&mut self, pattern: &str) -> Result<Vec<DirectoryEntry>> {
        let literal_prefix = pattern.split_inclusive('/').take_while(|part| !glob::is_glob(part));
        let (root, rest) = pattern.split_at(literal_prefix.map(str::len).sum());
        let root_kind = root.is_empty().then_some(FileKind::Directory);
        let mut level = vec![DirectoryEntry::new(root, root_kind)];
        for component in rest.split('/').filter(|component| !component.is_empty()) {
            let mut directories = Vec::new();
            for parent in level {
                if self.resolve_kind(&parent)? == Some(FileKind::Directory) {
                    directories.push(parent.path);
                }
            }
            level = if glob::is_glob(component) {
                self.find_matching_children(&directories, &glob::compile("input", component)?)?
            } else {
                let join = |parent: &PathBuf| DirectoryEntry::new(parent.join(component), None);
                directories.iter().map(join).collect()
            };
        }
        level.retain_mut(|entry| match self.resolve_kind(entry) {
            Ok(kind) => {
                entry.kind = kind;
                kind.is_some()
            }
            // `add_entries` reports the error, unless the path is excluded.
            Err(_) => true,
        });
        Ok(level)
    }

    fn find_matching_children(
        &mut self,
        directories: &[PathBuf],
        name_pattern: &Regex,
    ) -> Result<Vec<DirectoryEntry>> {
        let mut matches = Vec::new();
        for (directory, children) in directories.iter().zip(self.list_directories(directories)?) {
            let is_match = |child: &&DirectoryEntry| {
                name_pattern.is_match(&get_name(&child.path).to_string_lossy())
            };
            let mut matching: Vec<_> = children.iter().filter(is_match).cloned().collect();
            self.remove_hidden(&mut matching);
            if !matching.is_empty() && !self.filter.excludes(directory) {
                self.reject_table(directory, &children)?;
            }
            matches.extend(matching);
        }
        Ok(matches)
    }

    fn list_directories(&self, directories: &[PathBuf]) -> Result<Vec<Vec<DirectoryEntry>>> {
        let storage = self.storage;
        parallel::map(self.threads, directories, |_, directory| {
            storage.list_directory(directory).map_err(attach_path(directory))
        })
    }

    /// Adds the files among `entries` and below them, in order.
    fn add_entries(&mut self, mut entries: Vec<DirectoryEntry>) -> Result<()> {
        let excluded = entries.extract_if(.., |entry| self.filter.excludes(&entry.path));
        self.stats.files_skipped += excluded.count() as u64;
        let mut directories = Vec::new();
        for entry in &mut entries {
            entry.kind = self.resolve_kind(entry)?;
            if entry.kind == Some(FileKind::Directory) {
                directories.push(entry.path.clone());
            }
        }
        let mut listings = self.list_directories(&directories)?.into_iter();
        for entry in entries {
            match entry.kind {
                Some(FileKind::Directory) => {
                    let mut children = listings.next().unwrap_or_default();
                    self.reject_table(&entry.path, &children)?;
                    self.remove_hidden(&mut children);
                    children.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
                    self.add_entries(children)?;
                }
                Some(FileKind::File) if self.filter.includes(&entry.path) => self.files.push(entry),
                Some(FileKind::File | FileKind::Special) => self.stats.files_skipped += 1,
                None => return Err(InputProblem::Missing.at(entry.path)),
            }
        }
        Ok(())
    }

    fn remove_hidden(&mut self, children: &mut Vec<DirectoryEntry>) {
        for child in children.extract_if(.., |child| self.filter.hides(&child.path)) {
            self.stats.files_skipped += 1;
            let is_included =
                child.kind == Some(FileKind::Directory) || self.filter.includes(&child.path);
            if is_included && !self.filter.excludes(&child.path) && !is_marker(&child.path) {
                self.stats.files_hidden.add(child.path.display().to_string());
            }
        }
    }

    fn resolve_kind(&self, entry: &DirectoryEntry) -> Result<Option<FileKind>> {
        match entry.kind {
            None => self.storage.get_file_kind(&entry.path).map_err(attach_path(&entry.path)),
            kind => Ok(kind),
        }
    }

    /// Fails if the `children` of `directory` show that it is a lakehouse table.
    fn reject_table(&self, directory: &Path, children: &[DirectoryEntry]) -> Result<()> {
        let mut subdirectories = children.iter().filter(|it| it.kind != Some(FileKind::File));
        match subdirectories.find_map(|child| self.detect_table_marker(&child.path)) {
            Some(format) => {
                let is_current_directory = directory.as_os_str().is_empty();
                let directory = if is_current_directory { Path::new(".") } else { directory };
                Err(InputProblem::Source(SourceProblem::LakehouseTable(format)).at(directory))
            }
            None => Ok(()),
        }
    }

    /// Returns the format of the table that has `subdirectory` in its root, if it marks one.
    fn detect_table_marker(&self, subdirectory: &Path) -> Option<LakehouseFormat> {
        let name = get_name(subdirectory);
        if name != lakehouse::ICEBERG_METADATA_DIRECTORY {
            return lakehouse::detect_marker_directory(name);
        }
        // If this directory is an input, listing it again reports the error.
        let children = self.storage.list_directory(subdirectory).ok()?;
        let mut names = children.iter().map(|child| get_name(&child.path));
        names.any(lakehouse::is_iceberg_metadata_file).then_some(LakehouseFormat::Iceberg)
    }

    /// Fails if one of `directories` is a partition or the data directory of a lakehouse table.
    fn reject_enclosing_tables<'p>(
        &self,
        directories: impl IntoIterator<Item = &'p Path>,
    ) -> Result<()> {
        let mut roots = BTreeSet::new();
        for directory in BTreeSet::from_iter(directories) {
            let is_remote = is_url(directory);
            let real_path =
                if is_remote { None } else { Path::new(".").join(directory).canonicalize().ok() };
            let ancestors =
                lakehouse::find_possible_roots(real_path.as_deref().unwrap_or(directory));
            // The parent of a bucket is not a URL.
            roots.extend(ancestors.filter(|root| is_url(root) == is_remote).map(Path::to_path_buf));
        }
        for root in roots {
            // The root is probed and not listed: it may be huge, or the user may lack access to it.
            let probe_marker = |name| {
                let path = root.join(name);
                let kind = self.storage.get_file_kind(&path).ok().flatten()?;
                Some(DirectoryEntry::new(path, Some(kind)))
            };
            let markers: Vec<_> = lakehouse::ROOT_MARKERS.iter().filter_map(probe_marker).collect();
            self.reject_table(&root, &markers)?;
        }
        Ok(())
    }
}

fn get_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

pub fn attach_path(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| InputProblem::from(error).at(path)
}
