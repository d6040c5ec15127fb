//! What a mount does between requests: it bounds its memory, lets removed trees go, and commits when it falls idle.

use std::time::{Duration, Instant};

use pandofs_volume::Volume;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::server::Server;
use crate::{eviction, remains};

const CHECK_EVERY_REQUESTS: u64 = 256;
/// Longer than the pauses of a program at work, and shorter than a person takes to type the next command.
const IDLE: Duration = Duration::from_millis(100);
/// Nothing tells when a process leaves a removed tree. Sweeps grow rare, since each empties the cache of one that stays.
const SWEEP_PAUSE_MIN: Duration = Duration::from_millis(500);
const SWEEP_PAUSE_MAX: Duration = Duration::from_secs(30);

pub(crate) struct Housekeeping {
    volume: Volume,
    nodes_max: usize,
    due: Mutex<Due>,
    changed: Condvar,
}

#[derive(Default)]
struct Due {
    eviction: bool,
    /// How many requests had come when the serving threads last went to sleep.
    idle_after: Option<u64>,
    /// When to sweep removed trees out of the kernel's cache, and the pause that leads up to that.
    sweep: Option<(Instant, Duration)>,
    stop: bool,
}

impl Housekeeping {
    pub(crate) fn new(volume: Volume, nodes_max: usize) -> Self {
        Self { volume, nodes_max, due: Mutex::default(), changed: Condvar::new() }
    }

    pub(crate) fn note_request(&self, number: u64) {
        if number.is_multiple_of(CHECK_EVERY_REQUESTS) && self.has_too_many_nodes() {
            self.raise(|due| due.eviction = true);
        }
    }

    pub(crate) fn note_idle(&self, requests: u64) {
        let mut due = self.due.lock();
        if due.idle_after.replace(requests).is_none() {
            self.changed.notify_one();
        }
    }

    /// Call it after whatever may have removed a tree.
    pub(crate) fn note_removals(&self) {
        if self.volume.has_removed_trees() {
            let soon = (Instant::now() + SWEEP_PAUSE_MIN, SWEEP_PAUSE_MIN);
            self.raise(|due| due.sweep = Some(due.sweep.map_or(soon, |planned| planned.min(soon))));
        }
    }

    pub(crate) fn stop(&self) {
        self.raise(|due| due.stop = true);
    }

    fn raise(&self, set: impl FnOnce(&mut Due)) {
        set(&mut self.due.lock());
        self.changed.notify_one();
    }

    /// Works until [`stop`](Self::stop).
    pub(crate) fn run(&self, server: &Server) {
        // An earlier server may have left some.
        self.note_removals();
        let (mut due, mut cursor) = (self.due.lock(), 0);
        while !due.stop {
            if std::mem::take(&mut due.eviction) {
                let goes_on = MutexGuard::unlocked(&mut due, || eviction::evict(server, self.nodes_max, &mut cursor));
                due.eviction |= goes_on && self.has_too_many_nodes();
            } else if let Some((_, pause)) = due.sweep.take_if(|(time, _)| *time <= Instant::now()) {
                if MutexGuard::unlocked(&mut due, || self.sweep(server)) {
                    let pause = SWEEP_PAUSE_MAX.min(2 * pause);
                    due.sweep.get_or_insert((Instant::now() + pause, pause));
                }
            } else if let Some(requests) = due.idle_after {
                let is_uninterrupted = self.changed.wait_for(&mut due, IDLE).timed_out();
                if is_uninterrupted && due.idle_after.take_if(|latest| *latest == requests).is_some() {
                    MutexGuard::unlocked(&mut due, || {
                        server.copies.drop_orphans();
                        self.commit_if_idle_since(server, requests);
                    });
                }
            } else if let Some((time, _)) = due.sweep {
                self.changed.wait_until(&mut due, time);
            } else {
                self.changed.wait(&mut due);
            }
        }
    }

    /// Returns whether there is a removed tree still.
    fn sweep(&self, server: &Server) -> bool {
        if !server.main.cache.is_dropping() {
            remains::sweep(server);
        }
        self.volume.has_removed_trees()
    }

    /// Most kernels tell a FUSE server of neither sync(2) nor an unmount before these return.
    fn commit_if_idle_since(&self, server: &Server, requests: u64) {
        if server.main.traffic.taken() == requests
            && let Err(error) = self.volume.sync()
        {
            tracing::debug!("cannot commit: {error}");
        }
    }

    fn has_too_many_nodes(&self) -> bool {
        self.volume.live_nodes() > self.nodes_max
    }
}
