//! The records and fields of a chunk, from which its documents follow.

use super::chunk::{Chunk, ChunkContent};
use crate::words::documents::TextStructure;

impl Chunk {
    pub fn get_structure(&self) -> TextStructure<'_> {
        let has_records = matches!(self.content, ChunkContent::Records);
        TextStructure {
            record_ends: has_records.then(|| self.records.record_ends()),
            field_ends: self.records.field_ends(),
            continues: self.continues,
        }
    }
}
