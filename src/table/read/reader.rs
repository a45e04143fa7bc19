//! The public read operations, and the retry loop that makes each consistent.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::export::{RowSelection, export_content, export_counts, export_rows};
use super::get::{FetchedWords, WordLookup};
use super::results::{BatchCounts, WordEntry};
use super::snapshot::{BatchFilter, BatchIndex, Snapshot};
use super::top_k::find_top_words;
use crate::counts::{Budget, Counts, Provenance, Resources};
use crate::error::{Error, Result, Unfinished};
use crate::key_range::KeyRange;
use crate::progress::Phase;
use crate::scratch::Spool;
use crate::table::client::Client;
use crate::table::dump::{DumpedRow, TableContent};
use crate::table::lease::{LeaseTiming, LivenessMonitor};
use crate::table::manifest::Manifest;
use crate::table::runtime::run_blocking;
use crate::table::spooled::Spooled;

/// A read that a writer invalidates is attempted this often, however long that takes.
const MIN_ATTEMPTS: u32 = 3;

/// For results that are returned in memory, and so need never spill.
const UNLIMITED: Resources = Resources { threads: Some(1), memory: Some(u64::MAX), temp_dir: None };

/// Reads a table. During an add, a removal or a fold, and after one was killed, it returns the
/// counts of a committed state. During other transactions it waits for the writer.
///
/// Every method fails with [`Error::Unfinished`] if that writer has died or the timeout has passed.
#[derive(Clone)]
pub struct Reader {
    client: Client,
    timing: LeaseTiming,
    filter: BatchFilter,
    ngram_size: Option<NonZeroUsize>,
    reads_word_lists: bool,
}

/// What `read_consistently` needs to know of a read.
#[derive(Clone, Copy)]
struct ReadHints<'a> {
    /// A word near which the table is likely to have counts.
    likely_word: &'a str,
    needs_batch_counts: bool,
}

impl Reader {
    pub(in crate::table) fn new(client: &Client, timing: LeaseTiming) -> Self {
        Self {
            client: client.clone(),
            timing,
            filter: BatchFilter::default(),
            ngram_size: None,
            reads_word_lists: true,
        }
    }

    /// Reads the sum of the batches that these names or globs match, in place of the totals.
    #[must_use]
    pub fn of_batches(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filter.patterns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Leaves out the folded batches that a glob matches, which are otherwise an error.
    #[must_use]
    pub fn skip_folded(mut self, skips_folded: bool) -> Self {
        self.filter.skips_folded = skips_folded;
        self
    }

    /// Restricts [`top`](Self::top), [`read`](Self::read) and [`read_by_batch`](Self::read_by_batch)
    /// to the keys of `size` words. `None` selects every size.
    #[must_use]
    pub fn of_ngrams(mut self, size: Option<NonZeroUsize>) -> Self {
        self.ngram_size = size;
        self
    }

    /// Whether the provenance of a read has the table's word lists, as it does by default. A
    /// vocabulary can be much larger than the counts that are read.
    #[must_use]
    pub fn with_word_lists(mut self, reads_word_lists: bool) -> Self {
        self.reads_word_lists = reads_word_lists;
        self
    }

    /// Each word's count. A word that the table lacks as it is typed is looked up as the table's
    /// word options would have counted it.
    pub async fn get(&self, words: &[impl AsRef<str> + Sync]) -> Result<Vec<WordEntry>> {
        let words: Vec<_> = words.iter().map(|word| Ok(word.as_ref().into())).collect();
        self.get_each(words.into_iter(), &UNLIMITED).await?.collect()
    }

    /// As [`get`](Self::get), with each word's count in each batch.
    pub async fn get_by_batch(&self, words: &[impl AsRef<str> + Sync]) -> Result<Vec<BatchCounts>> {
        let words: Vec<_> = words.iter().map(|word| Ok(word.as_ref().into())).collect();
        self.get_each_by_batch(words.into_iter(), &UNLIMITED).await?.collect()
    }

    /// As [`get`](Self::get) for any number of words, which may block as they are read. They and
    /// their results are held within `resources`.
    pub async fn get_each(
        &self,
        words: impl Iterator<Item = Result<String>> + Send + 'static,
        resources: &Resources,
    ) -> Result<impl Iterator<Item = Result<WordEntry>> + 'static> {
        let push_results =
            |fetched: &FetchedWords, _: &BatchIndex, results: &mut Spooled<WordEntry>| {
                fetched.get_entries().try_for_each(|entry| results.push(&entry?))
            };
        self.look_up_words(words, false, resources, push_results).await
    }

