//! Resetting. It decides and edits within one turn of the writer, so no other change comes between.

use pandofs_store::Need;

use super::NOT_A_BRANCH;
use super::in_place::{Occupants, tree_of, writable_tree};
use super::inspect::start_at;
use crate::change::{Plan, Terms};
use crate::reconcile::Received;
use crate::schema::Branch;
use crate::steps::trees::{Nested, apply, erase_start, keep_edited_start, keep_start};
use crate::{Error, NodeId, Result, Stale, Timestamp, Tree, View, Volume, reconcile};

impl Volume {
    /// Makes a directory the same as `model`, or a branch the same as its start, in place. A branch that is reset to
    /// a model starts afresh from there.
    #[doc(hidden)]
    pub fn reset(&self, tree: NodeId, model: Option<NodeId>, occupants: Occupants) -> Result<Stale> {
        let steps = &mut |plan: &mut Plan| {
            let [target, model] = self.trees_to_reset(plan, tree, model)?;
            let edits = reconcile::reset(&target, &model, occupants.is_only_read)?;
            edits.displaced().try_for_each(occupants.may_displace)?;
            apply(plan, tree, &edits, self.clock().now())?;
            // On a full volume it copies no data, and so may reach as far as a rollback.
            plan.batch.allow_only(if plan.is_tight { Need::TreeRemoval } else { Need::Ordinary });
            Ok(((), None))
        };
        Ok(self.carry_out(Terms::default(), steps)?.stale)
    }

    /// The tree, and what it is to become.
    fn trees_to_reset(&self, plan: &mut Plan, tree: NodeId, model: Option<NodeId>) -> Result<[Tree; 2]> {
        let view = View::new(plan.view(), self.cancel().clone());
        let target = writable_tree(plan, &view, tree)?;
        let branch = Branch::load(view.store(), target.root().inode.number)?;
        let Some(model) = model else {
            let branch = branch.ok_or(NOT_A_BRANCH)?;
            let start = start_at(&view, branch.start)?;
            rewind_other_starts(plan, &view, (&target, &branch), &start, self.clock().now())?;
            return Ok([target, start]);
        };
        // As with a removal, only what is no clone can be protected.
        if !target.root().inode.clone_root {
            target.root().inode.require_unprotected()?;
        }
        if model != tree && plan.is_within(model, tree) {
            return Err(Error::Invalid("it holds what it is to be reset to; roll back with `pandofs clone --replace`"));
        }
        let (is_inside, model) = (model != tree && plan.is_within(tree, model), tree_of(plan, &view, model)?);
        let Some(old) = branch else {
            let refusal = Error::Invalid("it lies inside what it is to be reset to, and is no branch");
            return if is_inside { Err(refusal) } else { Ok([target, model]) };
        };
        let start = self.start_afresh(plan, (&target, old), &model, is_inside)?;
        if !is_inside {
            return Ok([target, model]);
        }
        // Only the new start leaves the branch itself out.
        plan.see_own_writes()?;
        let view = View::new(plan.view(), self.cancel().clone());
        Ok([tree_of(plan, &view, tree)?, start_at(&view, start)?])
    }

    /// Gives a branch the model as its start, and returns that start's id. `is_inside` says that it lies in the model.
    pub(super) fn start_afresh(
        &self,
        plan: &mut Plan,
        (tree, old): (&Tree, Branch),
        model: &Tree,
        is_inside: bool,
    ) -> Result<u64> {
        old.starts().try_for_each(|start| erase_start(plan, start))?;
        let nested = if is_inside { Nested::LeaveOutEarlier } else { Nested::Keep };
        let start = keep_start(plan, (model.place(), model.root().inode), nested)?;
        let branch = Branch { start, other_starts: Vec::new(), started: self.clock().now(), ..old };
        plan.batch.put(Branch::key(tree.root().inode.number), branch.encode());
        Ok(start)
    }
}

/// A reset discards changes, and does not undo them. So the next merge must not take them back from a tree that has
/// received them.
fn rewind_other_starts(
    plan: &mut Plan,
    view: &View,
    (tree, old): (&Tree, &Branch),
    start: &Tree,
    now: Timestamp,
) -> Result<()> {
    if old.other_starts.is_empty() {
        return Ok(());
    }
    let mut branch = old.clone();
    let first = start_at(view, old.start_for(Some(Branch::ANY_OTHER)))?;
    for (_, id) in branch.other_starts.iter_mut().filter(|(target, _)| *target != Branch::ANY_OTHER) {
        let other = start_at(view, *id)?;
        let received = if *id > old.start { Received::AllThatDiffersFrom(&first) } else { Received::WhatIsIn(tree) };
        let edits = reconcile::rewind(&other, start, received)?;
        if !edits.is_empty() {
            let rewound = keep_edited_start(plan, &other, &edits, now)?;
            erase_start(plan, std::mem::replace(id, rewound))?;
        }
    }
    if branch.other_starts != old.other_starts {
        plan.batch.put(Branch::key(tree.root().inode.number), branch.encode());
    }
    Ok(())
}
