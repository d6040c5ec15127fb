//! Finds where an entry's name leads in the staged tree, through the symlinks that earlier entries made.
//!
//! A stage follows no symlink and has no way out, so the result is inside the tree whatever the archive holds.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pandofs_volume::Kind;

use super::{Builder, Dialect};
use crate::entry::split;
use crate::{Error, Result};

/// As many as Linux follows in one path.
const SYMLINKS_MAX: u32 = 40;

#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Make,
    GiveUp,
}

impl Builder {
    /// The place for an entry called `path`. Its last name is not followed.
    pub(super) fn locate_making_parents<'a>(&mut self, path: &'a Path) -> Result<Cow<'a, Path>> {
        self.locate(path, Missing::Make)?.ok_or_else(|| Error::entry(path, "one of its parents is not a directory"))
    }

    /// The place and kind of what is called `path`, if there is such a thing. Its last name is not followed.
    pub(crate) fn find(&mut self, path: &Path) -> Result<Option<(PathBuf, Kind)>> {
        let Some(path) = self.locate(path, Missing::GiveUp)? else { return Ok(None) };
        Ok(self.stage.kind(&path)?.map(|kind| (path.into_owned(), kind)))
    }

    /// The place of the directory that `path` leads to, if there is one.
    pub(crate) fn find_directory(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        self.walk_to(path, path, Missing::GiveUp)
    }

    fn locate<'a>(&mut self, path: &'a Path, missing: Missing) -> Result<Option<Cow<'a, Path>>> {
        let Some((parent, name)) = split(path) else { return Ok(Some(path.into())) };
        match self.stage.kind(parent) {
            Ok(Some(Kind::Directory)) => Ok(Some(path.into())),
            Ok(_) | Err(pandofs_volume::Error::NotDirectory) => {
                Ok(self.walk_to(parent, path, missing)?.map(|parent| parent.join(name).into()))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Goes to `directory` one name at a time, on behalf of `entry`. `None` if something else is in the way.
    fn walk_to(&mut self, directory: &Path, entry: &Path, missing: Missing) -> Result<Option<PathBuf>> {
        let mut ahead: Vec<OsString> = directory.iter().rev().map(Into::into).collect();
        let (mut reached, mut symlinks) = (PathBuf::new(), 0);
        while let Some(name) = ahead.pop() {
            if name == "." {
                continue;
            }
            if name == "/" || name == ".." {
                let stays_inside = name == ".." && reached.pop();
                if !stays_inside && self.dialect == Dialect::Archive {
                    return Err(Error::entry(entry, "it lies behind a symlink that leads outside the tree"));
                }
                if !stays_inside {
                    reached.clear();
                }
                continue;
            }
            reached.push(name);
            match self.stage.kind(&reached)? {
                Some(Kind::Directory) => {}
                Some(Kind::Symlink) if symlinks == SYMLINKS_MAX => {
                    return Err(Error::entry(entry, "it lies behind a loop of symlinks"));
                }
                Some(Kind::Symlink) => {
                    symlinks += 1;
                    let target = self.stage.entry(&reached)?.and_then(|symlink| symlink.target).unwrap_or_default();
                    ahead.extend(Path::new(&target).iter().rev().map(Into::into));
                    reached.pop();
                }
                None if missing == Missing::Make => self.make_implied_directory(&reached)?,
                _ => return Ok(None),
            }
        }
        Ok(Some(reached))
    }
}
