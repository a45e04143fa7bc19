//! The unit of work: a byte range of a file that a thread or a cluster task reads independently.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::codecs::Codec;
use super::layout::TextLayout;
use super::parquet_layout::ParquetLayout;
use super::storage::{Source, is_url};

/// A larger local file that is not splittable is usually compressed, or an archive.
const MAX_UNPROBED_SIZE: u64 = 8 << 20;

/// The typical ratio of a Parquet file's text to its size.
const PARQUET_COMPRESSION_RATIO: u64 = 3;

/// A part of a file. It owns the words, records or row groups that start within `range`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub source: Arc<Source>,
    /// The last split of a file ends at `u64::MAX`.
    pub range: Range<u64>,
    /// `None` if the file must be read from its start, or has not been probed.
    pub(super) format: Option<SplitFormat>,
}

/// The format of a file that can be read from any offset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SplitFormat {
    Text(TextLayout),
    Parquet {
        layout: ParquetLayout,
        is_divisible: bool,
    },
    /// A Parquet file whose footer is invalid or lacks a column. Opening it reports that.
    InvalidParquet,
    /// A Parquet count list, which one reader decodes whole.
    ParquetCounts,
    Zip,
}

impl Split {
    pub fn whole(source: Source) -> Self {
        Self { source: Arc::new(source), range: 0..u64::MAX, format: None }
    }

    /// Whether the file is not known to be splittable.
    pub fn is_whole(&self) -> bool {
        self.format.is_none()
    }

    /// Whether a second pass can read the split again, at little cost beside counting it.
    pub fn is_cheap_to_reread(&self) -> bool {
        let Source { path, size, is_sequential_only, .. } = &*self.source;
        let is_large = size.is_some_and(|size| size > MAX_UNPROBED_SIZE);
        let is_compressed = self.is_whole() && (is_large || Codec::matches_extension(path));
        size.is_some() && !is_sequential_only && !is_url(path) && !is_compressed
    }

    /// The stored size; `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        Some(self.source.size?.min(self.range.end) - self.range.start)
    }

    /// A rough size of the text, for a split that `is_cheap_to_reread`.
    pub fn estimate_text_size(&self) -> u64 {
        let is_parquet = matches!(self.format, Some(SplitFormat::Parquet { .. }));
        self.size().unwrap_or(0) * if is_parquet { PARQUET_COMPRESSION_RATIO } else { 1 }
    }

    /// Returns splits of about `size` bytes, as far as the format allows.
    pub fn divide(&self, size: u64) -> Vec<Self> {
        let is_divisible = matches!(
            self.format,
            Some(SplitFormat::Text(_) | SplitFormat::Parquet { is_divisible: true, .. })
        );
        let length = self.size().unwrap_or(0);
        let count = if is_divisible { length.div_ceil(size).max(1) } else { 1 };
        let get_start = |index| {
            if index < count { self.range.start + length / count * index } else { self.range.end }
        };
        (0..count).map(|index| self.select_range(get_start(index)..get_start(index + 1))).collect()
    }

    fn select_range(&self, range: Range<u64>) -> Self {
        let format = match &self.format {
            Some(SplitFormat::Parquet { layout, is_divisible }) => Some(SplitFormat::Parquet {
                layout: layout.select_row_groups(&range),
                is_divisible: *is_divisible,
            }),
            format => format.clone(),
        };
        Self { source: self.source.clone(), range, format }
    }
}
