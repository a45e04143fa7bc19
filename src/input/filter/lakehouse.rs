//! Recognizes lakehouse tables by file names. Their directories also hold superseded data files.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::error::source::LakehouseFormat;

const DELTA_LOG_DIRECTORY: &str = "_delta_log";
const HUDI_TIMELINE_DIRECTORY: &str = ".hoodie";
const ICEBERG_DATA_DIRECTORY: &str = "data";
pub const ICEBERG_METADATA_DIRECTORY: &str = "metadata";

/// The subdirectories with fixed names that can mark the root of a table.
pub const ROOT_MARKERS: [&str; 3] =
    [DELTA_LOG_DIRECTORY, HUDI_TIMELINE_DIRECTORY, ICEBERG_METADATA_DIRECTORY];

/// Returns the format of the tables that contain a directory called `name`.
pub fn detect_marker_directory(name: &OsStr) -> Option<LakehouseFormat> {
    // Hive pads write IDs to exactly 7 digits, which distinguishes them from dates.
    static HIVE_ACID: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(r"^(base|(delete_)?delta_[0-9]{7})_[0-9]{7}(_[0-9]+)?(_v[0-9]+)?$")
    });
    match name.to_str()? {
        DELTA_LOG_DIRECTORY => Some(LakehouseFormat::Delta),
        HUDI_TIMELINE_DIRECTORY => Some(LakehouseFormat::Hudi),
        name => HIVE_ACID.is_match(name.as_bytes()).then_some(LakehouseFormat::HiveAcid),
    }
}

/// Matches names such as `v3.metadata.json` and `00003-UUID.gz.metadata.json`.
pub fn is_iceberg_metadata_file(name: &OsStr) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(r"^v?[0-9]+(-[-0-9a-z]+)?(\.gz)?\.metadata\.json(\.gz)?$")
    });
    PATTERN.is_match(name.as_encoded_bytes())
}

/// Returns the ancestors of `directory` that could be the root of a table: the one above its
/// `key=value` partitions, and the one above Iceberg's data directory.
pub fn find_possible_roots(directory: &Path) -> impl Iterator<Item = &Path> {
    let is_partition =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='));
    let above_partitions = directory.ancestors().find(|path| !is_partition(path));
    let data_directory = above_partitions.filter(|path| path.ends_with(ICEBERG_DATA_DIRECTORY));
    let ancestors = above_partitions.into_iter().chain(data_directory.and_then(Path::parent));
    ancestors.filter(move |ancestor| *ancestor != directory)
}

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}
