//! Keeping the tree in shape: taking in what was sealed, and the merges that the policy calls for.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::pace::Pace;
use super::{Effort, Engine};
use crate::device::SECTOR;
use crate::error::{Error, Result};
use crate::message::Kind;
use crate::pool::in_parallel;
use crate::range::{Direction, RangeRef};
use crate::read::{Merger, Source};
use crate::run::{Appetite, Fault, RunCursor};
use crate::space::Need;
use crate::tree::policy::{self, Chore, Plan};
use crate::tree::{Draft, Edge, Layer, Node, Slice, Summary, Tree, unique_nodes};

/// Whoever holds this may change the root.
#[derive(Default)]
pub(super) struct Maintainer {
    /// Runs that could not be read for compaction, by id.
    pub unreadable_runs: HashSet<u64>,
    /// The last tree in which tidying found nothing to do, how hard it looked, and how much space was in use.
    pub tidied: Option<(Weak<Tree>, Effort, u64)>,
}

pub(super) struct Job<'a> {
    pub node: &'a Node,
    pub plan: Plan<'a>,
    pub need: Need,
}

impl Job<'_> {
    /// Clones of one node often have the same layers. They then share the merge, and so the result.
    fn is_same_merge(&self, other: &Self) -> bool {
        self.plan.inputs() == other.plan.inputs() && self.plan.is_bottom() == other.plan.is_bottom()
    }
}

/// The most jobs that a round looks through for those that are the same.
const MAX_JOBS: usize = 256;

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

    /// Runs the first of `jobs`, a few leaves' worth at most. `enter` must lead to their nodes.
    pub(super) fn run_jobs<'a>(
        &self,
        tree: &Tree,
        jobs: impl Iterator<Item = Job<'a>>,
        enter: fn(&Summary) -> bool,
        pace: Pace,
    ) -> Result<bool> {
        let threads = self.merge_threads(pace);
        let mut groups: Vec<Vec<Job<'_>>> = Vec::new();
        // Threads that have several jobs each spend less of a round waiting for the last.
        let leaves = if pace == Pace::Hurried && threads > 1 { 4 * threads } else { threads };
        let mut budget_bytes = self.shape.leaf_bytes.max(1 << 18) * leaves as u64;
        for job in jobs.take(MAX_JOBS) {
            let bytes = policy::total(job.plan.inputs()).bytes;
            if let Some(group) = groups.iter_mut().find(|group| group[0].is_same_merge(&job)) {
                group.push(job);
            } else if budget_bytes > 0
                && (job.need != Need::Ordinary || self.allocator.promise(bytes, job.need).is_ok())
            {
                budget_bytes = budget_bytes.saturating_sub(bytes + self.shape.small_bytes());
                groups.push(vec![job]);
            }
        }

        let mut drafts = HashMap::new();
        for (group, outcome) in groups.iter().zip(in_parallel(&groups, threads, |group| self.merge(&group[0]))) {
            let outputs = match outcome {
                Err(Error::Full) => continue,
                outcome => outcome?,
            };
            for Job { node, plan, .. } in group {
                let (newer, older) = (&plan.slices[..plan.window.start], &plan.slices[plan.window.end..]);
                let slices = newer.iter().copied().chain(&outputs).chain(older.iter().copied());
                let layers = slices.cloned().map(Layer::Slice).collect();
                drafts.insert(node.address(), Draft { height: node.height, layers, edges: node.edges.clone() });
            }
        }
        let Some(root) = tree.root.as_ref().filter(|_| !drafts.is_empty()) else { return Ok(false) };
        self.replace_root(self.reshaper().rewrite(root, enter, |node| Some(vec![drafts.remove(&node.address())?])), 0);
        Ok(true)
    }

    /// The slices to put in place of a job's inputs. If one is damaged, they are the same with the damage set apart.
    fn merge(&self, job: &Job<'_>) -> Result<Vec<Slice>> {
        let (inputs, is_bottom, context) = (job.plan.inputs(), job.plan.is_bottom(), &*self.context);
        let set_apart = |culprit: Option<&Slice>, fault: &Fault| {
            tracing::warn!("merging goes around data that is {}", fault.error);
            let pieces = |input: &&Slice| match culprit {
                Some(culprit) if !std::ptr::eq(*input, culprit) => vec![(*input).clone()],
                _ => input.isolate(&fault.range),
            };
            inputs.iter().flat_map(pieces).collect()
        };
        let (mut sources, mut opened) = (Vec::new(), Vec::new());
        for &input in inputs {
            let range = input.range.as_ref();
            match RunCursor::open(
                &context.reader,
                &input.run,
                &input.translation,
                range,
                Direction::Forward,
                Appetite::Once,
            ) {
                Ok(cursor) => {
                    opened.extend(cursor.is_some().then_some(input));
                    sources.extend(cursor.map(Source::Run));
                }
                Err(fault) => return Ok(set_apart(Some(input), &fault)),
            }
        }

        let range = inputs.iter().map(|input| input.range.as_ref()).reduce(RangeRef::hull).unwrap_or(RangeRef::ALL);
        let (mut merger, mut fault) = (Merger::new(sources, range, Direction::Forward, is_bottom), None);
        let outputs = self.emit(policy::total(inputs).bytes, Some(job.need), |sink| {
            while merger.advance(context).map_err(|found| fault.insert(found).1.error.clone())? {
                let (kind, payload) = merger.message();
                if !(is_bottom && kind == Kind::Delete) {
                    sink.add(merger.key(), kind, payload)?;
                }
            }
            Ok(())
        });
        self.merges.fetch_add(1, Relaxed);
        match (outputs, fault) {
            (Err(Error::Damaged(_)), Some((source, fault))) => {
                Ok(set_apart(source.map(|source| opened[source]), &fault))
            }
            (outputs, _) => outputs,
        }
    }
}
