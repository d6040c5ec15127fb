//! The commands that exchange trees with directories, tar files and OCI images.

pub(super) mod export;
pub(super) mod import;
mod source;

use std::io;
use std::path::Path;

use pandofs_archive::Error;

use crate::failure::{Failure, Result};
use crate::output::shown;
use crate::place::image_path;

/// The other side of an import or an export is an ordinary path.
fn require_outside_images(path: &Path) -> Result<()> {
    if image_path::parse(path).is_none() {
        return Ok(());
    }
    let advice = "copy within a volume with `pandofs clone`, and between two with `pandofs send` and `pandofs receive`";
    Err(Failure::usage("only TREE can have the form IMAGE:/path").advice(advice).about(shown(path)))
}

/// Names what the error is about. One from the volume or the stream is left for the caller to name.
fn archive_failure(error: Error, archive_name: &str) -> Failure {
    let advice = match error {
        Error::Volume { .. } | Error::Stream(_) => return error.into(),
        Error::File { path, cause } if cause.kind() != io::ErrorKind::InvalidData => {
            return Failure::from(cause).about(shown(path));
        }
        Error::NotAnArchive => "for another compression, decompress it into `pandofs import -`",
        Error::Entry { .. } => "nothing was changed; mend the archive, or leave that entry out of it",
        Error::NotAnImage { instead: Some(prefix), .. } => &format!("try {prefix} before its name"),
        Error::NotAnImage { .. } => "to import it as plain files, give its path alone",
        Error::Choice(_) => "add a colon and the tag to the source",
        Error::Spool { .. } => "set TMPDIR to a directory with room, or give the path of an uncompressed archive",
        _ => "nothing was changed; fetch or make it again",
    };
    Failure::from(error).advice(advice).about(archive_name)
}
