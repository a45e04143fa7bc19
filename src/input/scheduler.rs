//! Distributes chunks to threads.
//!
//! A thread takes an unread split while there is one. After that it joins a split that another
//! thread is reading, so that a pipe or one compressed file still uses every core.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::chunk::{Chunk, ChunkContent};
use super::context::ReadContext;
use super::dispatch;
use super::reader::ChunkStream;
use super::split_reader::count_lines_before;
use super::splits::Split;
use super::storage::Reader;
use crate::error::{Error, InputProblem, RecordPosition, Result};
use crate::parallel::lock;

const NO_FAILED_SPLIT: usize = usize::MAX;

/// Limits on the number and the total size of the small objects that are prefetched.
const MAX_PREFETCH_OBJECTS: usize = 128;
const MAX_PREFETCH_BYTES: u64 = 8 << 20;

pub struct ChunkScheduler<'a> {
    splits: &'a [Split],
    /// The stored size of all splits; `None` if one is a pipe.
    pub total_size: Option<u64>,
    context: &'a ReadContext<'a>,
    queue: Mutex<SplitQueue<'a>>,
    /// The lowest index of a split that has failed.
    first_failed_split: AtomicUsize,
    first_failure: Mutex<Option<ChunkFailure>>,
}

struct SplitQueue<'a> {
    next_split: usize,
    /// Readers for the splits from `next_split` on.
    prefetched: VecDeque<Reader<'a>>,
    active: VecDeque<Arc<SharedSplit<'a>>>,
}

struct SharedSplit<'a> {
    index: usize,
    state: Mutex<SplitState<'a>>,
    chunk_count: AtomicUsize,
}

enum SplitState<'a> {
    /// With the caller's reader or a prefetched one, if any.
    Unopened(Option<Reader<'a>>),
    Open(Box<dyn ChunkStream + 'a>),
    Finished,
}

/// Orders chunks as a single thread would read them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ChunkPosition {
    split_index: usize,
    chunk_index: usize,
}

struct ChunkFailure {
    position: ChunkPosition,
    error: Error,
}

impl<'a> ChunkScheduler<'a> {
    /// `supplied`, if given, is read instead of the first split's source.
    pub fn new(
        splits: &'a [Split],
        supplied: Option<Reader<'a>>,
        context: &'a ReadContext,
    ) -> Self {
        let prefetched = supplied.into_iter().collect();
        Self {
            splits,
            total_size: splits.iter().map(Split::size).sum(),
            context,
            queue: Mutex::new(SplitQueue { next_split: 0, prefetched, active: VecDeque::new() }),
            first_failed_split: NO_FAILED_SPLIT.into(),
            first_failure: Mutex::default(),
        }
    }

    /// Passes chunks to `visitor` until none is left. Every thread calls this. Returns false if
    /// any chunk has failed.
    pub fn consume_chunks(&self, mut visitor: impl FnMut(&mut Chunk) -> Result<()>) -> bool {
        let mut chunk = Chunk::new();
        while let Some(shared) = self.take_split() {
            let mut position = ChunkPosition { split_index: shared.index, chunk_index: 0 };
            if let Err(error) = self.read_split(&shared, &mut chunk, &mut position, &mut visitor) {
                self.record_failure(ChunkFailure { position, error });
            }
            lock(&self.queue).active.retain(|other| other.index != shared.index);
        }
        self.first_failed_split.load(Relaxed) == NO_FAILED_SPLIT
    }

    /// Returns the first failure in input order, which does not depend on timing.
    pub fn finish(&self) -> Result<()> {
        let Some(ChunkFailure { position, mut error }) = lock(&self.first_failure).take() else {
            return Ok(());
        };
        let split = &self.splits[position.split_index];
        if let Error::Input { path, problem: InputProblem::BadRecord { position, .. } } = &mut error
            && let RecordPosition::Byte(offset) = *position
            && split.range.start > 0
        {
            let line_count = count_lines_before(&split.source, offset)
                .map_err(|cause| InputProblem::from(cause).at(&path))?;
            *position = RecordPosition::Line(line_count + 1);
        }
        Err(error)
    }

