//! Applies entries to a staged tree, with the outcome that unpacking them in order would have.

mod resolve;

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pandofs_volume::{Kind, Metadata, New, Stage, Timestamp};

use crate::entry::{ACCESS_ACL, Body, DEFAULT_ACL, Entry, SET_ID_BITS, data_bytes, split};
use crate::summary::Omissions;
use crate::{Error, Result, Summary, tar};

const FOREIGN_XATTRS: &str = "extended attributes that Linux has no place for were left out";

/// Where archives and image layers differ in meaning.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// As in GNU tar, nothing passes through a symlink that leaves the tree or replaces a directory that has entries.
    Archive,
    /// As in a container, the tree is the root of its own world, and an entry replaces whatever is there.
    Layer,
}

pub(crate) struct Builder {
    pub(crate) stage: Stage,
    dialect: Dialect,
    owner: Option<(u32, u32)>,
    /// Who owns the directories that no entry names, unless `owner` does.
    pub(crate) importer: (u32, u32),
    summary: Summary,
    omissions: Omissions,
}

impl Builder {
    pub(crate) fn new(stage: Stage, dialect: Dialect, owner: Option<(u32, u32)>) -> Builder {
        Builder {
            stage,
            dialect,
            owner,
            importer: (0, 0),
            summary: Summary::default(),
            omissions: Omissions::default(),
        }
    }

    /// Gives the root the metadata that it has if no entry names it.
    pub(crate) fn reset_root(&mut self) -> Result<()> {
        self.make_implied_directory(Path::new(""))
    }

    /// Adds `entry`, whose data comes next in `reader`.
    pub(crate) fn add(&mut self, mut entry: Entry, reader: &mut tar::Reader<impl Read>) -> Result<()> {
        self.summary.count(&entry.body);
        self.adapt(&mut entry);
        self.place(&entry, reader).map_err(|error| error.at(&entry.path))
    }

    pub(crate) fn finish(mut self) -> (Stage, Summary) {
        self.summary.warnings.extend(self.omissions.into_warnings());
        (self.stage, self.summary)
    }

    fn make_implied_directory(&mut self, path: &Path) -> Result<()> {
        let (uid, gid) = self.owner.unwrap_or(self.importer);
        let now = Timestamp::now();
        let metadata = Metadata { mode: 0o755, uid, gid, accessed: now, modified: now, ..Metadata::default() };
        Ok(self.stage.put(path, New::Directory, &metadata)?)
    }

    fn adapt(&mut self, Entry { path, body, metadata }: &mut Entry) {
        if let Some(owner) = self.owner.filter(|&owner| owner != (metadata.uid, metadata.gid)) {
            (metadata.uid, metadata.gid) = owner;
            if *body != Body::Directory {
                metadata.mode &= !SET_ID_BITS;
            }
        }
        for _ in metadata.xattrs.extract_if(.., |(name, _)| !has_place_for(name, body)) {
            self.omissions.note(FOREIGN_XATTRS, path);
        }
    }

    fn place(&mut self, entry: &Entry, reader: &mut tar::Reader<impl Read>) -> Result<()> {
        let path = self.locate_making_parents(&entry.path)?;
        if entry.body != Body::Directory {
            self.check_replaceable(&path, entry)?;
        }
        let new = match entry.body {
            Body::HardLink(ref existing) => return self.link(existing, &path, entry),
            Body::File { .. } => New::File,
            Body::Directory => New::Directory,
            Body::Symlink(ref target) => New::Symlink(target.as_os_str()),
            Body::CharDevice(device) => New::CharDevice(device),
            Body::BlockDevice(device) => New::BlockDevice(device),
            Body::Fifo => New::Fifo,
            Body::Socket => New::Socket,
        };
        self.stage.put(&path, new, &entry.metadata)?;
        if let Body::File { size_bytes, ref extents } = entry.body {
            while let Some((offset_bytes, piece)) = reader.next_piece()? {
                self.stage.write(&path, offset_bytes, piece)?;
            }
            if data_bytes(extents) < size_bytes {
                self.stage.set_size(&path, size_bytes)?;
            }
        }
        Ok(())
    }

    fn check_replaceable(&mut self, path: &Path, entry: &Entry) -> Result<()> {
        if split(path).is_none() {
            return Err(Error::entry(Path::new("."), "it names the tree's root but is not a directory"));
        }
        if self.dialect == Dialect::Archive
            && self.stage.kind(path)? == Some(Kind::Directory)
            && !self.stage.names(path)?.is_empty()
        {
            return Err(Error::entry(&entry.path, "it would replace a directory that is not empty"));
        }
        Ok(())
    }

    fn link(&mut self, existing: &Path, path: &Path, entry: &Entry) -> Result<()> {
        let refuse = |why| Err(Error::entry(&entry.path, format!("it is a hard link to {existing:?}, which {why}")));
        match self.find(existing)? {
            None => refuse("is not among the entries before it"),
            Some((_, Kind::Directory)) => refuse("is a directory"),
            // Tar writes a name that it is given twice as a link to itself.
            Some((existing, _)) if existing == path => Ok(()),
            Some((existing, _)) => Ok(self.stage.link(existing, path)?),
        }
    }
}

/// Whether Linux could read or remove such an attribute. Archives from other systems bring names like `com.apple.*`.
fn has_place_for(name: &OsStr, body: &Body) -> bool {
    let is_in = |namespace: &str| name.as_bytes().strip_prefix(namespace.as_bytes()).is_some_and(|rest| rest != b"");
    match body {
        _ if name.as_bytes().contains(&0) => false,
        _ if is_in("security.") || is_in("trusted.") => true,
        Body::Directory => is_in("user.") || name == ACCESS_ACL || name == DEFAULT_ACL,
        Body::File { .. } | Body::HardLink(_) => is_in("user.") || name == ACCESS_ACL,
        Body::Symlink(_) => false,
        _ => name == ACCESS_ACL,
    }
}
