//! `Table`, the public entry point.

use std::fmt;
use std::io::{Read, Write};
use std::path::PathBuf;

use super::client::Client;
use super::dump::VerifiedDump;
use super::lease::LeaseTiming;
use super::manifest::Batch;
use super::metadata::catalog::Catalog;
use super::metadata::word_lists::read_word_lists;
use super::options::TableOptions;
use super::read::{Reader, TableInfo};
use super::runtime::run_blocking;
use super::write::{
    Maintenance, MaintenanceOptions, MaintenanceReport, NewFiles, RestoreOptions, WriteOptions,
    WriteReport, Writer,
};
use crate::counter::Counter;
use crate::counts::{Counts, Resources, Totals};
use crate::error::{Mismatch, Refusal, Result};
use crate::input::Inputs;
use crate::net::retry::RetryPolicy;
use crate::operation::BatchSelection;
use crate::progress::Progress;
use crate::words::{Tokenizer, WordLists};

/// A table of counts. Its methods need a Tokio runtime. It displays as its full address.
#[derive(Clone)]
pub struct Table {
    pub(super) client: Client,
    /// With every default filled in.
    pub(crate) options: TableOptions,
}

impl Table {
    /// Resolves the table's address. The server is first contacted by the other methods.
    ///
    /// # Errors
    /// [`Error::Setting`](crate::Error::Setting) if a name is missing or invalid, and
    /// [`Error::Server`](crate::Error::Server) if the credentials file is invalid.
    pub async fn new(options: TableOptions) -> Result<Self> {
        Self::with(options, &Progress::default()).await
    }

    /// As [`new`](Self::new), reporting to `progress`.
    pub async fn with(mut options: TableOptions, progress: &Progress) -> Result<Self> {
        options.validate()?;
        let retry = RetryPolicy::new(options.timeout, progress);
        let store = options.open_store(&retry).await?;
        Ok(Self { client: Client::new(store, retry), options })
    }

    /// Finds in seconds what would stop [`write`](Self::write) after the counting: a wrong
    /// address, credentials or permissions, and options that the table's state rules out.
    pub async fn check(&self, counter: &Counter, options: &WriteOptions) -> Result<()> {
        self.writer().check_preconditions(&counter.provenance(), options).await
    }

    /// Counts `inputs` while it runs [`check`](Self::check), whose error cancels the counter's
    /// [`Progress`]. A pipe cannot be read again, so it is read only once the check has passed.
    pub async fn check_and_count(
        &self,
        counter: &Counter,
        inputs: Inputs,
        options: &WriteOptions,
    ) -> Result<Counts> {
        let has_pipe = inputs.sources.iter().any(|source| source.size.is_none());
        let check =
            async { self.check(counter, options).await.inspect_err(|_| counter.progress.cancel()) };
        let counter = counter.clone();
        let count = run_blocking(move || counter.count(&inputs));
        if has_pipe {
            check.await?;
            return count.await;
        }
        let (checked, counts) = tokio::join!(check, count);
        checked.and(counts)
    }

    /// Stores `counts`, creating the table if it is missing. `Ok` means that every count is stored.
    ///
    /// [Grouped](Counts::is_grouped) counts need [`Mode::Add`](crate::Mode::Add). Each group is then
    /// added as a batch, whose name is the mode's followed by the group's value.
    ///
    /// # Errors
    /// After [`Error::Incomplete`](crate::Error::Incomplete), the same call completes the
    /// transaction. Any other error comes before the first count is changed. The same holds for
    /// `remove`, `fold` and `restore`.
    pub async fn write(&self, counts: &Counts, options: &WriteOptions) -> Result<WriteReport> {
        self.writer().write_counts(counts, options).await
    }

    /// Narrows `inputs`, from [`Counter::list_metadata`], to the files that the table has not
    /// ingested. Count them, and add the counts with [`WriteOptions::new_files`]. It first removes
    /// any batch of new files that an earlier attempt left unfinished.
    ///
    /// # Errors
    /// [`Refusal::FileChanged`] if an ingested file has another size or version.
    pub async fn select_new_files(
        &self,
        inputs: Inputs,
        options: &MaintenanceOptions,
    ) -> Result<(Inputs, NewFiles)> {
        self.writer().select_new_files(inputs, options).await
    }

    /// Subtracts batches from the totals, even unfinished ones, and frees their names.
    pub async fn remove(
        &self,
        batches: &BatchSelection,
        options: &MaintenanceOptions,
    ) -> Result<MaintenanceReport> {
        self.writer().run_maintenance(Maintenance::Remove(batches), options).await
    }

