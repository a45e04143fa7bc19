//! The options of a `Counter`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, validate_duration};
use crate::input::{FormatOptions, InputFormat};
use crate::words::{Per, WordOptions};

/// How to read and count. The default gives the result of Hadoop's WordCount.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CountOptions {
    /// What a word is.
    pub words: WordOptions,
    /// Which part of an input is counted.
    pub format: InputFormat,
    /// Settings of the format that are otherwise detected.
    pub format_options: FormatOptions,
    /// A WHATWG label. The default is UTF-8, and a byte order mark overrides either.
    pub encoding: Option<String>,
    /// Substitute U+FFFD for invalid text instead of failing, and treat NUL as a character.
    pub lossy: bool,
    /// Globs for the only files to read. If there are none, all are read.
    pub include: Vec<String>,
    /// Globs for files and directories to skip.
    pub exclude: Vec<String>,
    /// Also read files and directories whose names start with `_` or `.`.
    pub hidden: bool,
    /// Skip malformed records, and files that are not text or lack the column or field, instead of
    /// failing.
    pub ignore_errors: bool,
    /// Read buckets without credentials, even if there are some.
    pub anonymous: bool,
    /// How long to keep trying remote inputs without progress. The default is two minutes.
    pub timeout: Option<Duration>,
    /// Omit words whose total is lower.
    pub min_count: u64,
    /// Also count the documents that contain each word.
    pub document_frequency: bool,
    /// Count each value of this column, JSON path or Hive partition key apart.
    pub group_by: Option<String>,
    /// The number of documents from which count lists were made, which the lists do not record.
    pub total_documents: Option<u64>,
}

impl CountOptions {
    /// Rejects options that conflict.
    pub(super) fn validate(&self) -> Result<()> {
        self.format_options.validate(&self.format)?;
        let reads_counts = self.format == InputFormat::Counts;
        let has_ngrams = self.words.ngrams.as_ref().is_some_and(|sizes| *sizes.end() > 1);
        if reads_counts && (has_ngrams || !self.words.skip.is_empty()) {
            return Err(Error::setting(
                "counts",
                "cannot be combined with n-grams or skip patterns, which need the original text",
            ));
        }
        if !reads_counts && self.total_documents.is_some() {
            return Err(Error::setting("total_documents", "applies only to count lists"));
        }
        self.timeout.map_or(Ok(()), |timeout| validate_duration("timeout", timeout))
    }

    /// `None` if documents are not counted, or if count lists leave the unit unknown.
    pub(super) fn get_document_unit(&self) -> Option<Per> {
        let default = (self.format != InputFormat::Counts).then_some(Per::Record);
        self.words.per.or(default).filter(|_| self.has_documents())
    }

    pub(super) fn has_documents(&self) -> bool {
        self.document_frequency || self.total_documents.is_some()
    }
}
