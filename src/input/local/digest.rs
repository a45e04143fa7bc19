//! Checksums that distinguish an append from a rewrite.
//!
//! They must be computed before the file changes, which costs an extra pass over it. So only the
//! files that are likely to be growing logs get them. Any change to another file is an error.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::error::{InputProblem, Result};
use crate::input::codecs::Codec;
use crate::input::storage::backend::{ContentDigest, FileSnapshot, Source};
use crate::parallel;
use crate::progress::Progress;
use crate::words::is_separator;

const BLOCK_SIZE: u64 = 256 << 10;

/// A file that changed this recently is probably being written, and gets a digest at any size.
const ACTIVE_AGE: Duration = Duration::from_secs(2);

/// Files that changed up to this long ago get digests, newest first, within `BYTE_BUDGET`.
const RECENT_AGE: Duration = Duration::from_hours(24);
const BYTE_BUDGET: u64 = 16 << 20;

const MAX_DIGEST_COUNT: usize = 1000;

/// How many bytes at each end of a file are examined to find its last word.
const PROBE_SIZE: u64 = 8 << 10;

/// Adds a digest to each local file among `sources` that is likely to grow.
pub fn add_digests(sources: &mut [Source], threads: usize, progress: &Progress) -> Result<()> {
    let mut candidates: Vec<_> =
        sources.iter_mut().filter_map(|it| Some((&*it.path, it.snapshot.as_mut()?))).collect();
    candidates.sort_by_key(|(_, snapshot)| Reverse(snapshot.ctime_nanos));
    candidates.truncate(MAX_DIGEST_COUNT);
    let mut byte_budget = BYTE_BUDGET;
    candidates.retain(|(_, snapshot)| reserve_digest(snapshot, &mut byte_budget));
    let digests = parallel::map(threads, &candidates, |_, (path, snapshot)| {
        File::open(path)
            .and_then(|file| compute_digest(&file, path, snapshot.size, progress))
            .map_err(|error| InputProblem::from(error).at(path))
    })?;
    for ((_, snapshot), digest) in candidates.into_iter().zip(digests) {
        snapshot.digest = digest;
    }
    Ok(())
}

/// Adds a digest to the `snapshot` of one open `file`, if it is likely to grow.
pub fn with_digest(
    mut snapshot: FileSnapshot,
    file: &File,
    source: &Source,
) -> io::Result<FileSnapshot> {
    let mut byte_budget = BYTE_BUDGET;
    if reserve_digest(&snapshot, &mut byte_budget) {
        let progress = &source.access.progress;
        snapshot.digest = compute_digest(file, &source.path, snapshot.size, progress)?;
    }
    Ok(snapshot)
}

/// Whether the blocks of `file` that overlap `range` still have their listed content. False if
/// `snapshot` has no digest.
pub fn matches_digest(
    file: &File,
    snapshot: &FileSnapshot,
    range: &Range<u64>,
) -> io::Result<bool> {
    let Some(digest) = &snapshot.digest else { return Ok(false) };
    let mut buffer = Vec::new();
    for index in range.start / BLOCK_SIZE..=range.end / BLOCK_SIZE {
        let Some(&expected) = digest.block_checksums.get(index as usize) else { break };
        if compute_block_checksum(file, index, snapshot.size, &mut buffer)? != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the file gets a digest. Subtracts its size from `byte_budget` if that is why.
fn reserve_digest(snapshot: &FileSnapshot, byte_budget: &mut u64) -> bool {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let age_nanos = now.as_nanos() as i128 - snapshot.ctime_nanos;
    let is_within = |age: Duration| age_nanos.unsigned_abs() <= age.as_nanos();
    if is_within(ACTIVE_AGE) {
        return true;
    }
    let is_affordable = is_within(RECENT_AGE) && snapshot.size <= *byte_budget;
    if is_affordable {
        *byte_budget -= snapshot.size;
    }
    is_affordable
}

/// Returns `None` if the first `size` bytes may end in a partial word whose start is unknown.
fn compute_digest(
    file: &File,
    path: &Path,
    size: u64,
    progress: &Progress,
) -> io::Result<Option<ContentDigest>> {
    let mut buffer = Vec::new();
    read_range(file, 0..size.min(PROBE_SIZE), &mut buffer)?;
    let is_compressed = Codec::detect(path, &buffer, || false).is_some();
    let is_utf16 = buffer.contains(&0) || matches!(*buffer, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let tail_offset = size.saturating_sub(PROBE_SIZE);
    read_range(file, tail_offset..size, &mut buffer)?;
    let last_word_offset = match (&*buffer, buffer.iter().rposition(|&byte| is_separator(byte))) {
        // The decoder detects a partially written member.
        _ if is_compressed => size,
        (&[.., byte, 0] | &[.., 0, byte], _) if is_utf16 && is_separator(byte) => size,
        _ if is_utf16 => return Ok(None),
        (_, Some(index)) => tail_offset + index as u64 + 1,
        (_, None) if tail_offset == 0 => 0,
        (_, None) => return Ok(None),
    };
    let compute_checksum = |index| {
        progress.check_cancelled().map_err(io::Error::other)?;
        compute_block_checksum(file, index, size, &mut buffer)
    };
    let block_checksums =
        (0..size.div_ceil(BLOCK_SIZE)).map(compute_checksum).collect::<io::Result<_>>()?;
    let last_word_offset = (last_word_offset < size).then_some(last_word_offset);
    Ok(Some(ContentDigest { block_checksums, last_word_offset }))
}

fn compute_block_checksum(
    file: &File,
    index: u64,
    file_size: u64,
    buffer: &mut Vec<u8>,
) -> io::Result<u32> {
    let start = index * BLOCK_SIZE;
    read_range(file, start..file_size.min(start + BLOCK_SIZE), buffer)?;
    Ok(crc32fast::hash(buffer))
}

/// Fails with [`InputProblem::Changed`] if `file` ends before `range.end`.
fn read_range(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.resize((range.end - range.start) as usize, 0);
    file.read_exact_at(buffer, range.start).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => InputProblem::Changed.into(),
        _ => error,
    })
}
