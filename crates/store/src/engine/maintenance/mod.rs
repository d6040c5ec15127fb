//! Keeping the tree in shape: taking in what was sealed, merging what the policy calls for, and tidying.

mod compact;
mod merge;
mod pack;
mod root;
mod survey;
mod tidy;
mod worklist;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use self::merge::{Job, Merges};
use self::root::Root;
use super::health::Health;
use super::pace::{Pace, Pacer};
use super::run_writer::RunWriter;
use super::versions::Versions;
use crate::device::SECTOR;
use crate::error::Result;
use crate::options::Shape;
use crate::read::Context;
use crate::space::Need;
use crate::tree::policy::{Chore, Plan};
use crate::tree::{Layer, Node, Slice, unique_nodes};
pub(crate) use worklist::Effort;

pub(crate) struct Maintainer {
    health: Arc<Health>,
    merges: Merges,
    root: Mutex<Root>,
}

impl Maintainer {
    pub(super) fn new(
        context: &Arc<Context>,
        health: &Arc<Health>,
        versions: &Arc<Versions>,
        runs: &Arc<RunWriter>,
        pacer: &Arc<Pacer>,
    ) -> Self {
        let root = Mutex::new(Root::new(context, versions));
        Self { health: health.clone(), merges: Merges::new(context, runs, pacer), root }
    }

    /// Does a round of merges. Returns false if there was no work, or no room for it.
    pub(super) fn merge(&self, pace: Pace) -> Result<bool> {
        let mut root = self.root.lock();
        let worked = self.health.guard(|| {
            let reshaped = root.take_inbox() | (pace != Pace::Flood && flush_onto_merges(&mut root));
            let (tree, shape, least_urgency) = (root.tree(), root.shape(), pace.least_urgency());
            let urgency = |node: &Node| if let Some(Chore::Merge { urgency, .. }) = node.chore { urgency } else { 0 };
            let mut nodes = unique_nodes(&tree.root, |node| node.summary.urgency >= least_urgency);
            nodes.retain(|node| urgency(node) >= least_urgency);
            nodes.sort_by_key(|node| Reverse(urgency(node)));
            let mut drafts = self.merges.run(nodes.into_iter().filter_map(|node| self.job_for(node, shape)), pace)?;
            let has_merged = !drafts.is_empty();
            if has_merged {
                root.rewrite(|node| node.summary.urgency > 0, |node| Some(vec![drafts.remove(&node.id)?]));
            }
            Ok(has_merged || reshaped)
        });
        MutexGuard::unlock_fair(root);
        worked
    }

    /// The merge that is due. If there is no room for it, the node's tiny runs must not pile up behind it.
    fn job_for<'a>(&self, node: &'a Node, shape: Shape) -> Option<Job<'a>> {
        let job = |plan| Job { node, need: need_of(&plan, shape), plan };
        let due = job(Plan::for_node(node, shape)?);
        Some(if self.merges.has_room_for(&due) { due } else { Plan::for_small_slices(node, shape).map_or(due, job) })
    }

    /// Does a round of tidying. Returns false if nothing was worth it.
    pub(super) fn tidy(&self, effort: Effort, pace: Pace) -> Result<bool> {
        let root = &mut *self.root.lock();
        self.health.guard(|| {
            root.take_inbox();
            Ok(compact::compact_runs(root, self.merges.runs(), effort)?
                || tidy::flush_buffers(root, effort)
                || tidy::rewrite_leaves(root, &self.merges, effort, pace)?
                || effort >= Effort::Thorough && pack::pack_runs(root, self.merges.runs())?)
        })
    }

    /// Moves the inbox into the root, unless that would have to wait for longer than this.
    pub(super) fn take_inbox_within(&self, patience: Duration) -> Result<()> {
        let Some(mut root) = self.root.try_lock_for(patience) else { return Ok(()) };
        self.health.guard(|| Ok(root.take_inbox())).map(drop)
    }

    /// Puts layers over all that the tree holds.
    pub(super) fn adopt(&self, layers: &[Layer]) -> Result<()> {
        let root = &mut *self.root.lock();
        self.health.guard(|| {
            root.cover(layers);
            Ok(())
        })
    }

    /// The root does not change while the result lives.
    pub(super) fn hold_still(&self) -> impl Sized {
        self.root.lock()
    }

    /// How many nodes the tree has, if tidying has counted them.
    pub(super) fn live_nodes(&self) -> Option<usize> {
        self.root.lock().live_nodes()
    }

    pub(crate) fn merges(&self) -> u64 {
        self.merges.count()
    }
}

/// Sends down the buffers over nodes that are about to be rewritten, since they then merge for free.
fn flush_onto_merges(root: &mut Root) -> bool {
    let is_due = |node: &Node| {
        let below = || node.edges.iter().map(|edge| &edge.node.summary);
        let rewritten_bytes = below().fold(0, |bytes, summary| summary.backlog_bytes.saturating_add(bytes));
        node.height > 0 && !node.layers.is_empty() && rewritten_bytes > node.summary.size.bytes / 2
    };
    let enter = |node: &Node| node.summary.backlog_bytes > 0;
    let has_any = unique_nodes(&root.tree().root, enter).into_iter().any(is_due);
    if has_any {
        root.flush(enter, is_due);
    }
    has_any
}

/// Each removal from a full store may leave a tiny run. Those must merge even then, or they would use up the reserve.
fn need_of(plan: &Plan<'_>, shape: Shape) -> Need {
    let is_tiny = |slice: &&Slice| slice.size.bytes < shape.small_bytes().max(SECTOR);
    let are_most = |is_counted: &dyn Fn(&Slice) -> bool| {
        2 * plan.inputs().iter().filter(|slice| is_counted(slice)).count() > plan.inputs().len()
    };
    if !plan.inputs().iter().all(is_tiny) {
        Need::Ordinary
    } else if are_most(&|slice| slice.size == slice.run.size) {
        Need::Compaction
    } else if are_most(&|slice| slice.run.data_bytes() <= pack::PACK_BYTES) {
        // These are parts of packs, or of small runs that a flush has divided. They go once each leaf has merged its parts.
        Need::Purge
    } else {
        Need::Ordinary
    }
}
