//! The keys, columns and cell values of a table. `docs/format.md` describes them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::counts::Count;
use crate::error::{Error, Result, quote};
use crate::key_range::KeyRange;
use crate::store::{ColumnSelector, Row};
use crate::words::utf8::complete_prefix_length;

/// The key of the manifest's row, and the prefix of every other metadata row. No word starts with
/// a TAB.
pub const CONTROL_KEY: &[u8] = b"\twordcount-bigtable";
pub const MANIFEST_COLUMN: &[u8] = b"wc.control";
pub const RECORD_COLUMN: &[u8] = b"wc.record";
pub const BLOB_COLUMN: &[u8] = b"wc.blob";
pub const FILE_COLUMN: &[u8] = b"wc.file";

/// Holds a word that is longer than `MAX_KEY_BYTES`.
pub const WORD_COLUMN: &[u8] = b"wc.word";

pub const MAX_KEY_BYTES: usize = 4096;

/// An LF and a SHA-256 in hexadecimal.
const HASH_SUFFIX_BYTES: usize = 65;

/// The columns of more batches than this are selected as one range, to keep the filter short.
const MAX_BATCH_SELECTORS: usize = 8;

/// The columns of one of a word's two numbers.
pub struct Measure {
    pub total: &'static [u8],
    /// The part of the total that is in no batch: the count before the first batch, and what was
    /// folded.
    pub base: &'static [u8],
    /// Followed by a batch's name, the column of that batch's count.
    batch_prefix: &'static [u8],
    pub get_value: fn(Count) -> u64,
}

pub const OCCURRENCES: Measure = Measure {
    total: b"count",
    base: b"wc.base",
    batch_prefix: b"wc.batch.",
    get_value: |count| count.occurrences,
};

pub const DOCUMENTS: Measure = Measure {
    total: b"documents",
    base: b"wc.documents.base",
    batch_prefix: b"wc.documents.batch.",
    get_value: |count| count.documents,
};

/// `cf:documents` may belong to another application unless the table counts documents.
pub fn get_measures(has_documents: bool) -> &'static [Measure] {
    if has_documents { &[OCCURRENCES, DOCUMENTS] } else { &[OCCURRENCES] }
}

impl Measure {
    pub fn get_batch_column(&self, batch_name: &str) -> Vec<u8> {
        [self.batch_prefix, batch_name.as_bytes()].concat()
    }

    /// `None` unless `column` holds a batch count.
    pub fn get_batch_name<'a>(&self, column: &'a [u8]) -> Option<&'a [u8]> {
        column.strip_prefix(self.batch_prefix)
    }

    /// Whether `column` holds a summand of the total: the base or a batch count.
    pub fn is_summand(&self, column: &[u8]) -> bool {
        column == self.base || column.starts_with(self.batch_prefix)
    }

    /// Selects the base and every batch count, which are adjacent.
    pub fn select_summands(&self) -> ColumnSelector {
        ColumnSelector::between(self.base, &[self.batch_prefix, b"\xff"].concat())
    }

    /// Selects the counts of the batches in `names`, and possibly of others.
    pub fn select_batches(&self, names: &[String]) -> Vec<ColumnSelector> {
        match (names.iter().min(), names.iter().max()) {
            (Some(first), Some(last)) if names.len() > MAX_BATCH_SELECTORS => {
                let [first, last] = [first, last].map(|name| self.get_batch_column(name));
                vec![ColumnSelector::between(&first, &last)]
            }
            _ => names.iter().map(|it| ColumnSelector::only(&self.get_batch_column(it))).collect(),
        }
    }
}

/// Selects `WORD_COLUMN`, and the columns that `select` returns for each measure.
pub fn select_columns(
    has_documents: bool,
    select: impl Fn(&Measure) -> Vec<ColumnSelector>,
) -> Vec<ColumnSelector> {
    let mut columns: Vec<_> = get_measures(has_documents).iter().flat_map(select).collect();
    columns.push(ColumnSelector::only(WORD_COLUMN).with_large_values());
    columns
}

/// Selects every column that we write in a word's row.
pub fn select_all_columns(has_documents: bool) -> Vec<ColumnSelector> {
    select_columns(has_documents, |measure| {
        vec![ColumnSelector::only(measure.total), measure.select_summands()]
    })
}

