//! The files that a table has ingested.
//!
//! A commit adds their list to the manifest, atomically with their batch. Only then does each file
//! get a row, for lookups by path. Such a row states a committed fact, so it needs no fencing.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::blob::BlobReader;
use crate::error::{Refusal, Result};
use crate::input::FileVersion;
use crate::key_range::KeyRange;
use crate::scratch::Spool;
use crate::store::{CellMutation, ColumnSelector, KeySet, Row, Timestamp};
use crate::table::bulk::Batcher;
use crate::table::client::Client;
use crate::table::manifest::Manifest;
use crate::table::runtime::{PARALLEL_SCANS, run_blocking, run_tasks};
use crate::table::schema::{FILE_COLUMN, make_metadata_key, make_metadata_range};
use crate::table::spooled::Spooled;

const KEYS_PER_LOOKUP: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRecord {
    pub file: FileVersion,
    /// The name of the batch that ingested it, which may since have been removed or folded.
    pub batch: String,
    /// That of the transaction that recorded it.
    pub timestamp: Timestamp,
}

/// The rows of the file records of `epoch`, or of all epochs.
pub fn make_file_range(epoch: Option<Timestamp>) -> KeyRange {
    make_metadata_range(&epoch.map_or("file/".into(), |epoch| format!("file/{epoch:012x}/")))
}

/// Hashed, as a path may be longer than a row key.
fn make_file_key(epoch: Timestamp, path: &str) -> Vec<u8> {
    make_metadata_key(&format!("file/{epoch:012x}/{}", hex::encode(&Sha256::digest(path)[..16])))
}

fn decode_record(row: &Row) -> Result<FileRecord> {
    let value = row.cell(FILE_COLUMN).map_or(&[][..], |cell| &cell.value);
    Ok(serde_json::from_slice(value).map_err(|_| Refusal::UnknownFormat)?)
}

/// The records that exist for `files`, by path.
pub async fn find_file_records(
    client: &Client,
    manifest: &Manifest,
    files: &[FileVersion],
) -> Result<HashMap<String, FileRecord>> {
    let Some(epoch) = manifest.file_epoch() else { return Ok(HashMap::new()) };
    type Matches = HashMap<String, Option<FileRecord>>;
    let record_match = |matches: &mut Matches, record: FileRecord| {
        if let Some(entry) = matches.get_mut(&record.file.path) {
            *entry = Some(record);
        }
        Ok(())
    };
    // A list is deleted only after its rows are written, so the lists must be read first.
    let matches = files.iter().map(|file| (file.path.clone(), None)).collect();
    let reader = BlobReader::new(client, manifest.pending_file_lists());
    let (mut matches, _) = reader.fold_values(matches, record_match).await?;

    let mut keys: Vec<_> = matches.keys().map(|path| make_file_key(epoch, path)).collect();
    keys.sort_unstable();
    let fetch = |keys: &[Vec<u8>]| {
        let (client, keys) = (client.clone(), keys.to_vec());
        async move {
            let rows = client.fetch_rows(&keys, &[ColumnSelector::only(FILE_COLUMN)]).await?;
            rows.iter().map(decode_record).collect::<Result<Vec<_>>>()
        }
    };
    let parts =
        run_tasks(PARALLEL_SCANS, keys.chunks(KEYS_PER_LOOKUP).map(fetch).collect()).await?;
    parts.into_iter().flatten().try_for_each(|record| record_match(&mut matches, record))?;
    Ok(matches.into_iter().filter_map(|(path, record)| Some((path, record?))).collect())
}

/// The records that were committed as of `manifest`. One may occur twice.
pub async fn list_file_records(
    client: &Client,
    manifest: &Manifest,
    spool: &Arc<Spool>,
) -> Result<Spooled<FileRecord>> {
    let mut records = read_pending_records(client, manifest, spool).await?;
    let Some(epoch) = manifest.file_epoch() else { return Ok(records) };
    let mut scan = client.scan_column(KeySet::Range(make_file_range(Some(epoch))), FILE_COLUMN);
    while let Some(row) = scan.next().await? {
        let record = decode_record(&row)?;
        if manifest.includes_commit(record.timestamp) {
            records.push(&record)?;
        }
    }
    Ok(records)
}

/// Adds the mutations that give each file of the pending lists its row.
pub async fn stage_file_rows(
    client: &Client,
    manifest: &Manifest,
    spool: &Arc<Spool>,
    batcher: &mut Batcher,
) -> Result<()> {
    let Some(epoch) = manifest.file_epoch() else { return Ok(()) };
    let mut last_key = Vec::new();
    let records = Arc::new(read_pending_records(client, manifest, spool).await?);
    for index in 0..records.get_chunk_count() {
        let records = records.clone();
        for record in run_blocking(move || records.read_values(index)).await? {
            let key = make_file_key(epoch, &record.file.path);
            let value = serde_json::to_vec(&record).expect("every key is a string");
            // A request cannot have two consecutive rows with one key.
            if key != last_key {
                let value = Some(&*value);
                batcher
                    .push_row(&CellMutation {
                        key: &key,
                        column: FILE_COLUMN,
                        value,
                        replaces: None,
                    })
                    .await?;
            }
            last_key = key;
        }
    }
    Ok(())
}

/// A list is incomplete only while a cleanup deletes it, which has then written its rows.
async fn read_pending_records(
    client: &Client,
    manifest: &Manifest,
    spool: &Arc<Spool>,
) -> Result<Spooled<FileRecord>> {
    let push_record = |records: &mut Spooled<FileRecord>, record: FileRecord| records.push(&record);
    let reader = BlobReader::new(client, manifest.pending_file_lists());
    Ok(reader.fold_values(Spooled::new(spool), push_record).await?.0)
}
