//! Joins words into n-grams.

use super::documents::TextBreak;
use super::key_batch::{DocumentId, KeyBatch};
use super::padded::{PADDING, Padded};
use super::segments::SegmentMap;
use super::split::Span;

/// Buffers words with single spaces between them, so that every n-gram is a slice. A sequence is
/// the words between two offsets that no n-gram spans.
pub struct NgramBuilder {
    /// In ascending order.
    sizes: Vec<usize>,
    /// Emit only the longest of the n-grams that start at each word.
    only_longest: bool,
    breaks_at_line_ends: bool,
    sequence_map: SegmentMap,
    /// Valid up to the last of `starts`.
    text: Vec<u8>,
    /// The offset in `text` of each buffered word, and of the next word.
    starts: Vec<u32>,
    word_sequences: Vec<u32>,
    word_documents: Vec<DocumentId>,
    /// The number of buffered words whose n-grams have been emitted.
    emitted_count: usize,
    spans: Vec<Span>,
    documents: Vec<DocumentId>,
}

impl NgramBuilder {
    pub fn new(sizes: &[usize], only_longest: bool, breaks_at_line_ends: bool) -> Self {
        Self {
            sizes: sizes.into(),
            only_longest,
            breaks_at_line_ends,
            sequence_map: SegmentMap::default(),
            text: Vec::new(),
            starts: vec![0],
            word_sequences: Vec::new(),
            word_documents: Vec::new(),
            emitted_count: 0,
            spans: Vec::new(),
            documents: Vec::new(),
        }
    }

    /// Call before the words of each text.
    #[inline(always)]
    pub fn start_text(&mut self, text: &[u8], breaks: &[TextBreak]) {
        if self.breaks_at_line_ends {
            self.sequence_map.start_text(text.len(), memchr::memchr2_iter(b'\n', b'\r', text));
        } else {
            self.sequence_map.start_text(text.len(), breaks.iter().map(|it| it.offset));
        }
    }

    /// Returns the n-grams that start at the words so far, except at the last few, whose n-grams
    /// may extend into later words. The text of the result ends with padding.
    #[inline(always)]
    pub fn add_words(&mut self, words: KeyBatch) -> KeyBatch<'_> {
        self.drop_emitted_words();
        self.append_words(words);
        self.emit_ngrams(self.word_sequences.len().saturating_sub(self.get_lookahead()))
    }

    /// Ends the last sequence, and returns the remaining n-grams.
    pub fn flush(&mut self) -> KeyBatch<'_> {
        self.drop_emitted_words();
        let word_count = self.word_sequences.len();
        // Empty words of another sequence follow, which no n-gram includes.
        let padded_count = word_count + self.get_lookahead();
        let next_sequence = self.word_sequences.last().map_or(0, |last| last.wrapping_add(1));
        self.word_sequences.resize(padded_count, next_sequence);
        self.starts.resize(padded_count + 1, self.starts[word_count]);
        let span_count = self.emit_ngrams(word_count).spans.len();
        self.word_sequences.truncate(word_count);
        self.starts.truncate(word_count + 1);
        self.get_batch(span_count)
    }

    /// The number of words that the longest n-gram has after its first.
    fn get_lookahead(&self) -> usize {
        self.sizes[self.sizes.len() - 1] - 1
    }

    fn drop_emitted_words(&mut self) {
        let count = std::mem::take(&mut self.emitted_count);
        self.starts.drain(..count);
        self.word_sequences.drain(..count);
        self.word_documents.drain(..count.min(self.word_documents.len()));
        let dropped_length = self.starts[0];
        let retained = dropped_length as usize..self.get_text_length();
        self.text.copy_within(retained, 0);
        self.starts.iter_mut().for_each(|start| *start -= dropped_length);
    }

    fn get_text_length(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    #[inline(always)]
    fn append_words(&mut self, words: KeyBatch) {
        let (Some([first, _]), Some([_, last])) = (words.spans.first(), words.spans.last()) else {
            return;
        };
        let mut length = self.get_text_length();
        let capacity = length + (last - first) as usize + 1 + PADDING;
        if self.text.len() < capacity {
            self.text.reserve_exact(capacity - self.text.len());
            self.text.resize(capacity, 0);
        }
        let old_count = self.starts.len();
        self.starts.resize(old_count + words.spans.len(), 0);
        let text = &mut *self.text;
        for (next_start, &span) in self.starts[old_count..].iter_mut().zip(words.spans) {
            let word = Padded::from_span(words.text, span);
            word.copy_to(&mut text[length..]);
            length += word.len() + 1;
            text[length - 1] = b' ';
            *next_start = length as u32;
        }
        self.sequence_map.append_numbers(words.spans, &mut self.word_sequences);
        self.word_documents.extend_from_slice(words.documents);
    }

    /// Emits the n-grams that start at the first `word_count` words. Whether one fits in its
    /// sequence cannot be predicted, so each is written, and overwritten if it does not.
    #[inline(always)]
    fn emit_ngrams(&mut self, word_count: usize) -> KeyBatch<'_> {
        let capacity = word_count * self.sizes.len();
        if self.spans.len() < capacity {
            self.spans.resize(capacity, [0, 0]);
            self.documents.resize(capacity, 0);
        }
        let lookahead = self.get_lookahead();
        let (starts, sequences) = (&*self.starts, &*self.word_sequences);
        let (spans, documents) = (&mut *self.spans, &mut *self.documents);
        let word_documents = &*self.word_documents;
        let mut span_count = 0;
        let mut emit = |index: usize, size: usize, fits: bool| {
            spans[span_count] = [starts[index], starts[index + size] - 1];
            if let Some(&document) = word_documents.get(index) {
                documents[span_count] = document;
            }
            span_count += usize::from(fits);
        };
        let fits = |index: usize, size: usize| sequences[index + size - 1] == sequences[index];
        match *self.sizes {
            // The usual case, with fewer bounds checks.
            [size] if word_documents.is_empty() && word_count > 0 => {
                let bounds = starts.iter().zip(&starts[size..]);
                let ends = sequences[..word_count].iter().zip(&sequences[size - 1..]);
                for ((&start, &next_start), (first, last)) in bounds.zip(ends) {
                    spans[span_count] = [start, next_start - 1];
                    span_count += usize::from(first == last);
                }
            }
            [min_size, ..] if self.only_longest => {
                for index in 0..word_count {
                    let size = (1..lookahead + 2).map(|size| usize::from(fits(index, size))).sum();
                    emit(index, size, size >= min_size);
                }
            }
            _ => {
                for index in 0..word_count {
                    for &size in &self.sizes {
                        emit(index, size, fits(index, size));
                    }
                }
            }
        }
        self.emitted_count = word_count;
        self.get_batch(span_count)
    }

    #[inline(always)]
    fn get_batch(&self, span_count: usize) -> KeyBatch<'_> {
        let document_count = if self.word_documents.is_empty() { 0 } else { span_count };
        KeyBatch {
            text: &self.text,
            spans: &self.spans[..span_count],
            documents: &self.documents[..document_count],
        }
    }
}
