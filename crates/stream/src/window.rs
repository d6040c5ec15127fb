//! Work on a few frames at once, with the results in order.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

/// More than this outruns the one thread that reads or writes the volume, and only costs memory.
const WIDTH_MAX: usize = 8;

/// Each job has a thread of its own: a frame takes milliseconds, beside which starting a thread is free.
pub(crate) struct Window<T> {
    jobs: VecDeque<JoinHandle<T>>,
    width: usize,
}

impl<T: Send + 'static> Window<T> {
    pub(crate) fn new() -> Self {
        let processors = thread::available_parallelism().map_or(1, usize::from);
        Window { jobs: VecDeque::new(), width: (processors + 2).min(WIDTH_MAX) }
    }

    pub(crate) fn start(&mut self, job: impl FnOnce() -> T + Send + 'static) {
        self.jobs.push_back(thread::spawn(job));
    }

    /// Waits for the oldest job.
    pub(crate) fn next(&mut self) -> Option<T> {
        Some(self.jobs.pop_front()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Takes the oldest job if it has finished, and waits for it if the window is full.
    pub(crate) fn next_if_due(&mut self) -> Option<T> {
        if self.jobs.len() >= self.width || self.jobs.front()?.is_finished() { self.next() } else { None }
    }
}
