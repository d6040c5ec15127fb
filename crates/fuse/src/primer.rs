//! Filling the kernel's cache of names a directory at a time, for programs that know the names and list nothing.
//!
//! A lookup costs a round trip, and an entry of a listing a fifth of that. Only a listing can give the kernel entries
//! that it has not asked for. So when lookups in a directory keep coming, a thread lists it through the mount. The
//! answer to the last lookup is held back meanwhile, or the program would ask for the next names one by one.

use std::collections::VecDeque;
use std::fs;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pandofs_volume::{NodeId, Volume};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::RawDir;

use crate::channel::Channel;
use crate::mount_point::MountPoint;
use crate::protocol::{Reply, Request};

/// This many lookups in one directory show that a program is going through its files.
const CONVINCING_LOOKUPS: u8 = 8;
/// Each time that happens, this many entries of other directories may be listed at their first lookup.
const EARNED_ENTRIES: usize = 1024;
const CREDIT_ENTRIES_MAX: usize = 8 * EARNED_ENTRIES;
/// A larger directory is listed only this far.
const ENTRIES_MAX: usize = 4096;
/// Directories that share a slot make a guess worse, and nothing wrong.
const DIRECTORIES: usize = 4096;
const QUEUE_MAX: usize = 64;
/// One thread's entries are entered in the kernel while the server lists for the other.
pub(crate) const THREADS: usize = 2;
/// A listing waits for the directory's lock, which the caller of a held lookup may have. To end that circle, an answer
/// is held only this long once its listing is blocked. On a busy machine it may be held for much longer.
const BLOCKED_HOLD_MAX: Duration = Duration::from_millis(8);
const HOLD_MAX: Duration = Duration::from_millis(250);

pub(crate) struct Primer {
    volume: Volume,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    threads: [AtomicU32; THREADS],
    state: Mutex<State>,
    wanted: Condvar,
}

#[derive(Default)]
struct State {
    /// Directories, each with its lookups so far; none once it has been listed.
    lookups: Vec<(u64, Option<u8>)>,
    credit_entries: usize,
    queue: VecDeque<Task>,
    /// What each thread is listing.
    current: [Option<Task>; THREADS],
    /// After a hold has run out, the next chances are passed over: twice as many each time in a row.
    failures: u32,
    chances_to_skip: u32,
    is_stopped: bool,
}

struct Task {
    directory: NodeId,
    /// When it was queued, and later when its listing began.
    since: Instant,
    answer: Option<Vec<u8>>,
}

impl State {
    /// Counts a lookup, and returns whether its directory is worth listing now.
    fn count(&mut self, directory: NodeId) -> bool {
        let slot = &mut self.lookups[(directory.0 ^ directory.0 >> 32) as usize % DIRECTORIES];
        if slot.0 != directory.0 {
            *slot = (directory.0, Some(0));
        }
        let Some(lookups) = slot.1.map(|lookups| lookups + 1) else { return false };
        if lookups == CONVINCING_LOOKUPS {
            self.credit_entries = (self.credit_entries + EARNED_ENTRIES).min(CREDIT_ENTRIES_MAX);
        }
        slot.1 = Some(lookups).filter(|_| self.credit_entries == 0);
        if slot.1.is_some() {
            return false;
        }
        let is_skipped = self.chances_to_skip > 0;
        self.chances_to_skip -= u32::from(is_skipped);
        self.credit_entries -= usize::from(is_skipped);
        !is_skipped && self.queue.len() < QUEUE_MAX
    }
}

impl Primer {
    pub(crate) fn new(volume: Volume, channel: Arc<Channel>, mount_point: Arc<MountPoint>) -> Self {
        let state = Mutex::new(State { lookups: vec![(0, None); DIRECTORIES], ..State::default() });
        Self { volume, channel, mount_point, threads: Default::default(), state, wanted: Condvar::new() }
    }

