//! Blocks of bytes, kept in memory while the budget lasts and in temporary files after that.

mod pages;
mod slab_writer;
mod spool;

pub use pages::Pages;
pub use slab_writer::SlabWriter;
pub use spool::{Block, Scratch, Spool};
