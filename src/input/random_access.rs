//! Seekable access to a file, for the formats that keep their index at the end: Parquet and zip.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::buffer::ByteBuffer;
use super::meter::ByteMeter;
use super::storage::{Reader, Source};
use crate::scratch::Scratch;

/// A stream of fewer bytes than this is copied to memory, and a longer one to a temporary file.
const MEMORY_COPY_LIMIT: usize = 1 << 20;

const BUFFER_SIZE: usize = 8 << 10;

/// A forward seek of up to this many bytes reads through them, which saves a remote request.
const MAX_SKIP_LENGTH: u64 = 256 << 10;

#[derive(Clone)]
pub struct RandomAccessFile {
    backing: Backing,
    pub size: u64,
}

#[derive(Clone)]
enum Backing {
    Source(Arc<Source>, ByteMeter),
    Memory(Arc<[u8]>),
    TemporaryFile(Arc<File>),
}

impl RandomAccessFile {
    /// Reads ranges directly from the storage of `source`.
    pub fn from_source(source: Arc<Source>, meter: ByteMeter) -> Self {
        Self { size: source.size.unwrap_or(0), backing: Backing::Source(source, meter) }
    }

    /// Copies a `stream` that cannot seek: a pipe, a decompressed file or an archive member.
    pub fn from_stream(mut stream: Reader, scratch: &Scratch) -> io::Result<Self> {
        let mut buffer = Vec::new();
        let mut size = stream.by_ref().take(MEMORY_COPY_LIMIT as u64).read_to_end(&mut buffer)?;
        if size < MEMORY_COPY_LIMIT {
            return Ok(Self { backing: Backing::Memory(buffer.into()), size: size as u64 });
        }
        let mut file = scratch.create_file().map_err(io::Error::other)?;
        while !buffer.is_empty() {
            file.write_all(&buffer).map_err(|cause| io::Error::other(scratch.to_error(cause)))?;
            buffer.clear();
            size += stream.by_ref().take(MEMORY_COPY_LIMIT as u64).read_to_end(&mut buffer)?;
        }
        Ok(Self { backing: Backing::TemporaryFile(file.into()), size: size as u64 })
    }

    /// Returns a reader of the bytes before offset `end`.
    pub fn create_reader(&self, end: u64) -> SeekableReader {
        SeekableReader {
            file: self.clone(),
            end,
            position: 0,
            stream: None,
            stream_position: 0,
            buffer: ByteBuffer::default(),
        }
    }

    fn open_range(&self, range: Range<u64>) -> io::Result<Reader<'static>> {
        let (offset, length) = (range.start, range.end - range.start);
        let stream: Reader = match &self.backing {
            Backing::Source(source, meter) => meter.clone().wrap_reader(source.open(range)?),
            Backing::Memory(bytes) => {
                let mut cursor = Cursor::new(bytes.clone());
                cursor.set_position(offset);
                Box::new(cursor)
            }
            Backing::TemporaryFile(file) => {
                Box::new(PositionedReader { file: file.clone(), offset })
            }
        };
        Ok(Box::new(stream.take(length)))
    }
}

/// A buffered reader that keeps its stream open across short seeks, so that consecutive reads of a
/// remote file share one request.
pub struct SeekableReader {
    file: RandomAccessFile,
    end: u64,
    position: u64,
    stream: Option<Reader<'static>>,
    stream_position: u64,
    /// The bytes directly before `stream_position`.
    buffer: ByteBuffer,
}

impl SeekableReader {
    fn get_buffered_bytes(&self) -> &[u8] {
        let distance = self.stream_position.saturating_sub(self.position);
        let start = (self.buffer.len() as u64).checked_sub(distance);
        start.map_or(&[], |start| &self.buffer[start as usize..])
    }

    /// Empties the buffer, and returns a stream that is at `self.position`.
    fn take_positioned_stream(&mut self) -> io::Result<Reader<'static>> {
        self.buffer.truncate(0);
        let skip_length = self.position.checked_sub(self.stream_position);
        self.stream_position = self.position;
        match (self.stream.take(), skip_length) {
            (Some(mut stream), Some(length @ ..=MAX_SKIP_LENGTH)) => {
                io::copy(&mut stream.by_ref().take(length), &mut io::sink())?;
                Ok(stream)
            }
            _ => self.file.open_range(self.position..self.end),
        }
    }
}

impl Read for SeekableReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.end {
            return Ok(0);
        }
        if self.get_buffered_bytes().is_empty() {
            let mut stream = self.take_positioned_stream()?;
            if output.len() >= BUFFER_SIZE {
                let length = stream.read(output)?;
                self.position += length as u64;
                self.stream_position = self.position;
                self.stream = Some(stream);
                return Ok(length);
            }
            let result = self.buffer.read_from(&mut stream, BUFFER_SIZE);
            self.stream_position += self.buffer.len() as u64;
            result?;
            self.stream = Some(stream);
        }
        let length = self.get_buffered_bytes().read(output)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for SeekableReader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.end.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or_else(|| io::Error::other("an offset is out of range"))?;
        Ok(self.position)
    }
}

/// The clone opens a stream of its own.
impl Clone for SeekableReader {
    fn clone(&self) -> Self {
        Self { position: self.position, ..self.file.create_reader(self.end) }
    }
}

/// Has its own offset, as several readers share `file`.
struct PositionedReader {
    file: Arc<File>,
    offset: u64,
}

impl Read for PositionedReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(output, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}
