//! The patterns, the stop list and the vocabulary that a table was counted with.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blob::BlobReader;
use crate::error::Result;
use crate::scratch::Spool;
use crate::table::client::Client;
use crate::table::manifest::Manifest;
use crate::table::spooled::Spooled;
use crate::words::WordLists;

/// One item, so that a long list is split into chunks that fit a cell.
#[derive(Serialize, Deserialize)]
pub enum WordListItem {
    Pattern(String),
    StopWord(String),
    VocabularyEntry(String),
}

pub fn encode_word_lists(lists: &WordLists, spool: &Arc<Spool>) -> Result<Spooled<WordListItem>> {
    let patterns = lists.skip.iter().cloned().map(WordListItem::Pattern);
    let stop_words = lists.stop_words.iter().flat_map(|entries| entries.lines());
    let mut items = Spooled::new(spool);
    for item in patterns.chain(stop_words.map(|word| WordListItem::StopWord(word.into()))) {
        items.push(&item)?;
    }
    for entry in lists.vocabulary.iter().flat_map(|entries| entries.split(['\n', '\r'])) {
        if !entry.is_empty() {
            items.push(&WordListItem::VocabularyEntry(entry.into()))?;
        }
    }
    Ok(items)
}

/// `None` if the table has no lists, or only their digests.
pub async fn read_word_lists(client: &Client, manifest: &Manifest) -> Result<Option<WordLists>> {
    let Some(blob) = manifest.word_lists() else { return Ok(None) };
    let push_item = |lists: &mut WordLists, item| {
        match item {
            WordListItem::Pattern(pattern) => lists.skip.push(pattern),
            WordListItem::StopWord(word) => lists.stop_words.push(word),
            WordListItem::VocabularyEntry(entry) => match lists.vocabulary.last_mut() {
                // A string for each of a million entries would take several times the memory.
                Some(lines) => lines.extend(["\n", &entry]),
                None => lists.vocabulary.push(entry),
            },
        }
        Ok(())
    };
    let reader = BlobReader::new(client, std::slice::from_ref(blob));
    let (lists, is_complete) = reader.fold_values(WordLists::default(), push_item).await?;
    Ok(is_complete.then_some(lists))
}
