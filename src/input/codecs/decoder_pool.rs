//! Threads that decompress the segments of one file ahead of its reader.

use std::collections::VecDeque;
use std::io;
use std::thread::{self, JoinHandle};

/// Runs jobs concurrently, and yields their results in submission order.
pub struct DecoderPool<T> {
    thread_count: usize,
    running: VecDeque<JoinHandle<T>>,
}

impl<T: Send + 'static> DecoderPool<T> {
    pub fn new(thread_count: usize) -> Self {
        Self { thread_count, running: VecDeque::new() }
    }

    /// Allows `thread_count + 1` jobs, so that every core is busy while the oldest result is read.
    pub fn has_capacity(&self) -> bool {
        self.running.len() <= self.thread_count
    }

    pub fn spawn_job(&mut self, job: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
        self.running.push_back(thread::Builder::new().spawn(job)?);
        Ok(())
    }
}

impl<T> Iterator for DecoderPool<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let joined = self.running.pop_front()?.join();
        Some(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

/// Joins the running jobs, so that no thread outlives its file.
impl<T> Drop for DecoderPool<T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
