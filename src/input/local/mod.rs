//! The local file system, and standard input under the name `-`.

mod digest;
mod snapshot_reader;

use std::fs::{self, File, FileType, Metadata};
use std::io::{self, BufReader, Seek};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub use digest::add_digests;
use snapshot_reader::{SnapshotReader, format_inode, take_snapshot};

use super::storage::backend::{DirectoryEntry, FileKind, Reader, Source, Storage};
use crate::error::InputProblem;

const STANDARD_INPUT: &str = "-";

/// A file of up to this many bytes is read with one system call.
const MAX_SINGLE_READ_SIZE: u64 = 32 << 10;

pub struct LocalStorage;

impl Storage for LocalStorage {
    fn get_file_kind(&self, path: &Path) -> io::Result<Option<FileKind>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        if path.as_os_str() == STANDARD_INPUT {
            return Ok(Some(FileKind::Special));
        }
        let kind = match fs::metadata(path) {
            Ok(metadata) => classify_file_type(metadata.file_type()),
            Err(error) if path.is_symlink() => return Err(InputProblem::BrokenLink(error).into()),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
            Err(error) => return Err(error),
        };
        if kind == FileKind::Directory && path.is_symlink() && is_link_loop(path)? {
            return Err(InputProblem::LinkLoop.into());
        }
        Ok(Some(kind))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let convert_entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let file_type = entry.file_type()?;
            let kind = (!file_type.is_symlink()).then(|| classify_file_type(file_type));
            Ok(DirectoryEntry::new(directory.join(entry.file_name()), kind))
        };
        fs::read_dir(Path::new(".").join(directory))?.map(convert_entry).collect()
    }

    fn describe_file(&self, file: &DirectoryEntry) -> io::Result<Source> {
        Ok(create_source(&file.path, &fs::metadata(&file.path)?))
    }

    fn inspect_file(&self, DirectoryEntry { path, .. }: &DirectoryEntry) -> io::Result<Source> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !has_reliable_size(&file, &metadata)? {
            return Ok(Source { path: path.clone(), ..Source::default() });
        }
        Ok(create_source(path, &metadata))
    }

    fn get_canonical_path(&self, path: &Path) -> io::Result<String> {
        Ok(escape_invalid_utf8(path.canonicalize()?.as_os_str().as_encoded_bytes()))
    }

    fn open(&self, source: &Source, mut range: Range<u64>) -> io::Result<Reader<'static>> {
        let mut file = if source.path.as_os_str() == STANDARD_INPUT {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else {
            File::open(&source.path)?
        };
        let snapshot = match &source.snapshot {
            Some(snapshot) => snapshot.clone(),
            None => {
                let metadata = file.metadata()?;
                if !has_reliable_size(&file, &metadata)? {
                    return Ok(read_as_pipe(file));
                }
                // Standard input is redirected from a regular file, possibly at an offset.
                range.start = file.stream_position()?;
                digest::with_digest(take_snapshot(&metadata), &file, source)?
            }
        };
        let size = snapshot.size;
        let reader = SnapshotReader::new(file, snapshot, source.version.clone(), range);
        if size <= MAX_SINGLE_READ_SIZE {
            return Ok(Box::new(BufReader::with_capacity(size as usize, reader)));
        }
        Ok(Box::new(reader))
    }
}

fn create_source(path: &Path, metadata: &Metadata) -> Source {
    Source {
        path: path.into(),
        size: Some(metadata.len()),
        version: Some(format_inode(metadata)),
        snapshot: Some(take_snapshot(metadata)),
        ..Source::default()
    }
}

/// False for a pipe or a device, and for the files of `/proc` and `/sys`, whose reported size is
/// not their length.
fn has_reliable_size(file: &File, metadata: &Metadata) -> io::Result<bool> {
    if !metadata.is_file() {
        return Ok(false);
    }
    let size = metadata.len();
    let has_byte = file.read_at(&mut [0], size.saturating_sub(1))? > 0;
    Ok(has_byte == (size > 0))
}

fn read_as_pipe(file: File) -> Reader<'static> {
    // A larger pipe buffer means far fewer context switches. A failure only costs that speed.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    Box::new(file)
}

fn classify_file_type(file_type: FileType) -> FileKind {
    if file_type.is_file() {
        FileKind::File
    } else if file_type.is_dir() {
        FileKind::Directory
    } else {
        FileKind::Special
    }
}

/// Whether `link` points to a directory that the path to `link` passes through.
fn is_link_loop(link: &Path) -> io::Result<bool> {
    let target = link.canonicalize()?;
    let mut ancestors = link.ancestors().skip(1).take_while(|path| path.file_name().is_some());
    let is_ancestor = ancestors.any(|path| path.canonicalize().is_ok_and(|real| real == target));
    let parent = link.parent().and_then(|path| path.canonicalize().ok());
    Ok(is_ancestor || parent.is_some_and(|parent| parent.starts_with(&target)))
}

/// Writes each invalid byte as `\xNN` and doubles backslashes, so distinct names stay distinct.
fn escape_invalid_utf8(name: &[u8]) -> String {
    let mut escaped = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        escaped += &chunk.valid().replace('\\', r"\\");
        escaped += &chunk.invalid().escape_ascii().to_string();
    }
    escaped
}
