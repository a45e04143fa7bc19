//! The worker for text: finds the documents of each chunk, and aggregates their keys.

use std::sync::Arc;

use super::groups::{self, GroupPrefixer};
use super::keys::{KeyExtractor, TextPart};
use super::selection::KeySelection;
use super::sink::AggregatorSink;
use super::worker::CountWorker;
use crate::counts::{
    Accumulator, AggregatorConfig, Budget, CountsBuilder, HashAggregator, NormalizationCache,
    Provenance,
};
use crate::error::{InputProblem, Result};
use crate::input::{Chunk, InputStats, ReadContext, extract_records};
use crate::words::documents::{DocumentSplitter, TextBreak};
use crate::words::kernel::Kernel;
use crate::words::key_batch::DocumentId;
use crate::words::ngrams::NgramBuilder;
use crate::words::segments::SegmentMap;
use crate::words::{Per, is_line_end, is_separator};

/// Document IDs restart after the first chunk that exceeds this. No chunk has as many documents.
const MAX_DOCUMENT_ID: DocumentId = if cfg!(test) { 1 << 12 } else { 1 << 31 };

pub struct TextWorker<'a, S: Accumulator> {
    context: &'a ReadContext<'a>,
    selection: Option<&'a KeySelection<'a>>,
    builder: CountsBuilder,
    /// What the aggregator adds to: `builder`, unless the keys have this thread's group codes.
    aggregator_builder: CountsBuilder,
    splitter: DocumentSplitter,
    part_breaks: Vec<TextBreak>,
    document_count: u64,
    extractor: KeyExtractor,
    sink: AggregatorSink<'a, S>,
}

impl<'a, S: Accumulator> TextWorker<'a, S> {
    pub fn new(
        builder: &CountsBuilder,
        context: &'a ReadContext,
        kernel: Kernel,
        selection: Option<&'a KeySelection<'a>>,
    ) -> Result<Self> {
        let rules = context.rules;
        let has_ngrams = rules.ngram_unit.is_some();
        let has_groups = context.group_by.is_some();
        let numbers_documents = S::HAS_DOCUMENTS || has_groups;
        // The shortcuts below defer work to a drain, where keys have no document, and no stage runs.
        let can_defer = !numbers_documents && selection.is_none();
        let only_longest = can_defer && rules.ngram_sizes.len() > 1;
        let defers_normalization = can_defer && !has_ngrams && rules.changes_tokens();

        let &Budget { aggregator_bytes, threads, .. } = builder.budget();
        let bytes = selection.map_or(aggregator_bytes, |it| it.aggregator_bytes);
        let mut config = AggregatorConfig { bytes, threads, holds_ngrams: has_ngrams };
        let mut normalizer = None;
        if rules.changes_tokens() && !defers_normalization {
            normalizer = Some(NormalizationCache::new(rules, config.with_quarters(1).bytes)?);
            config = config.with_quarters(3);
        }
        let mut aggregator_builder = builder.clone();
        if has_groups {
            let budget = Budget { threads: 1, ..builder.budget().clone() };
            aggregator_builder = CountsBuilder::with_budget(&budget, S::HAS_DOCUMENTS);
            config = config.with_quarters(3);
        }
        let mut aggregator = if only_longest {
            HashAggregator::for_longest_ngrams(builder, rules.get_ngram_range(), config)?
        } else if defers_normalization {
            HashAggregator::with_deferred_normalization(builder, rules, config)?
        } else {
            HashAggregator::new(&aggregator_builder, config)?
        };
        if let Some(vocabulary) = rules.vocabulary.as_ref().map(Arc::clone) {
            aggregator.retain_keys(move |key| {
                vocabulary.contains(if has_groups { groups::strip_prefix(key) } else { key })
            });
        }

        let breaks_at_line_ends = rules.ngram_unit == Some(Per::Line);
        // `NgramBuilder` finds line ends itself, which is faster.
        let unit = context.unit.filter(|&unit| S::HAS_DOCUMENTS || unit != Per::Line);
        Ok(Self {
            context,
            selection,
            builder: builder.clone(),
            aggregator_builder,
            splitter: DocumentSplitter::new(unit.or(has_groups.then_some(Per::Record))),
            part_breaks: Vec::new(),
            document_count: 0,
            extractor: KeyExtractor {
                rules: rules.clone(),
                kernel,
                normalizer,
                ngrams: has_ngrams.then(|| {
                    NgramBuilder::new(&rules.ngram_sizes, only_longest, breaks_at_line_ends)
                }),
                document_map: numbers_documents.then(|| SegmentMap::starting_at(1)),
                has_lookalikes: false,
                normalized_text: Vec::new(),
                documents: Vec::new(),
            },
            sink: AggregatorSink {
                kernel,
                filter: selection.map(KeySelection::create_filter).transpose()?,
                groups: has_groups.then(|| GroupPrefixer::new(aggregator_bytes / 4)),
                aggregator,
            },
        })
    }

