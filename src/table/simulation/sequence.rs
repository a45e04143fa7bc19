//! One sequence: random commands under random faults, with reads during and after each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;

use super::commands::{
    MAINTENANCE, RESOURCES, collect_words, dump_table, execute_command, export_words, get_words,
    make_file_version, open_table,
};
use super::faulty_store::{FaultPlan, FaultyStore, MAX_DELAY, ProcessState};
use super::oracle::{Backup, Command, Oracle, WordMap};
use crate::counts::Count;
use crate::error::{Error, Refusal, Result, Unfinished};
use crate::operation::{BatchSelection, Mode, Operation};
use crate::store::memory::MemoryStore;
use crate::store::{CellMutation, Schema, Store};
use crate::table::lease::Lease;
use crate::table::manifest::Manifest;
use crate::table::metadata::blob::make_chunk_keys;
use crate::table::metadata::files::find_file_records;
use crate::table::schema::{BLOB_COLUMN, OCCURRENCES, decode_number, get_word};
use crate::table::{CountType, Table};

const COMMAND_COUNT: usize = 7;
const BATCH_NAMES: [&str; 4] = ["w", "x", "y", "z"];

pub struct Sequence {
    seed: u64,
    random: Rng,
    memory: MemoryStore,
    vocabulary: Vec<String>,
    has_documents: bool,
    delays_requests: bool,
    oracle: Oracle,
    /// The commands that have begun and are not superseded.
    unfinished: Vec<Command>,
    /// The files that have arrived so far, by path.
    files: BTreeMap<String, WordMap>,
    backup: Option<Arc<Backup>>,
    history: Vec<String>,
    events: Vec<&'static str>,
}

impl Sequence {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut vocabulary: Vec<String> = ["a", "b", "c", "d", "e"].map(String::from).into();
        if random.u8(..8) == 0 {
            vocabulary.push("long".repeat(1025));
        }
        Self {
            seed,
            memory: MemoryStore::new(random.u8(..3) == 0),
            vocabulary,
            has_documents: random.u8(..3) == 0,
            delays_requests: random.u8(..4) > 0,
            random,
            oracle: Oracle::default(),
            unfinished: Vec::new(),
            files: BTreeMap::new(),
            backup: None,
            history: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Returns the kinds of event that occurred.
    pub async fn run(mut self) -> Vec<&'static str> {
        self.memory.create(Schema::NoTable, &[]).await.unwrap();
        for _ in 0..COMMAND_COUNT {
            let command = self.generate_command();
            let faults = self.generate_faults();
            self.attempt_command(&command, faults).await;
            // After a day, in-doubt transactions expire.
            let seconds = if self.random.u8(..10) == 0 { 25 * 3600 } else { self.random.u64(..20) };
            sleep(Duration::from_secs(seconds)).await;
            self.check_reads().await;
            match self.random.u8(..20) {
                0 => self.delete_key_list().await,
                1..5 => self.take_backup().await,
                _ => {}
            }
        }
        self.complete_unfinished().await;
        sleep(MAX_DELAY * 2).await;
        self.check_reads().await;
        if self.delays_requests {
            self.open_healthy_table().repair(MAINTENANCE).await.unwrap();
        }
        self.check_cells().await;
        self.check_metadata().await;
        self.events
    }

    fn generate_command(&mut self) -> Command {
        let retry = self.random.choice(&self.unfinished).filter(|_| self.random.u8(..3) == 0);
        match retry.cloned().unwrap_or_else(|| self.generate_new_command()) {
            Command::AddNewFiles { .. } if self.oracle.needs_rollback() => Command::RollBack,
            command => command,
        }
    }

