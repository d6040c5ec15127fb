//! Keeping the tree in shape: taking in what was sealed, and choosing the merges that the policy calls for.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::{Arc, Weak};

use super::merge::Job;
use super::pace::Pace;
use super::{Effort, Engine};
use crate::device::SECTOR;
use crate::error::Result;
use crate::space::Need;
use crate::tree::policy::{Chore, Plan};
use crate::tree::{Edge, Node, Slice, Summary, Tree, unique_nodes};

/// Whoever holds this may change the root.
#[derive(Default)]
pub(super) struct Maintainer {
    /// Runs that could not be read for compaction, by id.
    pub unreadable_runs: HashSet<u64>,
    /// The last tree in which tidying found nothing to do, how hard it looked, and how much space was in use.
    pub tidied: Option<(Weak<Tree>, Effort, u64)>,
}

impl Engine {
    /// Does a round of work on the tree. Returns false if there was none, or no room for it.
    pub(super) fn maintain(&self, pace: Pace) -> Result<bool> {
        let maintainer = self.maintainer.lock();
        let worked = self.guarded(|| {
            let reshaped = self.take_inbox() | (pace != Pace::Flood && self.flush_onto_merges());
            let tree = self.tree();
            let urgency = |node: &Node| if let Some(Chore::Merge { urgency, .. }) = node.chore { urgency } else { 0 };
            let least_urgency = pace.least_urgency();
            let mut nodes = unique_nodes(&tree.root, |node| node.summary.urgency >= least_urgency);
            nodes.retain(|node| urgency(node) >= least_urgency);
            nodes.sort_by_key(|node| Reverse(urgency(node)));
            let job = |node| Plan::for_node(node, self.shape).map(|plan| Job { node, need: self.need_of(&plan), plan });
            let jobs = nodes.into_iter().filter_map(job);
            Ok(self.run_jobs(&tree, jobs, |summary| summary.urgency > 0, pace)? || reshaped)
        });
        parking_lot::MutexGuard::unlock_fair(maintainer);
        worked
    }

    /// Sends down the buffers over nodes that are about to be rewritten, since they then merge for free.
    fn flush_onto_merges(&self) -> bool {
        let is_due = |node: &Node| {
            let below = || node.edges.iter().map(|edge| &edge.node.summary);
            let rewritten_bytes = below().fold(0, |bytes, summary| summary.backlog_bytes.saturating_add(bytes));
            node.height > 0 && !node.layers.is_empty() && rewritten_bytes > node.summary.size.bytes / 2
        };
        let (tree, reshaper, enter) = (self.tree(), self.reshaper(), |summary: &Summary| summary.backlog_bytes > 0);
        let has_any = unique_nodes(&tree.root, |node| enter(&node.summary)).into_iter().any(is_due);
        if let Some(root) = tree.root.as_ref().filter(|_| has_any) {
            let flush = |node: &Node| is_due(node).then(|| vec![reshaper.flush(node.draft())]);
            self.replace_root(reshaper.rewrite(root, enter, flush), 0);
        }
        has_any
    }

    /// Each removal from a full store may leave a tiny run. Those must merge even then, or they would use up the
    /// reserve.
    fn need_of(&self, plan: &Plan<'_>) -> Need {
        let is_tiny = |slice: &&Slice| slice.size.bytes < self.shape.small_bytes().max(SECTOR);
        let freed_runs = plan.inputs().iter().filter(|slice| slice.size == slice.run.size).count();
        if plan.inputs().iter().all(is_tiny) && 2 * freed_runs > plan.inputs().len() {
            Need::Compaction
        } else {
            Need::Ordinary
        }
    }

    /// Moves the inbox into the root, and does all that needs only headers. Returns whether there was anything.
    pub(super) fn take_inbox(&self) -> bool {
        let tree = self.tree();
        let is_due = !tree.inbox.is_empty() || tree.summary().needs_reshaping;
        if is_due {
            self.replace_root(self.reshaper().cover(tree.inbox.clone(), tree.root.clone()), tree.inbox.len());
        }
        is_due
    }

    /// `root` holds the oldest `taken_layers` of the inbox.
    pub(super) fn replace_root(&self, root: Option<Edge>, taken_layers: usize) {
        let root = self.reshaper().do_chores(root);
        self.publish(|version| {
            let inbox = &version.tree.inbox;
            version.tree = Arc::new(Tree { inbox: inbox[..inbox.len() - taken_layers].to_vec(), root });
        });
    }
}
