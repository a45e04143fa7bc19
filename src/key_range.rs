//! The ranges into which sorted words and table rows are divided for parallel work.

use serde::{Deserialize, Serialize};

/// The limit on a boundary, which keeps indexes small whatever the length of the words.
const MAX_BOUNDARY_BYTES: usize = 256;

/// The keys from `start`, inclusive, to `end`, exclusive. The default is every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn from_key(key: &[u8]) -> Self {
        Self { start: key.into(), end: Some(get_successor(key)) }
    }

    /// The keys that start with `prefix`. UTF-8 has no 0xFF, so its last byte can be incremented.
    pub fn with_prefix(prefix: &str) -> Self {
        let end = prefix.as_bytes().split_last().map(|(last, rest)| [rest, &[last + 1]].concat());
        Self { start: prefix.into(), end }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && self.ends_after(key)
    }

    pub fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_none_or(|end| key < end)
    }

    /// The length of the prefix that all keys of the range share.
    pub fn get_common_prefix_length(&self) -> usize {
        self.start.iter().zip(self.end.iter().flatten()).take_while(|(a, b)| a == b).count()
    }

    /// Splits the range into at most `parts` ranges, each with an equal number of the `samples`.
    pub fn split_by_samples<'a>(
        &self,
        samples: impl Iterator<Item = &'a [u8]>,
        parts: usize,
    ) -> Vec<Self> {
        let is_inside = |split_key: &&[u8]| *self.start < **split_key && self.ends_after(split_key);
        let mut samples: Vec<_> = samples.map(truncate_to_boundary).filter(is_inside).collect();
        samples.sort();
        let parts = parts.clamp(1, samples.len() + 1);
        let mut split_keys: Vec<_> =
            (1..parts).map(|part| samples[part * samples.len() / parts]).collect();
        split_keys.dedup();
        let starts = std::iter::once(&*self.start).chain(split_keys.iter().copied());
        let ends =
            split_keys.iter().map(|split_key| Some(split_key.to_vec())).chain([self.end.clone()]);
        starts.zip(ends).map(|(start, end)| Self { start: start.into(), end }).collect()
    }
}

/// Truncates `key` to the maximum length of a boundary.
pub fn truncate_to_boundary(key: &[u8]) -> &[u8] {
    &key[..key.len().min(MAX_BOUNDARY_BYTES)]
}

/// The smallest key that is greater than `key`.
pub fn get_successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
