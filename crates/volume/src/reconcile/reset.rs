//! Making a tree the same as another, and leaving alone all that is the same already.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Edits, Likeness, enclosing_snapshot, is_two_directories, linked_below};
use crate::{Change, Diff, NodeId, Result, Tree};

pub(crate) fn reset<'a>(
    target: &'a Tree,
    model: &'a Tree,
    is_only_read: &'a dyn Fn(NodeId) -> bool,
) -> Result<Edits<'a>> {
    let mut edits = Edits::new([target, model], Likeness::Exact, |_| false, is_only_read);
    let mut changes = target.diff(model)?.with_relinked();
    while let Some(change) = changes.next().transpose()? {
        let keeps_directory = is_two_directories(&change);
        take_change(&mut edits, [target, model], &mut changes, change, keeps_directory)?;
    }
    edits.finish(false)
}

/// Makes the target as a new clone of the model would be. It gives up if more than `entries_max` differ.
pub(crate) fn renew<'a>(target: &'a Tree, model: &'a Tree, entries_max: usize) -> Result<Option<Edits<'a>>> {
    let mut edits = Edits::new([target, model], Likeness::AsNew, |_| false, &|_| false);
    let mut changes = target.diff(model)?.with_relinked().brief();
    while let Some(change) = changes.next().transpose()? {
        let [before, after] = [&change.before, &change.after].map(|entry| entry.as_ref().map(|it| it.lineage()));
        if edits.len() > entries_max || (before != after && change.path.as_os_str().is_empty()) {
            return Ok(None);
        }
        let keeps_directory = is_two_directories(&change) && before == after;
        take_change(&mut edits, [target, model], &mut changes, change, keeps_directory)?;
    }
    (edits.len() <= entries_max).then(|| edits.finish(false)).transpose()
}

/// A directory that is kept takes the model's attributes, and the diff goes on inside it. All else is taken whole.
fn take_change(edits: &mut Edits, trees: [&Tree; 2], changes: &mut Diff, change: Change, keeps: bool) -> Result<()> {
    let snapshot = enclosing_snapshot(&change, trees)?;
    let Some(directory) = change.after.filter(|_| keeps && snapshot.is_none()) else {
        changes.skip_children();
        return edits.take(&snapshot.unwrap_or(change.path));
    };
    edits.take_attributes(&change.path, directory);
    if change.is_relinked {
        linked_below(&change.path, trees)?.iter().try_for_each(|path| edits.take(path))?;
    }
    Ok(())
}

/// Resets only the chosen paths, with all that is below them. It brings back the directories on the way to them, unless
/// something else has taken their place.
pub(crate) fn reset_only<'a>(
    target: &'a Tree,
    model: &'a Tree,
    is_chosen: &'a dyn Fn(&Path) -> bool,
) -> Result<Edits<'a>> {
    let (mut chosen, mut changes) = (BTreeSet::new(), target.diff(model)?);
    while let Some(change) = changes.next().transpose()? {
        let snapshot = enclosing_snapshot(&change, [target, model])?;
        let path = snapshot.as_ref().unwrap_or(&change.path);
        let outermost = path.ancestors().filter(|above| is_chosen(above)).last();
        if outermost.is_some() || snapshot.is_some() || change.before.as_ref().is_some_and(|it| !it.is_directory()) {
            changes.skip_children();
        }
        chosen.extend(outermost.map(Path::to_owned));
    }
    let paths = chosen.clone();
    let is_left_alone = move |path: &Path| {
        let leads_to_one = paths.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path));
        !leads_to_one && !path.ancestors().any(is_chosen)
    };
    let mut edits = Edits::new([target, model], Likeness::Exact, is_left_alone, &|_| false);
    chosen.iter().try_for_each(|path| edits.take(path))?;
    edits.finish(true)
}
