//! The attributes that a stage gives to an entry.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::schema::Inode;
use crate::{Attributes, Entry, Kind, Result, Timestamp};

/// The attributes of an entry in a [`Stage`](crate::Stage), which are stored exactly as given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The permission, setuid, setgid and sticky bits.
    pub mode: u16,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The access time.
    pub accessed: Timestamp,
    /// The modification time.
    pub modified: Timestamp,
    /// The change time; `None` for the present.
    pub changed: Option<Timestamp>,
    /// The birth time; `None` for the present, or to leave that of an existing entry.
    pub created: Option<Timestamp>,
    /// All extended attributes, ACLs included.
    pub xattrs: Vec<(OsString, Vec<u8>)>,
}

impl From<&Entry> for Metadata {
    fn from(entry: &Entry) -> Metadata {
        let Attributes { mode, uid, gid, accessed, modified, changed, created, .. } = entry.attributes;
        let (changed, created, xattrs) = (Some(changed), Some(created), entry.xattrs.clone());
        Metadata { mode, uid, gid, accessed, modified, changed, created, xattrs }
    }
}

impl Metadata {
    pub(super) fn apply(&self, inode: &mut Inode, now: Timestamp) -> Result<()> {
        if inode.kind != Kind::Symlink {
            inode.mode = self.mode & 0o7777;
        }
        (inode.uid, inode.gid) = (self.uid, self.gid);
        (inode.accessed, inode.modified) = (self.accessed.checked()?, self.modified.checked()?);
        inode.changed = self.changed.unwrap_or(now).checked()?;
        inode.created = self.created.unwrap_or(inode.created).checked()?;
        inode.set_xattrs(self.xattrs.iter().map(|(name, value)| (name.as_bytes().to_vec(), value.clone())).collect());
        inode.check_xattrs()
    }
}
