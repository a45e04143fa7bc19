//! Turns a text into batches of words or n-grams, each with its document.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::sink::AggregatorSink;
use crate::counts::{Accumulator, NormalizationCache};
use crate::error::{Error, Result};
use crate::words::MAX_WORD_BYTES;
use crate::words::documents::TextBreak;
use crate::words::kernel::Kernel;
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::ngrams::NgramBuilder;
use crate::words::rules::WordRules;
use crate::words::segments::SegmentMap;
use crate::words::split::{Span, split};

/// No-break spaces and combining accents, which make identical-looking words differ.
static LOOKALIKES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\xC2\xA0|\xE2\x80\xAF|\xCC|\xE3\x82[\x99\x9A]").expect("a valid pattern")
});

/// A chunk's text, or a part of it.
pub struct TextPart<'a> {
    pub text: &'a str,
    /// Extraction moves these as it rewrites the text.
    pub breaks: &'a mut [TextBreak],
    /// The last n-grams may extend into the next part.
    pub continues: bool,
}

pub struct KeyExtractor {
    pub rules: WordRules,
    pub kernel: Kernel,
    /// `None` if the aggregator can apply the rules later, once to each distinct token.
    pub normalizer: Option<NormalizationCache>,
    pub ngrams: Option<NgramBuilder>,
    /// `None` if no stage needs documents.
    pub document_map: Option<SegmentMap>,
    pub has_lookalikes: bool,
    pub normalized_text: Vec<u8>,
    pub documents: Vec<DocumentId>,
}

impl KeyExtractor {
    /// `long_word_error` receives the approximate offset in `part` of a key that is too long.
    pub fn extract_keys(
        &mut self,
        part: TextPart,
        sink: &mut AggregatorSink<impl Accumulator>,
        long_word_error: impl Fn(usize) -> Error,
    ) -> Result<()> {
        let text = self.preprocess_text(part.text, part.breaks);
        if let Some(offset) = self.rules.find_long_word(&text) {
            return Err(long_word_error(offset));
        }
        if !self.has_lookalikes && !self.rules.uses_segmentation() && !text.is_ascii() {
            self.has_lookalikes = LOOKALIKES.is_match(text.as_bytes());
        }
        let Self { kernel, normalizer, normalized_text, ngrams, document_map, documents, .. } =
            self;
        let text = match normalizer {
            Some(normalizer) => {
                normalizer.normalize_text(&text, *kernel, normalized_text, part.breaks)?;
                &**normalized_text
            }
            None => text.as_bytes(),
        };
        if ngrams.is_none() && document_map.is_none() {
            return sink.add_words(text);
        }
        kernel.run(
            #[inline(always)]
            |_| {
                if let Some(map) = document_map {
                    let document_ends = part.breaks.iter().filter(|it| it.ends_document);
                    map.start_text(text.len(), document_ends.map(|it| it.offset));
                }
                if let Some(ngrams) = ngrams {
                    ngrams.start_text(text, part.breaks);
                }
            },
        );
        let mut add_keys = |keys: KeyBatch, offset: usize| {
            if keys.text.len() > MAX_WORD_BYTES && keys.spans.iter().any(is_too_long) {
                return Err(long_word_error(offset));
            }
            sink.add_keys(keys)
        };
        split(text, *kernel, |spans| {
            let Some(&[offset, _]) = spans.first() else { return Ok(()) };
            let (documents, ngrams) = (&mut *documents, ngrams.as_mut());
            let document_map = document_map.as_ref();
            let keys = kernel.run(
                #[inline(always)]
                move |_| {
                    documents.clear();
                    if let Some(map) = document_map {
                        map.append_numbers(spans, documents);
                    }
                    let words = KeyBatch { text, spans, documents };
                    match ngrams {
                        Some(ngrams) => ngrams.add_words(words),
                        None => words,
                    }
                },
            );
            add_keys(keys, offset as usize)
        })?;
        match ngrams {
            Some(ngrams) if !part.continues => add_keys(ngrams.flush(), text.len()),
            _ => Ok(()),
        }
    }

    fn preprocess_text<'a>(&self, text: &'a str, breaks: &mut [TextBreak]) -> Cow<'a, str> {
        if !self.rules.preprocessing_moves_offsets() {
            return self.rules.preprocess_text(text);
        }
        let mut edited = String::with_capacity(text.len());
        let mut start = 0;
        for TextBreak { offset, .. } in breaks {
            edited += &self.rules.preprocess_text(&text[start..*offset]);
            start = std::mem::replace(offset, edited.len());
        }
        edited += &self.rules.preprocess_text(&text[start..]);
        edited.into()
    }
}

fn is_too_long([start, end]: &Span) -> bool {
    (end - start) as usize > MAX_WORD_BYTES
}
