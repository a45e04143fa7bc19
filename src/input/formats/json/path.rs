//! Matches the keys of JSON objects against a path such as `page.text` or `messages[].content`.

use std::cmp::Ordering;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

/// Returns the rest of `path` after `key`, if `path` starts with that key.
#[inline]
pub fn strip_key<'a>(path: &'a str, key: &[u8]) -> Option<&'a str> {
    let suffix = path.get(path.as_bytes().starts_with(key).then_some(key.len())?..)?;
    match suffix.trim_start_matches("[]") {
        "" => Some(""),
        suffix => suffix.strip_prefix('.').filter(|suffix| !suffix.is_empty()),
    }
}

/// Visits the keys of one object, and gives the rest of the path for each key that is the longest
/// match so far. Where `a.b` could be one key or two, the longest key therefore wins.
pub struct KeyMatcher<'a> {
    path: &'a str,
    longest_key: Option<usize>,
}

impl<'a> KeyMatcher<'a> {
    pub fn new(path: &'a str) -> Self {
        Self { path, longest_key: None }
    }
}

impl<'de, 'a> DeserializeSeed<'de> for &mut KeyMatcher<'a> {
    type Value = Option<&'a str>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl<'a> Visitor<'_> for &mut KeyMatcher<'a> {
    type Value = Option<&'a str>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_bytes<E: de::Error>(self, key: &[u8]) -> Result<Self::Value, E> {
        let Some(suffix) = strip_key(self.path, key) else { return Ok(None) };
        match Some(key.len()).cmp(&self.longest_key) {
            Ordering::Less => Ok(None),
            Ordering::Equal => Err(E::custom("the field appears twice")),
            Ordering::Greater => {
                self.longest_key = Some(key.len());
                Ok(Some(suffix))
            }
        }
    }
}
