//! One committed state of a table, derived from rows that a writer may be changing.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::counts::{Count, Provenance};
use crate::error::{Result, Unfinished, quote};
use crate::output::dump_file::NumberedCount;
use crate::store::{Cell, ColumnSelector, Row, Timestamp};
use crate::table::client::Client;
use crate::table::manifest::{Batch, BatchState, Manifest, WriteSet};
use crate::table::metadata::catalog::{Catalog, NamePattern};
use crate::table::metadata::word_lists::read_word_lists;
use crate::table::schema::{
    DOCUMENTS, Measure, OCCURRENCES, get_word, select_all_columns, select_columns,
};
use crate::table::stored_row::{InvalidCell, StoredRow, filter_positive};
use crate::words::{Tokenizer, is_valid_utf8_key};

/// Batches by name.
pub type BatchIndex = BTreeMap<Vec<u8>, Batch>;

/// Which batches to read in place of the totals.
#[derive(Clone, Default)]
pub struct BatchFilter {
    /// Names or globs. None selects the totals.
    pub patterns: Vec<String>,
    /// Otherwise a pattern that matches a folded batch is an error.
    pub skips_folded: bool,
}

pub struct Snapshot {
    pub client: Client,
    pub manifest: Manifest,
    source: CountSource,
    fenced_timestamps: Vec<Timestamp>,
}

/// The cells that a row's count is taken from.
enum CountSource {
    /// Its total, which is correct while no transaction is unfinished.
    Totals,
    /// Its base, and the counts of the committed batches.
    Summands,
    /// The counts of these batches.
    Batches(BatchIndex),
}

impl Snapshot {
    /// With `reads_summands`, adds during the read do not invalidate it.
    pub fn new(client: &Client, manifest: Manifest, reads_summands: bool) -> Self {
        let reads_summands = reads_summands || !manifest.unfinished().is_empty();
        Self {
            client: client.clone(),
            source: if reads_summands { CountSource::Summands } else { CountSource::Totals },
            fenced_timestamps: manifest.get_fenced_timestamps(),
            manifest,
        }
    }

    pub async fn select_batches(&mut self, filter: &BatchFilter) -> Result<()> {
        if filter.patterns.is_empty() {
            return Ok(());
        }
        let mut selected = BatchIndex::new();
        for text in &filter.patterns {
            let pattern = NamePattern::new(text)?;
            if !filter.skips_folded {
                self.catalog().check_none_folded(&pattern).await?;
            }
            let matches =
                self.index_committed(self.catalog().match_batches(&pattern, false).await?);
            if matches.is_empty() {
                return Err(self.catalog().make_no_such_batch_error(text).await);
            }
            selected.extend(matches);
        }
        self.source = CountSource::Batches(selected);
        Ok(())
    }

    /// Whether rows that were read before `later` still show this state.
    pub fn is_still_valid(&self, later: &Manifest) -> bool {
        self.manifest.is_same_state(later)
            || !self.reads_totals() && self.manifest.has_only_adds_until(later)
    }

