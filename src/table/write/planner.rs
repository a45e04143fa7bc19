//! Merge-joins the input with the table's rows, and returns every mutation to apply.

use std::collections::HashMap;
use std::sync::Arc;

use super::input_cursor::{BUFFER_BYTES, EntryBuffer, InputCursor, InputEntry};
use super::report::PlanStats;
use super::row_diff::{BatchColumns, RowPlanner, make_batch_columns};
use super::spec::{DocumentColumns, ReadScope, WriteSpec};
use crate::counts::{Counts, join};
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::operation::Operation;
use crate::progress::Phase;
use crate::store::scan::Scan;
use crate::store::{ColumnSelector, KeySet, Query, Row};
use crate::table::bulk::{BatchLimits, Batcher, MutationBatches};
use crate::table::client::Client;
use crate::table::dump::{VerifiedDump, encode_row_key, parse_batch_count_key};
use crate::table::runtime::{PARALLEL_SCANS, run_tasks};
use crate::table::schema::{OCCURRENCES, select_all_columns, select_columns, split_row_key};

/// The memory that a short row takes while it is being read or sent.
const ROW_BYTES_IN_FLIGHT: usize = 512;

/// The maximum rows of one lookup. A whole row may have thousands of batch counts.
const MAX_LOOKUP_ROWS: usize = 8192;
const MAX_WHOLE_LOOKUP_ROWS: usize = 512;

const ROWS_PER_PROGRESS_UPDATE: u64 = 4096;

#[derive(Default)]
pub struct Plan {
    pub stats: PlanStats,
    pub mutations: MutationBatches,
    needs_whole_rows: bool,
}

/// What a table is known to hold before it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PriorContent {
    /// It does not exist, and cannot be read.
    NoTable,
    /// It was just created, or the range to plan is a small part of it.
    Small,
    Unknown,
}

#[derive(Clone)]
pub struct Planner {
    client: Client,
    /// In the order of their row keys, from `InputSummary::compute`.
    counts: Counts,
    prior_content: PriorContent,
    pub limits: BatchLimits,
    /// The rows to read besides the input's. Without it, a scan finds the rows of a batch.
    pub listed_keys: Option<Counts>,
    restored_batches: Option<Arc<RestoredBatches>>,
}

struct RestoredBatches {
    counts: Counts,
    columns_by_number: HashMap<u64, BatchColumns>,
}

impl Planner {
    pub fn new(
        client: &Client,
        counts: Counts,
        prior_content: PriorContent,
        rows_per_second: Option<f64>,
    ) -> Self {
        let capabilities = client.store.capabilities();
        // Requests in flight use the memory that counting has released.
        let memory_limit =
            counts.get_spare_memory() / (capabilities.requests_in_flight * ROW_BYTES_IN_FLIGHT);
        // Under a rate limit, a tenth of a second's rows keeps the load even.
        let rate_limit = rows_per_second.map_or(usize::MAX, |rate| (rate / 10.0) as usize);
        let max_rows = memory_limit.min(rate_limit);
        let limits = BatchLimits {
            rows_per_write: capabilities.rows_per_write.min(max_rows),
            rows_per_delete: capabilities.rows_per_delete.min(max_rows),
            spool: Arc::new(counts.create_spool()),
        };
        let client = client.clone();
        Self { client, counts, prior_content, limits, listed_keys: None, restored_batches: None }
    }

    /// Gives each row the batch counts that it has in `dump`.
    pub fn restore_batches(&mut self, dump: &VerifiedDump) {
        let unfolded = dump.batches.iter().filter(|batch| !batch.folded);
        self.restored_batches = Some(Arc::new(RestoredBatches {
            counts: dump.batch_counts.clone(),
            columns_by_number: unfolded
                .map(|it| (it.number, make_batch_columns(&it.name)))
                .collect(),
        }));
    }

    pub async fn plan_range(&self, spec: &WriteSpec, range: &KeyRange) -> Result<Plan> {
        let plan = self.try_plan_range(spec, range).await?;
        if !plan.needs_whole_rows {
            return Ok(plan);
        }
        drop(plan);
        let spec = WriteSpec { read_scope: ReadScope::OwnRows, ..spec.clone() };
        self.try_plan_range(&spec, range).await
    }

