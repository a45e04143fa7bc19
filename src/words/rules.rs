//! Validated and compiled word options, which turn a token (the text between separators) into words.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;

use super::memory::{MemoryFootprint, MemoryLimit};
use super::options::{Per, WordOptions};
use super::patterns::SkipPatterns;
use super::syntax::MAX_WORD_BYTES;
use super::unicode::Segmenter;
use super::vocabulary::{MAX_NGRAM_SIZE, Vocabulary};
use crate::error::{Error, Result};

/// A word over `MAX_WORD_BYTES` bytes has more characters than this, so any valid `max_length` drops it.
const MAX_LENGTH_LIMIT: usize = MAX_WORD_BYTES / 4;

/// Besides copies of its text, a list entry takes an allocation, a hash slot and a sort entry.
const ENTRY_OVERHEAD_BYTES: usize = 96;
const ENTRY_COPIES: usize = 4;

/// A word boundary within this many bytes of the end of a partial token may still move.
const BOUNDARY_LOOKAHEAD_BYTES: usize = 1024;

/// Each thread should use its own clone, whose patterns have uncontended caches.
#[derive(Clone)]
pub struct WordRules {
    segmenter: Option<Segmenter>,
    lowercase: bool,
    skip: SkipPatterns,
    stop_words: Arc<HashSet<Box<str>>>,
    /// In characters. `None` if every length is kept.
    lengths: Option<RangeInclusive<usize>>,
    pub vocabulary: Option<Arc<Vocabulary>>,
    /// The numbers of words in a key, in ascending order.
    pub ngram_sizes: Vec<usize>,
    /// The unit at whose end n-grams stop. `None` if only single words are counted.
    pub ngram_unit: Option<Per>,
    /// The number of stop list entries that are not exactly one word.
    pub unused_stop_words: u64,
    /// The options as tables store them.
    pub description: String,
    pub footprint: MemoryFootprint,
}

impl WordRules {
    pub fn new(options: &WordOptions, limit: MemoryLimit) -> Result<Self> {
        let ngram_sizes = validate_ngram_sizes(options)?.collect();
        let mut footprint = get_list_footprint(options);
        let skip = SkipPatterns::compile(&options.skip, limit, &mut footprint)?;
        limit.validate_footprint(footprint)?;
        let mut rules = Self {
            segmenter: options.unicode.then(Segmenter::new).transpose()?,
            lowercase: options.lowercase,
            skip,
            stop_words: Arc::default(),
            lengths: validate_lengths(options)?,
            vocabulary: None,
            ngram_sizes,
            ngram_unit: None,
            unused_stop_words: 0,
            description: String::new(),
            footprint,
        };
        let digested_stop_words = rules.load_stop_words(options);
        if !options.vocabulary.is_empty() {
            rules.load_vocabulary(options)?;
        }
        rules.ngram_unit = (rules.ngram_sizes != [1]).then_some(options.per.unwrap_or(Per::Line));
        rules.description = options.describe(&digested_stop_words, rules.vocabulary.as_deref());
        Ok(rules)
    }

    fn load_vocabulary(&mut self, options: &WordOptions) -> Result<()> {
        if options.ngrams.is_some() {
            let problem = "cannot be combined with a vocabulary, whose entries decide the sizes";
            return Err(Error::setting("ngrams", problem));
        }
        let vocabulary = Vocabulary::new(get_entries(&options.vocabulary), |entry, key| {
            self.visit_words(&self.preprocess_text(entry), |word| {
                key.extend_from_slice(word.as_bytes());
                key.push(b' ');
            });
        })?;
        self.ngram_sizes.clone_from(&vocabulary.sizes);
        self.vocabulary = Some(vocabulary.into());
        Ok(())
    }

    /// Sets `stop_words`. Returns them as their digest spells them, in byte order.
    fn load_stop_words(&mut self, options: &WordOptions) -> Vec<String> {
        let mut stop_words = HashSet::default();
        let mut words_with_variants = Vec::new();
        let mut digest_spellings = Vec::new();
        for entry in get_entries(&options.stop_words) {
            let word = get_only_word(self.normalize_phrase(entry));
            self.unused_stop_words += u64::from(word.is_none());
            if let Some(spelling) = self.get_digest_spelling(entry) {
                digest_spellings.push(spelling);
                words_with_variants.extend(word);
            } else {
                stop_words.extend(word);
            }
        }
        let mut digested: Vec<_> =
            stop_words.iter().chain(&digest_spellings).map(|word| word.to_string()).collect();
        digested.sort_unstable();
        digested.dedup();
        stop_words.extend(words_with_variants);
        self.stop_words = stop_words.into();
        digested
    }

    /// How the digest spells `entry`, if it has variant characters such as full-width forms. Tables
    /// store digests from before those were unified, so the digest of a list must not unify them.
    fn get_digest_spelling(&self, entry: &str) -> Option<Box<str>> {
        let word = get_only_word(self.segmenter.as_ref()?.segment_keeping_variants(entry)?)?;
        Some(self.fold_case(&word).into())
    }

