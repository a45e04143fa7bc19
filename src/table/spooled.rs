//! A sequence of values that spills to disk when the memory budget is used up.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::scratch::{Block, Spool};

/// A chunk ends with the value that takes it past this size.
pub const CHUNK_BYTES: usize = 256 << 10;

/// Clones share their chunks. Methods that push or read may block on a disk.
pub struct Spooled<T> {
    spool: Arc<Spool>,
    chunks: Vec<Arc<Block>>,
    /// The encoded values after the last chunk.
    tail: Vec<u8>,
    item: PhantomData<fn() -> T>,
}

impl<T> Clone for Spooled<T> {
    fn clone(&self) -> Self {
        let Self { spool, chunks, tail, item } = self;
        Self { spool: spool.clone(), chunks: chunks.clone(), tail: tail.clone(), item: *item }
    }
}

impl<T> Spooled<T> {
    pub fn new(spool: &Arc<Spool>) -> Self {
        Self { spool: spool.clone(), chunks: Vec::new(), tail: Vec::new(), item: PhantomData }
    }

    /// Appends the postcard encoding of `value`, which must decode as a `T`.
    pub fn push(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        postcard::to_extend(value, &mut self.tail).expect("writing to memory cannot fail");
        if self.tail.len() >= CHUNK_BYTES { self.end_chunk() } else { Ok(()) }
    }

    pub fn append(&mut self, other: Self) -> Result<()> {
        self.end_chunk()?;
        self.chunks.extend(other.chunks);
        self.tail = other.tail;
        Ok(())
    }

    pub fn get_chunk_count(&self) -> usize {
        self.chunks.len() + usize::from(!self.tail.is_empty())
    }

    /// The encoded values of the chunk at `index`.
    pub fn read_chunk(&self, index: usize) -> Result<Vec<u8>> {
        match self.chunks.get(index) {
            Some(block) => Ok(block.read()?.into_owned()),
            None => Ok(self.tail.clone()),
        }
    }

    /// Moves the buffered values to the spool.
    pub fn end_chunk(&mut self) -> Result<()> {
        if !self.tail.is_empty() {
            self.chunks.push(self.spool.store(&self.tail)?.into());
            self.tail = Vec::new();
        }
        Ok(())
    }
}

impl<T: DeserializeOwned> Spooled<T> {
    pub fn read_values(&self, chunk_index: usize) -> Result<Vec<T>> {
        let damaged = || Error::Resources(io::Error::other("a temporary block does not decode"));
        decode_chunk(&self.read_chunk(chunk_index)?).ok_or_else(damaged)
    }

    pub fn into_values(self) -> impl Iterator<Item = Result<T>> {
        (0..self.get_chunk_count()).flat_map(move |index| match self.read_values(index) {
            Ok(values) => values.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }
}

pub fn decode_chunk<T: DeserializeOwned>(mut bytes: &[u8]) -> Option<Vec<T>> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
        values.push(value);
        bytes = rest;
    }
    Some(values)
}
