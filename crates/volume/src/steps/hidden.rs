//! Erasing hidden places: each when its last use ends, and all of them when the volume is opened or closed.

use std::collections::BTreeSet;

use pandofs_store::Need;

use super::payload::erase_data;
use crate::Result;
use crate::blocks::reserved_blocks;
use crate::change::{Chore, Plan};
use crate::error::unless_damaged;
use crate::links::scopes_below;
use crate::schema::{Family, Inode, Litter, Number, Place, Scope};

/// Beyond this many, one key says that any scope may have litter, so that the batch stays small enough for a full volume.
const LITTER_KEYS_MAX: usize = 64;

pub(crate) fn erase(plan: &mut Plan, hidden: u64) -> Result<()> {
    let (place, view) = (Place::hidden(hidden), plan.view());
    plan.batch.delete(place.record_key()).allow(Need::CloneRemoval);
    match unless_damaged(Inode::load(&view, &place, Number::ZERO))? {
        Some(inode) if !inode.is_directory() && !inode.reserved && !inode.clone_root => {
            erase_data(&mut plan.batch, &place, &inode, plan.is_tight);
            Ok(())
        }
        Some(inode) => erase_below(plan, &place, unless_damaged(scopes_below(&view, &place, &inode))?),
        None => erase_below(plan, &place, None),
    }
}

pub(crate) fn erase_all(plan: &mut Plan) -> Result<()> {
    let (mut scopes, mut has_any, view) = (Some(BTreeSet::new()), false, plan.view());
    for pair in view.prefix(Place::HIDDEN_RECORDS) {
        let used = pair.map_err(Into::into).and_then(|(key, _)| {
            let place = Place::of_record_key(&key)?;
            scopes_below(&view, &place, &Inode::load(&view, &place, Number::ZERO)?)
        });
        (scopes, has_any) = (scopes.zip(unless_damaged(used)?).map(|(all, more)| &all | &more), true);
    }
    if !has_any {
        return Ok(());
    }
    plan.batch.delete_prefix(Place::HIDDEN_RECORDS).allow(Need::CloneRemoval);
    erase_below(plan, &Place::all_hidden(), scopes)
}

/// Erases all that a place may have but its record. `scopes` are those that it uses, if they are known.
pub(crate) fn erase_below(plan: &mut Plan, place: &Place, scopes: Option<BTreeSet<Scope>>) -> Result<()> {
    for family in [Family::Data, Family::Index, Family::Metadata] {
        plan.batch.delete_prefix(place.prefix(family));
    }
    if plan.has_reservations() {
        plan.effects.released_blocks += reserved_blocks(plan.view().prefix(place.prefix(Family::Reservations)))?;
        plan.batch.delete_prefix(place.prefix(Family::Reservations));
    }
    leave_litter(plan, scopes);
    Ok(())
}

/// Tells the sweep that some scopes, or with `None` any, may hold what nothing leads to.
pub(crate) fn leave_litter(plan: &mut Plan, scopes: Option<BTreeSet<Scope>>) {
    let litter = match scopes.filter(|scopes| scopes.len() <= LITTER_KEYS_MAX) {
        Some(scopes) => scopes.into_iter().map(Litter::In).collect(),
        None => vec![Litter::Everywhere],
    };
    if !litter.is_empty() {
        let serial = plan.serial();
        litter.into_iter().for_each(|litter| litter.put(&mut plan.batch, serial));
        plan.effects.chores.push(Chore::Litter);
        plan.edits.moves_links = true;
    }
}