    /// Whether `for_each_word` can yield anything but the token itself.
    pub fn changes_tokens(&self) -> bool {
        let drops_words = !self.stop_words.is_empty() || self.lengths.is_some();
        self.uses_segmentation() || self.lowercase || self.skips_within_tokens() || drops_words
    }

    /// Whether tokens are split at Unicode word boundaries.
    pub fn uses_segmentation(&self) -> bool {
        self.segmenter.is_some()
    }

    pub fn needs_whole_lines(&self) -> bool {
        !self.skip.is_empty()
    }

    /// From the smallest n-gram size to the largest.
    pub fn get_ngram_range(&self) -> RangeInclusive<usize> {
        self.ngram_sizes[0]..=self.ngram_sizes[self.ngram_sizes.len() - 1]
    }

    /// Whether `key` is in the vocabulary, if there is one.
    pub fn keeps_key(&self, key: &[u8]) -> bool {
        self.vocabulary.as_ref().is_none_or(|vocabulary| vocabulary.contains(key))
    }

    /// Whether `preprocess_text` can change the length of a text.
    pub fn preprocessing_moves_offsets(&self) -> bool {
        !self.skip.match_within_tokens
    }

    /// Applies the steps that precede splitting `text` into tokens.
    pub fn preprocess_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.preprocessing_moves_offsets() {
            self.skip.delete_from_lines(&self.fold_case(text)).into()
        } else if self.lowercase {
            // Nearly free in bulk, and it leaves `for_each_word` few tokens to change.
            text.to_ascii_lowercase().into()
        } else {
            text.into()
        }
    }

    /// Calls `visitor` with each word of the preprocessed `text` that no option drops.
    pub fn visit_words(&self, text: &str, mut visitor: impl FnMut(&str)) {
        for token in text.split_ascii_whitespace() {
            let Ok(()) = self.for_each_word::<!>(token, |word| {
                visitor(word);
                Ok(())
            });
        }
    }

    /// Calls `visitor` with each word of `token` that no option drops.
    pub fn for_each_word<E>(
        &self,
        token: &str,
        mut visitor: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let token = self.preprocess_token(token);
        if token.is_empty() {
            return Ok(());
        }
        self.normalize_token(
            &token,
            |word| if self.keeps_word(word) { visitor(word) } else { Ok(()) },
        )
    }

    fn skips_within_tokens(&self) -> bool {
        !self.skip.is_empty() && self.skip.match_within_tokens
    }

    /// Applies the skip patterns that were deferred, so that they run once for each distinct token.
    fn preprocess_token<'a>(&self, token: &'a str) -> Cow<'a, str> {
        if self.skips_within_tokens() {
            self.skip.delete_from(self.fold_case(token))
        } else {
            token.into()
        }
    }

    /// Every word of `phrase`, including those that stop words or lengths would drop.
    pub fn normalize_phrase(&self, phrase: &str) -> Vec<String> {
        let mut words = Vec::new();
        for token in phrase.split_ascii_whitespace() {
            let Ok(()) = self.normalize_token::<!>(token, |word| {
                words.push(word.to_owned());
                Ok(())
            });
        }
        words
    }

    /// Whether the normalized `word` passes the length limits and the stop list.
    pub fn keeps_word(&self, word: &str) -> bool {
        let has_valid_length =
            self.lengths.as_ref().is_none_or(|lengths| lengths.contains(&word.chars().count()));
        has_valid_length && (self.stop_words.is_empty() || !self.stop_words.contains(word))
    }

    fn normalize_token<E>(
        &self,
        token: &str,
        mut visitor: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.segmenter {
            Some(segmenter) => {
                segmenter.for_each_word(token, |word| visitor(&self.fold_case(word)))
            }
            None => visitor(&self.fold_case(token)),
        }
    }

    /// Normalizes and case-folds `text` as its words are, but keeps what segmentation drops.
    pub(super) fn normalize_characters(&self, text: &str) -> String {
        match &self.segmenter {
            Some(segmenter) => self.fold_case(&segmenter.normalize(text)).into(),
            None => self.fold_case(text).into(),
        }
    }

    pub(super) fn fold_case<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.lowercase || !text.chars().any(may_be_uppercase) {
            return text.into();
        }
        let lowercase = text.to_lowercase();
        // `İ` becomes `i` and a combining dot, which looks like a plain `i`.
        if self.uses_segmentation() && lowercase.contains('\u{307}') {
            return lowercase.replace("i\u{307}", "i").into();
        }
        lowercase.into()
    }

    /// The last offset at which the partial `token` can be split without changing its words.
    pub fn find_last_boundary(&self, token: &[u8]) -> Option<usize> {
        let stable_length = token.len().saturating_sub(BOUNDARY_LOOKAHEAD_BYTES);
        let boundaries = self.segmenter.as_ref()?.find_boundaries(token);
        boundaries.take_while(|&offset| offset < stable_length).last().filter(|&offset| offset > 0)
    }

    /// The offset of the first word of `text` that is over `MAX_WORD_BYTES` bytes and is not dropped.
    pub fn find_long_word(&self, text: &str) -> Option<usize> {
        let drops_long_words =
            self.lengths.as_ref().is_some_and(|lengths| *lengths.end() <= MAX_LENGTH_LIMIT);
        if text.len() <= MAX_WORD_BYTES || drops_long_words {
            return None;
        }
        let mut offset = 0;
        for token in text.split(|character: char| character.is_ascii_whitespace()) {
            if token.len() > MAX_WORD_BYTES
                && let Some(start) = self.find_long_segment(self.preprocess_token(token).as_bytes())
            {
                return Some(offset + start);
            }
            offset += token.len() + 1;
        }
        None
    }

    fn find_long_segment(&self, token: &[u8]) -> Option<usize> {
        let Some(segmenter) = &self.segmenter else {
            return (token.len() > MAX_WORD_BYTES).then_some(0);
        };
        let mut start = 0;
        for end in segmenter.find_boundaries(token) {
            if end - start > MAX_WORD_BYTES {
                return Some(start);
            }
            start = end;
        }
        None
    }
}

