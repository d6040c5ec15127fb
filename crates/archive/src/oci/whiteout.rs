//! How a layer removes what is below it: `.wh.NAME` hides `NAME`, and `.wh..wh..opq` hides all of its directory.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pandofs_volume::Kind;

use crate::builder::Builder;
use crate::entry::{Body, Entry, path_of, split};
use crate::{Error, Result};

const PREFIX: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

/// Whether `path` is a whiteout or lies in one. Such a name never appears in the tree.
pub(super) fn is_marker(path: &Path) -> bool {
    path.iter().any(|name| name.as_bytes().starts_with(PREFIX))
}

/// Whether [`remove`] must see this entry. A directory removes a symlink in its place, and if that came later, the
/// whiteouts in the directory would go through the symlink.
pub(super) fn may_remove(entry: &Entry) -> bool {
    is_marker(&entry.path) || entry.body == Body::Directory
}

/// Removes what `entry` hides, if it is there.
pub(super) fn remove(builder: &mut Builder, entry: &Entry) -> Result<()> {
    let Some((parent, name)) = split(&entry.path) else { return Ok(()) };
    match name.as_bytes().strip_prefix(PREFIX) {
        Some(b"" | b"." | b"..") => return Err(Error::entry(&entry.path, "it is a whiteout of no name")),
        Some(OPAQUE) => {
            if let Some(directory) = builder.find_directory(parent)? {
                for name in builder.stage.names(&directory)? {
                    builder.stage.remove(directory.join(name))?;
                }
            }
        }
        Some(hidden) => {
            if let Some((path, _)) = builder.find(&parent.join(path_of(hidden)))? {
                builder.stage.remove(path)?;
            }
        }
        None => {
            if let Some((path, Kind::Symlink)) = builder.find(&entry.path)? {
                builder.stage.remove(path)?;
            }
        }
    }
    Ok(())
}
