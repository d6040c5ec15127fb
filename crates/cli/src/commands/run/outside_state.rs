//! Directories that plainly keep their state outside themselves. A job would change that state for real.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::output::shown;

/// `base` and the `bases` are real paths.
pub(super) fn require_inside(base: &Path, bases: &[PathBuf]) -> Result<()> {
    let mut places =
        git_directories(base).chain(postgres_directories(base)).filter_map(|place| place.canonicalize().ok());
    match places.find(|place| !bases.iter().any(|base| place.starts_with(base))) {
        Some(place) => Err(Failure::new(format!("keeps its state in {}", shown(&place)))
            .advice("name that as another BASE; it must be in the same volume")),
        None => Ok(()),
    }
}

/// `.git` may be a link, or in a linked work tree or a submodule a file that names the real directory. That may in turn
/// name one that it shares with other work trees, and lies in.
fn git_directories(base: &Path) -> impl Iterator<Item = PathBuf> {
    let named = |directory: &Path, file: &str, start: &[u8]| {
        let text = fs::read(directory.join(file)).ok()?;
        Some(directory.join(OsStr::from_bytes(text.strip_prefix(start)?.trim_ascii())))
    };
    let own = named(base, ".git", b"gitdir:").unwrap_or_else(|| base.join(".git"));
    named(&own, "commondir", b"").into_iter().chain([own])
}

/// The log and each tablespace may be a link.
fn postgres_directories(base: &Path) -> impl Iterator<Item = PathBuf> {
    let tablespaces = fs::read_dir(base.join("pg_tblspc")).into_iter().flatten().flatten();
    tablespaces.map(|entry| entry.path()).chain([base.join("pg_wal")])
}
