//! Stores blocks in memory, or spills them to a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::pages::Pages;
use crate::error::{Error, Result};
use crate::parallel::lock;

/// The memory and the temporary directory that all blocks of a job share.
#[derive(Debug)]
pub struct Scratch {
    directory: PathBuf,
    free_memory: AtomicUsize,
    spilled: AtomicU64,
}

impl Scratch {
    pub fn new(directory: PathBuf, memory: usize) -> Arc<Self> {
        Arc::new(Self { directory, free_memory: memory.into(), spilled: 0.into() })
    }

    /// Bytes written to disk so far.
    pub fn get_spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    #[cfg(test)]
    pub fn free_memory(&self) -> usize {
        self.free_memory.load(Relaxed)
    }

    /// The file is private and has no name, so it cannot outlive the process.
    pub fn create_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.directory).map_err(|cause| self.to_error(cause))
    }

    pub fn to_error(&self, cause: io::Error) -> Error {
        Error::Scratch { directory: self.directory.clone(), cause }
    }
}

/// Bytes of the budget, which are released on drop.
pub(super) struct Reservation {
    scratch: Arc<Scratch>,
    bytes: usize,
}

impl Reservation {
    pub fn new(scratch: &Arc<Scratch>, bytes: usize) -> Option<Self> {
        scratch.free_memory.try_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).ok()?;
        Some(Self { scratch: scratch.clone(), bytes })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.scratch.free_memory.fetch_add(self.bytes, Relaxed);
    }
}

/// One huge page, which lives as long as any block in it.
pub(super) struct Slab {
    pub bytes: Pages<u8>,
    pub _reservation: Reservation,
}

/// Stores blocks that are dropped together, so that their file's space is freed with them.
pub struct Spool {
    pub(super) scratch: Arc<Scratch>,
    file: Mutex<Option<Arc<File>>>,
    length: AtomicU64,
}

impl Spool {
    pub fn new(scratch: &Arc<Scratch>) -> Self {
        Self { scratch: scratch.clone(), file: Mutex::default(), length: 0.into() }
    }

    pub fn store(&self, bytes: &[u8]) -> Result<Block> {
        let scratch = self.scratch.clone();
        if let Some(_reservation) = Reservation::new(&scratch, bytes.len()) {
            return Ok(Block {
                storage: BlockStorage::Memory { bytes: bytes.into(), _reservation },
            });
        }
        let file = match &mut *lock(&self.file) {
            Some(file) => file.clone(),
            none => {
                tracing::debug!(
                    spilled_bytes = scratch.get_spilled_bytes(),
                    "creating a spill file"
                );
                none.insert(Arc::new(scratch.create_file()?)).clone()
            }
        };
        let offset = self.length.fetch_add(bytes.len() as u64, Relaxed);
        file.write_all_at(bytes, offset).map_err(|cause| scratch.to_error(cause))?;
        if scratch.spilled.fetch_add(bytes.len() as u64, Relaxed) == 0 {
            tracing::info!(directory = ?scratch.directory, "the memory budget is full; spilling to disk");
        }
        let length = bytes.len();
        let checksum = crc32fast::hash(bytes);
        Ok(Block { storage: BlockStorage::Disk { scratch, file, offset, length, checksum } })
    }
}

/// Stored bytes, which can be read any number of times.
pub struct Block {
    pub(super) storage: BlockStorage,
}

pub(super) enum BlockStorage {
    Memory {
        bytes: Box<[u8]>,
        _reservation: Reservation,
    },
    Slab {
        slab: Arc<Slab>,
        range: Range<usize>,
    },
    /// The length and the checksum stay in memory, where damage to the file cannot reach them.
    Disk {
        scratch: Arc<Scratch>,
        file: Arc<File>,
        offset: u64,
        length: usize,
        checksum: u32,
    },
}

impl Block {
    pub fn len(&self) -> usize {
        match &self.storage {
            BlockStorage::Memory { bytes, .. } => bytes.len(),
            BlockStorage::Slab { range, .. } => range.len(),
            BlockStorage::Disk { length, .. } => *length,
        }
    }

    /// Whether `read` allocates a copy.
    pub fn is_on_disk(&self) -> bool {
        matches!(self.storage, BlockStorage::Disk { .. })
    }

    /// Returns exactly the bytes that were stored, or fails.
    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        match &self.storage {
            BlockStorage::Memory { bytes, .. } => Ok(Cow::Borrowed(bytes)),
            BlockStorage::Slab { slab, range } => Ok(Cow::Borrowed(&slab.bytes[range.clone()])),
            BlockStorage::Disk { scratch, file, offset, length, checksum } => {
                let mut bytes = vec![0; *length];
                file.read_exact_at(&mut bytes, *offset).map_err(|cause| scratch.to_error(cause))?;
                if crc32fast::hash(&bytes) != *checksum {
                    return Err(scratch.to_error(io::Error::other(
                        "a block fails its checksum, so the file is damaged",
                    )));
                }
                Ok(Cow::Owned(bytes))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn a_damaged_or_truncated_file_is_an_error() {
        let block = Spool::new(&Scratch::new(std::env::temp_dir(), 0)).store(b"counts").unwrap();
        let BlockStorage::Disk { file, .. } = &block.storage else { panic!("not on disk") };
        assert_eq!(*block.read().unwrap(), *b"counts");
        file.write_all_at(b"m", 0).unwrap();
        assert_matches!(block.read(), Err(Error::Scratch { .. }));
        file.set_len(2).unwrap();
        assert_matches!(block.read(), Err(Error::Scratch { .. }));
    }

    #[test]
    fn memory_is_reused_once_a_block_is_dropped() {
        let scratch = Scratch::new(std::env::temp_dir(), 4);
        let spool = Spool::new(&scratch);
        drop(spool.store(b"1234").unwrap());
        let _kept = spool.store(b"1234").unwrap();
        assert_eq!(scratch.get_spilled_bytes(), 0);
        spool.store(b"5").unwrap();
        assert_eq!(scratch.get_spilled_bytes(), 1);
    }
}
