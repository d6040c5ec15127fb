//! Making a tree the same as another, and leaving alone all that is the same already.

use super::{Edits, enclosing_snapshot, is_two_directories, linked_below};
use std::collections::BTreeSet;
use std::path::Path;

use crate::{NodeId, Result, Tree};

pub(crate) fn reset<'a>(
    target: &'a Tree,
    model: &'a Tree,
    is_only_read: &'a dyn Fn(NodeId) -> bool,
) -> Result<Edits<'a>> {
    let (mut edits, mut changes) =
        (Edits::new([target, model], true, |_| false, is_only_read), target.diff(model)?.with_relinked());
    while let Some(change) = changes.next().transpose()? {
        let (snapshot, is_directory) = (enclosing_snapshot(&change, [target, model])?, is_two_directories(&change));
        match change.after.filter(|_| is_directory && snapshot.is_none()) {
            Some(directory) => {
                edits.take_attributes(&change.path, directory);
                if change.is_relinked {
                    for path in linked_below(&change.path, [target, model])? {
                        edits.take(&path)?;
                    }
                }
            }
            None => {
                changes.skip_children();
                edits.take(&snapshot.unwrap_or(change.path))?;
            }
        }
    }
    edits.finish(false)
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
    let mut edits = Edits::new([target, model], true, is_left_alone, &|_| false);
    chosen.iter().try_for_each(|path| edits.take(path))?;
    edits.finish(true)
}