    fn generate_new_command(&mut self) -> Command {
        let name = BATCH_NAMES[self.random.usize(..BATCH_NAMES.len())].to_owned();
        let known_name =
            self.random.choice(&self.oracle.batches).map_or(name.clone(), |it| it.name.clone());
        let selection = match self.random.u8(..7) {
            0 => BatchSelection::KeepLast(self.random.usize(..3)),
            1 => BatchSelection::Named(vec!["*".into()]),
            2 => BatchSelection::Before(name.clone()),
            _ => BatchSelection::Named(vec![known_name.clone()]),
        };
        let mut words = self.generate_words();
        let has_batches = !self.oracle.batches.is_empty();
        let mode = match (self.random.u8(..15), has_batches) {
            (0, _) | (1, false) => Mode::Replace,
            (2..4, false) => {
                // Mostly a superset of the table, which the default mode must accept.
                words.extend(
                    self.oracle.compute_totals().into_iter().filter(|_| self.random.u8(..9) > 0),
                );
                Mode::Exact
            }
            (4..7, false) => Mode::Update,
            (1..4, true) => return Command::Remove(selection),
            (4, true) => return Command::Fold(selection),
            (5..7, true) => Mode::Amend(known_name),
            (7..9, _) => {
                self.files.insert(format!("file-{}", self.files.len()), words);
                return Command::AddNewFiles { name, files: self.files.clone() };
            }
            (9, _) if let Some(backup) = &self.backup => return Command::Restore(backup.clone()),
            _ => Mode::Add(name),
        };
        let count_type = [CountType::Int32, CountType::Int64].get(self.random.usize(..24)).copied();
        Command::Write { mode, words, count_type }
    }

    fn generate_words(&mut self) -> WordMap {
        let word_count = self.random.usize(1..5);
        let words = self.random.choose_multiple(&self.vocabulary, word_count);
        let mut generate_count = || {
            let occurrences = self.random.u64(1..4);
            let documents = if self.has_documents { self.random.u64(1..=occurrences) } else { 0 };
            Count { occurrences, documents }
        };
        words.into_iter().map(|word| (word.clone(), generate_count())).collect()
    }

    fn generate_faults(&mut self) -> FaultPlan {
        let error_percent = [0, 30][self.random.usize(..2)];
        let plan = FaultPlan {
            error_percent,
            delays_requests: self.delays_requests,
            ..FaultPlan::default()
        };
        match self.random.u8(..5) {
            0 | 1 => plan,
            2 | 3 => FaultPlan { kill_at: Some(self.random.u32(2..10)), ..plan },
            _ => FaultPlan { pause_at: Some(self.random.u32(1..7)), ..plan },
        }
    }

    /// Executes `command` concurrently with a reader, until it ends or is paused. Returns its error.
    async fn attempt_command(&mut self, command: &Command, faults: FaultPlan) -> Option<Error> {
        self.history.push(format!("{command:?} under {faults:?}").replace("longlong", ""));
        let before = self.take_over_lease().await;
        let store = FaultyStore::new(&self.memory, faults, self.random.fork());
        let mut state = store.process_state.subscribe();
        let work = execute_command(open_table(store.clone()), command.clone());
        let process = tokio::spawn(async move { store.run_process(work).await });
        let reader = self.spawn_reader();

        let mut error = None;
        let ending = tokio::select! {
            biased;
            Ok(_) = state.wait_for(|state| matches!(state, ProcessState::PausedUntil(_))) => "paused",
            joined = process => match joined.unwrap() {
                None => "killed",
                Some(Ok(())) => "committed",
                Some(Err(cause)) => match error.insert(cause) {
                    Error::Refused(_) | Error::Unfinished(_) => "refused",
                    _ => "failed",
                },
            },
        };
        self.events.push(ending);
        let read = reader.await.unwrap();
        let after = self.take_over_lease().await;
        self.history.push(format!(
            "  {ending} {error:?}; {:?} {:?}",
            after.unfinished(),
            after.in_doubt()
        ));

        let has_begun = after.last_transaction() != before.last_transaction()
            && (after.last_transaction() != 0
                || ending != "refused" && self.has_result_of(command));
        // Stale counts make an empty table pass for one with other options, until its repair.
        let is_stale_mismatch = matches!(error, Some(Error::Refused(Refusal::Mismatch(_))))
            && self.has_stale_count(&after);
        match self.oracle.predict_acceptance(command) {
            Some(true) if is_stale_mismatch => {}
            Some(true) => self.require(ending != "refused", "a valid command was refused"),
            Some(false) => {
                self.require(ending != "committed" && !has_begun, "an invalid command began")
            }
            None => {}
        }
        self.require(ending != "failed" || faults.can_fail(), "a command failed without a fault");
        let states = self.update_oracle(command, ending, has_begun, &after);
        if let Some(words) = self.unwrap_read(read, true) {
            self.events.push("concurrent read");
            self.require(
                states.contains(&words),
                &format!("a reader saw {words:?}, not one of {states:?}"),
            );
        }
        error
    }

