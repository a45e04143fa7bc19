//! Reads exactly one version of a local file that may be modified concurrently.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::digest::matches_digest;
use crate::error::InputProblem;
use crate::input::storage::backend::FileSnapshot;
use crate::words::is_separator;

pub fn take_snapshot(metadata: &Metadata) -> FileSnapshot {
    let to_nanos = |seconds: i64, nanos: i64| i128::from(seconds) * 1_000_000_000 + nanos as i128;
    FileSnapshot {
        size: metadata.len(),
        mtime_nanos: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
        ctime_nanos: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
        digest: None,
    }
}

pub fn format_inode(metadata: &Metadata) -> String {
    format!("{}:{}", metadata.dev(), metadata.ino())
}

/// Reads a file up to its listed size. Fails with [`InputProblem::Changed`] if the bytes that it
/// returned may differ from the listed content.
pub struct SnapshotReader {
    file: File,
    snapshot: FileSnapshot,
    /// `None` on a cluster, where device numbers differ between machines.
    listed_inode: Option<String>,
    /// The bytes that were returned since the last verification. Its end is the read position.
    unverified: Range<u64>,
    /// The caller may stop at or after this offset, so every later read is verified.
    range_end: u64,
    /// Where reading ends: the listed size, or the offset of a partially written last word.
    end: u64,
    /// The offset of the last word, until it is known whether an append has extended that word.
    last_word_offset: Option<u64>,
}

impl SnapshotReader {
    pub fn new(
        file: File,
        snapshot: FileSnapshot,
        listed_inode: Option<String>,
        range: Range<u64>,
    ) -> Self {
        Self {
            file,
            listed_inode,
            unverified: range.start..range.start,
            range_end: range.end,
            end: snapshot.size,
            last_word_offset: snapshot.digest.as_ref().and_then(|digest| digest.last_word_offset),
            snapshot,
        }
    }

    /// A modification stays detectable, so one check covers all earlier reads.
    fn verify_reads(&mut self) -> io::Result<()> {
        let metadata = self.file.metadata()?;
        let current = take_snapshot(&metadata);
        let is_same_file =
            self.listed_inode.as_ref().is_none_or(|inode| *inode == format_inode(&metadata));
        let is_unmodified =
            current.size == self.snapshot.size && current.mtime_nanos == self.snapshot.mtime_nanos;
        let is_intact = is_same_file
            && (is_unmodified || matches_digest(&self.file, &self.snapshot, &self.unverified)?);
        if !is_intact {
            return Err(InputProblem::Changed.into());
        }
        self.unverified.start = self.unverified.end;
        Ok(())
    }

    /// Whether the file has grown, and its first new byte continues the last listed word.
    fn is_last_word_partial(&self) -> io::Result<bool> {
        let mut next_byte = [0];
        let has_grown = self.file.read_at(&mut next_byte, self.snapshot.size)? > 0;
        Ok(has_grown && !is_separator(next_byte[0]))
    }
}

impl Read for SnapshotReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.unverified.end;
        let is_at_last_word = self.last_word_offset.take_if(|offset| *offset <= position).is_some();
        if is_at_last_word && self.is_last_word_partial()? {
            self.end = position;
            self.verify_reads()?;
        }
        let limit = self.last_word_offset.unwrap_or(self.end);
        let capacity = limit.saturating_sub(position).min(buffer.len() as u64) as usize;
        if capacity == 0 {
            return Ok(0);
        }
        let length = self.file.read_at(&mut buffer[..capacity], position)?;
        if length == 0 {
            return Err(InputProblem::Changed.into());
        }
        self.unverified.end += length as u64;
        if self.unverified.end >= self.range_end.min(self.end) {
            self.verify_reads()?;
        }
        Ok(length)
    }
}
