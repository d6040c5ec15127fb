//! Everything that is known of a file apart from its names and its data.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::{Number, Scope};
use crate::{Attributes, BLOCK_BYTES, Caller, Error, Flags, Kind, NAME_BYTES_MAX, New, Privileges, Result, Timestamp};

const SETUID: u16 = 0o4000;
pub(crate) const SETGID: u16 = 0o2000;
const GROUP_EXECUTE: u16 = 0o010;
const CAPABILITY: &[u8] = b"security.capability";

const TARGET_BYTES_MAX: usize = 4095;
const LINKS_MAX: u32 = i32::MAX as u32;
/// Linux's limit on one value, and on the list of a file's names.
const XATTR_BYTES_MAX: usize = 64 << 10;
const XATTRS_TOTAL_BYTES_MAX: usize = 256 << 10;

pub(crate) type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Inode {
    pub(crate) number: Number,
    pub(crate) kind: Kind,
    pub(crate) mode: u16,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// In a body's record it means nothing. Its names are counted from the back-references.
    pub(crate) links: u32,
    /// Zero for all but regular files.
    pub(crate) size_bytes: u64,
    /// How many blocks are not holes.
    pub(crate) blocks: u64,
    /// Whether extent keys say which blocks those are. If not, they are the first ones.
    pub(crate) mapped: bool,
    /// Whether this is the root of a clone, and so has a mark in the index.
    pub(crate) clone_root: bool,
    /// Whether this is the root of a snapshot.
    pub(crate) snapshot_root: bool,
    /// Whether space may be reserved for some of its blocks. A clone copies this, but not the reservations.
    pub(crate) reserved: bool,
    pub(crate) flags: Flags,
    pub(crate) accessed: Timestamp,
    pub(crate) modified: Timestamp,
    pub(crate) changed: Timestamp,
    pub(crate) created: Timestamp,
    /// `None` when it would be empty, which keeps the common inode small and cheap to copy.
    pub(super) rare: Option<Arc<Rare>>,
}

/// The parts that most inodes lack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Rare {
    pub(super) device: u64,
    pub(super) target: Vec<u8>,
    pub(super) xattrs: Xattrs,
    /// The scopes that a directory's hard links may need, less its own scope, in ascending order.
    pub(super) scopes: Vec<u64>,
}

static NOTHING_RARE: Rare = Rare { device: 0, target: Vec::new(), xattrs: BTreeMap::new(), scopes: Vec::new() };

impl Rare {
    pub(super) fn shared(self) -> Option<Arc<Rare>> {
        (self != NOTHING_RARE).then(|| Arc::new(self))
    }
}

impl Inode {
    /// An empty inode of this kind that belongs to root and has no number yet.
    pub(crate) fn blank(kind: Kind, mode: u16, now: Timestamp) -> Inode {
        Inode {
            number: Number::ZERO,
            kind,
            mode: if kind == Kind::Symlink { 0o777 } else { mode & 0o7777 },
            uid: 0,
            gid: 0,
            links: if kind == Kind::Directory { 2 } else { 1 },
            size_bytes: 0,
            blocks: 0,
            mapped: false,
            clone_root: false,
            snapshot_root: false,
            reserved: false,
            flags: Flags::default(),
            accessed: now,
            modified: now,
            changed: now,
            created: now,
            rare: None,
        }
    }

    /// An empty root directory that belongs to the current user.
    pub(crate) fn root(mode: u16, now: Timestamp) -> Inode {
        let Caller { uid, gid, .. } = Caller::current();
        Inode { number: Number::ROOT, uid, gid, ..Inode::blank(Kind::Directory, mode, now) }
    }

    pub(crate) fn new(new: New, mode: u16, now: Timestamp) -> Result<Inode> {
        let (kind, device, target) = match new {
            New::File => (Kind::File, 0, &[][..]),
            New::Directory => (Kind::Directory, 0, &[][..]),
            New::Fifo => (Kind::Fifo, 0, &[][..]),
            New::Socket => (Kind::Socket, 0, &[][..]),
            New::CharDevice(device) => (Kind::CharDevice, device, &[][..]),
            New::BlockDevice(device) => (Kind::BlockDevice, device, &[][..]),
            New::Symlink(target) if target.len() > TARGET_BYTES_MAX => return Err(Error::NameTooLong),
            New::Symlink(target) if target.is_empty() || target.as_bytes().contains(&0) => {
                return Err(Error::Invalid("the target of a symbolic link cannot be empty or hold NUL"));
            }
            New::Symlink(target) => (Kind::Symlink, 0, target.as_bytes()),
        };
        let rare = Rare { device, target: target.to_vec(), ..Rare::default() }.shared();
        Ok(Inode { rare, ..Inode::blank(kind, mode, now) })
    }

