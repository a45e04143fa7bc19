//! Lists of row keys, which let a batch operation read its own rows instead of scanning the table.

use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};

use super::blob::BlobReader;
use crate::counts::{Count, Counts, CountsBuilder, Provenance, SortedPartWriter};
use crate::error::Result;
use crate::table::client::Client;
use crate::table::manifest::BlobRef;
use crate::table::runtime::run_blocking;
use crate::table::schema::split_row_key;
use crate::table::spooled::Spooled;

/// Row keys in ascending order.
pub type KeyList = Spooled<ByteBuf>;

/// The row keys of `counts`, whose long words have their keys prepended.
pub fn list_row_keys(counts: &Counts) -> Result<KeyList> {
    let spool = Arc::new(counts.create_spool());
    let parts = counts.map_ranges(|range| {
        let mut keys = KeyList::new(&spool);
        counts.for_each_in(range, |entry, _| match split_row_key(&entry) {
            Some((key, _)) => keys.push(Bytes::new(key)),
            None => Ok(()),
        })?;
        Ok(keys)
    })?;
    let mut keys = KeyList::new(&spool);
    parts.into_iter().try_for_each(|part| keys.append(part))?;
    Ok(keys)
}

/// The sorted union of `lists`, as the words of a `Counts`. `None` if a list is not whole.
pub async fn read_key_lists(
    client: &Client,
    lists: &[BlobRef],
    builder: CountsBuilder,
) -> Result<Option<Counts>> {
    let push_key = |part: &mut SortedPartWriter, key: ByteBuf| part.push(&key, Count::from(1));
    let (part, is_complete) =
        BlobReader::new(client, lists).fold_values(builder.create_part_writer(), push_key).await?;
    if !is_complete {
        tracing::warn!("a key list is missing or damaged; scanning the table instead");
        return Ok(None);
    }
    run_blocking(move || {
        part.finish()?;
        builder.finish(Provenance::default()).map(Some)
    })
    .await
}