    pub fn catalog(&self) -> Catalog<'_> {
        Catalog { client: &self.client, manifest: &self.manifest }
    }

    pub fn reads_totals(&self) -> bool {
        matches!(self.source, CountSource::Totals)
    }

    pub fn has_documents(&self) -> bool {
        self.manifest.totals().is_some()
    }

    /// Its documents are those of the selected batches.
    pub async fn read_provenance(&self, with_word_lists: bool) -> Result<Provenance> {
        let mut provenance = self.manifest.get_provenance();
        if with_word_lists {
            let lists = read_word_lists(&self.client, &self.manifest).await?;
            provenance.word_lists = lists.map(Arc::new);
        }
        if let CountSource::Batches(selected) = &self.source {
            provenance.documents = selected.values().map(|batch| batch.documents).sum();
        }
        Ok(provenance)
    }

    /// For normalizing what a user has typed, which needs neither the stop list nor the patterns.
    pub fn make_normalizer(&self) -> Result<Tokenizer> {
        Tokenizer::from_description(&self.manifest.get_provenance().word_options, None)
    }

    /// The key lists that cover every row with a count. `None` if a scan must find those rows.
    pub fn get_key_lists(&self) -> WriteSet {
        let CountSource::Batches(selected) = &self.source else { return None };
        selected.values().map(|batch| batch.key_list.clone()).collect()
    }

    /// The unfolded batches that are part of this state's counts.
    pub async fn list_batches(&self) -> Result<BatchIndex> {
        match &self.source {
            CountSource::Batches(selected) => Ok(selected.clone()),
            _ => Ok(self.index_committed(self.catalog().list_batches("", false).await?)),
        }
    }

    /// The columns that `get_count` needs.
    pub fn select_columns(&self) -> Vec<ColumnSelector> {
        let has_documents = self.has_documents();
        match &self.source {
            CountSource::Totals => {
                select_columns(has_documents, |measure| vec![ColumnSelector::only(measure.total)])
            }
            CountSource::Summands => select_all_columns(has_documents),
            CountSource::Batches(selected) => {
                let names: Vec<_> = selected.values().map(|batch| batch.name.clone()).collect();
                select_columns(has_documents, |measure| measure.select_batches(&names))
            }
        }
    }

    /// An unfinished transaction may be about to delete a stale cell, so it is dropped from `row`.
    /// Otherwise nothing will delete it, and other programs trust it, so it is an error.
    pub fn filter_stale_cells(&self, mut row: Row) -> Result<Row> {
        let is_stale = |cell: &Cell| self.fenced_timestamps.contains(&cell.timestamp);
        if let Some(cell) = row.cells.iter().find(|cell| is_stale(cell))
            && self.manifest.unfinished().is_empty()
        {
            let column = String::from_utf8_lossy(&cell.column).into();
            let word = quote(get_word(&row));
            return Err(Unfinished::StaleCell { word, column, timestamp: cell.timestamp }.into());
        }
        row.cells.retain(|cell| !is_stale(cell));
        Ok(row)
    }

    /// `None` if the row has no count in this state.
    pub fn get_count(&self, row: &Row) -> Result<Option<Count>> {
        let row = StoredRow(row);
        let get_number =
            |measure| self.get_number(measure, row).map_err(|_| row.make_unreadable_error());
        let Some(occurrences) = get_number(&OCCURRENCES)? else { return Ok(None) };
        let documents = if self.has_documents() { get_number(&DOCUMENTS)? } else { Some(0) };
        match documents.filter(|_| is_valid_utf8_key(get_word(row.0))) {
            Some(documents) => Ok(Some(Count { occurrences, documents })),
            None => Err(row.make_unreadable_error()),
        }
    }

    /// The row's nonzero counts of the `batches`, sorted by number. It needs a snapshot that reads
    /// summands.
    pub fn get_batch_counts(&self, row: &Row, batches: &BatchIndex) -> Result<Vec<NumberedCount>> {
        let row = StoredRow(row);
        let mut counts = Vec::new();
        for cell in &row.0.cells {
            let Some(batch) =
                OCCURRENCES.get_batch_name(&cell.column).and_then(|name| batches.get(name))
            else {
                continue;
            };
            let get_number = |measure: &Measure| {
                let number = row.get_number(&measure.get_batch_column(&batch.name));
                number.map(Option::unwrap_or_default).map_err(|_| row.make_unreadable_error())
            };
            let count = Count {
                occurrences: get_number(&OCCURRENCES)?,
                documents: get_number(&DOCUMENTS)?,
            };
            if count.occurrences > 0 {
                counts.push((batch.number, count));
            }
        }
        counts.sort_unstable_by_key(|&(number, _)| number);
        Ok(counts)
    }

    fn get_number(&self, measure: &Measure, row: StoredRow) -> Result<Option<u64>, InvalidCell> {
        let sum = match &self.source {
            CountSource::Summands if row.has_summands() => {
                row.compute_total(measure, |name, cell| self.is_committed(name, cell))?
            }
            CountSource::Totals | CountSource::Summands => return row.get_number(measure.total),
            CountSource::Batches(selected) => {
                row.sum_batch_counts(measure, |name, _| selected.contains_key(name))?
            }
        };
        Ok(filter_positive(sum))
    }

    /// False if an unfinished transaction excludes the batch, or if a later one wrote `cell`.
    /// Format 1 did not record timestamps, so there any later transaction invalidates the read.
    fn is_committed(&self, batch_name: &[u8], cell: &Cell) -> bool {
        let last_transaction = self.manifest.last_transaction();
        self.manifest.get_pending_state(batch_name).is_none_or(BatchState::is_in_totals)
            && (last_transaction == 0 || cell.timestamp <= last_transaction)
    }

    fn index_committed(&self, batches: Vec<Batch>) -> BatchIndex {
        let committed =
            batches.into_iter().filter(|it| self.manifest.get_batch_state(it).is_in_totals());
        committed.map(|batch| (batch.name.clone().into(), batch)).collect()
    }
}
