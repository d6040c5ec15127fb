//! The name of a new tree, for the commands that make one.

use std::path::{Path, PathBuf};

use pandofs_volume::Error;

use crate::call::Context;
use crate::failure::{Failure, Result};
use crate::place::Address;

/// The path from the volume's root, in a directory that exists.
pub(super) fn path(context: &Context, address: &Address) -> Result<PathBuf> {
    let path = context.path(address)?;
    // In a mount the command holds the directory open, so only `IMAGE:/path` can name one that is missing.
    let is_held = Path::new(&address.below).components().count() <= 1;
    if !is_held && path.parent().is_some_and(|parent| matches!(context.volume.metadata(parent), Err(Error::NotFound))) {
        let advice = "check the path, or make that directory first";
        return Err(Failure::new("its directory does not exist").advice(advice).about(address));
    }
    Ok(path)
}

/// The same, for a snapshot.
pub(super) fn of_snapshot(context: &Context, address: &Address) -> Result<PathBuf> {
    let path = self::path(context, address)?;
    if path.parent().is_none() {
        return Err(root("cannot be a snapshot").about(address));
    }
    Ok(path)
}

/// Refuses the root of the volume, for a `reason` that follows "which".
pub(super) fn root(reason: &str) -> Failure {
    Failure::new(format!("is the root of the volume, which {reason}")).advice("name a path in it")
}

pub(super) fn taken() -> Failure {
    Failure::from(Error::Exists).advice("choose another name, or pass --replace to discard what is there")
}
