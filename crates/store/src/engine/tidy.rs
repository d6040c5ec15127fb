//! Tidying: the work that needs to know what is shared. It returns space, and keeps scans quick with age.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::Engine;
use super::merge::Job;
use super::pace::Pace;
use crate::error::Result;
use crate::run::Size;
use crate::space::Need;
use crate::tree::policy::{self, Churn, Plan};
use crate::tree::{Census, Edge, Knowledge, Node, Slice};

/// While callers are at work, the leaves that changed last are likely to change again, and are left alone.
const HOT_LEAVES: usize = 8;

/// How much to rewrite for each byte that may be gained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// Unasked.
    Routine,
    /// Someone waits for the space.
    Thorough,
    /// A write would otherwise be refused.
    Desperate,
}

impl Effort {
    /// A run is compacted when one part in this many is invisible.
    pub(super) fn run_parts(self) -> u64 {
        [4, 16, 128][self as usize]
    }

    /// A leaf that shares nothing is rewritten when one part in this many has changed.
    fn leaf_parts(self) -> u64 {
        [12, 32, 128][self as usize]
    }
}

impl Engine {
    /// Does a round of tidying. Returns false if nothing was worth it.
    pub(super) fn tidy(&self, effort: Effort, pace: Pace) -> Result<bool> {
        let maintainer = &mut *self.maintainer.lock();
        self.guarded(|| {
            self.take_inbox();
            let tree = self.tree();
            let leased_bytes = self.allocator.leased_bytes();
            // What had no room may have it now.
            let is_tidy = |(tidied, how, then_bytes): &(_, Effort, u64)| {
                *how >= effort && *then_bytes <= leased_bytes && Arc::downgrade(&tree).ptr_eq(tidied)
            };
            let Some(root) = tree.root.as_ref().filter(|_| !maintainer.tidied.as_ref().is_some_and(is_tidy)) else {
                return Ok(false);
            };
            let census = Census::of([root]);
            let worked = self.compact_runs(root, &census, effort, maintainer)?
                || self.flush_buffers(root, &census, effort)
                || self.run_jobs(&tree, self.leaves_to_rewrite(&census, effort, pace), |_| true, pace)?;
            maintainer.tidied = (!worked && (effort, pace) != (Effort::Routine, Pace::Steady))
                .then(|| (Arc::downgrade(&tree), effort, leased_bytes));
            Ok(worked)
        })
    }

    /// Sends down the buffers that may hide much of what is below them.
    fn flush_buffers(&self, root: &Edge, census: &Census<'_>, effort: Effort) -> bool {
        let is_worthwhile = |node: &Node| {
            let buffered: Size = node.slices().map(|slice| slice.size).sum();
            let below: Size = node.edges.iter().map(|edge| edge.node.summary.size).sum();
            let enough_bytes = below.bytes.min(4 * self.shape.leaf_bytes) / effort.leaf_parts();
            let deletes_wait = buffered.deletes > 0 && effort > Effort::Routine;
            node.height > 0
                && (deletes_wait || policy::weight(buffered, below) > enough_bytes.max(self.shape.small_bytes()))
        };
        let chosen: HashSet<usize> =
            census.nodes.iter().filter(|node| is_worthwhile(node)).map(|node| node.address()).collect();
        if !chosen.is_empty() {
            let reshaper = self.reshaper();
            let flush = |node: &Node| chosen.contains(&node.address()).then(|| vec![reshaper.flush(node.draft())]);
            self.replace_root(reshaper.rewrite(root, |_| true, flush), 0);
        }
        !chosen.is_empty()
    }

    /// Leaves that have changed or are in pieces, and whose rewriting would copy little that is shared.
    fn leaves_to_rewrite<'a>(
        &self,
        census: &Census<'a>,
        effort: Effort,
        pace: Pace,
    ) -> impl Iterator<Item = Job<'a>> + use<'a> {
        let mut jobs = Vec::new();
        for &node in census.nodes.iter().filter(|node| node.height == 0) {
            let slices: Vec<&Slice> = node.slices().collect();
            let all = policy::total(&slices);
            if (slices.len() == 1 && all.deletes == 0)
                || slices.iter().any(|slice| slice.knowledge == Knowledge::Damaged)
            {
                continue;
            }
            let churn = Churn::of(&slices);
            // Changes cost a scan their bytes, and a request for each run that they are in.
            let further_runs = slices.iter().map(|slice| slice.run.id).collect::<HashSet<_>>().len() as u64 - 1;
            let requests_weight = further_runs * self.shape.leaf_bytes / 128;
            let has_changed = churn.changes_weight > 0
                && (churn.changes_weight + requests_weight) * effort.leaf_parts() > churn.base.bytes;
            // While callers write, more pieces are likely to come.
            let least_piece_bytes = self.shape.leaf_bytes / if pace == Pace::Steady { 32 } else { 8 };
            let is_in_pieces = slices.len() > 3 && all.bytes / (slices.len() as u64) < least_piece_bytes;
            let shared_bytes: u64 =
                slices.iter().filter(|slice| census.is_shared(slice)).map(|slice| slice.size.bytes).sum();
            let deleted_bytes = policy::weight(Size { bytes: 0, ..all }, churn.base);
            // Tiny leaves cost a scan nothing, and a run of their own would take more space than they do now.
            let is_worthwhile = all.deletes > 0 || all.bytes >= self.shape.small_bytes();
            let is_affordable = churn.pays_for(shared_bytes) && (has_changed || shared_bytes <= all.bytes / 8);
            if (has_changed || is_in_pieces) && is_worthwhile && is_affordable {
                // A copy of what a snapshot keeps frees nothing, so it may not touch the reserves.
                let need = if deleted_bytes >= shared_bytes - shared_bytes / 16 { Need::Purge } else { Need::Ordinary };
                jobs.push((Reverse(churn.changes_weight), Job { node, plan: Plan::whole_leaf(slices), need }));
            }
        }
        if (effort, pace) == (Effort::Routine, Pace::Steady) {
            jobs.sort_by_key(|(_, job)| job.node.slices().map(|slice| slice.run.id).max());
            jobs.truncate(jobs.len().saturating_sub(HOT_LEAVES));
        }
        jobs.sort_by_key(|(rank, _)| *rank);
        jobs.into_iter().map(|(_, job)| job)
    }
}
