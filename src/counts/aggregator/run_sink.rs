//! Writes a drained table as a sorted run.
//!
//! A table that is drained within a document loses track of that document's words. They are written
//! to separate runs, at each such drain and at the document's end, and merged so that each counts
//! the document once. A document of any size thus stays within the budget.

use super::accumulator::Accumulator;
use super::common::DrainVisitor;
use crate::counts::builder::CountsBuilder;
use crate::counts::count::{Count, Provenance};
use crate::error::Result;
use crate::key_range::KeyRange;
use crate::words::key_batch::DocumentId;

pub type KeyPredicate = Box<dyn Fn(&[u8]) -> bool>;

pub struct RunSink {
    pub builder: CountsBuilder,
    /// If present, the keys that it rejects are dropped.
    pub is_retained: Option<KeyPredicate>,
    /// The words of the open document that have been drained so far.
    open_document_words: Option<CountsBuilder>,
}

impl RunSink {
    pub fn new(builder: &CountsBuilder) -> Self {
        Self { builder: builder.clone(), is_retained: None, open_document_words: None }
    }

    /// Returns whether the table held a word of `open_document`.
    pub fn write_run<S: Accumulator>(
        &mut self,
        open_document: DocumentId,
        drain: impl FnOnce(DrainVisitor<S>) -> Result<()>,
    ) -> Result<bool> {
        let mut run = self.builder.start_run();
        let mut document_run = None;
        drain(&mut |word, accumulator| {
            if self.is_retained.as_ref().is_some_and(|is_retained| !is_retained(&word)) {
                return Ok(());
            }
            let mut count = accumulator.to_count();
            if accumulator.was_last_seen_in(open_document) {
                count.documents -= 1;
                let builder = self.open_document_words.get_or_insert_with(|| {
                    CountsBuilder::with_budget(self.builder.budget(), false)
                });
                document_run
                    .get_or_insert_with(|| builder.start_run())
                    .push(word, Count::default())?;
            }
            run.push(word, count)
        })?;
        self.builder.add_run(run)?;
        match (&self.open_document_words, document_run) {
            (Some(builder), Some(document_run)) => builder.add_run(document_run).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Counts one document for each word in `open_document_words`.
    pub fn end_document(&mut self) -> Result<()> {
        let Some(open_document_words) = self.open_document_words.take() else { return Ok(()) };
        let words = open_document_words.finish(Provenance::default())?;
        let mut run = self.builder.start_run();
        let one_document = Count { occurrences: 0, documents: 1 };
        words.for_each_in(&KeyRange::default(), |word, _| run.push(word, one_document))?;
        self.builder.add_run(run)
    }
}
