//! What a table must hold, and which commands it must accept, by plain arithmetic on maps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::counts::Count;
use crate::operation::{BatchSelection, Mode};
use crate::table::CountType;

pub type WordMap = BTreeMap<String, Count>;

#[derive(Clone, Debug)]
pub enum Command {
    Write {
        mode: Mode,
        words: WordMap,
        count_type: Option<CountType>,
    },
    Remove(BatchSelection),
    Fold(BatchSelection),
    /// `files` has the words of each path.
    AddNewFiles {
        name: String,
        files: BTreeMap<String, WordMap>,
    },
    /// What `AddNewFiles` does first, as a command of its own.
    RollBack,
    /// With `--replace`.
    Restore(Arc<Backup>),
}

/// A dump, and the state that it holds.
pub struct Backup {
    pub bytes: Vec<u8>,
    pub state: Oracle,
}

impl std::fmt::Debug for Backup {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.state.fmt(formatter)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Oracle {
    base: WordMap,
    /// In the order of adding.
    pub batches: Vec<OracleBatch>,
    pub folded: BTreeMap<String, WordMap>,
    pub ingested_files: BTreeSet<String>,
    /// The names of an unfinished removal.
    removing: BTreeSet<String>,
    unfinished_write: Option<UnfinishedWrite>,
}

#[derive(Clone, Debug)]
enum UnfinishedWrite {
    Load,
    Update(WordMap),
}

#[derive(Clone, Debug)]
pub struct OracleBatch {
    pub name: String,
    pub words: WordMap,
    state: OracleBatchState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OracleBatchState {
    Adding,
    Ingesting,
    Amending,
    Committed,
}
use OracleBatchState::{Adding, Amending, Committed, Ingesting};

impl Oracle {
    pub fn compute_totals(&self) -> WordMap {
        let committed = self.batches.iter().filter(|batch| batch.state == Committed);
        sum_words([&self.base].into_iter().chain(committed.map(|batch| &batch.words)))
    }

    pub fn blocks_readers(&self) -> bool {
        self.unfinished_write.is_some() || self.batches.iter().any(|it| it.state == Amending)
    }

    pub fn needs_rollback(&self) -> bool {
        !self.removing.is_empty() || self.batches.iter().any(|it| it.state == Ingesting)
    }

    /// The state that a reader sees.
    pub fn get_committed_state(&self) -> Self {
        let mut state = Self { removing: BTreeSet::new(), ..self.clone() };
        state.batches.retain(|batch| batch.state == Committed);
        state
    }

    /// Whether the table must accept `command`. `None` if that depends on which rows an unfinished
    /// transaction has reached.
    pub fn predict_acceptance(&self, command: &Command) -> Option<bool> {
        let has_batches = !self.batches.is_empty() || !self.folded.is_empty();
        Some(match (command, &self.unfinished_write) {
            (Command::Restore(_) | Command::Write { mode: Mode::Replace, .. }, _) => true,
            (Command::Write { mode: Mode::Exact, words, .. }, unfinished) => {
                if unfinished.is_some() || !has_batches && !self.removing.is_empty() {
                    return None;
                }
                let is_kept = |(word, old): (&String, &Count)| {
                    words.get(word).is_some_and(|new| new.occurrences >= old.occurrences)
                };
                !has_batches && self.base.iter().all(is_kept)
            }
            (
                Command::Write { mode: Mode::Update, words, .. },
                Some(UnfinishedWrite::Update(first)),
            ) => words == first,
            (Command::AddNewFiles { files, .. }, _) if self.sum_new_files(files).is_empty() => true,
            (_, Some(_)) => false,
            (Command::Write { mode: Mode::Update, words, .. }, None) => {
                let has_documents = words.values().any(|count| count.documents > 0);
                let covers_table = self.base.keys().all(|word| words.contains_key(word));
                !has_batches && self.removing.is_empty() && (!has_documents || covers_table)
            }
            (Command::Write { mode: Mode::Add(name), words, .. }, None) => match self
                .find_batch(name)
            {
                Some(batch) => matches!(batch.state, Adding | Committed) && batch.words == *words,
                None => {
                    !self.removing.contains(name)
                        && self.folded.get(name).is_none_or(|it| it == words)
                }
            },
            (Command::Write { mode: Mode::Amend(name), .. }, None) => {
                self.find_batch(name).is_some_and(|batch| batch.state != Ingesting)
            }
            (Command::AddNewFiles { name, .. }, None) => {
                self.find_batch(name).is_none() && !self.folded.contains_key(name)
            }
            (Command::Remove(selection), None) => {
                let is_known = !self.select_batches(selection).is_empty()
                    || self.removing.iter().any(|name| is_named(selection, name));
                !self.folded.keys().any(|name| is_named(selection, name))
                    && (is_known || !matches!(selection, BatchSelection::Named(_)))
            }
            (Command::Fold(selection), None) => {
                let selected = self.select_batches(selection);
                let is_known = !selected.is_empty()
                    || self.folded.keys().any(|name| is_named(selection, name));
                selected.iter().all(|batch| batch.state == Committed)
                    && (is_known || !matches!(selection, BatchSelection::Named(_)))
            }
            (Command::RollBack, None) => true,
        })
    }

