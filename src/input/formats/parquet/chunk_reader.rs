//! Adapts a `SeekableReader` to the `parquet` crate's `ChunkReader`.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::input::random_access::{RandomAccessFile, SeekableReader};
use crate::parallel::lock;

/// The bytes of a file before `end`. Clones share one stream and its position.
#[derive(Clone)]
pub struct FilePrefix {
    reader: Arc<Mutex<SeekableReader>>,
    end: u64,
}

impl FilePrefix {
    pub fn new(file: &RandomAccessFile, end: u64) -> Self {
        Self { reader: Arc::new(Mutex::new(file.create_reader(end))), end }
    }
}

impl Length for FilePrefix {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for FilePrefix {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self> {
        if start > self.end {
            return Err(ParquetError::EOF("an offset is out of range".into()));
        }
        lock(&self.reader).seek(SeekFrom::Start(start))?;
        Ok(self.clone())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.end {
            return Err(ParquetError::EOF("a page is out of range".into()));
        }
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl Read for FilePrefix {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        lock(&self.reader).read(buffer)
    }
}
