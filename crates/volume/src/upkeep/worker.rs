//! The thread that does the upkeep. It sleeps while nothing is due.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Upkeep;
use crate::change::Chore;
use crate::{Error, Result, StoreError};

/// A kernel forgets a removed file well within this, unless a program has it open.
const TICK: Duration = Duration::from_secs(1);
/// Bodies may change all the time, and little depends on following them closely.
const DRIFT_INTERVAL: Duration = Duration::from_secs(60);
/// A sweep may read every link of a scope. Resting this many times as long keeps it from crowding out real work.
const REST_PER_WORK: u32 = 20;

pub(crate) struct Worker {
    upkeep: Arc<Upkeep>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Worker {
    /// It has no thread if the store has none, or takes no writes.
    pub(crate) fn start(upkeep: &Arc<Upkeep>) -> Result<Worker> {
        let (store, own) = (&upkeep.writer.files().store, upkeep.clone());
        let spawn = || thread::Builder::new().name("upkeep".into()).spawn(move || run(&own));
        let thread = (store.has_threads() && store.is_writable()).then(spawn).transpose().map_err(StoreError::from)?;
        Ok(Worker { upkeep: upkeep.clone(), thread: Mutex::new(thread) })
    }

    pub(crate) fn stop(&self) {
        self.upkeep.closing.cancel();
        if let Some(thread) = self.thread.lock().take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(upkeep: &Upkeep) {
    let (chores, is_closing) = (&upkeep.writer.chores, || upkeep.closing.check().is_err());
    chores.assign_to(thread::current());
    let mut sweeps = [(Chore::Litter, TICK), (Chore::Drift, DRIFT_INTERVAL)].map(|(chore, rest)| (chore, rest, None));
    let mut pinned = BTreeSet::new();
    while !is_closing() && upkeep.writer.files().store.is_writable() {
        if !chores.is_any_due_but(Chore::Drift) {
            if !chores.is_due(Chore::Drift) {
                thread::park();
                continue;
            }
            // That one rests long, and an idle volume must not tick meanwhile.
            let [_, (_, rest, due)] = &mut sweeps;
            if let Some(left) = due.get_or_insert(Instant::now() + *rest).checked_duration_since(Instant::now()) {
                thread::park_timeout(left);
                continue;
            }
        }
        let tick = Instant::now() + TICK;
        while let Some(left) = tick.checked_duration_since(Instant::now()).filter(|_| !is_closing()) {
            thread::park_timeout(left);
        }

        chores.take(Chore::Pins);
        let earlier = std::mem::replace(&mut pinned, upkeep.pinned());
        upkeep.release_pins(earlier.intersection(&pinned).copied());
        if !pinned.is_empty() {
            chores.raise(Chore::Pins);
        }
        if upkeep.store_numbers() {
            report(upkeep.prune_numbers());
        }
        for (chore, least_rest, due) in &mut sweeps {
            let started = Instant::now();
            if chores.is_due(*chore) && *due.get_or_insert(started + *least_rest - TICK) <= started {
                report(upkeep.sweeper.sweep(*chore).map(drop));
                *due = Some(Instant::now() + (REST_PER_WORK * started.elapsed()).max(*least_rest - TICK));
            }
        }
    }
}

fn report(done: Result<()>) {
    match done {
        Ok(()) | Err(Error::Cancelled) => {}
        Err(error) => tracing::warn!(%error, "upkeep has failed"),
    }
}
