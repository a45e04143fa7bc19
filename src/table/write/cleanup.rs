//! The work after a commit: giving ingested files their rows, and deleting unreferenced metadata.
//! None of it changes a count, and a later transaction repeats whatever is left undone.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::key_range::KeyRange;
use crate::store::{CellMutation, KeySet, Timestamp};
use crate::table::bulk::{BatchLimits, Batcher, MutationBatches};
use crate::table::client::Client;
use crate::table::manifest::Manifest;
use crate::table::metadata::blob::{make_chunk_keys, select_blobs_since};
use crate::table::metadata::catalog::Catalog;
use crate::table::metadata::files::{make_file_range, stage_file_rows};
use crate::table::schema::{BLOB_COLUMN, FILE_COLUMN};

/// Where to look for orphans: metadata rows that nothing refers to and that are not retired.
#[derive(Clone, Copy)]
pub enum OrphanSweep {
    None,
    /// The blobs from this timestamp on, which a writer stored that died before it began.
    BlobsSince(Timestamp),
    All,
}

pub struct Cleanup {
    /// The sets must be acknowledged before the deletes are sent.
    pub mutations: MutationBatches,
    /// The manifest once all of them are applied.
    pub manifest: Manifest,
}

pub async fn plan_cleanup(
    client: &Client,
    committed: &Manifest,
    sweep: OrphanSweep,
    timestamp: Timestamp,
    limits: &BatchLimits,
) -> Result<Cleanup> {
    let mut batcher = Batcher::new(limits);
    stage_file_rows(client, committed, &limits.spool, &mut batcher).await?;
    let mut manifest = committed.clone();
    let garbage = manifest.take_garbage_blobs();
    let mut blob_keys: BTreeSet<_> = garbage.iter().flat_map(make_chunk_keys).collect();
    let mut outdated_files = None;
    match sweep {
        OrphanSweep::None => {}
        OrphanSweep::BlobsSince(start) => {
            blob_keys.extend(find_orphans(client, &manifest, start).await?)
        }
        OrphanSweep::All => {
            blob_keys.extend(find_orphans(client, &manifest, 0).await?);
            outdated_files = Some(get_outdated_file_range(&manifest));
        }
    }

    // An HBase gateway that cannot delete keeps these rows, which only take space.
    let has_deletes = !blob_keys.is_empty() || outdated_files.is_some();
    if has_deletes && client.check_can_delete().await.is_ok() {
        let delete =
            CellMutation { key: &[], column: BLOB_COLUMN, value: None, replaces: Some(timestamp) };
        for key in &blob_keys {
            batcher.push_row(&CellMutation { key, ..delete }).await?;
        }
        if let Some(range) = outdated_files {
            let mut scan = client.scan_column(KeySet::Range(range), FILE_COLUMN);
            while let Some(row) = scan.next().await? {
                batcher
                    .push_row(&CellMutation { key: &row.key, column: FILE_COLUMN, ..delete })
                    .await?;
            }
        }
    }
    Ok(Cleanup { mutations: batcher.finish().await?, manifest })
}

/// The keys of the chunks from `start` on that neither `manifest` nor a record refers to.
async fn find_orphans(
    client: &Client,
    manifest: &Manifest,
    start: Timestamp,
) -> Result<BTreeSet<Vec<u8>>> {
    let mut keys = BTreeSet::new();
    let mut scan = client.scan_column(select_blobs_since(start), BLOB_COLUMN);
    while let Some(row) = scan.next().await? {
        keys.insert(row.key);
    }
    if keys.is_empty() {
        return Ok(keys);
    }
    let records = Catalog { client, manifest }.list_batches("", false).await?;
    let key_lists = records.iter().filter_map(|record| record.key_list.as_ref());
    for key in manifest.get_live_blobs().chain(key_lists).flat_map(make_chunk_keys) {
        keys.remove(&key);
    }
    Ok(keys)
}

/// Epochs increase, so the outdated ones precede the current one.
fn get_outdated_file_range(manifest: &Manifest) -> KeyRange {
    let all = make_file_range(None);
    let current_start = manifest.file_epoch().map(|epoch| make_file_range(Some(epoch)).start);
    KeyRange { end: current_start.or(all.end), start: all.start }
}
