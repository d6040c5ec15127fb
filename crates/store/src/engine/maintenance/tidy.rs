//! Flushing buffers and rewriting leaves beyond what the policy demands. It returns space, and keeps scans quick with age.

use std::collections::{HashMap, HashSet};

use super::merge::{Job, Merges};
use super::root::Root;
use super::survey::Survey;
use super::worklist::{Effort, Verdict};
use crate::engine::pace::Pace;
use crate::error::Result;
use crate::options::Shape;
use crate::run::Size;
use crate::space::Need;
use crate::tree::policy::{self, Churn, Plan};
use crate::tree::{Node, Slice, SliceState};

/// How many of the leaves that changed last [`Effort::Busy`] leaves alone: a memtable's worth.
const HOT_LEAVES: usize = 8;
/// A request to a solid-state device takes about as long as reading this part of a leaf does.
const REQUESTS_PER_LEAF: u64 = 128;

/// Sends down the buffers that may hide much of what is below them. Returns whether there were any.
pub(super) fn flush_buffers(root: &mut Root, effort: Effort) -> bool {
    let (Survey { census, buffers, .. }, context) = root.survey();
    let chosen = HashSet::<u64>::from_iter(buffers.best(effort, |id| judge_buffer(census.node(id), context.shape)));
    if !chosen.is_empty() {
        let on_the_way = census.with_ancestors(chosen.iter().copied());
        root.flush(|node| on_the_way.contains(&node.id), |node| chosen.contains(&node.id));
    }
    !chosen.is_empty()
}

fn judge_buffer(node: &Node, shape: Shape) -> Option<Verdict<u64>> {
    let buffered: Size = node.slices().map(|slice| slice.size).sum();
    let below: Size = node.edges.iter().map(|edge| edge.node.summary.size).sum();
    let effort = Effort::least(|effort| {
        let enough_bytes = below.bytes.min(4 * shape.leaf_bytes) / effort.leaf_parts();
        let deletes_wait = buffered.deletes > 0 && effort > Effort::Routine;
        deletes_wait || policy::weight(buffered, below) > enough_bytes.max(shape.small_bytes())
    })?;
    // What comes from above joins the buffers below, so the highest go first.
    Some(Verdict { effort, rank: !node.height as u64, work: node.id })
}

/// Rewrites leaves that have changed or are in pieces, if that copies little that is shared. Returns whether it did.
pub(super) fn rewrite_leaves(root: &mut Root, merges: &Merges, effort: Effort, pace: Pace) -> Result<bool> {
    let (Survey { census, leaves, .. }, context) = root.survey();
    let mut usages = HashMap::new();
    let mut is_shared =
        |slice: &Slice| usages.entry(slice.run.id).or_insert_with(|| census.usage(slice.run.id)).is_shared(slice);
    let mut jobs = leaves.best(effort, |id| judge_leaf(census.node(id), context.shape, &mut is_shared));
    if effort == Effort::Busy {
        let newest_run = |job: &Job<'_>| job.node.slices().map(|slice| slice.run.id).max();
        let mut by_age: Vec<_> = jobs.iter().map(|job| (newest_run(job), job.node.id)).collect();
        by_age.sort_unstable();
        let hot = &by_age[by_age.len().saturating_sub(HOT_LEAVES)..];
        jobs.retain(|job| hot.iter().all(|(_, id)| *id != job.node.id));
    }
    let mut drafts = merges.run(jobs.into_iter(), pace)?;
    if drafts.is_empty() {
        return Ok(false);
    }
    let on_the_way = census.with_ancestors(drafts.keys().copied());
    root.rewrite(|node| on_the_way.contains(&node.id), |node| Some(vec![drafts.remove(&node.id)?]));
    Ok(true)
}

/// The leaves that have changed most go first.
fn judge_leaf<'a>(node: &'a Node, shape: Shape, mut is_shared: impl FnMut(&Slice) -> bool) -> Option<Verdict<Job<'a>>> {
    let slices: Vec<&Slice> = node.slices().collect();
    let all = policy::total(&slices);
    // Tiny leaves cost a scan nothing, and a run of their own would take more space than they do now.
    let is_fine = all.deletes == 0 && (slices.len() == 1 || all.bytes < shape.small_bytes());
    if is_fine || slices.iter().any(|slice| slice.state == SliceState::Damaged) {
        return None;
    }
    let churn = Churn::of(&slices);
    let shared_bytes: u64 = slices.iter().filter(|slice| is_shared(slice)).map(|slice| slice.size.bytes).sum();
    // Changes cost a scan their bytes, and a request for each run that they are in.
    let further_runs = slices.iter().map(|slice| slice.run.id).collect::<HashSet<_>>().len() as u64 - 1;
    let cost = churn.changes_weight + further_runs * shape.leaf_bytes / REQUESTS_PER_LEAF;
    let effort = Effort::least(|effort| {
        let has_changed = churn.changes_weight > 0 && cost * effort.leaf_parts() > churn.base.bytes;
        // While callers write, more pieces are likely to come.
        let least_piece_bytes = shape.leaf_bytes / if effort == Effort::Busy { 32 } else { 8 };
        let is_in_pieces = slices.len() > 3 && all.bytes / (slices.len() as u64) < least_piece_bytes;
        churn.pays_for(shared_bytes) && (has_changed || is_in_pieces && shared_bytes <= all.bytes / 8)
    })?;
    // A copy of what a snapshot keeps frees nothing, so it may not touch the reserve.
    let deleted_bytes = policy::weight(Size { bytes: 0, ..all }, churn.base);
    let need = if deleted_bytes >= shared_bytes - shared_bytes / 16 { Need::Purge } else { Need::Ordinary };
    Some(Verdict { effort, rank: !churn.changes_weight, work: Job { node, plan: Plan::whole_leaf(slices), need } })
}
