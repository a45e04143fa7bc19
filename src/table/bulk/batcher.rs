//! Groups mutations into requests, which spill to disk until they are sent.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::scratch::{Block, Spool};
use crate::store::CellMutation;
use crate::table::runtime::run_blocking;

/// This also keeps a request far below Bigtable's limit of 100,000 mutations.
pub const BATCH_BYTES: usize = 256 << 10;

/// A request has mutations of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MutationKind {
    Set,
    Delete,
}

/// The mutations of one request, for consecutive rows.
pub struct MutationBatch {
    block: Arc<Block>,
    pub row_count: usize,
}

impl MutationBatch {
    pub fn get_size(&self) -> usize {
        self.block.len()
    }

    pub async fn read_bytes(&self) -> Result<Vec<u8>> {
        let block = self.block.clone();
        run_blocking(move || Ok(block.read()?.into_owned())).await
    }

    /// `bytes` is the result of `read_bytes`.
    pub fn decode_mutations<'a>(&self, mut bytes: &'a [u8]) -> Result<Vec<CellMutation<'a>>> {
        let mut mutations = Vec::with_capacity(self.row_count);
        while !bytes.is_empty() {
            let damaged = |error| Error::Resources(io::Error::other(error));
            let (mutation, rest) = postcard::take_from_bytes(bytes).map_err(damaged)?;
            mutations.push(mutation);
            bytes = rest;
        }
        Ok(mutations)
    }
}

#[derive(Default)]
pub struct MutationBatches {
    sets: Vec<MutationBatch>,
    deletes: Vec<MutationBatch>,
}

impl MutationBatches {
    pub fn get(&self, kind: MutationKind) -> &[MutationBatch] {
        match kind {
            MutationKind::Set => &self.sets,
            MutationKind::Delete => &self.deletes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty() && self.deletes.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.sets.extend(other.sets);
        self.deletes.extend(other.deletes);
    }
}

/// The maximum rows of a request, and the spool that holds the requests.
#[derive(Clone)]
pub struct BatchLimits {
    pub rows_per_write: usize,
    pub rows_per_delete: usize,
    pub spool: Arc<Spool>,
}

/// Never splits the sets of a row, or its deletes, between two requests.
pub struct Batcher {
    sets: BatchBuffer,
    deletes: BatchBuffer,
}

impl Batcher {
    pub fn new(limits: &BatchLimits) -> Self {
        Self {
            sets: BatchBuffer::new(limits.rows_per_write, &limits.spool),
            deletes: BatchBuffer::new(limits.rows_per_delete, &limits.spool),
        }
    }

    pub fn push(&mut self, mutation: &CellMutation) {
        let buffer = if mutation.value.is_some() { &mut self.sets } else { &mut self.deletes };
        postcard::to_extend(mutation, &mut buffer.bytes).expect("writing to memory cannot fail");
        buffer.has_open_row = true;
    }

    /// Must follow the mutations of each row.
    pub async fn end_row(&mut self) -> Result<()> {
        for buffer in [&mut self.sets, &mut self.deletes] {
            buffer.row_count += usize::from(buffer.has_open_row);
            buffer.has_open_row = false;
            if buffer.row_count >= buffer.max_rows || buffer.bytes.len() >= BATCH_BYTES {
                buffer.flush().await?;
            }
        }
        Ok(())
    }

    /// Adds a row with one mutation.
    pub async fn push_row(&mut self, mutation: &CellMutation<'_>) -> Result<()> {
        self.push(mutation);
        self.end_row().await
    }

    pub async fn finish(mut self) -> Result<MutationBatches> {
        self.sets.flush().await?;
        self.deletes.flush().await?;
        Ok(MutationBatches { sets: self.sets.batches, deletes: self.deletes.batches })
    }
}

struct BatchBuffer {
    max_rows: usize,
    spool: Arc<Spool>,
    bytes: Vec<u8>,
    row_count: usize,
    has_open_row: bool,
    batches: Vec<MutationBatch>,
}

impl BatchBuffer {
    fn new(max_rows: usize, spool: &Arc<Spool>) -> Self {
        Self {
            max_rows: max_rows.max(1),
            spool: spool.clone(),
            bytes: Vec::new(),
            row_count: 0,
            has_open_row: false,
            batches: Vec::new(),
        }
    }

    async fn flush(&mut self) -> Result<()> {
        if self.row_count == 0 {
            return Ok(());
        }
        let spool = self.spool.clone();
        let mut bytes = std::mem::take(&mut self.bytes);
        let (block, cleared) = run_blocking(move || {
            let block = spool.store(&bytes)?;
            bytes.clear();
            Ok((block, bytes))
        })
        .await?;
        self.batches.push(MutationBatch { block: block.into(), row_count: self.row_count });
        self.bytes = cleared;
        self.row_count = 0;
        Ok(())
    }
}