    /// Returns the totals that a concurrent reader may have seen.
    fn update_oracle(
        &mut self,
        command: &Command,
        ending: &str,
        has_begun: bool,
        after: &Manifest,
    ) -> Vec<WordMap> {
        let unfinished = || after.unfinished().iter().map(|it| &it.operation);
        let is_unfinished =
            has_begun && unfinished().next_back().is_some_and(|it| is_operation_of(it, command));
        let begun = self.oracle.apply_command(command, false);
        let committed = self.oracle.apply_command(command, true);
        let mut states = vec![self.oracle.compute_totals()];
        // A first load leaves no manifest, so only the cells show whether it committed.
        let is_untraced_commit = after.last_transaction() == 0
            && self.oracle.compute_totals().is_empty()
            && !self.read_stored_counts().is_empty();
        if ending == "committed" || has_begun && !is_unfinished || is_untraced_commit {
            self.require(!is_unfinished, "a command that succeeded is unfinished");
            states.push(committed.compute_totals());
            self.oracle = committed;
            self.events.extend(match command {
                Command::Restore(_) => Some("restore"),
                Command::AddNewFiles { .. } => Some("new files"),
                Command::RollBack => Some("rollback"),
                _ => None,
            });
        } else if is_unfinished {
            self.events.push("unfinished");
            self.oracle = begun.clone();
            self.unfinished.push(command.clone());
        }
        if has_begun && !begun.blocks_readers() {
            states.push(begun.compute_totals());
        }
        self.unfinished.retain(|command| unfinished().any(|it| is_operation_of(it, command)));
        states
    }

    /// Waits out a dead or paused writer, after which the manifest no longer changes.
    async fn take_over_lease(&self) -> Manifest {
        let table = self.open_healthy_table();
        if table.client.read_manifest().await.unwrap().holder().is_some() {
            let (lease, grant) =
                Lease::acquire(&table.client, table.lease_timing(), false).await.unwrap();
            lease.release(&grant.manifest).await.unwrap();
        }
        table.client.read_manifest().await.unwrap()
    }

    /// Repeating the last command of each unfinished transaction must complete it. The exception
    /// is a load in the default mode that meets a delayed count of a transaction that it superseded.
    async fn complete_unfinished(&mut self) {
        for _ in 0..2 * COMMAND_COUNT {
            let manifest = self.take_over_lease().await;
            let Some(transaction) = self.random.choice(manifest.unfinished()) else { return };
            let last =
                self.unfinished.iter().rfind(|it| is_operation_of(&transaction.operation, it));
            let command = match (&transaction.operation, last.unwrap()) {
                // A glob may match other batches by now.
                (Operation::Remove(names), _) => {
                    Command::Remove(BatchSelection::Named(names[..1].into()))
                }
                (Operation::Fold(names), _) => {
                    Command::Fold(BatchSelection::Named(names[..1].into()))
                }
                (_, Command::AddNewFiles { .. }) => Command::RollBack,
                (_, command) => command.clone(),
            };
            match (self.attempt_command(&command, FaultPlan::default()).await, command) {
                (None, _) => {}
                (
                    Some(Error::Refused(Refusal::WouldLower { .. })),
                    Command::Write { words, count_type, .. },
                ) if self.has_count_before_unfinished(&manifest) => {
                    let replace = Command::Write { mode: Mode::Replace, words, count_type };
                    self.attempt_command(&replace, FaultPlan::default()).await;
                }
                _ => self.require(false, "a retry was refused"),
            }
        }
        self.require(false, "the unfinished transactions never end");
    }

