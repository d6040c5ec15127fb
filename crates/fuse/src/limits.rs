//! Holding branches to their limits.
//!
//! Each write is added to a running total, which can only overstate what the branch has added: it knows nothing of
//! overwrites and removals. Only when that total would pass the limit is the branch measured, by a diff with its start,
//! and the total starts again from there. So nothing is stored, and most writes cost one addition.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pandofs_volume::{NodeId, Volume};
use parking_lot::Mutex;

use crate::handover::LimitedFile;
use crate::protocol::{Errno, Outcome};

/// Totals are forgotten past this many branches, which costs each one measurement.
const TOTALS_MAX: usize = 4096;

/// The roots of the branches that hold a file, each with its limit.
type Branches = Arc<[(NodeId, u64)]>;

pub(crate) struct Limits {
    volume: Volume,
    /// Without a limit anywhere, requests pay nothing.
    is_any: AtomicBool,
    /// `None` stands for a branch that has not been measured.
    totals: Mutex<HashMap<NodeId, Arc<Mutex<Option<u64>>>>>,
    /// Files that are open for writing, with their number of handles. They go on counting when they lose their names.
    open: Mutex<HashMap<NodeId, (u64, Branches)>>,
}

impl Limits {
    pub(crate) fn new(volume: Volume) -> Self {
        Self { volume, is_any: false.into(), totals: Mutex::default(), open: Mutex::default() }
    }

    /// Call it if there is a branch with a limit, or before one is made.
    pub(crate) fn enable(&self) {
        self.is_any.store(true, Relaxed);
    }

    fn branches(&self, node: NodeId) -> Outcome<Option<Branches>> {
        if !self.is_any.load(Relaxed) {
            return Ok(None);
        }
        let known = self.open.lock().get(&node).map(|(_, branches)| branches.clone());
        let branches = known.map_or_else(|| self.volume.limits_above(node).map(Branches::from), Ok)?;
        Ok((!branches.is_empty()).then_some(branches))
    }

    /// Call it when `file` is opened for writing. It counts in the branches of `place`: itself, or its directory.
    pub(crate) fn open(&self, file: NodeId, place: NodeId) {
        if let Ok(Some(branches)) = self.branches(place) {
            self.open.lock().entry(file).or_insert((0, branches)).0 += 1;
        }
    }

    /// The same where `open` is skipped: a file counts as open once, from its first write until the kernel forgets it.
    pub(crate) fn open_unseen(&self, file: NodeId, place: NodeId) {
        if let Ok(Some(branches)) = self.branches(place) {
            self.open.lock().insert(file, (1, branches));
        }
    }

    pub(crate) fn release(&self, file: NodeId) {
        if self.is_any.load(Relaxed)
            && let Entry::Occupied(entry) = self.open.lock().entry(file).and_modify(|(handles, _)| *handles -= 1)
            && entry.get().0 == 0
        {
            entry.remove();
        }
    }

    /// Call it before adding up to `bytes` to a file or directory.
    pub(crate) fn charge(&self, node: NodeId, bytes: u64) -> Outcome {
        for &(root, limit_bytes) in self.branches(node)?.iter().flat_map(|branches| branches.iter()) {
            let total = {
                let mut totals = self.totals.lock();
                if totals.len() > TOTALS_MAX {
                    totals.clear();
                }
                totals.entry(root).or_default().clone()
            };
            let mut total = total.lock();
            let fits = |total: &u64| total.saturating_add(bytes) <= limit_bytes;
            let before = match total.filter(fits) {
                Some(total) => total,
                None if self.has_left(node, root) => continue,
                None => self.measure(root)?,
            };
            if !fits(total.insert(before)) {
                return Err(Errno(libc::EDQUOT));
            }
            *total = Some(before + bytes);
        }
        Ok(())
    }

    /// Whether a file has been moved out of a branch since it was opened. If so, it counts there no longer.
    fn has_left(&self, file: NodeId, root: NodeId) -> bool {
        // A file with no known name may yet have one in the branch.
        let Ok(now) = self.volume.path_of(file).and_then(|_| self.volume.limits_above(file)) else { return false };
        let has_left = now.iter().all(|(other, _)| *other != root);
        if has_left {
            self.open.lock().entry(file).and_modify(|(_, branches)| *branches = now.into());
        }
        has_left
    }

    /// Whether moving an entry between two directories would bring it under another limit. As with project quotas,
    /// that is refused, and `mv` then copies.
    pub(crate) fn is_entered(&self, from: NodeId, to: NodeId) -> Outcome<bool> {
        let Some(entered) = (from != to).then(|| self.branches(to)).transpose()?.flatten() else { return Ok(false) };
        let left = self.branches(from)?.unwrap_or_default();
        Ok(entered.iter().any(|branch| !left.contains(branch)))
    }

    /// Call it when a command has changed a directory.
    pub(crate) fn forget_totals_above(&self, directory: NodeId) {
        if let Ok(Some(branches)) = self.branches(directory) {
            branches.iter().for_each(|(root, _)| _ = self.totals.lock().remove(root));
        }
    }

    /// The totals are left out, which costs each branch one measurement.
    pub(crate) fn save(&self) -> Option<Vec<LimitedFile>> {
        let save = |(file, (handles, branches)): (&NodeId, &(u64, Branches))| LimitedFile {
            node: file.0,
            handles: *handles,
            branches: branches.iter().map(|(root, limit_bytes)| (root.0, *limit_bytes)).collect(),
        };
        self.is_any.load(Relaxed).then(|| self.open.lock().iter().map(save).collect())
    }

    pub(crate) fn restore(&self, saved: &[LimitedFile]) {
        self.enable();
        self.open.lock().extend(saved.iter().map(|file| {
            let branches = file.branches.iter().map(|&(root, limit_bytes)| (NodeId(root), limit_bytes));
            (NodeId(file.node), (file.handles, branches.collect()))
        }));
    }

    fn measure(&self, root: NodeId) -> Outcome<u64> {
        let is_inside = |branches: &Branches| branches.iter().any(|(other, _)| *other == root);
        let open = Vec::from_iter(
            self.open.lock().iter().filter(|(_, (_, branches))| is_inside(branches)).map(|(file, _)| *file),
        );
        let nameless =
            open.into_iter().filter_map(|file| self.volume.attributes(file).ok()).filter(|file| file.links == 0);
        Ok(self.volume.added_bytes(root)? + nameless.map(|file| file.allocated_bytes).sum::<u64>())
    }
}
