//! One thread's combiner: two hash tables of bounded size that drain into sorted runs.

mod accumulator;
mod arena;
mod common;
mod deferred_normalizer;
mod hashing;
mod hot_cache;
mod index_sort;
mod long_table;
mod ngram_prefixes;
mod normalization_cache;
mod run_sink;
mod short_table;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use super::builder::CountsBuilder;
use super::prefix::PREFIX;
use crate::error::Result;
use crate::words::kernel::Kernel;
use crate::words::key_batch::{DocumentId, KeyBatch};
use crate::words::rules::WordRules;
use crate::words::split::{BATCH, Span, split};
pub use accumulator::{Accumulator, WithDocuments};
pub use common::AggregatorConfig;
use common::{DrainVisitor, KeyBuffer};
use deferred_normalizer::{DeferredNormalizer, WordAggregator};
pub use hashing::prefetch;
use long_table::LongWordTable;
pub use normalization_cache::NormalizationCache;
use run_sink::RunSink;
use short_table::ShortWordTable;

/// Long words are buffered up to this number, as prefetching does not pay off for fewer.
const LONG_BATCH: usize = 128;

/// No key has this document.
const NO_DOCUMENT: DocumentId = 0;

/// Counts words, which must be UTF-8.
pub struct HashAggregator<S: Accumulator> {
    short: ShortWordTable<S>,
    long: LongWordTable<S>,
    /// Long words that have not been counted yet.
    pending: KeyBuffer,
    document: OpenDocument,
    sink: RunSink,
    key_kind: KeyKind<S>,
}

/// What the keys of the tables are, which decides how a drain converts them to words.
enum KeyKind<S: Accumulator> {
    Words,
    Tokens(Box<DeferredNormalizer<HashAggregator<S>>>),
    /// Each key also counts for its prefixes whose number of words is in this range.
    LongestNgrams(RangeInclusive<usize>),
}

/// The document of the latest key.
#[derive(Default)]
struct OpenDocument {
    id: DocumentId,
    /// Whether each table has been drained of some of this document's words.
    was_short_drained: bool,
    was_long_drained: bool,
}

impl<S: Accumulator> HashAggregator<S> {
    /// The caller adds tokens, which are normalized when a table drains. This cannot count
    /// documents, as two tokens of one document may be the same word.
    pub fn with_deferred_normalization(
        builder: &CountsBuilder,
        rules: &WordRules,
        config: AggregatorConfig,
    ) -> Result<Self> {
        let normalizer =
            DeferredNormalizer::new(rules, Self::new(builder, config.with_quarters(1))?);
        Ok(Self {
            key_kind: KeyKind::Tokens(Box::new(normalizer)),
            ..Self::new(builder, config.with_quarters(3))?
        })
    }

    /// The caller adds the longest n-gram at each position. This cannot count documents.
    pub fn for_longest_ngrams(
        builder: &CountsBuilder,
        sizes: RangeInclusive<usize>,
        config: AggregatorConfig,
    ) -> Result<Self> {
        Ok(Self { key_kind: KeyKind::LongestNgrams(sizes), ..Self::new(builder, config)? })
    }

    pub fn new(builder: &CountsBuilder, config: AggregatorConfig) -> Result<Self> {
        Ok(Self {
            short: ShortWordTable::new(config.with_quarters(2))?,
            long: LongWordTable::new(config.with_quarters(2))?,
            pending: KeyBuffer::new(),
            document: OpenDocument { id: NO_DOCUMENT, ..OpenDocument::default() },
            sink: RunSink::new(builder),
            key_kind: KeyKind::Words,
        })
    }

    /// Drops the keys that `is_retained` rejects, which is called once for each key of a drain.
    pub fn retain_keys(&mut self, is_retained: impl Fn(&[u8]) -> bool + 'static) {
        self.sink.is_retained = Some(Box::new(is_retained));
    }

    /// Counts the words that `kernel` finds in `text`. This cannot count documents.
    pub fn add_text(&mut self, text: &[u8], kernel: Kernel) -> Result<()> {
        split(text, kernel, |spans| {
            self.add_batch(KeyBatch { text, spans, documents: &[] }, kernel)
        })?;
        self.add_pending(text, kernel)
    }

    /// Counts each of `keys` once.
    pub fn add_keys(&mut self, mut keys: KeyBatch, kernel: Kernel) -> Result<()> {
        while !keys.spans.is_empty() {
            let (mut batch, _) = keys.split_at(keys.spans.len().min(BATCH));
            if S::HAS_DOCUMENTS {
                batch = self.prepare_documents(batch)?;
            }
            self.add_batch(batch, kernel)?;
            (_, keys) = keys.split_at(batch.spans.len());
        }
        self.add_pending(keys.text, kernel)
    }

    /// Drains both tables between two documents, after which document IDs can be reused.
    pub fn forget_documents(&mut self) -> Result<()> {
        self.end_document(NO_DOCUMENT)?;
        self.drain_short()?;
        self.drain_long()
    }

