//! Using a tree out of sight again, in place of a new clone, so that what is cached of it stays good.

use std::path::PathBuf;

use pandofs_store::Need;

use crate::change::{Plan, Terms};
use crate::reconcile::{self, Edit};
use crate::schema::Branch;
use crate::steps::trees::apply;
use crate::{Attributes, NodeId, Result, Stale, Volume};

/// Other writers wait while the edits are made, and beyond this many a cache has little left to keep.
const ENTRIES_MAX: usize = 16_384;

/// What [`Volume::renew`] has done.
#[doc(hidden)]
pub struct Renewed {
    /// What a cache must drop.
    pub stale: Stale,
    /// The entries that have taken the model's attributes.
    pub rewritten: Vec<Attributes>,
    /// The paths that have been taken from the model, with all that is below them.
    pub copied: Vec<PathBuf>,
}

impl Volume {
    /// Makes a directory as a new clone of `model` would be, in place. It returns `None`, and changes nothing, if too
    /// much differs or the two are not clones of one directory. If they are branches, the tree starts afresh.
    ///
    /// Nothing else may be changing either. So other writers need not wait while the two are compared.
    #[doc(hidden)]
    pub fn renew(&self, tree: NodeId, model: NodeId) -> Result<Option<Renewed>> {
        let [target, model] = self.trees_at([tree, model])?;
        let Some(edits) = reconcile::renew(&target, &model, ENTRIES_MAX)? else { return Ok(None) };
        let steps = &mut |plan: &mut Plan| {
            if let Some(branch) = Branch::load(&plan.view(), target.root().inode.number)? {
                self.start_afresh(plan, (&target, branch), &model, false)?;
            }
            apply(plan, tree, &edits, self.clock().now())?;
            // It removes things on the way, but may copy far more than that frees.
            plan.batch.allow_only(Need::Ordinary);
            Ok(((), None))
        };
        let stale = self.carry_out(Terms::default(), steps)?.stale;
        let (mut rewritten, mut copied) = (Vec::new(), Vec::new());
        for (path, edit) in edits.edits {
            match edit {
                Edit::Remove => {}
                Edit::Copy(_) => copied.push(path),
                Edit::Rewrite { entry, .. } => rewritten.push(entry.attributes),
            }
        }
        Ok(Some(Renewed { stale, rewritten, copied }))
    }
}
