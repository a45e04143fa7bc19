//! The blobs that a transaction stores before it begins.

use std::sync::Arc;

use super::executor::Executor;
use super::planner::Planner;
use super::request::WriteRequest;
use crate::error::Result;
use crate::operation::{Mode, Operation};
use crate::scratch::Spool;
use crate::store::Timestamp;
use crate::table::bulk::{Batcher, MutationBatches};
use crate::table::dump::VerifiedDump;
use crate::table::manifest::{Batch, BlobRef, Manifest, ManifestUpdate};
use crate::table::metadata::blob::stage_blob;
use crate::table::metadata::files::FileRecord;
use crate::table::metadata::word_lists::encode_word_lists;
use crate::table::runtime::run_blocking;
use crate::table::spooled::Spooled;

/// Collects the mutations of new blobs.
pub struct BlobStager<'a> {
    planner: &'a Planner,
    timestamp: Timestamp,
    batcher: Batcher,
    blobs: Vec<BlobRef>,
}

#[derive(Default)]
pub struct StagedBlobs {
    pub blobs: Vec<BlobRef>,
    pub mutations: MutationBatches,
}

impl<'a> BlobStager<'a> {
    pub fn new(planner: &'a Planner, timestamp: Timestamp) -> Self {
        Self { planner, timestamp, batcher: Batcher::new(&planner.limits), blobs: Vec::new() }
    }

    /// Stages the input's key list and sets it in `update`, unless its batch has one. Returns it.
    pub async fn stage_input_keys(
        &mut self,
        executor: &impl Executor,
        update: &mut ManifestUpdate,
    ) -> Result<Option<BlobRef>> {
        if let Some(record) = &update.new_record
            && update.old_records.contains(record)
        {
            return Ok(record.key_list.clone());
        }
        let key_list = Some(self.stage_values(executor.list_input_keys().await?).await?);
        match &mut update.new_record {
            Some(record) => record.key_list.clone_from(&key_list),
            None => update.temporary_key_list.clone_from(&key_list),
        }
        Ok(key_list)
    }

    /// Stages the stop list, the patterns and the files of `request`, and sets them in `update`.
    pub async fn stage_input_lists(
        &mut self,
        request: WriteRequest<'_>,
        manifest: &Manifest,
        cells_expire: bool,
        update: &mut ManifestUpdate,
    ) -> Result<()> {
        let provenance = request.provenance;
        let are_stored = manifest.word_lists().is_some()
            && manifest.word_options() == Some(&provenance.word_options)
            && !cells_expire;
        if let Some(lists) = provenance.word_lists.clone().filter(|_| !are_stored) {
            let spool = self.spool();
            let items = run_blocking(move || encode_word_lists(&lists, &spool)).await?;
            update.word_lists = Some(self.stage_values(items).await?);
        }
        let mut files = request.dump.map_or(Spooled::new(&self.spool()), |it| it.files.clone());
        if let (Some(new_files), Operation::Write(Mode::Add(batch))) =
            (&request.options.new_files, &update.operation)
        {
            for file in new_files.files.iter().cloned() {
                files.push(&FileRecord {
                    file,
                    batch: batch.clone(),
                    timestamp: self.timestamp,
                })?;
            }
        }
        if files.get_chunk_count() > 0 {
            update.file_list = Some(self.stage_values(files).await?);
        }
        Ok(())
    }

    /// Returns the records of `dump`, each unfolded one with a new key list.
    pub async fn stage_restored_batches(&mut self, dump: &VerifiedDump) -> Result<Vec<Batch>> {
        let mut records = dump.batches.clone();
        for record in &mut records {
            if let Some(keys) = dump.key_lists.get(&record.number) {
                record.key_list = Some(self.stage_values(keys.clone()).await?);
            }
        }
        Ok(records)
    }

    pub async fn finish(self) -> Result<StagedBlobs> {
        Ok(StagedBlobs { blobs: self.blobs, mutations: self.batcher.finish().await? })
    }

    async fn stage_values<T: 'static>(&mut self, values: Spooled<T>) -> Result<BlobRef> {
        let blob = stage_blob(values, self.timestamp, &mut self.batcher).await?;
        self.blobs.push(blob.clone());
        Ok(blob)
    }

    fn spool(&self) -> Arc<Spool> {
        self.planner.limits.spool.clone()
    }
}
