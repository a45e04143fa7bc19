//! Word segmentation by UAX #29, with dictionaries for scripts that have no spaces. Words that look
//! the same get one spelling.

mod fast_path;
mod ideographs;
mod normalization;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};

use crate::error::Result;
use normalization::{Variants, is_variant, normalize};

#[derive(Clone)]
pub struct Segmenter {
    icu: WordSegmenterBorrowed<'static>,
}

impl Segmenter {
    /// Fails only in a build without the `unicode` feature.
    pub fn new() -> Result<Self> {
        Ok(Self { icu: WordSegmenter::new_dictionary(Default::default()) })
    }

    /// Calls `visitor` with the normalized segments of `token` that contain a letter or a digit.
    pub fn for_each_word<E>(
        &self,
        token: &str,
        visitor: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        if fast_path::is_supported(token) {
            return fast_path::for_each_word(token, visitor);
        }
        let token = self.normalize(token);
        if fast_path::is_supported(&token) {
            fast_path::for_each_word(&token, visitor)
        } else {
            self.segment_with_icu(&token, visitor)
        }
    }

    /// The words of `text` with its variant characters unchanged, or `None` if it has none.
    pub fn segment_keeping_variants(&self, text: &str) -> Option<Vec<String>> {
        if !text.contains(is_variant) {
            return None;
        }
        let mut words = Vec::new();
        for token in text.split_ascii_whitespace() {
            let Ok(()) = self.segment_with_icu::<!>(&normalize(token, Variants::Keep), |word| {
                words.push(word.to_owned());
                Ok(())
            });
        }
        Some(words)
    }

    /// Replaces look-alike characters, and converts to NFC.
    pub fn normalize<'a>(&self, text: &'a str) -> Cow<'a, str> {
        normalize(text, Variants::Unify)
    }

    /// The offsets of the word boundaries in `text`, which is not normalized first.
    pub fn find_boundaries(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        self.icu.segment_utf8(text)
    }

    fn segment_with_icu<E>(
        &self,
        token: &str,
        mut visitor: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut start = 0;
        for end in self.icu.segment_str(token) {
            let segment = &token[start..end];
            if segment.chars().any(char::is_alphanumeric) {
                // Underscores around a word are emphasis. A dictionary may split next to a joiner,
                // and a mark may attach to a space.
                visitor(segment.trim_matches(['_', ' ', '\u{200c}', '\u{200d}']))?;
            }
            start = end;
        }
        Ok(())
    }
}
