//! Changing what a branch keeps to, and ending its work.

use pandofs_store::Need;

use super::{Draft, NOT_A_BRANCH, OUT_OF_SIGHT, draft, put_record};
use crate::api::held::{Held, Target};
use crate::change::{Plan, Terms};
use crate::schema::{Branch, BranchTerms, Number};
use crate::steps::names::give_pointer;
use crate::steps::removal::remove_entry;
use crate::steps::room::allow_metadata;
use crate::steps::trees::{Arrival, Displace, Nested, arrive, mark};
use crate::{Error, NodeId, NodePath, Result, Stale, Volume};

impl Volume {
    /// Gives a branch other terms. It works on a full volume.
    #[doc(hidden)]
    pub fn set_branch_terms(&self, branch: &NodePath, terms: &BranchTerms) -> Result<Stale> {
        let root = Held::path(self, branch.node, &branch.below)?;
        self.change_tree(Terms::default(), |plan| {
            let (number, branch) = load(plan, root.id)?;
            allow_metadata(plan);
            plan.effects.stale.nodes.push(root.id);
            put_record(plan, number, &Branch { terms: terms.clone(), ..branch })
        })
    }

    /// Removes a branch, and in the same change makes a snapshot of it at `destination`. The snapshot takes over its
    /// start, so it can still tell what the branch changed.
    #[doc(hidden)]
    pub fn finish_branch(&self, branch: &NodePath, destination: &NodePath, terms: &BranchTerms) -> Result<Stale> {
        let (old, new) = (Target::find(self, branch)?, Target::find(self, destination)?);
        self.change_tree(Terms::default(), |plan| {
            let (from, to) = (old.slot(plan)?.ok_or(NOT_A_BRANCH)?, new.slot(plan)?.ok_or(Error::Exists)?);
            let root = plan.child(&from)?.ok_or(Error::NotFound)?;
            let (number, branch) = load(plan, root)?;
            if plan.child(&to)?.is_some() {
                return Err(Error::Exists);
            } else if plan.is_within(to.parent, root) {
                return Err(Error::Invalid("a branch cannot be finished inside itself"));
            } else if !plan.place_of(&to)?.is_visible() {
                return Err(OUT_OF_SIGHT);
            }
            // The branch itself cannot become the snapshot, since any number of its nodes may be in use.
            let Draft { id, payload, .. } = draft(plan, root, Nested::Keep, Some(&to), false)?;
            let snapshot_mark = self.mark_for_clone(plan, root, true)?;
            arrive(plan, Arrival { id, payload, mark: None }, Some(&to), Displace::Nothing)?;
            let snapshot = give_pointer(plan, id)?;
            mark(plan, id, &snapshot_mark)?;
            put_record(plan, snapshot, &Branch { terms: terms.clone(), ..branch })?;
            plan.batch.delete(Branch::key(number));
            remove_entry(plan, &from)?;
            // Unlike a removal, this frees nothing.
            plan.batch.allow_only(Need::Ordinary);
            Ok(())
        })
    }
}

fn load(plan: &mut Plan, root: NodeId) -> Result<(Number, Branch)> {
    let number = plan.file(root)?.inode.number;
    Ok((number, Branch::load(&plan.view(), number)?.ok_or(NOT_A_BRANCH)?))
}
