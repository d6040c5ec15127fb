//! `pandofs reset`.

use std::path::PathBuf;

use pandofs_volume::Access;
use serde::{Deserialize, Serialize};

use super::edit_in_place;
use crate::call::{Claim, Context, Operation};
use crate::failure::Result;
use crate::place::{Address, Place};

const EXAMPLES: &str = "\
Examples:
  pandofs reset work/attempt
  pandofs reset --to work/fixture work/database";

/// Put a branch back to its start, or any directory to the state of another, in place
///
/// The reset is atomic and durable, and its time follows the differences. What does not differ keeps its inode and
/// stays cached.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Make TREE the same as this directory; a branch then starts afresh from there
    #[arg(long, value_name = "SRC")]
    to: Option<PathBuf>,
    /// The directory to change
    tree: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let tree = Place::followed(&arguments.tree)?.writable()?;
    let model = arguments.to.as_deref().map(Place::followed).transpose()?;
    model.iter().try_for_each(|model| tree.require_same_volume(model))?;
    let connection = tree.connect(Access::Write)?;
    connection.call(&Reset { tree: tree.address(), model: model.as_ref().map(Place::address) })?;
    connection.close()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reset {
    tree: Address,
    model: Option<Address>,
}

impl Operation for Reset {
    const NAME: &str = "reset";
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(self.model.iter().map(Claim::Copy).chain([Claim::Change(&self.tree)]).collect())
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let (tree, model) =
            (context.hold(&self.tree)?, self.model.as_ref().map(|model| context.hold(model)).transpose()?);
        let path = context.observe_one(&self.tree)?.1;
        let model = model.as_ref().map(|model| model.id);
        edit_in_place(context.site, (&path, &self.tree), &[tree.id, model.unwrap_or(tree.id)], |occupants| {
            context.volume.reset(tree.id, model, occupants)
        })
    }
}