    /// Whether requests are delayed, and a count has the timestamp of an in-doubt transaction that
    /// is neither fenced nor the latest.
    fn has_count_before_unfinished(&self, manifest: &Manifest) -> bool {
        let is_earlier = |timestamp| {
            timestamp < manifest.last_transaction()
                && manifest.in_doubt().iter().any(|it| it.timestamp == timestamp && !it.is_fenced)
        };
        let rows = self.memory.rows();
        let mut totals = rows.iter().filter_map(|row| row.cell(OCCURRENCES.total));
        self.delays_requests && totals.any(|cell| is_earlier(cell.timestamp))
    }

    /// A manifest is deleted when a first load commits, and also when its in-doubt list expires.
    /// Only the cells tell these apart.
    fn has_result_of(&self, command: &Command) -> bool {
        let expected = self.oracle.apply_command(command, true).compute_totals();
        self.read_stored_counts()
            == expected.into_iter().map(|(word, it)| (word, it.occurrences)).collect()
    }

    fn has_stale_count(&self, manifest: &Manifest) -> bool {
        let fenced = manifest.get_fenced_timestamps();
        let rows = self.memory.rows();
        let mut totals = rows.iter().filter_map(|row| row.cell(OCCURRENCES.total));
        totals.any(|cell| fenced.contains(&cell.timestamp))
    }

    fn spawn_reader(&mut self) -> tokio::task::JoinHandle<Result<WordMap>> {
        let table =
            open_table(FaultyStore::new(&self.memory, FaultPlan::default(), self.random.fork()));
        let delay = Duration::from_millis(self.random.u64(..150));
        let (vocabulary, exports) = (self.vocabulary.clone(), self.random.u8(..4) == 0);
        tokio::spawn(async move {
            sleep(delay).await;
            if exports { export_words(&table).await } else { get_words(&table, &vocabulary).await }
        })
    }

    /// Without its list, a batch must be found by a scan.
    async fn delete_key_list(&mut self) {
        let manifest = self.take_over_lease().await;
        let rows = self.memory.rows();
        let chunks: Vec<_> =
            rows.iter().filter_map(|row| Some((&row.key, row.cell(BLOB_COLUMN)?))).collect();
        if let Some((key, cell)) = self.random.choice(chunks)
            && manifest.pending_file_lists().is_empty()
        {
            self.history.push("a key list is deleted".into());
            let replaces = Some(cell.timestamp);
            self.memory.apply(
                &CellMutation { key, column: BLOB_COLUMN, value: None, replaces },
                cell.timestamp,
            );
        }
    }

    async fn take_backup(&mut self) {
        let dumped = dump_table(&self.open_healthy_table()).await;
        if let Some(bytes) = self.unwrap_read(dumped, self.oracle.blocks_readers()) {
            self.backup =
                Some(Arc::new(Backup { bytes, state: self.oracle.get_committed_state() }));
        }
    }

    /// Returns false if the table cannot be read, for a valid reason.
    async fn check_reads(&mut self) -> bool {
        let table = self.open_healthy_table();
        let read = match self.random.u8(..8) {
            0 => export_words(&table).await,
            1 => table.reader().top(99, "").await.map(collect_words),
            _ => get_words(&table, &self.vocabulary).await,
        };
        let Some(words) = self.unwrap_read(read, self.oracle.blocks_readers()) else {
            return false;
        };
        let expected = self.oracle.compute_totals();
        self.require(!self.oracle.blocks_readers(), "a read ignored an unfinished transaction");
        self.require(words == expected, &format!("read {words:?}, not {expected:?}"));
        if let Some(totals) = table.client.read_manifest().await.unwrap().totals() {
            let word_count = expected.values().map(|count| count.occurrences).sum::<u64>();
            self.require(
                totals.words == word_count,
                &format!("{totals:?} is not {word_count} words"),
            );
        }
        true
    }

