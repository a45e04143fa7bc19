//! Divides the threads and the memory of a job among its parts.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::system_limits;
use crate::error::{Error, Result};
use crate::input::DECODER_THREAD_MEMORY;
use crate::scratch::Scratch;
use crate::words::{MemoryFootprint, MemoryLimit};

const MIB: usize = 1 << 20;
const MIN_MEMORY: usize = 64 * MIB;
const MAX_THREADS: usize = 1024;

/// Code, thread stacks, and requests in flight.
const FIXED_BYTES: usize = 16 * MIB;

/// A thread's buffers, and hash tables of a useful size.
const MIN_THREAD_BYTES: usize = 20 * MIB;
const THREAD_BUFFER_BYTES: usize = 4 * MIB;

const BLOCK_BYTES: usize = 32 << 10;

/// This many runs per thread are merged only once, when the counts are read.
const RUNS_PER_THREAD: usize = 4;
const MIN_FAN_IN: usize = 40;

/// Decoder threads may use the memory divided by this.
const DECODER_MEMORY_DIVISOR: usize = 4;

/// Records are held whole, in several copies while they are parsed. A job that reads them reserves
/// this much, or two fifths of a small budget.
const RECORD_BUFFER_BYTES: usize = 20 * MIB;

/// Offsets within a thread's tables have 32 bits.
const MAX_AGGREGATOR_BYTES: usize = 2048 * MIB;

/// The resource limits of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// The default is one per core. A small `memory` allows fewer.
    pub threads: Option<usize>,
    /// In bytes. The default is half of what the machine or its cgroup allows.
    pub memory: Option<u64>,
    /// Where counts are spilled when they do not fit. The default is the system's temporary
    /// directory.
    pub temp_dir: Option<PathBuf>,
}

impl Resources {
    /// The limits for each of two sets of counts that are in memory at once.
    #[doc(hidden)]
    #[must_use]
    pub fn halved(&self) -> Self {
        let memory = self.get_memory_or_default();
        let half = (memory / 2).max(memory.min(MIN_MEMORY as u64));
        Self { memory: Some(half), ..self.clone() }
    }

    /// The memory divided by the threads that it allows, for tuning an allocator.
    #[doc(hidden)]
    pub fn get_memory_per_thread(&self) -> Result<usize> {
        self.get_memory_limit().map(|limit| limit.memory / limit.threads)
    }

    /// Validates the limits, and fills in the defaults.
    pub(crate) fn get_memory_limit(&self) -> Result<MemoryLimit> {
        let memory = usize::try_from(self.get_memory_or_default()).unwrap_or(usize::MAX);
        if memory < MIN_MEMORY {
            return Err(Error::setting(
                "memory",
                format!("must be at least 64M, got {memory} bytes"),
            ));
        }
        let threads =
            self.threads.unwrap_or_else(|| system_limits::get_core_count().min(MAX_THREADS));
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::setting(
                "threads",
                format!("must be from 1 to {MAX_THREADS}, got {threads}"),
            ));
        }
        let threads = threads.min((memory - FIXED_BYTES) / MIN_THREAD_BYTES);
        Ok(MemoryLimit { memory, reserved: FIXED_BYTES + MIN_THREAD_BYTES, threads })
    }

    fn get_memory_or_default(&self) -> u64 {
        self.memory
            .unwrap_or_else(|| (system_limits::get_available_memory() / 2).max(MIN_MEMORY as u64))
    }
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub threads: usize,
    /// Additional threads that may decompress ahead of the counting threads.
    pub decoder_threads: usize,
    /// Bytes for the hash tables of one thread.
    pub aggregator_bytes: usize,
    /// Bytes of text to read at a time.
    pub chunk_bytes: usize,
    /// Bytes of a local file for a thread to read on its own.
    pub split_bytes: u64,
    /// Bytes of the longest line or record that a thread can hold, along with preprocessed copies.
    pub max_record_bytes: usize,
    /// Bytes of counts in one block of a sorted run.
    pub block_bytes: usize,
    /// The number of runs of one level that are merged into a run of the next. This bounds the
    /// merge buffers and the copies of a word.
    pub fan_in: usize,
    pub scratch: Arc<Scratch>,
}

impl Budget {
    /// Bytes of blocks that one thread may hold while it merges. Only words much longer than a
    /// block reach this limit before `fan_in`.
    pub fn get_merge_memory(&self) -> usize {
        (self.aggregator_bytes / 4).max(self.fan_in.saturating_mul(2 * self.block_bytes))
    }

    pub fn new(resources: &Resources) -> Result<Self> {
        Self::for_job(resources, resources.get_memory_limit()?, MemoryFootprint::default(), false)
    }

    /// Divides what remains of `limit` after the word `rules`, which must fit in it.
    pub fn for_job(
        resources: &Resources,
        limit: MemoryLimit,
        rules: MemoryFootprint,
        reads_records: bool,
    ) -> Result<Self> {
        let available = limit.memory - FIXED_BYTES - rules.shared - rules.caches;
        let threads = limit.threads.min(available / (MIN_THREAD_BYTES + rules.per_thread));
        let available = available - threads * rules.per_thread;
        let record_bytes =
            if reads_records { RECORD_BUFFER_BYTES.min(available / 5 * 2) } else { 0 };
        let available = available - record_bytes;

        let aggregator_bytes = (available / 2 / threads).min(MAX_AGGREGATOR_BYTES);
        let decoder_threads =
            threads.min(available / DECODER_MEMORY_DIVISOR / DECODER_THREAD_MEMORY);
        let used = threads * (aggregator_bytes + THREAD_BUFFER_BYTES)
            + decoder_threads * DECODER_THREAD_MEMORY;
        let unused = available.saturating_sub(used);

        let directory = resources.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
        // The last quarter is for allocator fragmentation.
        let scratch = Scratch::new(directory, unused / 4 * 3);
        if resources.temp_dir.is_some() {
            scratch.create_file()?;
        }
        Ok(Self {
            threads,
            decoder_threads,
            aggregator_bytes,
            chunk_bytes: 128 << 10,
            split_bytes: 4 << 20,
            max_record_bytes: (limit.memory / threads / 4).clamp(9 * MIB, 512 * MIB),
            block_bytes: BLOCK_BYTES,
            // A merge holds a block of each run of each level.
            fan_in: (RUNS_PER_THREAD * threads)
                .min(aggregator_bytes / 16 / BLOCK_BYTES)
                .max(MIN_FAN_IN),
            scratch,
        })
    }
}
