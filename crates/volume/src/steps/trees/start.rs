//! The start of a branch: a clone that lies out of sight, and lasts as long as the branch.

use pandofs_store::Need;

use super::apply;
use super::clone::{Nested, clone_at};
use crate::change::Plan;
use crate::error::unless_damaged;
use crate::links::scopes_below;
use crate::nodes::Home;
use crate::reconcile::Edits;
use crate::schema::{Inode, Number, Place, Pointer};
use crate::steps::hidden::erase_below;
use crate::steps::names::put_down;
use crate::{Result, Timestamp, Tree};

/// Keeps a clone of a directory as it is stored, and returns the id of its place.
pub(crate) fn keep_start(plan: &mut Plan, directory: (&Place, Inode), nested: Nested) -> Result<u64> {
    let id = plan.serial();
    let place = Place::start(id);
    let (inode, payload) = clone_at(plan, directory, nested, &place, 0)?;
    plan.batch.put(place.record_key(), inode.encode(Number::ZERO));
    payload.deliver(&mut plan.batch, &place);
    if inode.is_tracked() {
        Pointer::put(&mut plan.batch, inode.number, &place, Number::ZERO);
    }
    Ok(id)
}

/// The same for a directory as some edits would leave it.
pub(crate) fn keep_edited_start(plan: &mut Plan, tree: &Tree, edits: &Edits, now: Timestamp) -> Result<u64> {
    // Edits need nodes. This draft has no use once the plan is over, and so is erased.
    let hidden = plan.serial();
    let place = Place::hidden(hidden);
    let (inode, payload) = clone_at(plan, (tree.place(), tree.root().inode), Nested::Keep, &place, 0)?;
    let draft = plan.insert(inode, false)?;
    put_down(plan, draft, payload, Home::Hidden(hidden))?;
    plan.see_own_writes()?;
    apply(plan, draft, edits, now)?;
    plan.see_own_writes()?;
    let inode = plan.file(draft)?.inode.clone();
    keep_start(plan, (&place, inode), Nested::Keep)
}

pub(crate) fn erase_start(plan: &mut Plan, id: u64) -> Result<()> {
    let (place, view) = (Place::start(id), plan.view());
    let scopes = Inode::load(&view, &place, Number::ZERO).and_then(|inode| scopes_below(&view, &place, &inode));
    plan.batch.delete(place.record_key()).allow(Need::CloneRemoval);
    erase_below(plan, &place, unless_damaged(scopes)?)
}
