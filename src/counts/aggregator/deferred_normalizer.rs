//! Applies the word options once to each distinct token, as a table drains.

use super::accumulator::Accumulator;
use super::common::DrainVisitor;
use crate::counts::builder::CountsBuilder;
use crate::error::Result;
use crate::words::padded::{PADDING, Padded};
use crate::words::rules::WordRules;
use crate::words::split::Span;
use crate::words::utf8;

/// Bytes of words whose slots are prefetched together.
const BATCH_BYTES: usize = 1024;

/// Receives the words that differ from their tokens.
pub trait WordAggregator {
    /// Adds `occurrences[i]` to the word at `spans[i]`. `text` must end with padding.
    fn add_counted(&mut self, text: &[u8], spans: &[Span], occurrences: &[u64]) -> Result<()>;
}

pub struct DeferredNormalizer<A> {
    rules: WordRules,
    changed: ChangedWords<A>,
}

/// The words that differ from their tokens, and so are out of order.
struct ChangedWords<A> {
    aggregator: A,
    text: Vec<u8>,
    spans: Vec<Span>,
    occurrences: Vec<u64>,
}

impl<A: WordAggregator> DeferredNormalizer<A> {
    pub fn new(rules: &WordRules, aggregator: A) -> Self {
        let changed = ChangedWords {
            aggregator,
            text: Vec::new(),
            spans: Vec::new(),
            occurrences: Vec::new(),
        };
        Self { rules: rules.clone(), changed }
    }

    pub fn write_run<S: Accumulator>(
        &mut self,
        builder: &CountsBuilder,
        drain: impl FnOnce(DrainVisitor<S>) -> Result<()>,
    ) -> Result<()> {
        let Self { rules, changed } = self;
        let mut run = builder.start_run();
        drain(&mut |token, accumulator| {
            rules.for_each_word(&utf8::as_text(&token), |word| {
                if *word.as_bytes() == *token {
                    run.push(token, accumulator.to_count())
                } else {
                    changed.push(word.as_bytes().into(), accumulator.to_count().occurrences)
                }
            })
        })?;
        builder.add_run(run)
    }

    /// Returns the aggregator of the changed words.
    pub fn finish(mut self) -> Result<A> {
        self.changed.flush()?;
        Ok(self.changed.aggregator)
    }
}

impl<A: WordAggregator> ChangedWords<A> {
    #[inline]
    fn push(&mut self, word: Padded, occurrences: u64) -> Result<()> {
        let start = self.text.len();
        word.append_to(&mut self.text);
        self.spans.push([start as u32, self.text.len() as u32]);
        self.occurrences.push(occurrences);
        if self.text.len() < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.text.extend([0; PADDING]);
        self.aggregator.add_counted(&self.text, &self.spans, &self.occurrences)?;
        self.text.clear();
        self.spans.clear();
        self.occurrences.clear();
        Ok(())
    }
}
