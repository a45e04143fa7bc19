//! Immutable lists, stored as compressed chunks of one row each.
//!
//! A blob has a unique id and is stored whole before anything refers to it. A delayed request can
//! therefore only recreate a chunk that nothing refers to, so blobs need no fencing.

use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::key_range::KeyRange;
use crate::store::{CellMutation, KeySet, Timestamp};
use crate::table::bulk::Batcher;
use crate::table::client::Client;
use crate::table::lease::generate_random_id;
use crate::table::manifest::BlobRef;
use crate::table::runtime::run_blocking;
use crate::table::schema::{BLOB_COLUMN, make_metadata_key, make_metadata_range};
use crate::table::spooled::{Spooled, decode_chunk};

/// Bounds the memory of one read.
const CHUNKS_PER_READ: usize = 16;

/// LZ4 compresses by at most this factor, so a chunk that claims more is damaged.
const MAX_COMPRESSION_RATIO: usize = 255;

/// The rows of all blobs that transactions from `timestamp` on have written.
pub fn select_blobs_since(timestamp: Timestamp) -> KeySet {
    let start = make_metadata_key(&format!("blob/{timestamp:012x}"));
    KeySet::Range(KeyRange { start, ..make_metadata_range("blob/") })
}

pub fn make_chunk_keys(blob: &BlobRef) -> impl Iterator<Item = Vec<u8>> {
    (0..blob.chunks).map(|index| make_metadata_key(&format!("blob/{}/{index:08x}", blob.id)))
}

/// Adds the mutations that store `values` to `batcher`.
pub async fn stage_blob<T: 'static>(
    values: Spooled<T>,
    timestamp: Timestamp,
    batcher: &mut Batcher,
) -> Result<BlobRef> {
    let id = format!("{timestamp:012x}-{}", generate_random_id());
    let blob = BlobRef { id, chunks: values.get_chunk_count() };
    let values = std::sync::Arc::new(values);
    for (index, key) in make_chunk_keys(&blob).enumerate() {
        let values = values.clone();
        let compress =
            move || Ok(lz4_flex::block::compress_prepend_size(&values.read_chunk(index)?));
        let value = run_blocking(compress).await?;
        let mutation =
            CellMutation { key: &key, column: BLOB_COLUMN, value: Some(&value), replaces: None };
        batcher.push_row(&mutation).await?;
    }
    Ok(blob)
}

/// Reads the chunks of some blobs, in the order of their ids.
pub struct BlobReader<'a> {
    client: &'a Client,
    keys: std::vec::IntoIter<Vec<u8>>,
    is_complete: bool,
}

impl<'a> BlobReader<'a> {
    pub fn new(client: &'a Client, blobs: &[BlobRef]) -> Self {
        let mut keys: Vec<_> = blobs.iter().flat_map(make_chunk_keys).collect();
        keys.sort_unstable();
        keys.dedup();
        Self { client, keys: keys.into_iter(), is_complete: true }
    }

    /// The next chunks, still compressed. Missing ones are skipped.
    async fn read_chunks(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        let keys: Vec<_> = self.keys.by_ref().take(CHUNKS_PER_READ).collect();
        let expected_count = keys.len();
        if expected_count == 0 {
            return Ok(None);
        }
        let rows = self.client.scan_column(KeySet::Listed(keys), BLOB_COLUMN).collect().await?;
        self.is_complete &= rows.len() == expected_count;
        Ok(Some(rows.into_iter().flat_map(|row| row.cells).map(|cell| cell.value).collect()))
    }

    /// Folds the values of all chunks into `state`, off the runtime's threads. The flag is false
    /// if a chunk was missing or damaged, as after its blob was deleted or its cells expired.
    pub async fn fold_values<T: DeserializeOwned + 'static, S: Send + 'static>(
        mut self,
        mut state: S,
        visit: fn(&mut S, T) -> Result<()>,
    ) -> Result<(S, bool)> {
        while let Some(chunks) = self.read_chunks().await? {
            let are_valid;
            (state, are_valid) = run_blocking(move || {
                for chunk in chunks {
                    let Some(values) = decompress_chunk(&chunk) else { return Ok((state, false)) };
                    values.into_iter().try_for_each(|value| visit(&mut state, value))?;
                }
                Ok((state, true))
            })
            .await?;
            self.is_complete &= are_valid;
        }
        Ok((state, self.is_complete))
    }
}

fn decompress_chunk<T: DeserializeOwned>(chunk: &[u8]) -> Option<Vec<T>> {
    let (size, block) = lz4_flex::block::uncompressed_size(chunk).ok()?;
    let size = size.min(block.len().saturating_mul(MAX_COMPRESSION_RATIO));
    decode_chunk(&lz4_flex::block::decompress(block, size).ok()?)
}
