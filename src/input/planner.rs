//! Divides large files into splits.

use super::codecs::Codec;
use super::context::ReadContext;
use super::dispatch;
use super::splits::Split;
use super::storage::{Source, is_url};
use crate::error::Result;
use crate::parallel;

/// Divides each source into splits of about `get_split_size(source)` bytes, if its format allows.
pub fn plan_splits(
    sources: &[Source],
    get_split_size: impl Fn(&Source) -> u64 + Sync,
    context: &ReadContext,
    thread_count: usize,
) -> Result<Vec<Split>> {
    // Parquet is best read by ranges, whatever its size.
    let may_be_parquet = !context.format.column_names().is_empty();
    let splits = parallel::map(thread_count, sources, |_, source| {
        let split_size = get_split_size(source);
        let mut split = Split::whole(source.clone());
        // Probing a remote file costs a request, and one with a codec's extension is rarely
        // splittable.
        let is_compressed = is_url(&source.path) && Codec::matches_extension(&source.path);
        let length = source.size.filter(|_| !source.is_sequential_only && !is_compressed);
        if length.is_some_and(|length| length > split_size || may_be_parquet) {
            let format = dispatch::probe_format(&split.source, context);
            split.format = format.map_err(|problem| problem.at(&source.path))?;
        }
        Ok(split.divide(split_size))
    })?;
    Ok(splits.into_iter().flatten().collect())
}
