//! The worker for count lists: applies the word options to each entry, and sorts the entries.

use std::collections::BTreeSet;

use super::list_set::ListSet;
use super::worker::CountWorker;
use crate::counts::{Count, CountsBuilder, Sorter};
use crate::error::{InputProblem, Result, quote};
use crate::file_metadata::FileMetadata;
use crate::group::SEPARATOR;
use crate::input::{Chunk, ReadContext, for_each_entry, get_list_origin};
use crate::words::rules::WordRules;

pub struct ListWorker<'a> {
    context: &'a ReadContext<'a>,
    lists: &'a ListSet,
    sorter: Sorter,
    /// The names of the groups that this worker has seen.
    groups: BTreeSet<String>,
    /// The last grouped key.
    key: Vec<u8>,
}

impl<'a> ListWorker<'a> {
    pub fn new(builder: &CountsBuilder, context: &'a ReadContext, lists: &'a ListSet) -> Self {
        let sorter = Sorter::new(builder);
        Self { context, lists, sorter, groups: BTreeSet::new(), key: Vec::new() }
    }

    #[inline]
    fn push(&mut self, group: Option<&str>, word: &str, count: Count) -> Result<()> {
        let Some(name) = group else { return self.sorter.push(word.as_bytes(), count) };
        let is_same_group =
            self.key.get(name.len()) == Some(&SEPARATOR) && self.key.starts_with(name.as_bytes());
        if !is_same_group {
            if !self.groups.contains(name) {
                self.groups.insert(name.into());
            }
            name.as_bytes().clone_into(&mut self.key);
            self.key.push(SEPARATOR);
        }
        self.key.truncate(name.len() + 1);
        self.key.extend_from_slice(word.as_bytes());
        self.sorter.push(&self.key, count)
    }
}

impl CountWorker for ListWorker<'_> {
    fn count_chunk(&mut self, chunk: &mut Chunk) -> Result<()> {
        let (rules, lists, path) = (self.context.rules, self.lists, chunk.path.clone());
        let origin = get_list_origin(chunk);
        let metadata = origin.as_ref().and_then(|origin| origin.metadata);
        if let Some(origin) = origin.as_ref().filter(|it| metadata.is_none() || it.is_first_chunk) {
            lists.add_list(&path, origin)?;
        }
        let changes_keys = (rules.changes_tokens() || rules.vocabulary.is_some())
            && !metadata.is_some_and(|it| lists.has_declared_options(it));
        let is_truncated = metadata.is_some_and(FileMetadata::is_truncated);
        let partition_group = origin.and_then(|it| it.partition_group).map(String::from);

        for_each_entry(chunk, self.context, |entry| {
            let has_documents = entry.documents.is_some();
            lists.validate_documents(has_documents).map_err(|problem| problem.at(&*path))?;
            let count = Count { occurrences: entry.count, documents: entry.documents.unwrap_or(0) };
            let group = entry.group.as_deref().or(partition_group.as_deref());
            if !changes_keys {
                return self.push(group, &entry.word, count);
            }
            for key in normalize_key(&entry.word, rules) {
                if !rules.keeps_key(key.as_bytes()) {
                    continue;
                }
                if (has_documents || is_truncated) && key != entry.word {
                    return Err(describe_inexact_sum(&entry.word, has_documents).at(&*path));
                }
                self.push(group, &key, count)?;
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let groups = self.groups.into_iter().map(|name| (name, 0));
        self.context.record_stats(|stats| stats.groups.extend(groups));
        self.sorter.finish()
    }
}

/// Two spellings of `word` may or may not share documents, and a truncated list may lack one.
fn describe_inexact_sum(word: &str, has_documents: bool) -> InputProblem {
    let word = quote(word.as_bytes());
    if has_documents {
        return InputProblem::DocumentsNormalized { word };
    }
    InputProblem::CountsConflict(format!(
        "the word options change {word}, and the file omits rare spellings, so their sum would be \
         too low; count the text again with these options"
    ))
}

/// A token gives the words that it would give in a text. An n-gram stays one key, or is dropped.
fn normalize_key(key: &str, rules: &WordRules) -> Vec<String> {
    let mut words = rules.normalize_phrase(key);
    if !key.contains(' ') {
        words.retain(|word| rules.keeps_word(word));
        return words;
    }
    let is_kept = !words.is_empty() && words.iter().all(|word| rules.keeps_word(word));
    if is_kept { vec![words.join(" ")] } else { Vec::new() }
}