    fn unwrap_read<T>(&mut self, read: Result<T>, may_be_blocked: bool) -> Option<T> {
        match read {
            Ok(value) => return Some(value),
            Err(Error::Unfinished(Unfinished::Transaction { .. })) if may_be_blocked => {}
            Err(Error::Unfinished(Unfinished::StaleCell { .. })) if self.delays_requests => {
                self.events.push("stale cell");
            }
            Err(error) => self.require(false, &format!("a read failed: {error}")),
        }
        None
    }

    /// Checks what other programs see.
    async fn check_cells(&mut self) {
        let is_readable = self.check_reads().await;
        self.require(is_readable, "reads still fail");
        let stored = self.read_stored_counts();
        let expected =
            self.oracle.compute_totals().into_iter().map(|(word, it)| (word, it.occurrences));
        self.require(stored == expected.collect(), &format!("the cells are {stored:?}"));
        let rows = self.memory.rows();
        let widths: BTreeSet<_> = rows
            .iter()
            .filter_map(|row| row.cell(OCCURRENCES.total))
            .map(|it| it.value.len())
            .collect();
        self.require(widths.len() <= 1, "the widths are mixed");
    }

    /// Checks what later transactions rely on.
    async fn check_metadata(&self) {
        let table = self.open_healthy_table();
        let info = table.info().await.unwrap();
        let names = info.batches.iter().map(|batch| &batch.name);
        let is_listed = names.eq(self.oracle.batches.iter().map(|batch| &batch.name));
        self.require(
            is_listed && info.folded_batches == self.oracle.folded.len() as u64,
            &format!("{info:?}"),
        );
        for batch in &self.oracle.batches {
            let counts =
                table.reader().of_batches([&batch.name]).read("", &RESOURCES).await.unwrap();
            let words: WordMap = counts.iter().collect::<Result<_>>().unwrap();
            self.require(words == batch.words, &format!("batch {} has {words:?}", batch.name));
        }
        for name in self.oracle.folded.keys() {
            let read = table.reader().of_batches([name]).get(&["a"]).await;
            self.require(
                matches!(read, Err(Error::Refused(Refusal::Folded { .. }))),
                "a name is not folded",
            );
        }

        let manifest = table.client.read_manifest().await.unwrap();
        let versions: Vec<_> = self.files.keys().map(|path| make_file_version(path)).collect();
        let records = find_file_records(&table.client, &manifest, &versions).await.unwrap();
        let paths: BTreeSet<_> = records.into_keys().collect();
        self.require(
            paths == self.oracle.ingested_files,
            &format!("the recorded files are {paths:?}"),
        );
        if self.delays_requests {
            let key_lists = info.batches.iter().filter_map(|batch| batch.key_list.as_ref());
            let live: BTreeSet<_> =
                manifest.get_live_blobs().chain(key_lists).flat_map(make_chunk_keys).collect();
            let is_orphan = |row: &crate::store::Row| {
                row.cell(BLOB_COLUMN).is_some() && !live.contains(&row.key)
            };
            self.require(
                !self.memory.rows().iter().any(is_orphan),
                "a repair has left an orphan blob",
            );
        }
    }

    fn read_stored_counts(&self) -> BTreeMap<String, u64> {
        let counts = self.memory.rows().into_iter().filter_map(|row| {
            let count = decode_number(&row.cell(OCCURRENCES.total)?.value)?;
            Some((String::from_utf8_lossy(get_word(&row)).into(), count))
        });
        counts.collect()
    }

    fn open_healthy_table(&self) -> Table {
        open_table(self.memory.clone())
    }

    #[track_caller]
    fn require(&self, condition: bool, message: &str) {
        let message = message.replace("longlong", "");
        assert!(condition, "seed {}: {message}\n{}", self.seed, self.history.join("\n"));
    }
}

fn is_operation_of(operation: &Operation, command: &Command) -> bool {
    match (operation, command) {
        (Operation::Write(stored), Command::Write { mode, .. }) => stored == mode,
        (Operation::Write(Mode::Add(stored)), Command::AddNewFiles { name, .. }) => stored == name,
        (Operation::Remove(_), Command::Remove(_) | Command::RollBack) => true,
        (Operation::Fold(_), Command::Fold(_)) | (Operation::Restore, Command::Restore(_)) => true,
        _ => false,
    }
}