/// Excludes the most frequent lower-case and caseless letters, which spares most words a copy.
fn may_be_uppercase(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_uppercase();
    }
    !matches!(character, 'ß'..='ÿ' | 'ά'..='ώ' | 'а'..='џ' | '\u{590}'..='\u{fff}' | '\u{3000}'..='\u{9fff}')
}

fn get_entries(list: &[String]) -> impl Iterator<Item = &str> + Clone {
    let entries = list.iter().flat_map(|entries| entries.split(['\n', '\r']));
    entries.filter(|entry| !entry.trim_ascii().is_empty())
}

fn get_only_word(words: Vec<String>) -> Option<Box<str>> {
    let [word] = <[String; 1]>::try_from(words).ok()?;
    Some(word.into())
}

/// The memory that the stop list and the vocabulary of `options` take.
pub fn get_list_footprint(options: &WordOptions) -> MemoryFootprint {
    let entries = get_entries(&options.stop_words).chain(get_entries(&options.vocabulary));
    let shared = entries.map(|entry| ENTRY_OVERHEAD_BYTES + ENTRY_COPIES * entry.len()).sum();
    MemoryFootprint { shared, ..MemoryFootprint::default() }
}

fn validate_ngram_sizes(options: &WordOptions) -> Result<RangeInclusive<usize>> {
    let sizes = options.ngrams.clone().unwrap_or(1..=1);
    let (min, max) = (*sizes.start(), *sizes.end());
    if min == 0 || min > max || max > MAX_NGRAM_SIZE {
        let actual = if min == max { min.to_string() } else { format!("{min}-{max}") };
        let problem =
            format!("must be from 1 to {MAX_NGRAM_SIZE}, with the lower size first, got {actual}");
        return Err(Error::setting("ngrams", problem));
    }
    Ok(sizes)
}

/// Returns `None` if every length is kept.
fn validate_lengths(options: &WordOptions) -> Result<Option<RangeInclusive<usize>>> {
    let min = options.min_length.unwrap_or(0);
    match options.max_length {
        None => Ok((min > 0).then_some(min..=usize::MAX)),
        Some(max) if (min.max(1)..=MAX_LENGTH_LIMIT).contains(&max) => Ok(Some(min..=max)),
        Some(max) => {
            let problem = format!("must be from {} to {MAX_LENGTH_LIMIT}, got {max}", min.max(1));
            Err(Error::setting("max_length", problem))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn may_be_uppercase_excludes_no_uppercase_character() {
        for character in ('\0'..='\u{ffff}').filter(|&character| !may_be_uppercase(character)) {
            assert!(character.to_lowercase().eq([character]), "{character}");
        }
    }

    #[cfg(feature = "unicode")]
    #[test]
    fn unifying_variants_does_not_change_the_digest_of_a_stop_list() {
        let stop_words = vec!["ＴＨＥ\nthe\nצה\u{5f4}ל\n\u{fefb}\nｄｏｎ＇ｔ\nof course".into()];
        let options =
            WordOptions { unicode: true, lowercase: true, stop_words, ..Default::default() };
        let rules = WordRules::new(&options, MemoryLimit::UNLIMITED).unwrap();
        // As version 0.1.0 stores it.
        assert_eq!(
            rules.description,
            "--words unicode --lowercase --stop-words sha256:888ae28501850670"
        );
        assert!(["the", "צה\"ל", "لا", "don't"].iter().all(|word| !rules.keeps_word(word)));
        assert_eq!(rules.unused_stop_words, 1);
    }
}
