//! A table's metadata.

use std::time::Duration;

use crate::error::{Result, Unfinished};
use crate::operation::Operation;
use crate::table::client::Client;
use crate::table::manifest::{Batch, CorpusTotals};
use crate::table::metadata::catalog::Catalog;
use crate::table::schema::CountType;
use crate::words::Per;

/// A table's metadata.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TableInfo {
    /// The width of its counts, unless it has none.
    pub count_type: Option<CountType>,
    /// The word options that are recorded for it. Without a record they are the default ones.
    pub word_options: Option<String>,
    /// Its load omitted words with a lower count, if this is over 1.
    pub min_count: u64,
    /// Present if it counts documents.
    pub totals: Option<CorpusTotals>,
    /// What a document is, if that is recorded.
    pub document_unit: Option<Per>,
    /// The unfolded batches, the earliest first.
    pub batches: Vec<Batch>,
    /// The number of folded batches.
    pub folded_batches: u64,
    /// The transactions that have begun and have not committed.
    pub unfinished: Vec<Operation>,
    /// The transactions that may still have requests in flight.
    pub in_doubt: Vec<InDoubtWrite>,
    /// The process that holds the lease, or held it when it died.
    pub writer: Option<String>,
    /// The age at which the family `cf` drops a cell, if we may read such a rule.
    pub max_age: Option<Duration>,
}

/// A transaction that may still have requests in flight. Times are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InDoubtWrite {
    /// The timestamp of its cells.
    pub timestamp: i64,
    /// Any cell with that timestamp is stale.
    pub fenced: bool,
    /// When no request of it can arrive any more. The next writer sets this.
    pub expires_at: Option<i64>,
}

impl TableInfo {
    pub(in crate::table) async fn read(client: &Client) -> Result<Self> {
        client.require_table().await?;
        let manifest = client.read_manifest().await?;
        let count_type = match manifest.count_type() {
            None => client.sample_count_type("").await?,
            recorded => recorded,
        };
        let in_doubt = manifest.in_doubt().iter().map(|it| InDoubtWrite {
            timestamp: it.timestamp,
            fenced: it.is_fenced,
            expires_at: it.expires_at,
        });
        let provenance = manifest.get_provenance();
        Ok(Self {
            count_type,
            word_options: manifest.word_options().map(String::from),
            min_count: provenance.min_count,
            totals: manifest.totals(),
            document_unit: provenance.document_unit,
            batches: Catalog { client, manifest: &manifest }.list_batches("", false).await?,
            folded_batches: manifest.folded_count(),
            unfinished: manifest.unfinished().iter().map(|it| it.operation.clone()).collect(),
            in_doubt: in_doubt.collect(),
            writer: manifest.holder().map(|holder| holder.process.clone()),
            max_age: client.get_max_age().await?,
        })
    }

    /// Fails with [`Error::Unfinished`](crate::Error::Unfinished) if a transaction is unfinished.
    pub fn check_finished(&self) -> Result<()> {
        let Some(operation) = self.unfinished.first().cloned() else { return Ok(()) };
        Err(Unfinished::Transaction { operation, writer: self.writer.clone() }.into())
    }
}
