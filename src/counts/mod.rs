//! Builds, stores and reads sorted counts.
//!
//! Words reach a [`CountsBuilder`] as sorted runs: from a [`HashAggregator`], which counts the
//! words of a text in hash tables, from a [`Sorter`], or directly from a [`SortedPartWriter`]. The
//! runs are merged whenever the [`Counts`] are read.

mod aggregator;
mod buckets;
mod budget;
mod builder;
mod count;
mod cursor;
#[cfg(test)]
mod group_tests;
mod groups;
pub mod join;
mod prefix;
mod ranking;
mod run_set;
mod sorted_counts;
mod sorted_run;
mod sorter;
mod system_limits;
#[cfg(test)]
mod tests;
mod top_k;

pub use aggregator::{
    Accumulator, AggregatorConfig, HashAggregator, NormalizationCache, WithDocuments,
};
pub use buckets::{BucketCounters, BucketFilter, BucketSet, KeyChecksum, sum_counters};
pub use budget::{Budget, Resources};
pub use builder::CountsBuilder;
#[cfg(feature = "_table")]
pub use builder::SortedPartWriter;
pub use count::{Count, Provenance, Totals};
pub use cursor::Cursor;
pub use ranking::{Ranking, Top};
pub use sorted_counts::Counts;
pub use sorter::Sorter;
#[cfg(feature = "_table")]
pub use top_k::TopK;
