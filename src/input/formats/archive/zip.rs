//! Reads the members of a zip archive.

use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use zip::result::ZipError;
use zip::{SUPPORTED_COMPRESSION_METHODS, ZipArchive};

use super::member::{ArchiveReader, Member, MemberKind, convert_to_path};
use crate::error::InputProblem;
use crate::error::source::SourceProblem;
use crate::input::filter::has_extension;
use crate::input::random_access::{RandomAccessFile, SeekableReader};
use crate::input::storage::Reader;

/// A member of up to this size is decompressed at once. A larger one is streamed in such blocks.
const BLOCK_SIZE: u64 = 512 << 10;

/// Members that mark an Office Open XML file, and an OpenDocument or EPUB file.
const DOCUMENT_PACKAGE_MARKERS: [&str; 2] = ["[Content_Types].xml", "mimetype"];

/// The only bytes that may precede the first member.
const SPANNING_MARKER_SIZE: u64 = 4;

type Archive = ZipArchive<SeekableReader>;

/// An empty block marks the end of the member.
type BlockResult = Result<Vec<u8>, InputProblem>;

pub struct ZipReader {
    archive: Archive,
    next_index: usize,
}

impl ZipReader {
    pub fn open(path: &Path, file: &RandomAccessFile) -> Result<Self, InputProblem> {
        let archive = ZipArchive::new(file.create_reader(file.size)).map_err(convert_error)?;
        let is_document_package = !has_extension(path, &["zip"])
            && DOCUMENT_PACKAGE_MARKERS.iter().any(|name| archive.index_for_name(name).is_some());
        if is_document_package {
            return Err(InputProblem::Source(SourceProblem::DocumentPackage));
        }
        // In a truncated file, the library may find the end record of a stored inner archive.
        if archive.offset() > SPANNING_MARKER_SIZE {
            let cause = "its central directory does not describe the start of the file";
            return Err(InputProblem::damaged("zip", cause));
        }
        Ok(Self { archive, next_index: 0 })
    }

    fn read_whole_member(&mut self, index: usize) -> BlockResult {
        read_block(&mut self.archive.by_index(index).map_err(convert_error)?, BLOCK_SIZE + 1)
    }
}

impl<'a> ArchiveReader<'a> for ZipReader {
    fn next_member(&mut self) -> Result<Option<Member>, InputProblem> {
        let index = self.next_index;
        if index == self.archive.len() {
            return Ok(None);
        }
        self.next_index += 1;
        let entry = self.archive.by_index_data(index).map_err(convert_error)?;
        // Some Windows tools separate directories with backslashes.
        let name = entry.name().map_err(convert_error)?.replace('\\', "/");
        let method = entry.compression();
        let kind = if entry.encrypted() {
            MemberKind::Unsupported { description: "encrypted".into() }
        } else if !SUPPORTED_COMPRESSION_METHODS.contains(&method) {
            let description = format!("compressed with an unsupported method ({method})");
            MemberKind::Unsupported { description }
        } else if entry.is_symlink() {
            let target = self.read_whole_member(index)?;
            MemberKind::SymbolicLink { target: convert_to_path(&target).into() }
        } else {
            MemberKind::File
        };
        Ok(Some(Member::new(name.as_bytes(), kind)))
    }

    fn open_member(&mut self) -> Result<Reader<'a>, InputProblem> {
        let index = self.next_index - 1;
        // The library fails if a member is longer than this declared size.
        if self.archive.by_index_data(index).map_err(convert_error)?.size() <= BLOCK_SIZE {
            return Ok(Box::new(Cursor::new(self.read_whole_member(index)?)));
        }
        // The library's reader borrows its archive, so a thread owns both.
        let (sender, receiver) = mpsc::sync_channel(1);
        let archive = self.archive.clone();
        thread::Builder::new().spawn(move || {
            if let Err(problem) = send_blocks(archive, index, &sender) {
                // The receiver is gone only if the member is no longer needed.
                let _ = sender.send(Err(problem));
            }
        })?;
        Ok(Box::new(BlockReceiver { receiver: Some(receiver), block: Cursor::default() }))
    }
}

fn send_blocks(
    mut archive: Archive,
    index: usize,
    sender: &SyncSender<BlockResult>,
) -> Result<(), InputProblem> {
    let mut member = archive.by_index(index).map_err(convert_error)?;
    loop {
        let block = read_block(&mut member, BLOCK_SIZE)?;
        let is_end = block.is_empty();
        if sender.send(Ok(block)).is_err() || is_end {
            return Ok(());
        }
    }
}

fn read_block(member: &mut impl Read, max_length: u64) -> BlockResult {
    let mut block = Vec::new();
    let result = member.take(max_length).read_to_end(&mut block);
    result.map_err(|error| InputProblem::while_reading("zip", error))?;
    Ok(block)
}

/// Reads what [`send_blocks`] sends.
struct BlockReceiver {
    /// `None` after the end of the member.
    receiver: Option<Receiver<BlockResult>>,
    block: Cursor<Vec<u8>>,
}

impl Read for BlockReceiver {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_consumed = self.block.position() == self.block.get_ref().len() as u64;
        if is_consumed && let Some(receiver) = &self.receiver {
            let block = receiver.recv().map_err(io::Error::other)??;
            if block.is_empty() {
                self.receiver = None;
            }
            self.block = Cursor::new(block);
        }
        self.block.read(buffer)
    }
}

fn convert_error(error: ZipError) -> InputProblem {
    match error {
        ZipError::Io(cause) => InputProblem::while_reading("zip", cause),
        ZipError::UnsupportedArchive(reason) => InputProblem::Unsupported(reason),
        error => InputProblem::damaged("zip", error),
    }
}
