//! Recognizes container formats, and files that must not be counted as text, by their first bytes.

use std::path::Path;

use bstr::ByteSlice;

use super::codecs::Codec;
use super::decode::PeekedReader;
use super::filter::ARCHIVE_EXTENSIONS;
use crate::error::source::SourceProblem;

/// The Git LFS specification limits a pointer file to fewer bytes than this.
const LFS_POINTER_SIZE_LIMIT: usize = 1024;

/// Text may also start with the signature, but a page header always contains a NUL.
pub fn is_parquet(content: &PeekedReader) -> bool {
    content.head.starts_with(b"PAR1") && content.has_nul()
}

/// Matches a local file header, the end record of an empty archive, or a spanning marker.
pub fn is_zip(content: &PeekedReader) -> bool {
    matches!(content.head.get(..4), Some(b"PK\x03\x04" | b"PK\x05\x06" | b"PK\x07\x08"))
}

/// Returns why the decompressed `content` of `path` cannot be counted, if its start shows that.
pub fn detect_unreadable_file(path: &Path, content: &PeekedReader) -> Option<SourceProblem> {
    if content.head.is_empty() {
        let extension = find_container_extension(path)?;
        return Some(SourceProblem::EmptyFile { extension });
    }
    if is_lfs_pointer(&content.head) {
        return Some(SourceProblem::GitLfsPointer);
    }
    let format = match *content.head {
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [b'F', b'E', b'A', b'1', ..] => "Arrow IPC",
        // The streaming format has only a continuation marker and the length of its schema.
        [0xff, 0xff, 0xff, 0xff, length, _, _, 0, ..] if length % 8 == 0 => "Arrow IPC",
        [b'O', b'R', b'C', ..] => "ORC",
        [b'P', b'A', b'R', b'E', ..] => ENCRYPTED_PARQUET,
        _ => return None,
    };
    content.has_nul().then_some(SourceProblem::UnsupportedFormat(format))
}

pub const ENCRYPTED_PARQUET: &str = "encrypted Parquet";

fn is_lfs_pointer(head: &[u8]) -> bool {
    head.starts_with(b"version https://git-lfs.github.com/spec/")
        && head.len() < LFS_POINTER_SIZE_LIMIT
        && head.contains_str("\noid sha256:")
        && head.contains_str("\nsize ")
}

/// Returns the extension of `path`, ignoring a codec's, if it is that of Parquet or an archive.
fn find_container_extension(path: &Path) -> Option<&'static str> {
    let name = if Codec::matches_extension(path) { Path::new(path.file_stem()?) } else { path };
    let extension = name.extension()?;
    ARCHIVE_EXTENSIONS.into_iter().chain(["parquet"]).find(|it| extension.eq_ignore_ascii_case(it))
}