    async fn try_plan_range(&self, spec: &WriteSpec, range: &KeyRange) -> Result<Plan> {
        self.client.progress().begin_phase(Phase::Scanning, None);
        let sources = [Some(&self.counts), self.listed_keys.as_ref()].into_iter().flatten();
        let input_ranges = sources.flat_map(|counts| counts.split_into_ranges(PARALLEL_SCANS));
        let mut samples: Vec<_> = input_ranges.map(|range| range.start).collect();
        if self.prior_content == PriorContent::Unknown && self.get_scan_columns(spec).is_some() {
            samples.extend(self.client.sample_keys().await?);
        }
        let ranges = range.split_by_samples(samples.iter().map(Vec::as_slice), 2 * PARALLEL_SCANS);
        let joins = ranges.into_iter().map(|range| join_range(self.clone(), spec.clone(), range));

        let mut plan = Plan::default();
        for part in run_tasks(self.choose_concurrency(), joins.collect()).await? {
            plan.stats.merge(part.stats);
            plan.mutations.append(part.mutations);
            plan.needs_whole_rows |= part.needs_whole_rows;
        }
        Ok(plan)
    }

    /// A cursor holds a block of every sorted run, which is large if the words are. A task's copies
    /// of such words, in its buffer, its stored row and its mutations, take as much again.
    fn choose_concurrency(&self) -> usize {
        let task_bytes = 2 * self.counts.get_cursor_memory() + BUFFER_BYTES;
        (self.counts.get_spare_memory() / task_bytes).clamp(1, PARALLEL_SCANS)
    }

    /// `None` if the input and `listed_keys` have every row that the transaction needs.
    fn get_scan_columns(&self, spec: &WriteSpec) -> Option<Vec<ColumnSelector>> {
        if self.prior_content == PriorContent::NoTable {
            return None;
        }
        if spec.read_scope == ReadScope::WholeTable {
            return Some(get_read_columns(spec));
        }
        let needs_scan = spec.operation.deletes_counts() && self.listed_keys.is_none();
        needs_scan.then(|| OCCURRENCES.select_batches(spec.operation.get_batch_names()))
    }
}

fn get_read_columns(spec: &WriteSpec) -> Vec<ColumnSelector> {
    let has_documents = spec.document_columns != DocumentColumns::Ignored;
    if spec.read_scope != ReadScope::OwnCells {
        return select_all_columns(has_documents);
    }
    let mut columns = select_columns(has_documents, |measure| {
        let mut selectors = measure.select_batches(spec.operation.get_batch_names());
        selectors.push(ColumnSelector::only(measure.total));
        if matches!(spec.operation, Operation::Fold(_)) {
            selectors.push(ColumnSelector::only(measure.base));
        }
        selectors
    });
    columns.push(ColumnSelector { first_only: true, ..OCCURRENCES.select_summands() });
    columns
}

/// The rows to consider besides the input's.
enum OtherRows {
    None,
    Scanned(Box<Scan>),
    /// These have a key and no cells.
    Listed(Box<InputCursor>),
}

impl OtherRows {
    async fn open(planner: &Planner, spec: &WriteSpec, range: &KeyRange) -> Result<Self> {
        if let Some(columns) = planner.get_scan_columns(spec) {
            let query = Query::new(KeySet::Range(range.clone()), columns);
            return Ok(Self::Scanned(planner.client.scan(query).into()));
        }
        let Some(keys) = &planner.listed_keys else { return Ok(Self::None) };
        Ok(Self::Listed(InputCursor::open(keys, range.clone(), split_row_key).await?.into()))
    }

    async fn next_row(&mut self) -> Result<Option<Row>> {
        match self {
            Self::None => Ok(None),
            Self::Scanned(scan) => scan.next().await,
            Self::Listed(cursor) => {
                let row = cursor.peek().map(|it| Row { key: it.key.into(), cells: Vec::new() });
                cursor.advance().await?;
                Ok(row)
            }
        }
    }
}

async fn join_range(planner: Planner, spec: WriteSpec, range: KeyRange) -> Result<Plan> {
    let mut input = InputCursor::open(&planner.counts, range.clone(), split_row_key).await?;
    let mut other_rows = OtherRows::open(&planner, &spec, &range).await?;
    let mut sink = RowSink::open(&planner, &spec, &range).await?;
    let mut lookup =
        (spec.read_scope != ReadScope::WholeTable).then(|| Lookup::new(&planner, &spec));
    let mut next_row = other_rows.next_row().await?;
    while let Some(side) =
        join::step(input.peek().map(|entry| entry.key), next_row.as_ref().map(|row| &*row.key))
    {
        let entry = input.peek().filter(|_| side.has_left());
        let row = next_row.take_if(|_| side.has_right()).unwrap_or_default();
        match &mut lookup {
            Some(lookup) => lookup.push_key(entry, row.key, &mut sink).await?,
            None => sink.plan_row(entry, row).await?,
        }
        if side.has_left() {
            input.advance().await?;
        }
        if side.has_right() {
            next_row = other_rows.next_row().await?;
        }
    }
    if let Some(lookup) = &mut lookup {
        lookup.flush(&mut sink).await?;
    }
    Ok(Plan {
        stats: sink.row_planner.stats,
        needs_whole_rows: sink.row_planner.needs_whole_rows,
        mutations: sink.batcher.finish().await?,
    })
}

