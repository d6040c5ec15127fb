//! Where copies lie between jobs. Each has a thread, which works on it or sleeps until something is to become of it.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::copy::{Copy, Purpose};

/// Beyond this many spares, the one that has been unused longest goes.
const SPARES_MAX: usize = 16;

#[derive(Default)]
pub(super) struct Shelf {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    entries: Vec<Entry>,
    next_number: u64,
    threads: Vec<JoinHandle<()>>,
}

struct Entry {
    number: u64,
    copy: Arc<Copy>,
    thread: ThreadId,
    is_wanted: bool,
    /// Only then may a job take it.
    is_resting: bool,
}

/// A copy's place on the shelf, which lasts until it is taken or this is dropped.
pub(super) struct Place {
    shelf: Arc<Shelf>,
    number: u64,
}

#[derive(PartialEq, Eq)]
pub(super) enum Rested {
    Taken,
    Enough,
    Unwanted,
}

impl State {
    fn entry(&mut self, number: u64) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.number == number)
    }
}

impl Shelf {
    /// Adds a copy, and starts its thread. It fails, and adds nothing, if no thread can be had.
    pub(super) fn put(
        self: &Arc<Self>,
        copy: Arc<Copy>,
        is_wanted: bool,
        tend: impl FnOnce(&Place) + Send + 'static,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        let (shelf, number) = (self.clone(), state.next_number);
        let thread = thread::Builder::new().name("spare".into()).spawn(move || tend(&Place { shelf, number }))?;
        state.entries.push(Entry { number, copy, thread: thread.thread().id(), is_wanted, is_resting: false });
        state.next_number += 1;
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(thread);
        let surplus = state.entries.iter_mut().rev().filter(|entry| entry.is_wanted).skip(SPARES_MAX);
        surplus.for_each(|entry| entry.is_wanted = false);
        self.changed.notify_all();
        Ok(())
    }

    /// Takes the spare that was used last. It waits for one that is being made ready, which is quicker than a cold start.
    pub(super) fn take(&self, purpose: &Purpose) -> Option<Arc<Copy>> {
        let (mut state, fits) = (self.state.lock(), |entry: &Entry| entry.is_wanted && entry.copy.purpose == *purpose);
        while state.entries.iter().any(fits) {
            if let Some(index) = state.entries.iter().rposition(|entry| fits(entry) && entry.is_resting) {
                self.changed.notify_all();
                return Some(state.entries.remove(index).copy);
            }
            self.changed.wait(&mut state);
        }
        None
    }

    pub(super) fn dismiss(&self, goes: impl Fn(&Copy) -> bool) {
        for entry in self.state.lock().entries.iter_mut().filter(|entry| entry.is_wanted && goes(&entry.copy)) {
            entry.is_wanted = false;
            self.changed.notify_all();
        }
    }

    /// Returns when a copy has left the shelf, or at once and with false if there is none.
    pub(super) fn dismiss_oldest(&self) -> bool {
        let mut state = self.state.lock();
        let Some(oldest) = state.entries.iter_mut().min_by_key(|entry| entry.is_wanted) else { return false };
        oldest.is_wanted = false;
        let number = oldest.number;
        self.wait_until_gone(&mut state, |entry| entry.number == number, None);
        true
    }

    /// Dismisses all, and waits for them to go. The thread of one of them would wait for itself, and so does not.
    pub(super) fn clear(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        state.entries.iter_mut().for_each(|entry| entry.is_wanted = false);
        let waits = state.entries.iter().all(|entry| entry.thread != thread::current().id());
        let end = state.next_number;
        self.wait_until_gone(&mut state, |entry| waits && entry.number < end, deadline);
    }

    fn wait_until_gone(
        &self,
        state: &mut MutexGuard<State>,
        is_awaited: impl Fn(&Entry) -> bool,
        deadline: Option<Instant>,
    ) {
        self.changed.notify_all();
        let remains = |state: &mut State| state.entries.iter().any(&is_awaited);
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(state, remains, deadline),
            None => self.changed.wait_while(state, remains),
        }
    }

    pub(super) fn join(&self) {
        let threads = std::mem::take(&mut self.state.lock().threads);
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

impl Place {
    pub(super) fn is_wanted(&self) -> bool {
        self.shelf.state.lock().entry(self.number).is_some_and(|entry| entry.is_wanted)
    }

    /// Offers the copy to jobs for some time.
    pub(super) fn rest(&self, time: Duration) -> Rested {
        let (mut state, number) = (self.shelf.state.lock(), self.number);
        state.entry(number).into_iter().for_each(|entry| entry.is_resting = true);
        self.shelf.changed.notify_all();
        self.shelf.changed.wait_while_for(
            &mut state,
            |state| state.entry(number).is_some_and(|entry| entry.is_wanted),
            time,
        );
        let Some(entry) = state.entry(number) else { return Rested::Taken };
        entry.is_resting = false;
        if entry.is_wanted { Rested::Enough } else { Rested::Unwanted }
    }

    /// Says that no job need wait for the copy.
    pub(super) fn give_up(&self) {
        self.shelf.state.lock().entry(self.number).into_iter().for_each(|entry| entry.is_wanted = false);
        self.shelf.changed.notify_all();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.shelf.state.lock().entries.retain(|entry| entry.number != self.number);
        self.shelf.changed.notify_all();
    }
}
