//! Derives the counts of a range of n-gram sizes from the longest n-gram at each position, as a
//! table drains.
//!
//! The shorter n-grams at a position are prefixes of the longest. N-grams with a common prefix are
//! adjacent in byte order, so the prefixes need no hash table.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::accumulator::Accumulator;
use super::common::DrainVisitor;
use crate::counts::builder::CountsBuilder;
use crate::counts::count::Count;
use crate::counts::sorted_run::RunWriter;
use crate::counts::sorter::Sorter;
use crate::error::Result;
use crate::words::padded::{PADDING, Padded};

/// The prefixes of one size.
struct PrefixRun {
    run: RunWriter,
    /// The latest prefix, with padding. Its count may still grow.
    text: Vec<u8>,
    length: usize,
    count: Count,
}

pub fn write_runs<S: Accumulator>(
    sizes: &RangeInclusive<usize>,
    builder: &CountsBuilder,
    drain: impl FnOnce(DrainVisitor<S>) -> Result<()>,
) -> Result<()> {
    let mut longest = builder.start_run();
    let mut shorter: Vec<_> = sizes.clone().skip(1).map(|_| PrefixRun::new(builder)).collect();
    // A control character sorts before the space, which can put a prefix out of order.
    let mut out_of_order = Sorter::new(builder);
    drain(&mut |ngram, accumulator| {
        let spaces = memchr::memchr_iter(b' ', &ngram).take(sizes.end() - 1);
        let ends = spaces.chain([ngram.len()]);
        for (size_index, end) in ends.skip(sizes.start() - 1).enumerate() {
            let prefix = ngram.truncate(end);
            match shorter.get_mut(size_index) {
                Some(prefix_run) => {
                    prefix_run.add(prefix, accumulator.to_count(), &mut out_of_order)?
                }
                None => longest.push(prefix, accumulator.to_count())?,
            }
        }
        Ok(())
    })?;
    out_of_order.finish()?;
    for mut prefix_run in shorter {
        prefix_run.flush()?;
        builder.add_run(prefix_run.run)?;
    }
    builder.add_run(longest)
}

impl PrefixRun {
    fn new(builder: &CountsBuilder) -> Self {
        Self { run: builder.start_run(), text: Vec::new(), length: 0, count: Count::default() }
    }

    #[inline]
    fn add(&mut self, prefix: Padded, count: Count, out_of_order: &mut Sorter) -> Result<()> {
        match (*prefix).cmp(&self.text[..self.length]) {
            Ordering::Less => return out_of_order.push(&prefix, count),
            Ordering::Equal => self.count.add(count),
            Ordering::Greater => {
                self.flush()?;
                self.text.resize(self.text.len().max(prefix.len() + PADDING), 0);
                prefix.copy_to(&mut self.text);
                self.length = prefix.len();
                self.count = count;
            }
        }
        Ok(())
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        if self.length == 0 {
            return Ok(());
        }
        self.run.push(Padded::new(&self.text, self.length), self.count)
    }
}
