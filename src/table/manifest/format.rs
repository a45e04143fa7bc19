//! The manifest as JSON, in each released format.

use super::state::Manifest;
use crate::error::{Refusal, Result};
use crate::words::DEFAULT_DESCRIPTION;

/// A manifest keeps its older format until a transaction begins.
pub const CURRENT_FORMAT: u32 = 3;

impl Manifest {
    /// The state of a table without a control row.
    pub fn new() -> Self {
        Self { format: CURRENT_FORMAT, ..Self::default() }
    }

    pub fn decode(value: Option<&[u8]>) -> Result<Self> {
        let Some(value) = value else { return Ok(Self::new()) };
        match serde_json::from_slice::<Self>(value) {
            Ok(manifest) if manifest.format == 1 => Ok(manifest.fill_format_1_fields()),
            Ok(manifest) if (2..=CURRENT_FORMAT).contains(&manifest.format) => Ok(manifest),
            _ => Err(Refusal::UnknownFormat.into()),
        }
    }

    /// `None` if the table needs no control row, and so can hold word rows only.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let is_needed = self.holder.is_some()
            || self.is_modified
            || !self.unfinished.is_empty()
            || !self.in_doubt.is_empty()
            || self.has_batches()
            || self.word_options().is_some_and(|options| options != DEFAULT_DESCRIPTION)
            || self.min_count > 1
            || self.totals.is_some()
            || self.file_epoch.is_some()
            || !self.retired_blobs.is_empty();
        is_needed.then(|| serde_json::to_vec(self).expect("every key is a string"))
    }

    fn fill_format_1_fields(mut self) -> Self {
        for (number, batch) in (0..).zip(&mut self.pending_records) {
            batch.number = number;
        }
        self.unfolded_count = self.pending_records.len() as u64;
        self.next_batch_number = self.unfolded_count;
        // Format 1 did not record whether an unfinished transaction was changing the width.
        self.is_resizing = !self.unfinished.is_empty();
        self
    }
}