    fn take_split(&self) -> Option<Arc<SharedSplit<'a>>> {
        if self.first_failed_split.load(Relaxed) != NO_FAILED_SPLIT {
            return None;
        }
        let mut queue = lock(&self.queue);
        let index = queue.next_split;
        let shared = if index < self.splits.len() {
            self.prefetch_objects(&mut queue);
            queue.next_split += 1;
            let state = Mutex::new(SplitState::Unopened(queue.prefetched.pop_front()));
            Arc::new(SharedSplit { index, state, chunk_count: 0.into() })
        } else {
            queue.active.pop_front()?
        };
        queue.active.push_back(shared.clone());
        Some(shared)
    }

    fn prefetch_objects(&self, queue: &mut SplitQueue<'a>) {
        let upcoming = self.splits[queue.next_split..].iter().take(MAX_PREFETCH_OBJECTS);
        let small_objects = upcoming.take_while(|split| split.source.is_small_object());
        let mut byte_count = 0;
        for (index, split) in small_objects.enumerate() {
            byte_count += split.size().unwrap_or(0);
            if byte_count > MAX_PREFETCH_BYTES {
                return;
            }
            if index == queue.prefetched.len() {
                // The error recurs, and is reported, when the split is read.
                let Ok(reader) = split.source.open(0..u64::MAX) else { return };
                queue.prefetched.push_back(reader);
            }
        }
    }

    fn record_failure(&self, failure: ChunkFailure) {
        self.first_failed_split.fetch_min(failure.position.split_index, Relaxed);
        let mut first = lock(&self.first_failure);
        if first.as_ref().is_none_or(|first| failure.position < first.position) {
            *first = Some(failure);
        }
    }

    /// After a failure, only the earlier splits of the same file are still read, as they may have
    /// an earlier error.
    fn is_abandoned(&self, index: usize) -> bool {
        let failed_index = self.first_failed_split.load(Relaxed);
        self.splits.get(failed_index).is_some_and(|failed| {
            index >= failed_index || !Arc::ptr_eq(&failed.source, &self.splits[index].source)
        })
    }

    /// A split gets decoder threads in proportion to its fraction of the input.
    fn get_decoder_thread_count(&self, split: &Split) -> usize {
        let fraction = match (split.size(), self.total_size) {
            (Some(size), Some(total_size @ 1..)) => size as f64 / total_size as f64,
            _ => 1.0 / self.splits.len() as f64,
        };
        ((self.context.decoder_threads as f64 * fraction).round() as usize).max(1)
    }

    fn read_split(
        &self,
        shared: &SharedSplit<'a>,
        chunk: &mut Chunk,
        position: &mut ChunkPosition,
        visitor: &mut impl FnMut(&mut Chunk) -> Result<()>,
    ) -> Result<()> {
        let split = &self.splits[shared.index];
        // The lock is kept while a document continues, so that one thread sees all of it.
        let mut retained_guard = None;
        while !self.is_abandoned(shared.index) {
            self.context.progress.check_cancelled()?;
            chunk.clear(self.context);
            let mut state = retained_guard.take().unwrap_or_else(|| lock(&shared.state));
            position.chunk_index = shared.chunk_count.fetch_add(1, Relaxed);
            let mut stream = match std::mem::replace(&mut *state, SplitState::Finished) {
                SplitState::Unopened(supplied) => {
                    let thread_count = self.get_decoder_thread_count(split);
                    dispatch::open_split(split, supplied, thread_count, self.context)?
                }
                SplitState::Open(stream) => stream,
                SplitState::Finished => break,
            };
            if stream.fill_chunk(chunk)? {
                *state = SplitState::Open(stream);
            }
            retained_guard = chunk.continues.then_some(state);
            if !matches!(chunk.content, ChunkContent::Empty) {
                visitor(chunk)?;
            }
        }
        Ok(())
    }
}
