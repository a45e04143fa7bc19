//! Selects the files of a directory or an archive that are read.

pub mod lakehouse;

use std::path::Path;

use regex::Regex;

use super::glob;
use crate::error::Result;

pub const ARCHIVE_EXTENSIONS: [&str; 7] = ["tar", "tgz", "tbz", "tbz2", "txz", "tzst", "zip"];

/// `hdfs dfs -put` appends this to the name of a file until its upload is complete.
const UPLOAD_SUFFIX: &[u8] = b"._COPYING_";

/// Hidden names that job committers, archivers and version control create beside the data.
const MARKER_NAMES: [&str; 12] = [
    "_SUCCESS",
    "_common_metadata",
    "_logs",
    "_metadata",
    "_spark_metadata",
    "_temporary",
    "__MACOSX",
    ".DS_Store",
    ".git",
    ".gitattributes",
    ".gitignore",
    ".gitkeep",
];
const MARKER_PREFIXES: [&str; 3] = ["._", "_committed_", "_started_"];

#[derive(Clone, Debug)]
pub struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    reads_hidden: bool,
}

impl Filter {
    pub fn new(include: &[String], exclude: &[String], reads_hidden: bool) -> Result<Self> {
        let compile_globs = |option, globs: &[String]| -> Result<Vec<Regex>> {
            globs.iter().map(|glob| glob::compile(option, glob.trim_end_matches('/'))).collect()
        };
        Ok(Self {
            include: compile_globs("include", include)?,
            exclude: compile_globs("exclude", exclude)?,
            reads_hidden,
        })
    }

    /// Whether the file or directory at `path` matches an exclude glob.
    pub fn excludes(&self, path: &Path) -> bool {
        matches_any(&self.exclude, path)
    }

    /// Whether the file at `path` is opened. An archive is, because its members may match.
    pub fn includes(&self, path: &Path) -> bool {
        self.includes_all_of(path) || has_extension(path, &ARCHIVE_EXTENSIONS)
    }

    /// Whether `path` itself matches an include glob, or there is none.
    pub fn includes_all_of(&self, path: &Path) -> bool {
        self.include.is_empty() || matches_any(&self.include, path)
    }

    /// Whether the last component of `path` is skipped as hidden, by Spark's rule.
    pub fn hides(&self, path: &Path) -> bool {
        let name = get_name_bytes(path);
        let is_partition = name.contains(&b'=');
        let has_hidden_prefix = name.starts_with(b".") || name.starts_with(b"_") && !is_partition;
        has_hidden_prefix && !self.reads_hidden || name.ends_with(UPLOAD_SUFFIX)
    }
}

/// Whether the hidden entry at `path` is a known marker, which is skipped without a note.
pub fn is_marker(path: &Path) -> bool {
    let name = get_name_bytes(path);
    MARKER_NAMES.iter().any(|marker| name == marker.as_bytes())
        || MARKER_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        || name.ends_with(b".crc")
        || name.ends_with(UPLOAD_SUFFIX)
}

fn matches_any(globs: &[Regex], path: &Path) -> bool {
    globs.iter().any(|glob| glob.is_match(path.to_string_lossy().trim_end_matches('/')))
}

/// Whether one of the last two extensions of `path` is in `extensions`, as in `a.json.gz`.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = get_name_bytes(path);
    let stem_length = name.iter().position(|&byte| byte == b'.').unwrap_or(name.len());
    let mut parts = name[stem_length..].rsplit(|&byte| byte == b'.').take(2);
    parts.any(|part| extensions.iter().any(|known| part.eq_ignore_ascii_case(known.as_bytes())))
}

fn get_name_bytes(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
