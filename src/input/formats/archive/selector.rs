//! Decides which members of an archive are counted, and fails where the result would differ from
//! that of the extracted directory.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::member::{Member, MemberKind};
use crate::error::source::{LakehouseFormat, SourceProblem};
use crate::error::{Error, InputProblem, Result};
use crate::input::context::ReadContext;
use crate::input::filter::{is_marker, lakehouse};

pub struct MemberSelector<'a> {
    archive_path: Arc<Path>,
    /// The include globs do not apply, because there are none or the archive itself matches.
    includes_all: bool,
    counted_names: PathHashSet,
    /// The directories of the archive. Empty if `includes_all`.
    directory_names: PathHashSet,
    /// The names and targets of symbolic links that match no include glob. Such a link still
    /// leads to included files if its target is a directory.
    pending_links: Vec<(PathBuf, PathBuf)>,
    first_hidden_name: Option<PathBuf>,
    context: &'a ReadContext<'a>,
}

impl<'a> MemberSelector<'a> {
    pub fn new(archive_path: Arc<Path>, includes_all: bool, context: &'a ReadContext) -> Self {
        Self {
            archive_path,
            includes_all,
            counted_names: PathHashSet::default(),
            directory_names: PathHashSet::default(),
            pending_links: Vec::new(),
            first_hidden_name: None,
            context,
        }
    }

    /// Returns whether `member` is counted, and updates the statistics.
    pub fn select_member(&mut self, member: &Member) -> Result<bool> {
        if self.counted_names.contains(&member.name) {
            return Err(self.create_error(&member.name, SourceProblem::DuplicateMember));
        }
        if !self.includes_all {
            member.name.ancestors().skip(1).for_each(|name| self.directory_names.insert(name));
        }
        let is_included = self.includes_all
            || self.context.filter.includes(&self.archive_path.join(&member.name));
        let is_counted =
            self.is_reachable(member, is_included)? && self.is_countable(member, is_included)?;
        if is_counted {
            self.counted_names.insert(&member.name);
            self.context.record_stats(|stats| stats.archive_members += 1);
        } else if member.kind != MemberKind::Directory {
            self.context.record_stats(|stats| stats.files_skipped += 1);
        }
        Ok(is_counted)
    }

    /// Makes the checks that depend on all members.
    pub fn finish(&mut self) -> Result<()> {
        for (name, target) in &self.pending_links {
            if self.directory_names.contains(&resolve_link(name, target)) {
                self.reject_link(name, target)?;
            }
        }
        match self.first_hidden_name.take() {
            Some(example) if self.counted_names.hashes.is_empty() => {
                let problem = SourceProblem::OnlyHiddenMembers { example };
                Err(InputProblem::Source(problem).at(&*self.archive_path))
            }
            _ => Ok(()),
        }
    }

    /// Whether no component of the name is excluded or hidden. Fails within a lakehouse table.
    fn is_reachable(&mut self, member: &Member, is_included: bool) -> Result<bool> {
        let filter = self.context.filter;
        let mut path = self.archive_path.to_path_buf();
        let mut components = member.name.iter();
        while let Some(name) = components.next() {
            if let Some(format) = detect_table_marker(Path::new(name), components.as_path()) {
                return Err(InputProblem::Source(SourceProblem::LakehouseTable(format)).at(path));
            }
            path.push(name);
            if filter.excludes(&path) {
                return Ok(false);
            }
            if filter.hides(&path) {
                if is_included && member.kind == MemberKind::File && !is_marker(&path) {
                    self.record_hidden(&member.name);
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_countable(&mut self, member: &Member, is_included: bool) -> Result<bool> {
        match &member.kind {
            MemberKind::File => return Ok(is_included),
            MemberKind::HardLink { target } | MemberKind::SymbolicLink { target }
                if is_included =>
            {
                self.reject_link(&member.name, target)?;
            }
            MemberKind::SymbolicLink { target } => {
                self.pending_links.push((member.name.clone(), target.clone()));
            }
            MemberKind::Unsupported { description } if is_included => {
                let problem = SourceProblem::UnsupportedMember(description.clone());
                return Err(self.create_error(&member.name, problem));
            }
            _ => {}
        }
        Ok(false)
    }

    fn reject_link(&self, name: &Path, target: &Path) -> Result<()> {
        if self.context.ignore_errors {
            return Ok(());
        }
        Err(self.create_error(name, SourceProblem::LinkMember { target: target.into() }))
    }

    fn record_hidden(&mut self, name: &Path) {
        let example = self.archive_path.join(name).display().to_string();
        self.context.record_stats(|stats| stats.files_hidden.add(example));
        self.first_hidden_name.get_or_insert_with(|| name.into());
    }

    fn create_error(&self, name: &Path, problem: SourceProblem) -> Error {
        InputProblem::Source(problem).at(self.archive_path.join(name))
    }
}

/// Returns the table format that a member at `directory/rest` reveals, if any.
fn detect_table_marker(directory: &Path, rest: &Path) -> Option<LakehouseFormat> {
    if rest.as_os_str().is_empty() {
        return None;
    }
    let is_iceberg = directory == lakehouse::ICEBERG_METADATA_DIRECTORY
        && lakehouse::is_iceberg_metadata_file(rest.as_os_str());
    if is_iceberg {
        return Some(LakehouseFormat::Iceberg);
    }
    lakehouse::detect_marker_directory(directory.as_os_str())
}

/// Returns the name within the archive of the `target` of the symbolic link `name`.
fn resolve_link(name: &Path, target: &Path) -> PathBuf {
    let mut resolved = name.parent().unwrap_or(name).to_path_buf();
    for component in target.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.file_name().is_some() => _ = resolved.pop(),
            _ => resolved.push(component),
        }
    }
    resolved
}

/// Stores 8 bytes per path, since an archive may have millions of members. A hash collision can
/// cause only a false error, never a wrong count.
#[derive(Default)]
struct PathHashSet {
    hashes: HashSet<u64>,
    hasher: RandomState,
}

impl PathHashSet {
    fn insert(&mut self, path: &Path) {
        self.hashes.insert(self.hasher.hash_one(path.as_os_str()));
    }

    fn contains(&self, path: &Path) -> bool {
        self.hashes.contains(&self.hasher.hash_one(path.as_os_str()))
    }
}
