//! Spreading work over threads.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

type Job = Box<dyn FnOnce() + Send>;

/// A few threads for work that nobody waits for. They start with the first job, so a store that never needs them
/// opens sooner.
pub(crate) struct Pool {
    name: &'static str,
    size: usize,
    state: Mutex<State>,
}

enum State {
    Idle,
    Running { jobs: mpsc::Sender<Job>, threads: Vec<JoinHandle<()>> },
    Stopped,
}

impl Pool {
    /// A pool of size zero runs each job on the caller's thread.
    pub(crate) fn new(name: &'static str, size: usize) -> Self {
        Self { name, size, state: Mutex::new(State::Idle) }
    }

    /// Runs `job` some time, unless the pool has stopped.
    pub(crate) fn run(&self, job: impl FnOnce() + Send + 'static) {
        if self.size == 0 {
            return job();
        }
        let mut state = self.state.lock();
        if let State::Idle = *state {
            *state = self.start();
        }
        if let State::Running { jobs, .. } = &*state {
            let _ = jobs.send(Box::new(job));
        }
    }

    fn start(&self) -> State {
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        let spawn = |_| {
            let queue = queue.clone();
            let next = move || queue.lock().recv().ok();
            thread::Builder::new().name(self.name.into()).spawn(|| std::iter::from_fn(next).for_each(|job| job())).ok()
        };
        State::Running { jobs, threads: (0..self.size).filter_map(spawn).collect() }
    }

    /// Waits for the jobs that were given so far.
    pub(crate) fn stop(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State::Stopped);
        if let State::Running { jobs, threads } = state {
            drop(jobs);
            threads.into_iter().for_each(|thread| _ = thread.join());
        }
    }
}

/// Does `work` for each item, on this thread and up to `threads - 1` others. The results are in the items' order.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let share = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        numbers.map_while(|number| Some((number, work(items.get(number)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // Without a helper it only takes longer.
        let spawn = |_| thread::Builder::new().name("helper".into()).spawn_scoped(scope, share).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut results = share();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