    fn count_text(&mut self, text: &str, chunk: &Chunk) -> Result<()> {
        let structure = chunk.get_structure();
        let mut breaks = self.splitter.find_breaks(text.as_bytes(), structure);
        self.document_count += breaks.iter().filter(|it| it.ends_document).count() as u64;
        if let (Some(groups), Some(map)) = (&mut self.sink.groups, &self.extractor.document_map) {
            groups.start_chunk(chunk, breaks, map.open_number)?;
        }
        let mut start = 0;
        loop {
            let end = start + find_part_length(&text[start..], self.context);
            let part_breaks;
            (part_breaks, breaks) = breaks.split_at(breaks.partition_point(|it| it.offset <= end));
            self.part_breaks.clear();
            self.part_breaks.extend(
                part_breaks.iter().map(|&it| TextBreak { offset: it.offset - start, ..it }),
            );
            let part = TextPart {
                text: &text[start..end],
                breaks: &mut self.part_breaks,
                continues: end < text.len() || structure.continues,
            };
            self.extractor.extract_keys(part, &mut self.sink, |offset| {
                let offset = chunk.offset + (start + offset) as u64;
                InputProblem::LongWord { offset }.at(&*chunk.path)
            })?;
            if end == text.len() {
                return Ok(());
            }
            start = end;
        }
    }
}

/// Long text is counted in parts, so that its normalized copies stay small.
fn find_part_length(text: &str, context: &ReadContext) -> usize {
    let min_length = 2 * context.chunk_size;
    let is_cut = if context.rules.needs_whole_lines() { is_line_end } else { is_separator };
    let tail = text.as_bytes().get(min_length..).unwrap_or_default();
    tail.iter().position(|&byte| is_cut(byte)).map_or(text.len(), |index| min_length + index + 1)
}

impl<S: Accumulator> CountWorker for TextWorker<'_, S> {
    fn count_chunk(&mut self, chunk: &mut Chunk) -> Result<()> {
        extract_records(chunk, self.context)?;
        self.count_text(&chunk.decode_text(self.context)?, chunk)?;
        if let Some(map) = &mut self.extractor.document_map
            && map.open_number > MAX_DOCUMENT_ID
            && !chunk.get_structure().continues
        {
            self.sink.aggregator.forget_documents()?;
            map.open_number = 1;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { extractor, sink, .. } = *self;
        let mut stats = InputStats {
            has_lookalikes: extractor.has_lookalikes,
            documents: S::HAS_DOCUMENTS.then_some(self.document_count),
            ..InputStats::default()
        };
        drop(extractor);
        if let (Some(selection), Some(filter)) = (self.selection, sink.filter) {
            selection.finish_filter(filter);
        }
        sink.aggregator.finish()?;
        if let Some(groups) = sink.groups {
            let prefixed = self.aggregator_builder.finish(Provenance::default())?;
            stats.groups = groups.finish(&prefixed, &self.builder)?;
            if !S::HAS_DOCUMENTS {
                stats.groups.values_mut().for_each(|document_count| *document_count = 0);
            }
        }
        self.context.record_stats(|total| total.merge_read_stats(&stats));
        Ok(())
    }
}