    pub(crate) fn is_thread(&self, thread: u32) -> bool {
        thread != 0 && self.threads.iter().any(|own| own.load(Relaxed) == thread)
    }

    /// Call it with the answer to a lookup that has found something. It may [defer](Reply::defer) that.
    pub(crate) fn note_lookup(&self, request: &Request, answer: &mut Reply) {
        let mut state = self.state.lock();
        if !self.is_thread(request.pid) && !state.is_stopped && state.count(request.node) {
            let answer = Some(answer.defer(request.unique));
            state.queue.push_back(Task { directory: request.node, since: Instant::now(), answer });
            self.wanted.notify_one();
        }
    }

    /// Sends all held answers if one has waited too long. Returns whether any is still held.
    pub(crate) fn release_overdue(&self) -> bool {
        let mut state = self.state.lock();
        let is_stuck = |(task, thread): (&Option<Task>, &AtomicU32)| {
            task.as_ref()
                .is_some_and(|task| task.since.elapsed() > BLOCKED_HOLD_MAX && is_blocked(thread.load(Relaxed)))
        };
        let held = state.current.iter().flatten().chain(&state.queue).filter(|task| task.answer.is_some());
        let Some(oldest) = held.map(|task| task.since).min() else { return false };
        if oldest.elapsed() < HOLD_MAX && !state.current.iter().zip(&self.threads).any(is_stuck) {
            return true;
        }
        state.failures = (state.failures + 1).min(12);
        state.chances_to_skip = 1 << state.failures;
        self.release_all(&mut state);
        false
    }

    fn release_all(&self, state: &mut State) {
        state.current.iter_mut().flatten().chain(&mut state.queue).for_each(|task| self.release(task));
        state.queue.clear();
    }

    fn release(&self, task: &mut Task) {
        if let Some(Err(error)) = task.answer.take().map(|answer| self.channel.send(&answer)) {
            tracing::error!("the kernel refused the answer to a lookup: {error}");
        }
    }

    /// Returns when the threads have left the mount, for which requests must still be served.
    pub(crate) fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        self.release_all(&mut state);
        self.wanted.notify_all();
        self.wanted.wait_while(&mut state, |state| state.current.iter().any(Option::is_some));
    }

    /// Works as one of the [`THREADS`] until [`stop`](Self::stop).
    pub(crate) fn run(&self, number: usize) {
        self.threads[number].store(rustix::thread::gettid().as_raw_nonzero().get() as u32, Relaxed);
        let (mut state, mut buffer) = (self.state.lock(), vec![MaybeUninit::uninit(); 128 << 10]);
        loop {
            self.wanted.wait_while(&mut state, |state| state.queue.is_empty() && !state.is_stopped);
            let Some(Task { directory, answer, .. }) = state.queue.pop_front() else { break };
            state.current[number] = Some(Task { directory, since: Instant::now(), answer });
            let entries = MutexGuard::unlocked(&mut state, || self.list(directory, &mut buffer));
            state.credit_entries = state.credit_entries.saturating_sub(entries.unwrap_or(EARNED_ENTRIES));
            if let Some(mut task) = state.current[number].take().filter(|task| task.answer.is_some()) {
                state.failures = 0;
                MutexGuard::unlocked(&mut state, || self.release(&mut task));
            }
        }
        self.wanted.notify_all();
    }

    fn list(&self, directory: NodeId, buffer: &mut [MaybeUninit<u8>]) -> Option<usize> {
        let mut listing = RawDir::new(self.mount_point.open_directory(&self.volume, directory).ok()?, buffer);
        Some((0..ENTRIES_MAX).take_while(|_| listing.next().is_some_and(|entry| entry.is_ok())).count())
    }
}

/// Whether a thread of this process waits for a lock in the kernel. One that waits for an answer sleeps more lightly.
fn is_blocked(thread: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/status"));
    status.map_or(true, |status| status.contains("\nState:\tD"))
}
