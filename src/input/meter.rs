//! Counts the stored bytes that are read, for the progress display and the statistics.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::storage::Reader;
use crate::progress::Progress;

/// A shared byte counter.
#[derive(Clone)]
pub struct ByteMeter {
    pub(super) progress: Progress,
    pub(super) byte_count: Arc<AtomicU64>,
}

impl ByteMeter {
    /// Returns a reader that adds every byte of `stored` to this meter.
    pub fn wrap_reader(self, stored: Reader<'_>) -> Reader<'_> {
        Box::new(MeteredReader { stored, meter: self })
    }

    pub fn add_bytes(&self, byte_count: u64) {
        self.progress.advance(byte_count);
        self.byte_count.fetch_add(byte_count, Relaxed);
    }
}

struct MeteredReader<'a> {
    stored: Reader<'a>,
    meter: ByteMeter,
}

impl Read for MeteredReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stored.read(buffer)?;
        self.meter.add_bytes(length as u64);
        Ok(length)
    }
}
