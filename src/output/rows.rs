//! Writes the rows of counts in order, merging and encoding key ranges in parallel.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::counts::{Count, Counts, Ranking, Totals};
use crate::error::{Error, Result};
use crate::key_range::KeyRange;
use crate::parallel::lock;
use crate::progress::Progress;
use crate::words::padded::Padded;

/// The limit on the rows that a thread buffers before it waits for the preceding ranges.
const MAX_BUFFER_BYTES: usize = 16 << 20;

const TOP_BUFFER_BYTES: usize = 64 << 10;

/// The order of the words. Grouped counts are first in order of group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// By the bytes of the word.
    #[default]
    Word,
    /// By descending count, with ties in byte order.
    Count,
}

/// Which rows are written.
#[derive(Clone, Copy, Debug)]
pub enum RowSelection {
    All(Order),
    /// This many of the most frequent words of each group.
    Top(usize),
}

/// Consecutive rows in one output format, on their way to a `Sink`.
pub trait RowBuffer<Sink>: Clone + Send + Sync {
    fn push(&mut self, key: Padded, count: Count) -> Result<()>;

    /// The memory that the rows need until they are written.
    fn get_byte_count(&self) -> usize;

    /// Does the part of writing that needs no lock.
    fn encode(&mut self) -> Result<()> {
        Ok(())
    }

    /// Follows `encode`, and empties the buffer.
    fn write_to(&mut self, sink: &mut Sink) -> Result<()>;
}

/// Each thread gets a clone of `empty_buffer`. Stops early if `progress` is cancelled. Returns the
/// totals of all words, selected or not.
pub fn write_rows<Sink: Send>(
    counts: &Counts,
    selection: RowSelection,
    empty_buffer: impl RowBuffer<Sink>,
    sink: &mut Sink,
    progress: &Progress,
) -> Result<Totals> {
    let state = Mutex::new(WriterState { sink, current_range: Some(0) });
    let writer = OrderedWriter { state, changed: Condvar::new(), progress };
    match selection {
        RowSelection::All(Order::Word) => write_keys(counts, Order::Word, empty_buffer, &writer),
        RowSelection::All(Order::Count) => {
            write_keys(&Ranking::from_counts(counts)?.keyed, Order::Count, empty_buffer, &writer)
        }
        RowSelection::Top(n) => write_top(counts, n, empty_buffer, &writer),
    }
}

fn write_top<Sink>(
    counts: &Counts,
    n: usize,
    mut buffer: impl RowBuffer<Sink>,
    writer: &OrderedWriter<Sink>,
) -> Result<Totals> {
    let totals = counts.visit_top(n, |key, count| {
        buffer.push(key.into(), count)?;
        if buffer.get_byte_count() > TOP_BUFFER_BYTES {
            writer.write(0, &mut buffer)
        } else {
            Ok(())
        }
    })?;
    writer.write(0, &mut buffer)?;
    Ok(totals)
}

/// For `Order::Count`, `counts` are those of a `Ranking`.
fn write_keys<Sink: Send>(
    counts: &Counts,
    order: Order,
    empty_buffer: impl RowBuffer<Sink>,
    writer: &OrderedWriter<Sink>,
) -> Result<Totals> {
    let buffer_pool = Mutex::new(Vec::new());
    let parts = counts.map_indexed_ranges(|range_index, range| {
        let buffer = lock(&buffer_pool).pop().unwrap_or_else(|| empty_buffer.clone());
        let written = write_range(counts, range, order, buffer, |it| writer.write(range_index, it));
        writer.finish_range(range_index, written.is_ok());
        let (totals, buffer) = written?;
        lock(&buffer_pool).push(buffer);
        Ok(totals)
    })?;
    Ok(parts.into_iter().sum())
}

/// Not inlined, so that its variables do not share cache lines with data that other threads read.
#[inline(never)]
fn write_range<Sink, Buffer: RowBuffer<Sink>>(
    counts: &Counts,
    range: &KeyRange,
    order: Order,
    mut buffer: Buffer,
    flush: impl Fn(&mut Buffer) -> Result<()>,
) -> Result<(Totals, Buffer)> {
    let buffer_size = (counts.get_spare_memory_per_thread() / 2).min(MAX_BUFFER_BYTES);
    let is_grouped = counts.is_grouped();
    let mut key_buffer = Vec::new();
    let mut totals = Totals::default();
    counts.for_each_in(range, |key, count| {
        totals.add(count.occurrences);
        let key = match order {
            Order::Word => key,
            Order::Count => Ranking::strip_rank(key, is_grouped, &mut key_buffer),
        };
        buffer.push(key, count)?;
        if buffer.get_byte_count() > buffer_size { flush(&mut buffer) } else { Ok(()) }
    })?;
    flush(&mut buffer)?;
    Ok((totals, buffer))
}

/// Serializes the threads' writes in the order of their ranges.
struct OrderedWriter<'a, Sink> {
    state: Mutex<WriterState<'a, Sink>>,
    changed: Condvar,
    progress: &'a Progress,
}

struct WriterState<'a, Sink> {
    sink: &'a mut Sink,
    /// The index of the range that may write. `None` after a failure.
    current_range: Option<usize>,
}

impl<'a, Sink> OrderedWriter<'a, Sink> {
    fn wait_for_range(&self, range_index: usize) -> MutexGuard<'_, WriterState<'a, Sink>> {
        let must_wait = |state: &mut WriterState<Sink>| {
            state.current_range.is_some_and(|current| current != range_index)
        };
        self.changed
            .wait_while(lock(&self.state), must_wait)
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, range_index: usize, buffer: &mut impl RowBuffer<Sink>) -> Result<()> {
        self.progress.check_cancelled()?;
        buffer.encode()?;
        let mut state = self.wait_for_range(range_index);
        if state.current_range.is_none() {
            // The range that failed comes earlier, so its error is the one reported.
            return Err(Error::Cancelled);
        }
        buffer.write_to(state.sink)
    }

    fn finish_range(&self, range_index: usize, succeeded: bool) {
        let mut state = self.wait_for_range(range_index);
        state.current_range =
            if succeeded { state.current_range.map(|index| index + 1) } else { None };
        self.changed.notify_all();
    }
}
