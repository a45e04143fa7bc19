//! The validated options of a `Counter`, and what is compiled from them.

use std::sync::Arc;

use super::options::CountOptions;
use super::selection::VocabularyFilter;
use crate::counts::{Budget, CountsBuilder, Provenance, Resources};
use crate::error::Result;
use crate::input::{Decoding, Filter, InputFormat, InputStats, ReadContext};
use crate::progress::Progress;
use crate::words::Per;
use crate::words::kernel::Kernel;
use crate::words::rules::WordRules;

/// Counts words. Its methods block, and use threads of their own.
#[derive(Clone)]
pub struct Counter {
    pub(crate) options: CountOptions,
    pub(crate) progress: Progress,
    pub(super) budget: Budget,
    pub(super) decoding: Decoding,
    pub(super) filter: Filter,
    pub(super) kernel: Kernel,
    pub(super) rules: Arc<WordRules>,
    pub(super) vocabulary_filter: Option<Arc<VocabularyFilter>>,
}

impl Counter {
    /// A counter with the default resources.
    ///
    /// # Errors
    /// [`Error::Setting`] if an option is invalid.
    pub fn new(options: CountOptions) -> Result<Self> {
        Self::with(options, &Resources::default(), &Progress::default())
    }

    /// A counter that stays within `resources` and reports to `progress`.
    pub fn with(options: CountOptions, resources: &Resources, progress: &Progress) -> Result<Self> {
        options.validate()?;
        let memory_limit = resources.get_memory_limit()?;
        let rules = WordRules::new(&options.words, memory_limit)?;
        let reads_records = !matches!(options.format, InputFormat::Text | InputFormat::Counts);
        Ok(Self {
            progress: progress.clone(),
            budget: Budget::for_job(resources, memory_limit, rules.footprint, reads_records)?,
            decoding: Decoding::new(options.encoding.as_deref(), options.lossy)?,
            filter: Filter::new(&options.include, &options.exclude, options.hidden)?,
            kernel: Kernel::fastest(),
            vocabulary_filter: rules
                .vocabulary
                .as_deref()
                .map(|it| VocabularyFilter::new(it).into()),
            rules: rules.into(),
            options,
        })
    }

    /// How the counts will have been made. The number of documents is not yet known, and so 0.
    pub fn provenance(&self) -> Provenance {
        Provenance {
            word_options: self.word_rules(),
            min_count: self.options.min_count,
            documents: self.options.has_documents().then_some(0),
            document_unit: self.options.get_document_unit(),
            word_lists: self.options.words.copy_lists().map(Arc::new),
            from_count_lists: self.options.format == InputFormat::Counts,
            group_by: self.options.group_by.clone(),
        }
    }

    /// The word options as tables store them, with a digest in place of each list.
    pub fn word_rules(&self) -> String {
        self.rules.description.clone()
    }

    /// Returns a builder for already sorted counts, within this counter's budget.
    pub(crate) fn create_builder(&self) -> CountsBuilder {
        CountsBuilder::with_budget(&self.budget, self.options.has_documents())
    }

    pub(super) fn create_read_context(&self) -> ReadContext<'_> {
        let options = &self.options;
        let unit = if options.document_frequency {
            Some(options.words.per.unwrap_or(Per::Record))
        } else {
            self.rules.ngram_unit
        };
        ReadContext {
            format: &options.format,
            format_options: &options.format_options,
            decoding: self.decoding,
            filter: &self.filter,
            ignore_errors: options.ignore_errors,
            document_frequency: options.document_frequency,
            group_by: options.group_by.as_deref(),
            rules: &self.rules,
            unit: unit.filter(|_| options.format != InputFormat::Counts),
            chunk_size: self.budget.chunk_bytes,
            max_record_length: self.budget.max_record_bytes,
            decoder_threads: self.budget.decoder_threads,
            scratch: &self.budget.scratch,
            progress: &self.progress,
            diagnostics: Default::default(),
            large_record_lock: Default::default(),
        }
    }

    pub(super) fn get_initial_stats(&self) -> InputStats {
        let vocabulary = self.rules.vocabulary.as_deref();
        InputStats {
            documents: self.options.total_documents,
            vocabulary_entries: vocabulary.map(|it| it.keys().len() as u64),
            vocabulary_unused: vocabulary.map_or(0, |it| it.unused_count),
            stop_words_unused: self.rules.unused_stop_words,
            ..InputStats::default()
        }
    }
}