/// The width of a count cell. Both are big-endian and signed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CountType {
    /// 4 bytes, as Google's WordCountHBase sample writes.
    #[default]
    Int32,
    /// 8 bytes.
    Int64,
}

impl CountType {
    /// The width in bytes.
    pub fn bytes(self) -> usize {
        match self {
            Self::Int32 => 4,
            Self::Int64 => 8,
        }
    }

    pub(super) fn from_value(value: &[u8]) -> Option<Self> {
        [Self::Int32, Self::Int64].into_iter().find(|width| width.bytes() == value.len())
    }

    pub(super) fn check_overflow(self, word: &[u8], count: u64) -> Result<()> {
        let sign_bit = 1 << (8 * self.bytes() - 1);
        if count < sign_bit {
            return Ok(());
        }
        Err(Error::Overflow { word: quote(word), count, bytes: self.bytes() })
    }
}

/// `None` if `value` has another width, or is negative, as a Java sum that overflowed is.
pub fn decode_number(value: &[u8]) -> Option<u64> {
    match CountType::from_value(value)? {
        CountType::Int32 => i32::from_be_bytes(value.try_into().ok()?).try_into().ok(),
        CountType::Int64 => i64::from_be_bytes(value.try_into().ok()?).try_into().ok(),
    }
}

/// The key of the metadata row at `path`, such as `batch/jan`.
pub fn make_metadata_key(path: &str) -> Vec<u8> {
    [CONTROL_KEY, b"/", path.as_bytes()].concat()
}

/// The keys of the metadata rows whose path starts with `prefix`.
pub fn make_metadata_range(prefix: &str) -> KeyRange {
    let key = make_metadata_key(prefix);
    KeyRange::with_prefix(str::from_utf8(&key).expect("CONTROL_KEY is ASCII"))
}

/// `word` itself, or if it is too long, its prefix, an LF and its SHA-256.
pub fn make_row_key(word: &[u8]) -> Vec<u8> {
    if word.len() <= MAX_KEY_BYTES {
        return word.into();
    }
    let prefix_length = complete_prefix_length(&word[..=MAX_KEY_BYTES - HASH_SUFFIX_BYTES]);
    [&word[..prefix_length], b"\n", hex::encode(Sha256::digest(word)).as_bytes()].concat()
}

/// The value of `WORD_COLUMN` if the row's key is that word's, and otherwise the key.
pub fn get_word(row: &Row) -> &[u8] {
    match row.cell(WORD_COLUMN) {
        Some(word) if make_row_key(&word.value) == row.key => &word.value,
        _ => &row.key,
    }
}

/// The row key followed by `long_word`, so that long words sort in the order of their row keys.
pub fn prepend_row_key(long_word: &[u8]) -> Vec<u8> {
    [&make_row_key(long_word), long_word].concat()
}

/// The row key and the word of `entry`. `None` for a long word without a prepended key.
pub fn split_row_key(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    if entry.len() <= MAX_KEY_BYTES {
        return Some((entry, entry));
    }
    let line_feed = memchr::memchr(b'\n', &entry[..MAX_KEY_BYTES])?;
    Some(entry.split_at(line_feed + HASH_SUFFIX_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Cell;

    #[test]
    fn a_count_fits_up_to_its_sign_bit() {
        for (width, maximum) in
            [(CountType::Int32, i32::MAX as u64), (CountType::Int64, i64::MAX as u64)]
        {
            assert!(width.check_overflow(b"a", maximum).is_ok());
            assert!(width.check_overflow(b"a", maximum + 1).is_err());
        }
    }

    #[test]
    fn a_word_cell_is_ignored_in_the_row_of_another_word() {
        let long_word = vec![b'a'; 2 * MAX_KEY_BYTES];
        let cell = Cell { column: WORD_COLUMN.into(), value: long_word.clone(), timestamp: 1 };
        let make_row = |key: Vec<u8>| Row { key, cells: vec![cell.clone()] };
        assert_eq!(get_word(&make_row(make_row_key(&long_word))), long_word);
        assert_eq!(get_word(&make_row(b"short".into())), b"short");
    }
}
