//! Deleting the records of branches and grants whose directories have gone, and the starts that those kept.

use pandofs_store::Need;

use super::change;
use crate::Result;
use crate::change::Writer;
use crate::error::unless_damaged;
use crate::links::Graph;
use crate::schema::{Branch, Grant, directory_of};
use crate::steps::trees::erase_start;

/// Returns whether there were any. Removing a branch always leaves litter, so this goes with that sweep. A dead grant
/// can wait for the next one, since no other directory gets its number.
pub(super) fn drop_dead(writer: &Writer) -> Result<bool> {
    let (view, graph, mut dead) = (writer.files().view(), Graph::default(), Vec::new());
    for pair in view.prefix(Grant::KEYS).chain(view.prefix(Branch::KEYS)) {
        let Some((key, _)) = unless_damaged(pair)? else { continue };
        if unless_damaged(directory_of(&key))?.map_or(Ok(false), |directory| graph.is_dead(&view, directory))? {
            dead.push(key);
        }
    }
    drop(view);
    for key in &dead {
        change(writer, &mut |plan| {
            let value = key.starts_with(Branch::KEYS).then(|| plan.view().get(key)).transpose()?.flatten();
            plan.batch.delete(key).allow(Need::CloneRemoval);
            let branch = value.and_then(|value| Branch::decode(&value).ok());
            branch.iter().flat_map(Branch::starts).try_for_each(|start| erase_start(plan, start))
        })?;
    }
    Ok(!dead.is_empty())
}
