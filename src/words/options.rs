//! The word options. Their flags, their stored description and their serialized form for cluster
//! tasks all derive from one struct.

use std::ops::RangeInclusive;
use std::str::SplitAsciiWhitespace;

#[cfg(feature = "cli")]
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};

/// How tables store the default options.
pub const DEFAULT_DESCRIPTION: &str = "--words hadoop";

const UNICODE: &str = "--words unicode";
const LOWERCASE: &str = "--lowercase";

/// What is counted. The default gives the words of Hadoop's WordCount.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
pub struct WordOptions {
    /// Split at Unicode word boundaries, drop punctuation, and unify what looks the same
    #[cfg_attr(feature = "cli", arg(
        long = "words", value_name = "RULE", help = "What a word is", default_value = "hadoop",
        action = clap::ArgAction::Set, value_parser = build_rule_parser(),
    ))]
    pub unicode: bool,
    /// Convert to lower case
    #[cfg_attr(feature = "cli", arg(long))]
    pub lowercase: bool,
    /// Regular expressions whose matches are deleted from each line, in this order
    #[cfg_attr(feature = "cli", arg(skip))]
    pub skip: Vec<String>,
    /// Whole words to drop, normalized as the text is. A string may contain several, one a line. An
    /// entry that is not exactly one word under the other options is unused
    #[cfg_attr(feature = "cli", arg(skip))]
    pub stop_words: Vec<String>,
    /// If it is not empty, the only words and phrases to count, normalized as the text is. A string
    /// may contain several, one a line. The n-gram sizes follow from them
    #[cfg_attr(feature = "cli", arg(skip))]
    pub vocabulary: Vec<String>,
    /// Drop words of fewer than N characters
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", hide_short_help = true))]
    pub min_length: Option<usize>,
    /// Drop words of more than N characters, even those over the 8 MiB limit
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", hide_short_help = true))]
    pub max_length: Option<usize>,
    /// Count sequences of N words, or of N to M, joined by a space
    #[cfg_attr(feature = "cli", arg(long, value_name = "N|N-M", value_parser = parse_sizes))]
    pub ngrams: Option<RangeInclusive<usize>>,
    /// The unit of a document. N-grams stop at its end; without it, at every line end
    #[cfg_attr(feature = "cli", arg(long, value_name = "UNIT", hide_short_help = true))]
    pub per: Option<Per>,
}

/// The lists of [`WordOptions`] that a description holds only as digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WordLists {
    /// As [`WordOptions::skip`].
    pub skip: Vec<String>,
    /// As [`WordOptions::stop_words`].
    pub stop_words: Vec<String>,
    /// As [`WordOptions::vocabulary`].
    #[serde(default)]
    pub vocabulary: Vec<String>,
}

/// The unit of a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Per {
    /// A line that is not blank
    Line,
    /// The lines between blank ones
    Paragraph,
    /// A JSON record, a row or a WET page
    Record,
    /// A file, or a member of an archive
    File,
}

impl WordOptions {
    /// `None` if all lists are empty.
    pub(crate) fn copy_lists(&self) -> Option<WordLists> {
        let lists = WordLists {
            skip: self.skip.clone(),
            stop_words: self.stop_words.clone(),
            vocabulary: self.vocabulary.clone(),
        };
        (lists != WordLists::default()).then_some(lists)
    }