    /// The state once `command` has begun, or has also committed.
    pub fn apply_command(&self, command: &Command, is_committed: bool) -> Self {
        let mut next = self.clone();
        let get_state = |unfinished| if is_committed { Committed } else { unfinished };
        match command {
            Command::Restore(backup) => next = backup.state.clone(),
            Command::Write { mode: Mode::Replace, words, .. } => {
                next = Self { base: words.clone(), ..Self::default() }
            }
            Command::Write { mode: Mode::Exact, words, .. } => {
                next = Self {
                    base: words.clone(),
                    ingested_files: next.ingested_files,
                    ..Self::default()
                };
            }
            Command::Write { mode: Mode::Update, words, .. } => {
                next.base.extend(words.clone());
                next.unfinished_write =
                    (!is_committed).then(|| UnfinishedWrite::Update(words.clone()));
            }
            Command::Write { mode: Mode::Add(name), .. } if self.folded.contains_key(name) => {}
            Command::Write { mode: Mode::Add(name), words, .. } => {
                next.set_batch(name, words, get_state(Adding))
            }
            Command::Write { mode: Mode::Amend(name), words, .. } => {
                next.set_batch(name, words, get_state(Amending))
            }
            Command::AddNewFiles { name, files } => {
                let words = self.sum_new_files(files);
                if !words.is_empty() {
                    next.set_batch(name, &words, get_state(Ingesting));
                }
                next.ingested_files.extend(files.keys().filter(|_| is_committed).cloned());
            }
            Command::Remove(selection) => {
                next.remove_batches(&self.select_batches(selection), is_committed)
            }
            Command::RollBack => {
                let ingesting: Vec<_> =
                    self.batches.iter().filter(|it| it.state == Ingesting).collect();
                next.remove_batches(&ingesting, is_committed);
            }
            Command::Fold(selection) => {
                for batch in self.select_batches(selection) {
                    next.base = sum_words([&next.base, &batch.words]);
                    next.folded.insert(batch.name.clone(), batch.words.clone());
                    next.batches.retain(|it| it.name != batch.name);
                }
            }
        }
        let is_load = matches!(
            command,
            Command::Restore(_) | Command::Write { mode: Mode::Exact | Mode::Replace, .. }
        );
        if is_load && !is_committed {
            next.unfinished_write = Some(UnfinishedWrite::Load);
            // A restore records its files only when it commits.
            next.ingested_files.retain(|_| !matches!(command, Command::Restore(_)));
        }
        next
    }

    fn find_batch(&self, name: &str) -> Option<&OracleBatch> {
        self.batches.iter().find(|batch| batch.name == name)
    }

    fn set_batch(&mut self, name: &str, words: &WordMap, state: OracleBatchState) {
        let batch = OracleBatch { name: name.into(), words: words.clone(), state };
        match self.batches.iter_mut().find(|it| it.name == name) {
            Some(existing) => *existing = batch,
            None => self.batches.push(batch),
        }
    }

    fn remove_batches(&mut self, batches: &[&OracleBatch], is_committed: bool) {
        self.removing.extend(batches.iter().map(|batch| batch.name.clone()));
        self.batches.retain(|batch| !self.removing.contains(&batch.name));
        self.removing.retain(|_| !is_committed);
    }

    fn select_batches(&self, selection: &BatchSelection) -> Vec<&OracleBatch> {
        let batches = self.batches.iter();
        match selection {
            BatchSelection::Named(_) => {
                batches.filter(|it| is_named(selection, &it.name)).collect()
            }
            BatchSelection::Before(name) => batches.filter(|it| it.name < *name).collect(),
            BatchSelection::KeepLast(keep_count) => {
                let count_committed_from = |index: usize| {
                    self.batches[index..].iter().filter(|it| it.state == Committed).count()
                };
                let first_kept = (0..=self.batches.len())
                    .rfind(|&index| count_committed_from(index) == *keep_count);
                batches.take(first_kept.unwrap_or(0)).collect()
            }
        }
    }

    fn sum_new_files(&self, files: &BTreeMap<String, WordMap>) -> WordMap {
        sum_words(
            files
                .iter()
                .filter(|(path, _)| !self.ingested_files.contains(*path))
                .map(|(_, words)| words),
        )
    }
}

fn is_named(selection: &BatchSelection, name: &str) -> bool {
    matches!(selection, BatchSelection::Named(names) if names.iter().any(|it| it == name || it == "*"))
}

pub fn sum_words<'a>(maps: impl IntoIterator<Item = &'a WordMap>) -> WordMap {
    let mut sum = WordMap::new();
    for (word, count) in maps.into_iter().flatten() {
        sum.entry(word.clone()).or_default().add(*count);
    }
    sum
}
