//! Hive partitions: the `key=value` directories of a file's path.

use std::borrow::Cow;
use std::path::Path;

use bstr::ByteSlice;
use percent_encoding::percent_decode;

/// The value that Hive, Spark and Arrow write for null.
const NULL_VALUE: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

pub struct Partition<'a> {
    pub key: String,
    /// `None` for null.
    pub value: Option<Cow<'a, [u8]>>,
}

/// Returns the partitions of the file at `path`, innermost first.
pub fn list_partitions(path: &Path) -> impl Iterator<Item = Partition<'_>> {
    path.iter().rev().skip(1).filter_map(|directory| {
        let (key, value) = directory.as_encoded_bytes().split_once_str("=")?;
        Some(Partition {
            key: percent_decode(key).decode_utf8_lossy().into(),
            value: (value != NULL_VALUE).then(|| percent_decode(value).into()),
        })
    })
}

/// Returns the innermost partition named `key`, in any letter case, as Hive lowercases its keys.
pub fn find_partition<'a>(path: &'a Path, key: &str) -> Option<Partition<'a>> {
    list_partitions(path).find(|partition| partition.key.to_lowercase() == key.to_lowercase())
}