/// Buffers keys, and fetches their rows together.
struct Lookup {
    columns: Vec<ColumnSelector>,
    capacity: usize,
    keys: Vec<Vec<u8>>,
    /// For those of `keys` that the input has.
    entries: EntryBuffer,
}

impl Lookup {
    fn new(planner: &Planner, spec: &WriteSpec) -> Self {
        let memory_limit =
            planner.counts.get_spare_memory() / (PARALLEL_SCANS * 2 * ROW_BYTES_IN_FLIGHT);
        let is_whole = spec.read_scope != ReadScope::OwnCells;
        let max_rows = if is_whole { MAX_WHOLE_LOOKUP_ROWS } else { MAX_LOOKUP_ROWS };
        Self {
            columns: get_read_columns(spec),
            capacity: max_rows.min(memory_limit),
            keys: Vec::new(),
            entries: EntryBuffer::default(),
        }
    }

    /// `other_key` is used if there is no `entry`.
    async fn push_key(
        &mut self,
        entry: Option<InputEntry<'_>>,
        other_key: Vec<u8>,
        sink: &mut RowSink<'_>,
    ) -> Result<()> {
        self.keys.push(entry.map_or(other_key, |entry| entry.key.into()));
        entry.inspect(|&entry| self.entries.push(entry));
        if self.keys.len() >= self.capacity || self.entries.is_full() {
            self.flush(sink).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, sink: &mut RowSink<'_>) -> Result<()> {
        let keys = std::mem::take(&mut self.keys);
        let entries = std::mem::take(&mut self.entries);
        let mut rows = sink.client.fetch_rows(&keys, &self.columns).await?.into_iter().peekable();
        let mut index = 0;
        while let Some(side) =
            join::step(entries.get(index).map(|entry| entry.key), rows.peek().map(|row| &*row.key))
        {
            let entry = entries.get(index).filter(|_| side.has_left());
            let row = rows.next_if(|_| side.has_right()).unwrap_or_default();
            index += usize::from(side.has_left());
            sink.plan_row(entry, row).await?;
        }
        Ok(())
    }
}

/// Takes joined rows in key order, and batches their mutations.
struct RowSink<'a> {
    client: &'a Client,
    row_planner: RowPlanner,
    batcher: Batcher,
    restored: Option<(InputCursor, &'a RestoredBatches)>,
    row_count: u64,
}

impl<'a> RowSink<'a> {
    async fn open(planner: &'a Planner, spec: &WriteSpec, range: &KeyRange) -> Result<Self> {
        let mut restored = None;
        if let Some(batches) = planner.restored_batches.as_deref() {
            let range = KeyRange {
                start: encode_row_key(&range.start),
                end: range.end.as_deref().map(encode_row_key),
            };
            let cursor = InputCursor::open(&batches.counts, range, |key| Some((key, key))).await?;
            restored = Some((cursor, batches));
        }
        Ok(Self {
            client: &planner.client,
            row_planner: RowPlanner::new(spec, planner.client.store.capabilities().has_tombstones),
            batcher: Batcher::new(&planner.limits),
            restored,
            row_count: 0,
        })
    }

    async fn plan_row(&mut self, entry: Option<InputEntry<'_>>, row: Row) -> Result<()> {
        let mut batch_counts = Vec::new();
        if let (Some((cursor, batches)), Some(entry)) = (&mut self.restored, entry) {
            let encoded_key = encode_row_key(entry.key);
            while let Some(next) = cursor.peek()
                && let Some(number) = parse_batch_count_key(next.key, &encoded_key)
            {
                batch_counts.push((&batches.columns_by_number[&number], next.count));
                cursor.advance().await?;
            }
            batch_counts.sort_unstable_by_key(|&(columns, _)| columns);
        }
        self.row_planner.plan_row(entry, &batch_counts, row, &mut self.batcher)?;
        self.row_count += 1;
        if self.row_count.is_multiple_of(ROWS_PER_PROGRESS_UPDATE) {
            self.client.progress().advance(ROWS_PER_PROGRESS_UPDATE);
            self.client.progress().check_cancelled()?;
        }
        self.batcher.end_row().await
    }
}
