//! Applies the word options to a short text, such as a query, without counting it.

use std::fmt;

use super::documents::{DocumentSplitter, TextStructure};
use super::kernel::Kernel;
use super::key_batch::KeyBatch;
use super::memory::MemoryLimit;
use super::ngrams::NgramBuilder;
use super::options::{WordLists, WordOptions};
use super::padded::Padded;
use super::rules::WordRules;
use super::split::split;
use super::syntax::MAX_WORD_BYTES;
use crate::error::{Error, Result};

/// The splitter's offsets have 32 bits.
const MAX_DOCUMENT_BYTES: usize = 1 << 31;

/// Splits text into the keys that a [`Counter`](crate::Counter) with the same [`WordOptions`]
/// counts. Creating one compiles the options, so reuse it.
///
/// ```
/// use wordcount_bigtable::{Tokenizer, WordOptions};
///
/// let options = WordOptions { lowercase: true, ngrams: Some(1..=2), ..WordOptions::default() };
/// assert_eq!(Tokenizer::new(&options)?.tokenize("New York")?, ["new", "new york", "york"]);
/// # Ok::<(), wordcount_bigtable::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokenizer {
    rules: WordRules,
}

impl Tokenizer {
    /// Compiles `options`.
    ///
    /// # Errors
    /// [`Error::Setting`] if an option is invalid.
    pub fn new(options: &WordOptions) -> Result<Self> {
        Ok(Self { rules: WordRules::new(options, MemoryLimit::UNLIMITED)? })
    }

    /// Rebuilds the options of a stored `description`. Its digests are not compared with `lists`:
    /// the caller compares [`description`](Self::description) with the stored one.
    pub(crate) fn from_description(description: &str, lists: Option<&WordLists>) -> Result<Self> {
        let WordLists { skip, stop_words, vocabulary } = lists.cloned().unwrap_or_default();
        Self::new(&WordOptions {
            skip,
            stop_words,
            vocabulary,
            ..WordOptions::parse_description(description)?
        })
    }

    /// The options as tables store them, with a digest for each list.
    pub fn description(&self) -> &str {
        &self.rules.description
    }

    /// Returns the keys that counting `text` gives, with repeats, in text order. N-grams that start
    /// at the same word are ordered by size. `text` is treated as one file or one record.
    ///
    /// # Errors
    /// [`Error::Setting`] if a word or an n-gram of `text` is over 8 MiB.
    pub fn tokenize(&self, text: &str) -> Result<Vec<String>> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut keys = Vec::new();
        let mut splitter = DocumentSplitter::new(self.rules.ngram_unit);
        let mut start = 0;
        for end in splitter.find_breaks(text.as_bytes(), TextStructure::default()) {
            let edited = self.rules.preprocess_text(&text[start..end.offset]);
            start = end.offset;
            if self.rules.find_long_word(&edited).is_some() {
                return Err(long_key_error());
            }
            let mut words = String::new();
            self.rules.visit_words(&edited, |word| words.extend([word, " "]));
            self.append_ngrams(words.as_bytes(), &mut keys)?;
        }
        Ok(keys)
    }

    /// The key of the word or n-gram `typed`, or `None` if it has no word. Only the options that
    /// decide spelling apply: skip patterns, stop words and lengths do not.
    pub(crate) fn normalize_key(&self, typed: &str) -> Option<String> {
        Some(self.rules.normalize_phrase(typed).join(" ")).filter(|key| !key.is_empty())
    }

    /// The prefixes of the keys of any text that starts with `typed`. There is at least one. They
    /// are sorted, and none starts with another, so their key ranges are disjoint.
    pub(crate) fn normalize_prefix(&self, typed: &str) -> Vec<String> {
        let mut prefixes = self.find_prefixes(typed);
        // The lower case of a capital sigma depends on whether a letter follows it.
        if typed.contains('Σ') {
            let mut continued = self.rules.fold_case(&format!("{typed}a")).into_owned();
            continued.pop();
            prefixes.extend(self.find_prefixes(&continued));
        }
        prefixes.sort_unstable();
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
        prefixes
    }

    fn find_prefixes(&self, typed: &str) -> Vec<String> {
        let words = self.rules.normalize_phrase(typed);
        let Some(last_word) = words.last() else { return vec![typed.into()] };
        let key = words.join(" ");
        // Segmentation has dropped the punctuation after the last word, as in "don'".
        let spelled = self.rules.normalize_characters(typed);
        let suffix = spelled.rsplit_once(last_word.as_str()).map_or("", |(_, suffix)| suffix);
        if suffix.contains(|character: char| character.is_ascii_whitespace()) {
            return vec![key + " "];
        }
        let mut prefixes = vec![format!("{key}{suffix}")];
        let ends_word = || {
            let continued = format!("{last_word}{suffix}{last_word}");
            self.rules.normalize_phrase(&continued).len() > 1
        };
        if !suffix.is_empty() && ends_word() {
            prefixes.push(key + " ");
        }
        prefixes
    }

    /// `words` is one document's normalized words, separated by spaces.
    fn append_ngrams(&self, words: &[u8], keys: &mut Vec<String>) -> Result<()> {
        if words.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::setting("text", "has a document over 2 GiB; split it"));
        }
        let mut append_batch = |batch: KeyBatch| {
            for &span in batch.spans {
                let key = Padded::from_span(batch.text, span);
                if key.len() > MAX_WORD_BYTES {
                    return Err(long_key_error());
                }
                if self.rules.keeps_key(&key) {
                    keys.push(String::from_utf8_lossy(&key).into());
                }
            }
            Ok(())
        };
        let mut ngrams = NgramBuilder::new(&self.rules.ngram_sizes, false, false);
        ngrams.start_text(words, &[]);
        split(words, Kernel::Portable, |spans| {
            append_batch(ngrams.add_words(KeyBatch { text: words, spans, documents: &[] }))
        })?;
        append_batch(ngrams.flush())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Tokenizer").field(&self.description()).finish()
    }
}

fn long_key_error() -> Error {
    Error::setting("text", "has a word or an n-gram over 8 MiB; set max_length to drop long words")
}

#[cfg(test)]
mod tests;