    /// The options as tables store them, given the normalized and sorted `stop_words`. Tables
    /// compare this text, so it must never change for existing options.
    pub(super) fn describe(
        &self,
        stop_words: &[String],
        vocabulary: Option<&Vocabulary>,
    ) -> String {
        // Without `..`, a new option does not compile until it is described.
        let Self {
            unicode,
            lowercase,
            skip,
            stop_words: _,
            vocabulary: _,
            min_length,
            max_length,
            ngrams,
            per,
        } = self;
        let mut parts = vec![if *unicode { UNICODE } else { DEFAULT_DESCRIPTION }.to_owned()];
        if *lowercase {
            parts.push(LOWERCASE.into());
        }
        if !skip.is_empty() {
            parts.push(format!("--skip {}", compute_digest(skip)));
        }
        if !stop_words.is_empty() {
            parts.push(format!("--stop-words {}", compute_digest(stop_words)));
        }
        if let Some(length @ 2..) = min_length {
            parts.push(format!("--min-length {length}"));
        }
        if let Some(length) = max_length {
            parts.push(format!("--max-length {length}"));
        }
        let sizes = ngrams.as_ref().filter(|sizes| *sizes.end() > 1);
        if let Some(sizes) = sizes {
            parts.push(if sizes.start() == sizes.end() {
                format!("--ngrams {}", sizes.end())
            } else {
                format!("--ngrams {}-{}", sizes.start(), sizes.end())
            });
        }
        if let Some(vocabulary) = vocabulary {
            let mut keys: Vec<_> = vocabulary.keys().collect();
            keys.sort_unstable();
            parts.push(format!("--vocabulary {}", compute_digest(&keys)));
        }
        if sizes.is_some() || vocabulary.is_some_and(|it| it.sizes != [1]) {
            parts.extend(match per {
                None | Some(Per::Line) => None,
                Some(Per::Paragraph) => Some("--per paragraph".into()),
                Some(Per::Record) => Some("--per record".into()),
                Some(Per::File) => Some("--per file".into()),
            });
        }
        parts.join(" ")
    }

    /// The inverse of `describe`. The lists stay empty, as `description` has only their digests.
    pub(super) fn parse_description(description: &str) -> Result<Self> {
        let mut options = Self::default();
        let mut arguments = description.split_ascii_whitespace();
        while let Some(flag) = arguments.next() {
            if options.parse_flag(flag, &mut arguments).is_none() {
                let problem = format!(
                    "{description:?} has a flag or a value that this version cannot read, at \
                     {flag:?}; upgrade wordcount-bigtable"
                );
                return Err(Error::setting("word_options", problem));
            }
        }
        Ok(options)
    }

    /// Sets the option `flag`, and consumes its value from `arguments`. `None` if either is invalid.
    fn parse_flag(&mut self, flag: &str, arguments: &mut SplitAsciiWhitespace) -> Option<()> {
        if flag == LOWERCASE {
            self.lowercase = true;
            return Some(());
        }
        match (flag, arguments.next()?) {
            ("--words", "hadoop") | ("--skip" | "--stop-words" | "--vocabulary", _) => {}
            ("--words", "unicode") => self.unicode = true,
            ("--min-length", length) => self.min_length = Some(length.parse().ok()?),
            ("--max-length", length) => self.max_length = Some(length.parse().ok()?),
            ("--ngrams", sizes) => self.ngrams = Some(parse_sizes(sizes).ok()?),
            ("--per", "paragraph") => self.per = Some(Per::Paragraph),
            ("--per", "record") => self.per = Some(Per::Record),
            ("--per", "file") => self.per = Some(Per::File),
            _ => return None,
        }
        Some(())
    }
}

/// The digest of `entries` joined by line feeds.
fn compute_digest(entries: &[impl AsRef<[u8]>]) -> String {
    let mut hasher = Sha256::new();
    for (index, entry) in entries.iter().enumerate() {
        if index > 0 {
            hasher.update("\n");
        }
        hasher.update(entry);
    }
    format!("sha256:{}", hex::encode(&hasher.finalize()[..8]))
}

#[cfg(feature = "cli")]
fn build_rule_parser() -> impl TypedValueParser<Value = bool> {
    let hadoop = "Split at space, TAB, LF, CR and FF; keep everything else";
    let unicode = "Split at Unicode word boundaries; drop punctuation; unify what looks the same";
    let rules =
        [PossibleValue::new("hadoop").help(hadoop), PossibleValue::new("unicode").help(unicode)];
    PossibleValuesParser::new(rules).map(|rule| rule == "unicode")
}

fn parse_sizes(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    let size =
        |text: &str| text.parse().map_err(|_| "use a number such as 2, or a range such as 1-3");
    Ok(size(min)?..=size(max)?)
}