    /// As [`get_each`](Self::get_each), with each word's count in each batch.
    pub async fn get_each_by_batch(
        &self,
        words: impl Iterator<Item = Result<String>> + Send + 'static,
        resources: &Resources,
    ) -> Result<impl Iterator<Item = Result<BatchCounts>> + 'static> {
        let push_results =
            |fetched: &FetchedWords, batches: &BatchIndex, results: &mut Spooled<BatchCounts>| {
                fetched.get_batch_counts(batches).try_for_each(|counts| results.push(&counts?))
            };
        self.look_up_words(words, true, resources, push_results).await
    }

    /// The `n` most frequent words that start with `prefix`, with ties in byte order. The prefix
    /// also matches as the table's word options would have counted it.
    pub async fn top(&self, n: usize, prefix: &str) -> Result<Vec<WordEntry>> {
        let find = |selection, ranges| find_top_words(selection, ranges, n);
        self.read_ranges(prefix, false, &Resources::default(), find).await
    }

    /// The counts of all words that start with `prefix`, held within `resources`.
    pub async fn read(&self, prefix: &str, resources: &Resources) -> Result<Counts> {
        let export =
            |selection, ranges| export_counts(selection, ranges, self.reads_word_lists, resources);
        self.read_ranges(prefix, false, resources, export).await
    }

    /// As [`read`](Self::read), in the order of the row keys, with each word's nonzero batch counts.
    /// Also returns how they were counted.
    pub async fn read_by_batch(
        &self,
        prefix: &str,
        resources: &Resources,
    ) -> Result<(Provenance, impl Iterator<Item = Result<BatchCounts>> + 'static)> {
        let spool = &make_spool(resources)?;
        let export = |selection: RowSelection, ranges| async move {
            let snapshot = selection.snapshot.clone();
            let batches = snapshot.list_batches().await?;
            let names: HashMap<_, _> =
                batches.values().map(|it| (it.number, it.name.clone())).collect();
            let (rows, _) = export_rows(selection, ranges, batches, spool).await?;
            Ok((rows, names, snapshot.read_provenance(self.reads_word_lists).await?))
        };
        let (rows, names, provenance) = self.read_ranges(prefix, true, resources, export).await?;
        let has_documents = provenance.documents.is_some();
        let words = rows.into_values().map(move |row| {
            let DumpedRow { word, total, batch_counts } = row?;
            let counts =
                batch_counts.into_iter().map(|(number, count)| (names[&number].clone(), count));
            Ok(BatchCounts::new(WordEntry { word, count: Some(total), has_documents }, counts))
        });
        Ok((provenance, words))
    }

    pub(in crate::table) async fn read_content(
        &self,
        resources: &Resources,
    ) -> Result<TableContent> {
        let spool = &make_spool(resources)?;
        let export = |selection, ranges| export_content(selection, ranges, spool);
        self.read_ranges("", true, resources, export).await
    }

    /// The words are spooled, so that a retry can read them again.
    async fn look_up_words<T: Serialize + DeserializeOwned + 'static>(
        &self,
        words: impl Iterator<Item = Result<String>> + Send + 'static,
        needs_batch_counts: bool,
        resources: &Resources,
        push_results: fn(&FetchedWords, &BatchIndex, &mut Spooled<T>) -> Result<()>,
    ) -> Result<impl Iterator<Item = Result<T>> + 'static> {
        let spool = &make_spool(resources)?;
        let mut spooled = Spooled::<String>::new(spool);
        let (words, first_word) = &run_blocking(move || {
            let mut first_word = None;
            for word in words {
                let word = word?;
                spooled.push(&word)?;
                first_word.get_or_insert(word);
            }
            Ok((spooled, first_word.unwrap_or_default()))
        })
        .await?;
        let look_up = |snapshot: Arc<Snapshot>| async move {
            let lookup = WordLookup::new(&snapshot)?;
            let batches =
                if needs_batch_counts { snapshot.list_batches().await? } else { BatchIndex::new() };
            let mut results = Spooled::new(spool);
            for index in 0..words.get_chunk_count() {
                let fetched = lookup.fetch_words(words.read_values(index)?).await?;
                push_results(&fetched, &batches, &mut results)?;
            }
            Ok(results)
        };
        let hints = ReadHints { likely_word: first_word, needs_batch_counts };
        Ok(self.read_consistently(hints, look_up).await?.into_values())
    }

    async fn read_ranges<T, F: Future<Output = Result<T>>>(
        &self,
        prefix: &str,
        needs_batch_counts: bool,
        resources: &Resources,
        read: impl Fn(RowSelection, Vec<KeyRange>) -> F,
    ) -> Result<T> {
        self.client.require_table().await?;
        // Sampling costs the emulator a pass over the table, which key lists make unnecessary.
        let mut samples = None;
        if self.filter.patterns.is_empty() {
            samples = Some(self.client.sample_keys().await?);
        }
        let samples = samples.as_deref();
        let middle_key = samples.and_then(|keys| keys.get(keys.len() / 2));
        let likely_word = middle_key.and_then(|key| str::from_utf8(key).ok()).unwrap_or(prefix);
        let read = &read;
        let read_snapshot = |snapshot| async move {
            let (selection, ranges) =
                RowSelection::new(snapshot, prefix, self.ngram_size, samples, resources).await?;
            read(selection, ranges).await
        };
        self.read_consistently(ReadHints { likely_word, needs_batch_counts }, read_snapshot).await
    }

    /// Repeats `read` until no transaction has come between its snapshot and its rows.
    async fn read_consistently<T, F: Future<Output = Result<T>>>(
        &self,
        hints: ReadHints<'_>,
        read: impl Fn(Arc<Snapshot>) -> F,
    ) -> Result<T> {
        let client = &self.client;
        client.require_table().await?;
        let deadline = Instant::now() + client.retry.total_timeout;
        let has_counts =
            async || Ok::<_, Error>(!client.sample_counts(hints.likely_word).await?.is_empty());
        let mut attempt_count = 0;
        while attempt_count < MIN_ATTEMPTS || Instant::now() < deadline {
            let mut manifest = self.wait_until_readable(deadline).await?;
            // A first load leaves no manifest. A count that was seen before the manifest is read
            // shows that this load has begun, so either the manifest shows it or it has committed.
            let mut was_empty = false;
            if manifest.last_transaction() == 0 && !manifest.has_batches() {
                was_empty = !has_counts().await?;
                manifest = self.wait_until_readable(deadline).await?;
            }

            let mut snapshot =
                Snapshot::new(client, manifest, hints.needs_batch_counts || attempt_count > 0);
            let selected = snapshot.select_batches(&self.filter).await;
            let snapshot = Arc::new(snapshot);
            let result = match selected {
                Ok(()) => read(snapshot.clone()).await,
                Err(error) => Err(error),
            };
            client.progress().begin_phase(Phase::Idle, None);
            if !matches!(result, Ok(_) | Err(Error::Refused(_) | Error::Unfinished(_))) {
                return result;
            }
            let was_filled = was_empty && has_counts().await?;
            if !was_filled && snapshot.is_still_valid(&client.read_manifest().await?) {
                return result;
            }
            attempt_count += 1;
            tracing::info!(
                attempt_count,
                "a writer changed the table during the read; reading again"
            );
        }
        Err(Unfinished::ConcurrentWrites.into())
    }

    /// Returns the manifest once no unfinished transaction blocks readers.
    async fn wait_until_readable(&self, deadline: Instant) -> Result<Manifest> {
        let mut monitor = LivenessMonitor::new();
        loop {
            let manifest = self.client.read_manifest().await?;
            let Some(blocking) =
                manifest.unfinished().iter().find(|it| it.operation.blocks_readers())
            else {
                return Ok(manifest);
            };
            let writer = monitor.get_live_holder(&manifest).map(|holder| holder.process.clone());
            match writer {
                Some(writer) if Instant::now() < deadline => {
                    self.client.progress().begin_phase(Phase::Waiting(writer), None);
                    sleep(self.timing.poll_interval()).await;
                }
                _ => {
                    let operation = blocking.operation.clone();
                    return Err(Unfinished::Transaction { operation, writer }.into());
                }
            }
        }
    }
}

fn make_spool(resources: &Resources) -> Result<Arc<Spool>> {
    Ok(Arc::new(Spool::new(&Budget::new(resources)?.scratch)))
}
