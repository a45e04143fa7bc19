//! The stages between a thread's keys and its hash tables: a filter, and the group prefix.

use super::groups::GroupPrefixer;
use crate::counts::{Accumulator, BucketFilter, HashAggregator};
use crate::error::Result;
use crate::words::kernel::Kernel;
use crate::words::key_batch::KeyBatch;
use crate::words::split::split;

pub struct AggregatorSink<'a, S: Accumulator> {
    pub kernel: Kernel,
    pub filter: Option<BucketFilter<'a>>,
    pub groups: Option<GroupPrefixer>,
    pub aggregator: HashAggregator<S>,
}

impl<S: Accumulator> AggregatorSink<'_, S> {
    pub fn add_keys(&mut self, keys: KeyBatch) -> Result<()> {
        let Self { kernel, filter, groups, aggregator } = self;
        let mut keys = match filter {
            Some(filter) => kernel.run(
                #[inline(always)]
                move |kernel| filter.select_keys(keys, kernel),
            ),
            None => keys,
        };
        let Some(groups) = groups else { return aggregator.add_keys(keys, *kernel) };
        while !keys.spans.is_empty() {
            let (groups, keys) = (&mut *groups, &mut keys);
            let prefixed = kernel.run(
                #[inline(always)]
                move |_| groups.take_prefixed(keys),
            );
            aggregator.add_keys(prefixed, *kernel)?;
        }
        Ok(())
    }

    /// For words that need no documents. Without a filter, the aggregator splits them faster.
    pub fn add_words(&mut self, text: &[u8]) -> Result<()> {
        if self.filter.is_none() {
            return self.aggregator.add_text(text, self.kernel);
        }
        split(text, self.kernel, |spans| self.add_keys(KeyBatch { text, spans, documents: &[] }))
    }
}
