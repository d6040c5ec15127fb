//! What a mount does between requests: it bounds its memory, and commits when it falls idle.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use pandofs_volume::{NodeId, Stale, Volume};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::channel::Channel;
use crate::mount_point::MountPoint;
use crate::mount_table;
use crate::traffic::Traffic;

const BATCH_NODES: usize = 16_384;
const CHECK_EVERY_REQUESTS: u64 = 256;
/// Longer than the pauses of a program at work, and shorter than a person takes to type the next command.
const IDLE: Duration = Duration::from_millis(100);

pub(crate) struct Housekeeping {
    volume: Volume,
    channel: Arc<Channel>,
    mount_point: Arc<MountPoint>,
    traffic: Arc<Traffic>,
    nodes_max: usize,
    due: Mutex<Due>,
    changed: Condvar,
}

#[derive(Default)]
struct Due {
    eviction: bool,
    /// How many requests had come when the serving threads last went to sleep.
    idle_after: Option<u64>,
    stop: bool,
}

impl Housekeeping {
    pub(crate) fn new(
        volume: Volume,
        channel: Arc<Channel>,
        mount_point: Arc<MountPoint>,
        traffic: Arc<Traffic>,
        nodes_max: usize,
    ) -> Self {
        Self { volume, channel, mount_point, traffic, nodes_max, due: Mutex::default(), changed: Condvar::new() }
    }

    pub(crate) fn note_request(&self, number: u64) {
        if number.is_multiple_of(CHECK_EVERY_REQUESTS) && self.has_too_many_nodes() {
            self.raise(|due| due.eviction = true);
        }
    }

    pub(crate) fn note_idle(&self) {
        let mut due = self.due.lock();
        if due.idle_after.replace(self.traffic.taken()).is_none() {
            self.changed.notify_one();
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
    pub(crate) fn run(&self) {
        let (mut due, mut cursor) = (self.due.lock(), 0);
        while !due.stop {
            if std::mem::take(&mut due.eviction) {
                let goes_on = MutexGuard::unlocked(&mut due, || self.evict(&mut cursor));
                due.eviction |= goes_on;
            } else if let Some(requests) = due.idle_after {
                let is_uninterrupted = self.changed.wait_for(&mut due, IDLE).timed_out();
                if is_uninterrupted && due.idle_after.take_if(|latest| *latest == requests).is_some() {
                    MutexGuard::unlocked(&mut due, || self.commit_if_idle_since(requests));
                }
            } else {
                self.changed.wait(&mut due);
            }
        }
    }

    /// Most kernels tell a FUSE server of neither sync(2) nor an unmount before these return.
    fn commit_if_idle_since(&self, requests: u64) {
        if self.traffic.taken() == requests
            && let Err(error) = self.volume.sync()
        {
            tracing::debug!("cannot commit: {error}");
        }
    }

    fn has_too_many_nodes(&self) -> bool {
        self.volume.live_nodes() > self.nodes_max
    }

    /// The volume keeps a node for each inode that the kernel caches, and a kernel with memory to spare never lets one
    /// go, so past a limit it is asked to. Returns whether another round is needed and likely to help.
    fn evict(&self, cursor: &mut usize) -> bool {
        let before = self.volume.live_nodes();
        let surplus = self.volume.surplus_nodes(cursor, BATCH_NODES.min(self.nodes_max / 8));
        if let Err(error) = self.drop_unused(&surplus).or_else(|_| self.drop_by_name(&surplus)) {
            tracing::warn!("cannot shrink the kernel's cache of names: {error}");
        }
        self.traffic.settle(&self.channel);
        self.has_too_many_nodes() && self.volume.live_nodes() < before
    }

    fn drop_unused(&self, surplus: &Stale) -> io::Result<()> {
        let found = surplus.entries.iter().filter_map(|(parent, name)| self.volume.lookup(*parent, name).ok());
        let files = found.map(|file| file.node()).inspect(|&node| self.volume.forget(node, 1));
        self.channel.drop_unused(&files.chain(surplus.nodes.iter().copied()).collect::<Vec<NodeId>>())
    }

    /// The second choice: a file in use then shows as deleted in /proc, and a name loses whatever is mounted on it.
    fn drop_by_name(&self, surplus: &Stale) -> io::Result<()> {
        let coverings = self.mount_point.device().map(mount_table::coverings).unwrap_or_default();
        let covered: HashSet<_> = coverings.iter().filter_map(|mount| mount.path.file_name()).collect();
        let mut uncovered = surplus.entries.iter().filter(|(_, name)| !covered.contains(name.as_os_str()));
        uncovered.try_for_each(|(parent, name)| self.channel.drop_entry(*parent, name))
    }
}