    /// Drains both tables into the builder. Each frees its memory before the next drains.
    pub fn finish(self) -> Result<()> {
        let Self { mut short, mut long, document, mut sink, mut key_kind, .. } = self;
        write_run(&mut sink, &mut key_kind, document.id, |visitor| short.drain(visitor))?;
        drop(short);
        write_run(&mut sink, &mut key_kind, document.id, |visitor| long.drain(visitor))?;
        drop(long);
        sink.end_document()?;
        if let KeyKind::Tokens(normalizer) = key_kind {
            normalizer.finish()?.finish()
        } else {
            Ok(())
        }
    }

    /// Reserves capacity in both tables, so that no drain comes within a batch of many documents.
    /// Returns the keys to add next: only those of the first document if a drain has divided it.
    fn prepare_documents<'a>(&mut self, keys: KeyBatch<'a>) -> Result<KeyBatch<'a>> {
        let first_document = keys.documents[0];
        if first_document != self.document.id {
            self.end_document(first_document)?;
        }
        self.reserve_short()?;
        self.reserve_long(keys.spans.len(), sum_lengths(keys.spans))?;
        if self.document.was_short_drained || self.document.was_long_drained {
            let key_count = keys.documents.partition_point(|&id| id == first_document);
            return Ok(keys.split_at(key_count).0);
        }
        self.document.id = keys.documents[keys.spans.len() - 1];
        Ok(keys)
    }

    fn end_document(&mut self, next_id: DocumentId) -> Result<()> {
        if self.document.was_short_drained {
            self.drain_short()?;
        }
        if self.document.was_long_drained {
            self.drain_long()?;
        }
        self.document = OpenDocument { id: next_id, ..OpenDocument::default() };
        self.sink.end_document()
    }

    fn add_batch(&mut self, keys: KeyBatch, kernel: Kernel) -> Result<()> {
        if !S::HAS_DOCUMENTS {
            self.reserve_short()?;
        }
        self.short.add_batch(keys, &mut self.pending, kernel);
        if self.pending.length < LONG_BATCH && !S::HAS_DOCUMENTS {
            return Ok(());
        }
        self.add_pending(keys.text, kernel)
    }

    fn add_pending(&mut self, text: &[u8], kernel: Kernel) -> Result<()> {
        let word_count = self.pending.length;
        if !S::HAS_DOCUMENTS {
            self.reserve_long(word_count, sum_lengths(&self.pending.spans[..word_count]))?;
        }
        kernel.run(
            #[inline(always)]
            |kernel| self.long.add_batch(self.pending.get_batch(text), 1, kernel),
        );
        self.pending.length = 0;
        Ok(())
    }

    fn reserve_short(&mut self) -> Result<()> {
        while !self.short.reserve()? {
            self.drain_short()?;
        }
        Ok(())
    }

    fn reserve_long(&mut self, word_count: usize, bytes: usize) -> Result<()> {
        while !self.long.reserve(word_count, bytes)? {
            self.drain_long()?;
        }
        Ok(())
    }

    fn drain_short(&mut self) -> Result<()> {
        let Self { short, document, sink, key_kind, .. } = self;
        document.was_short_drained |=
            write_run(sink, key_kind, document.id, |visitor| short.drain(visitor))?;
        Ok(())
    }

    fn drain_long(&mut self) -> Result<()> {
        let Self { long, document, sink, key_kind, .. } = self;
        document.was_long_drained |=
            write_run(sink, key_kind, document.id, |visitor| long.drain(visitor))?;
        Ok(())
    }
}

impl<S: Accumulator> WordAggregator for HashAggregator<S> {
    fn add_counted(&mut self, text: &[u8], spans: &[Span], occurrences: &[u64]) -> Result<()> {
        spans.iter().for_each(|&span| self.short.prefetch_slot(text, span));
        for (&span @ [start, end], &occurrences) in spans.iter().zip(occurrences) {
            let length = (end - start) as usize;
            if length <= PREFIX {
                self.reserve_short()?;
                self.short.add(text, span, occurrences, S::Document::default());
            } else {
                self.reserve_long(1, length)?;
                let word = KeyBatch { text, spans: &[span], documents: &[] };
                self.long.add_batch(word, occurrences, Kernel::Portable);
            }
        }
        Ok(())
    }
}

fn sum_lengths(spans: &[Span]) -> usize {
    spans.iter().map(|[start, end]| (end - start) as usize).sum()
}

/// Returns whether the table held a word of `open_document`.
fn write_run<S: Accumulator>(
    sink: &mut RunSink,
    key_kind: &mut KeyKind<S>,
    open_document: DocumentId,
    drain: impl FnOnce(DrainVisitor<S>) -> Result<()>,
) -> Result<bool> {
    match key_kind {
        KeyKind::Words => return sink.write_run(open_document, drain),
        KeyKind::Tokens(normalizer) => normalizer.write_run(&sink.builder, drain)?,
        KeyKind::LongestNgrams(sizes) => ngram_prefixes::write_runs(sizes, &sink.builder, drain)?,
    }
    Ok(false)
}
