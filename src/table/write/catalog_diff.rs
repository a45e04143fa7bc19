//! The mutations of the batches' records.

use std::collections::BTreeMap;

use super::spec::WriteSpec;
use crate::error::Result;
use crate::operation::Operation;
use crate::store::CellMutation;
use crate::table::bulk::{BatchLimits, Batcher, MutationBatches};
use crate::table::client::Client;
use crate::table::manifest::Batch;
use crate::table::metadata::catalog::{make_record_key, select_records};
use crate::table::schema::RECORD_COLUMN;

/// Stores `new_records`, and deletes those that the operation drops. With `scans_catalog`, it also
/// deletes stale records and rewrites the others as `spec` requires.
pub async fn plan_records(
    client: &Client,
    spec: &WriteSpec,
    new_records: &[Batch],
    scans_catalog: bool,
    limits: &BatchLimits,
) -> Result<MutationBatches> {
    // `None` deletes a record. A later entry for a key replaces an earlier one.
    let mut targets: BTreeMap<Vec<u8>, Option<Vec<u8>>> = BTreeMap::new();
    if scans_catalog {
        let scan =
            |is_folded| client.scan_column(select_records("", is_folded), RECORD_COLUMN).collect();
        let (unfolded, folded) = tokio::try_join!(scan(false), scan(true))?;
        for mut row in unfolded.into_iter().chain(folded) {
            let Some(cell) = row.cells.pop() else { continue };
            if spec.operation.is_load() || spec.fenced_timestamps.contains(&cell.timestamp) {
                targets.insert(row.key, None);
            } else if spec.must_rewrite(cell.timestamp) {
                targets.insert(row.key, Some(cell.value));
            }
        }
    }
    if let Operation::Remove(names) | Operation::Fold(names) = &spec.operation {
        targets.extend(names.iter().map(|name| (make_record_key(name, false), None)));
    }
    for record in new_records {
        let value = serde_json::to_vec(record).expect("every key is a string");
        targets.insert(make_record_key(&record.name, record.folded), Some(value));
    }

    let mut batcher = Batcher::new(limits);
    for (key, value) in &targets {
        let (value, replaces) = (value.as_deref(), Some(spec.timestamp));
        batcher.push_row(&CellMutation { key, column: RECORD_COLUMN, value, replaces }).await?;
    }
    batcher.finish().await
}
