//! Jobs: programs that see a copy of a directory mounted over that directory, in a namespace of their own.
//!
//! A mount belongs to a name in the kernel's cache. If that name, or one above it, were moved or removed, the job's
//! paths would lead to the real directory, so those names are kept in place.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use pandofs_volume::{NodeId, Volume};
use parking_lot::{Condvar, Mutex, RwLock};
use rustix::net::Shutdown;

use crate::handover::Shared;

/// A job that is told to end has this long to see its processes die.
const END_PATIENCE: Duration = Duration::from_secs(30);

/// A running job.
pub struct Job {
    /// The process that keeps it.
    pub process: u32,
    /// Each base and its copy.
    pub(crate) trees: Vec<(NodeId, NodeId)>,
    /// The bases and the directories above them.
    held_in_place: Vec<NodeId>,
    /// The job ends when either side closes this.
    pub(crate) line: Shared,
    has_ended: Mutex<bool>,
    ended: Condvar,
}

impl Job {
    /// Its bases and their copies.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.trees.iter().flat_map(|&(base, copy)| [base, copy])
    }

    /// Has the job's processes killed, and returns whether they have gone.
    pub fn end(&self) -> bool {
        let _already_closed = rustix::net::shutdown(&self.line, Shutdown::Write);
        !self.ended.wait_while_for(&mut self.has_ended.lock(), |has_ended| !*has_ended, END_PATIENCE).timed_out()
    }
}

pub(crate) struct Jobs {
    volume: Volume,
    live: RwLock<Vec<Arc<Job>>>,
}

impl Jobs {
    pub(crate) fn new(volume: Volume) -> Self {
        Self { volume, live: RwLock::default() }
    }

    /// It takes over a use of each base and each copy.
    pub(crate) fn begin(&self, trees: Vec<(NodeId, NodeId)>, process: u32, line: Shared) -> Arc<Job> {
        let (has_ended, ended) = Default::default();
        // A rename holds the list while it runs, so it is either seen here or refused.
        let mut live = self.live.write();
        let held_in_place = trees.iter().flat_map(|(base, _)| self.volume.ancestry(*base)).collect();
        let job = Arc::new(Job { process, trees, held_in_place, line, has_ended, ended });
        live.push(job.clone());
        job
    }

    pub(crate) fn finish(&self, job: &Arc<Job>) {
        self.live.write().retain(|other| !Arc::ptr_eq(other, job));
        job.nodes().for_each(|node| self.volume.forget(node, 1));
        *job.has_ended.lock() = true;
        job.ended.notify_all();
    }

    /// Calls `change`, unless that would move or remove a name that a job needs.
    pub(crate) fn unless_needed<T>(&self, names: &[(NodeId, &OsStr)], change: impl FnOnce() -> T) -> Option<T> {
        let live = self.live.read_recursive();
        let is_needed = |&(parent, name): &(NodeId, &OsStr)| {
            let is_held = |node| live.iter().any(|job| job.held_in_place.contains(&node));
            let found = is_held(parent).then(|| self.volume.lookup(parent, name).ok()).flatten();
            found.map(|found| found.node()).inspect(|node| self.volume.forget(*node, 1)).is_some_and(is_held)
        };
        (!names.iter().any(is_needed)).then(change)
    }

    /// Whether a node lies in a job's copy that has no name in the volume.
    pub(crate) fn hides(&self, node: NodeId) -> bool {
        let (top, live) = (self.volume.ancestry(node).last(), self.live.read_recursive());
        live.iter().any(|job| job.trees.iter().any(|(_, copy)| Some(*copy) == top))
    }

    /// The jobs whose base or copy lies at or below a directory.
    pub(crate) fn within(&self, tree: NodeId) -> Vec<Arc<Job>> {
        let lies_in = |job: &&Arc<Job>| {
            job.held_in_place.contains(&tree)
                || job.trees.iter().any(|(_, copy)| self.volume.ancestry(*copy).any(|node| node == tree))
        };
        self.live.read_recursive().iter().filter(lies_in).cloned().collect()
    }
}
