//! Stores the blocks of one writer. After the first megabyte, they share huge pages.

use std::ops::Range;
use std::sync::Arc;

use super::pages::{HUGE_PAGE, Pages};
use super::spool::{Block, BlockStorage, Reservation, Slab, Spool};
use crate::error::Result;

/// This many bytes are first stored block by block, as fewer would waste most of a slab.
const SLAB_THRESHOLD_BYTES: usize = HUGE_PAGE / 2;

pub struct SlabWriter {
    spool: Arc<Spool>,
    blocks: Vec<Block>,
    bytes: usize,
    /// Holds the blocks that follow `blocks`.
    open: Option<OpenSlab>,
}

struct OpenSlab {
    slab: Slab,
    ranges: Vec<Range<usize>>,
}

impl SlabWriter {
    pub fn new(spool: Arc<Spool>) -> Self {
        Self { spool, blocks: Vec::new(), bytes: 0, open: None }
    }

    pub fn push(&mut self, block: &[u8]) -> Result<()> {
        self.bytes += block.len();
        if self.open.as_ref().is_none_or(|open| open.get_length() + block.len() > HUGE_PAGE) {
            self.close_slab();
            if self.bytes > SLAB_THRESHOLD_BYTES && block.len() <= SLAB_THRESHOLD_BYTES {
                self.open_slab()?;
            }
        }
        match &mut self.open {
            Some(open) => open.append(block),
            None => self.blocks.push(self.spool.store(block)?),
        }
        Ok(())
    }

    /// The blocks, in the order in which they were pushed.
    pub fn finish(mut self) -> Vec<Block> {
        self.close_slab();
        self.blocks
    }

    /// Does nothing if the budget has less than a huge page left.
    fn open_slab(&mut self) -> Result<()> {
        if let Some(_reservation) = Reservation::new(&self.spool.scratch, HUGE_PAGE) {
            let slab = Slab { bytes: Pages::new(HUGE_PAGE)?, _reservation };
            self.open = Some(OpenSlab { slab, ranges: Vec::new() });
        }
        Ok(())
    }

    fn close_slab(&mut self) {
        let Some(OpenSlab { slab, ranges }) = self.open.take() else { return };
        let slab = Arc::new(slab);
        for range in ranges {
            self.blocks.push(Block { storage: BlockStorage::Slab { slab: slab.clone(), range } });
        }
    }
}

impl OpenSlab {
    fn get_length(&self) -> usize {
        self.ranges.last().map_or(0, |last| last.end)
    }

    fn append(&mut self, block: &[u8]) {
        let range = self.get_length()..self.get_length() + block.len();
        self.slab.bytes[range.clone()].copy_from_slice(block);
        self.ranges.push(range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scratch::spool::Scratch;

    #[test]
    fn blocks_keep_their_order_in_every_storage_and_free_their_memory() {
        let budget = 9 << 20;
        let scratch = Scratch::new(std::env::temp_dir(), budget);
        let mut writer = SlabWriter::new(Arc::new(Spool::new(&scratch)));
        let length = |number| if number == 20 { HUGE_PAGE + 1 } else { 100_000 };
        let stored: Vec<_> = (0..100).map(|number| vec![number; length(number)]).collect();
        stored.iter().for_each(|block| writer.push(block).unwrap());
        let blocks = writer.finish();
        assert!(blocks.iter().map(|block| block.read().unwrap().into_owned()).eq(stored));

        let storage_kinds = blocks.iter().map(|block| match block.storage {
            BlockStorage::Memory { .. } => "memory",
            BlockStorage::Slab { .. } => "slab",
            BlockStorage::Disk { .. } => "disk",
        });
        let mut storage_kinds: Vec<_> = storage_kinds.collect();
        storage_kinds.dedup();
        assert_eq!(storage_kinds, ["memory", "slab", "memory", "slab", "disk"]);
        drop(blocks);
        assert_eq!(scratch.free_memory(), budget);
    }
}
