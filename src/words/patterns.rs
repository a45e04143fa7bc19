//! Regular expressions whose matches are deleted from each line.

use std::borrow::Cow;

use regex_automata::meta::{self, BuildError, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::memory::{CACHE_MEMORY_DIVISOR, MemoryFootprint, MemoryLimit};
use super::syntax::is_separator;
use crate::error::{Error, Result};

/// Each pattern costs a pass over every line.
const MAX_PATTERNS: usize = 10_000;

/// A pattern has up to three lazy automata and a backtracker on each thread.
const CACHES_PER_PATTERN: usize = 4;
const MAX_CACHE_BYTES: usize = 2 << 20;
const BACKTRACKER_CACHE_BYTES: usize = 256 << 10;

/// The memory of a pattern that `Regex::memory_usage` omits.
const UNREPORTED_BYTES: usize = 6 << 10;

#[derive(Clone)]
pub struct SkipPatterns {
    patterns: Vec<Regex>,
    /// No match can contain a separator or depend on a line boundary, so deleting from each token
    /// is equivalent to deleting from each line.
    pub match_within_tokens: bool,
}

impl SkipPatterns {
    /// Adds the memory of the patterns to `footprint`. Patterns beyond `limit` are measured and
    /// dropped, so that the caller's error can state the total.
    pub fn compile(
        sources: &[String],
        limit: MemoryLimit,
        footprint: &mut MemoryFootprint,
    ) -> Result<Self> {
        if sources.len() > MAX_PATTERNS {
            return Err(Error::setting("skip", format!("takes up to {MAX_PATTERNS} patterns")));
        }
        let cache_count = sources.len() * CACHES_PER_PATTERN * limit.threads;
        let cache_bytes =
            (limit.memory / CACHE_MEMORY_DIVISOR / cache_count.max(1)).min(MAX_CACHE_BYTES);
        footprint.caches += cache_count * cache_bytes;
        let config = meta::Config::new()
            .which_captures(WhichCaptures::Implicit)
            .onepass(false)
            .backtrack(cache_bytes >= BACKTRACKER_CACHE_BYTES)
            .hybrid_cache_capacity(cache_bytes);
        let mut builder = Regex::builder();
        builder.configure(config);

        let mut patterns = Vec::new();
        let mut match_within_tokens = true;
        for source in sources {
            let pattern = builder.build(source).map_err(|error| to_setting_error(&error))?;
            match_within_tokens &=
                regex_syntax::parse(source).is_ok_and(|it| matches_within_tokens(&it));
            footprint.shared += pattern.memory_usage() + UNREPORTED_BYTES;
            // The fallback engine's state is no larger than the pattern.
            footprint.per_thread += pattern.memory_usage() + UNREPORTED_BYTES;
            if limit.has_capacity_for(*footprint) {
                patterns.push(pattern);
            }
        }
        Ok(Self { patterns, match_within_tokens })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn delete_from_lines(&self, text: &str) -> String {
        let mut output = String::with_capacity(text.len() + 1);
        for line in text.split(['\n', '\r']) {
            output.extend([&self.delete_from(line.into()), "\n"]);
        }
        output
    }

    pub fn delete_from<'a>(&self, mut text: Cow<'a, str>) -> Cow<'a, str> {
        for pattern in &self.patterns {
            if let Some(shorter) = delete_matches(pattern, &text) {
                text = shorter.into();
            }
        }
        text
    }
}

fn matches_within_tokens(pattern: &Hir) -> bool {
    let mut separators = (0..=b' ').filter(|&byte| is_separator(byte));
    match pattern.kind() {
        HirKind::Literal(literal) => !separators.any(|byte| literal.0.contains(&byte)),
        HirKind::Class(Class::Unicode(class)) => !separators
            .any(|byte| class.iter().any(|it| (it.start()..=it.end()).contains(&char::from(byte)))),
        HirKind::Class(Class::Bytes(class)) => {
            !separators.any(|byte| class.iter().any(|it| (it.start()..=it.end()).contains(&byte)))
        }
        HirKind::Look(_) => !pattern.properties().look_set().contains_anchor(),
        other => other.subs().iter().all(matches_within_tokens),
    }
}

/// Returns `None` if `pattern` does not match `line`.
fn delete_matches(pattern: &Regex, line: &str) -> Option<String> {
    let mut matches = pattern.find_iter(line).peekable();
    matches.peek()?;
    let mut output = String::with_capacity(line.len());
    let mut start = 0;
    for found in matches {
        output.push_str(&line[start..found.start()]);
        start = found.end();
    }
    output.push_str(&line[start..]);
    Some(output)
}

fn to_setting_error(error: &BuildError) -> Error {
    let problem = match error.syntax_error() {
        Some(syntax) => format!("has a bad pattern: {syntax}"),
        None => "has a pattern that is too large to compile".into(),
    };
    Error::setting("skip", problem)
}