    /// Drops the counts of batches, and keeps the totals and the names.
    pub async fn fold(
        &self,
        batches: &BatchSelection,
        options: &MaintenanceOptions,
    ) -> Result<MaintenanceReport> {
        self.writer().run_maintenance(Maintenance::Fold(batches), options).await
    }

    /// Deletes the cells that [`Unfinished::StaleCell`](crate::Unfinished::StaleCell) reports.
    pub async fn repair(&self, options: &MaintenanceOptions) -> Result<MaintenanceReport> {
        self.writer().run_maintenance(Maintenance::Repair, options).await
    }

    /// Writes one committed state of the table to `output`, with its batches, word options and
    /// ingested files. Nothing is written until all of it has been read.
    pub async fn dump(
        &self,
        output: impl Write + Send + 'static,
        resources: &Resources,
    ) -> Result<Totals> {
        let content = self.reader().read_content(resources).await?;
        let totals = content.totals;
        run_blocking(move || content.write_dump(output)).await?;
        Ok(totals)
    }

    /// Makes the table what it was when [`dump`](Self::dump) wrote `input`, which is verified whole
    /// before the first write. `name` stands for it in errors.
    pub async fn restore(
        &self,
        input: impl Read + Send + 'static,
        name: impl Into<PathBuf>,
        options: &RestoreOptions,
    ) -> Result<WriteReport> {
        let (path, resources) = (name.into(), options.resources.clone());
        let dump = run_blocking(move || VerifiedDump::read(input, &path, &resources)).await?;
        self.writer().restore_dump(&dump, options).await
    }

    /// Reads the most frequent words, the sums of selected batches, or the counts of each batch.
    pub fn reader(&self) -> Reader {
        Reader::new(&self.client, self.lease_timing())
    }

    /// The count of each word, or `None` where the table has none. See [`Reader::get`].
    pub async fn get(&self, words: &[impl AsRef<str> + Sync]) -> Result<Vec<Option<u64>>> {
        let entries = self.reader().get(words).await?;
        Ok(entries.iter().map(|entry| entry.count.map(|count| count.occurrences)).collect())
    }

    /// The counts of all words that start with `prefix`. See [`Reader::read`].
    pub async fn read(&self, prefix: &str, resources: &Resources) -> Result<Counts> {
        self.reader().read(prefix, resources).await
    }

    /// The table's cell width, word options, batches and unfinished transactions.
    pub async fn info(&self) -> Result<TableInfo> {
        TableInfo::read(&self.client).await
    }

    /// The folded batches, the earliest first.
    pub async fn list_folded(&self) -> Result<Vec<Batch>> {
        self.client.require_table().await?;
        let manifest = self.client.read_manifest().await?;
        Catalog { client: &self.client, manifest: &manifest }.list_batches("", true).await
    }

    /// Splits text as the table's counts were split. A list that is given in `lists` is checked
    /// against the table's digest, and is needed only if the table does not store it.
    pub async fn tokenizer(&self, mut lists: WordLists) -> Result<Tokenizer> {
        self.client.require_table().await?;
        let manifest = self.client.read_manifest().await?;
        let stored = read_word_lists(&self.client, &manifest).await?.unwrap_or_default();
        if lists.skip.is_empty() {
            lists.skip = stored.skip;
        }
        if lists.stop_words.is_empty() {
            lists.stop_words = stored.stop_words;
        }
        if lists.vocabulary.is_empty() {
            lists.vocabulary = stored.vocabulary;
        }
        let word_options = manifest.get_provenance().word_options;
        let lacks = |flag, list: &[String]| word_options.contains(flag) && list.is_empty();
        if lacks("--skip ", &lists.skip)
            || lacks("--stop-words ", &lists.stop_words)
            || lacks("--vocabulary ", &lists.vocabulary)
        {
            return Err(Refusal::WordListsUnknown { word_options }.into());
        }
        let tokenizer = Tokenizer::from_description(&word_options, Some(&lists))?;
        if tokenizer.description() != word_options {
            let input = tokenizer.description().into();
            return Err(
                Refusal::Mismatch(Mismatch::WordOptions { table: word_options, input }).into()
            );
        }
        Ok(tokenizer)
    }

    /// The `cbt` command that shows this table's rows, unless it is on HBase.
    #[doc(hidden)]
    pub fn cbt_command(&self) -> Option<String> {
        self.client.store.get_read_command()
    }

    pub(crate) fn writer(&self) -> Writer {
        Writer {
            client: self.client.clone(),
            timing: self.lease_timing(),
            max_rows_per_second: self.options.max_rows_per_second,
        }
    }

    pub(super) fn lease_timing(&self) -> LeaseTiming {
        LeaseTiming { duration: self.options.lease }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.client.store.fmt(formatter)
    }
}