    pub(super) fn rare(&self) -> &Rare {
        self.rare.as_deref().unwrap_or(&NOTHING_RARE)
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub(crate) fn require_file(&self) -> Result<()> {
        match self.kind {
            Kind::File => Ok(()),
            Kind::Directory => Err(Error::IsDirectory),
            _ => Err(Error::Invalid("not a regular file")),
        }
    }

    pub(crate) fn require_directory(&self) -> Result<()> {
        if self.is_directory() { Ok(()) } else { Err(Error::NotDirectory) }
    }

    /// Checks that the flags allow any change but an append.
    pub(crate) fn require_unprotected(&self) -> Result<()> {
        if self.flags == Flags::default() { Ok(()) } else { Err(Error::Immutable) }
    }

    /// Checks that the flags allow an append, which for a directory is a new entry.
    pub(crate) fn require_appendable(&self) -> Result<()> {
        if self.flags.immutable { Err(Error::Immutable) } else { Ok(()) }
    }

    pub(crate) fn add_link(&mut self) -> Result<()> {
        if self.links >= LINKS_MAX {
            return Err(Error::TooManyLinks);
        }
        self.links += 1;
        Ok(())
    }

    pub(crate) fn target(&self) -> Option<&[u8]> {
        (self.kind == Kind::Symlink).then(|| &self.rare().target[..])
    }

    pub(crate) fn xattrs(&self) -> &Xattrs {
        &self.rare().xattrs
    }

    pub(crate) fn xattr(&self, name: &[u8]) -> Option<&[u8]> {
        self.xattrs().get(name).map(Vec::as_slice)
    }

    pub(crate) fn set_xattrs(&mut self, xattrs: Xattrs) {
        let Rare { device, target, scopes, .. } = self.rare();
        self.rare = Rare { device: *device, target: target.clone(), xattrs, scopes: scopes.clone() }.shared();
    }

    /// Whether this is a directory with a parent pointer. It gets one for a hard link, a grant, a branch or a branch's
    /// source at or below it, and keeps it.
    pub(crate) fn is_tracked(&self) -> bool {
        !self.rare().scopes.is_empty()
    }

    /// The scopes that hold the bodies and parent pointers for what is below this directory, down to the next roots
    /// of clones. There may be more than are still needed.
    pub(crate) fn scopes(&self) -> impl ExactSizeIterator<Item = Scope> {
        self.rare().scopes.iter().map(|relative| self.number.scope.plus(Scope(*relative)))
    }

    fn has_scope(&self, scope: Scope) -> bool {
        self.rare().scopes.binary_search(&scope.minus(self.number.scope).0).is_ok()
    }

    pub(crate) fn set_scopes(&mut self, scopes: impl IntoIterator<Item = Scope>) {
        let relative: BTreeSet<u64> = scopes.into_iter().map(|scope| scope.minus(self.number.scope).0).collect();
        self.rare = Rare { scopes: Vec::from_iter(relative), ..self.rare().clone() }.shared();
    }

    /// Makes a directory track the scopes that something below it needs, and leaves in `needed` those that its own
    /// directory must then track.
    pub(crate) fn track(&mut self, needed: &mut Vec<Scope>) {
        if !needed.contains(&self.number.scope) {
            needed.push(self.number.scope);
        }
        if !needed.iter().all(|scope| self.has_scope(*scope)) {
            self.set_scopes(Vec::from_iter(self.scopes().chain(needed.iter().copied())));
        }
        // Or the root would track every snapshot's scope.
        if self.clone_root {
            needed.clear();
        }
    }

    /// Sets one extended attribute, or removes it.
    pub(crate) fn set_xattr(&mut self, name: &[u8], value: Option<&[u8]>) {
        if self.xattr(name) == value {
            return;
        }
        let mut xattrs = self.xattrs().clone();
        match value {
            Some(value) => xattrs.insert(name.to_vec(), value.to_vec()),
            None => xattrs.remove(name),
        };
        self.set_xattrs(xattrs);
    }

    pub(crate) fn check_xattrs(&self) -> Result<()> {
        let xattrs = self.xattrs();
        if xattrs.keys().any(|name| name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(&0)) {
            return Err(Error::Invalid("the name of an extended attribute must be 1 to 255 bytes without NUL"));
        }
        let list_bytes: usize = xattrs.keys().map(|name| name.len() + 1).sum();
        let fits = list_bytes <= XATTR_BYTES_MAX
            && xattrs.values().all(|value| value.len() <= XATTR_BYTES_MAX)
            && list_bytes + xattrs.values().map(Vec::len).sum::<usize>() <= XATTRS_TOTAL_BYTES_MAX;
        if fits { Ok(()) } else { Err(Error::XattrTooLarge) }
    }

    /// Records a change of contents.
    pub(crate) fn touch(&mut self, now: Timestamp) {
        (self.modified, self.changed) = (now, now);
    }

    /// Takes away what a changed program must not keep. Setgid without group execution grants nothing, so it stays.
    pub(crate) fn revoke(&mut self, privileges: Privileges) {
        self.set_xattr(CAPABILITY, None);
        if privileges == Privileges::Drop {
            self.mode &= if self.mode & GROUP_EXECUTE == 0 { !SETUID } else { !(SETUID | SETGID) };
        }
    }

    pub(crate) fn attributes(&self, inode: u64, read_only: bool) -> Attributes {
        let (size_bytes, allocated_bytes) = match self.kind {
            Kind::Directory => (BLOCK_BYTES, BLOCK_BYTES),
            Kind::Symlink => (self.rare().target.len() as u64, 0),
            _ => (self.size_bytes, self.blocks.saturating_mul(BLOCK_BYTES)),
        };
        Attributes {
            inode,
            kind: self.kind,
            mode: self.mode,
            uid: self.uid,
            gid: self.gid,
            links: self.links,
            size_bytes,
            allocated_bytes,
            device: self.rare().device,
            accessed: self.accessed,
            modified: self.modified,
            changed: self.changed,
            created: self.created,
            read_only,
            flags: self.flags,
        }
    }
}
