//! A reusable read buffer.

use std::io::{self, Read};
use std::ops::{Deref, DerefMut};

/// A byte vector whose capacity is zeroed only once, however often it is refilled.
#[derive(Default)]
pub struct ByteBuffer {
    storage: Vec<u8>,
    length: usize,
}

impl ByteBuffer {
    pub fn append(&mut self, bytes: &[u8]) {
        self.reserve_tail(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Appends `byte_count` bytes. Returns false if `input` ends before that.
    pub fn read_from(&mut self, input: &mut impl Read, byte_count: usize) -> io::Result<bool> {
        let end = self.length + byte_count;
        while self.length < end {
            match input.read(self.reserve_tail(end - self.length)) {
                Ok(0) => return Ok(false),
                Ok(length) => self.length += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = length;
    }

    pub fn remove_prefix(&mut self, byte_count: usize) {
        self.storage.copy_within(byte_count..self.length, 0);
        self.length -= byte_count;
    }

    pub fn shrink_to_fit(&mut self) {
        self.storage.truncate(self.length);
        self.storage.shrink_to_fit();
    }

    /// Returns the `byte_count` bytes that follow the content.
    fn reserve_tail(&mut self, byte_count: usize) -> &mut [u8] {
        let end = self.length + byte_count;
        if self.storage.len() < end {
            self.storage.resize(end, 0);
        }
        &mut self.storage[self.length..end]
    }
}

impl Deref for ByteBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[..self.length]
    }
}

impl DerefMut for ByteBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.length]
    }
}
