//! Making a tree the same as another, and leaving alone all that is the same already.

use super::{Edits, enclosing_snapshot, is_two_directories, linked_below};
use crate::{Result, Tree};

pub(crate) fn reset<'a>(target: &'a Tree, model: &'a Tree) -> Result<Edits<'a>> {
    let (mut edits, mut changes) = (Edits::new(target, model, true, &|_| false), target.diff(model)?.with_relinked());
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
    edits.finish()
}
