//! Gives a new file its owner, attributes, mode and times, as far as the user and the file system allow.

use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use pandofs_volume::{Metadata, Timestamp};
use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use crate::entry::{ACCESS_ACL, SET_ID_BITS};
use crate::summary::Omissions;

const OWNERS: &str =
    "owners were not kept, nor setuid and setgid bits with them, because only root can give files away";
const XATTRS: &str = "extended attributes or ACLs were not kept, for want of root or of support in the file system";
const LARGE_XATTRS: &str = "extended attributes or ACLs were not kept, because the file system has no room for them";

#[derive(Clone, Copy)]
pub(super) enum Handle<'a> {
    File(BorrowedFd<'a>),
    Directory(BorrowedFd<'a>),
    /// Opening a special file could block or disturb a device.
    Special(&'a Path),
    Symlink(&'a Path),
}

/// The order matters: a new owner clears capabilities and setuid bits, and the ACL and the mode may take away the
/// right to set other attributes.
pub(super) fn restore(handle: Handle, metadata: &Metadata, path: &Path, omissions: &mut Omissions) -> io::Result<()> {
    let mut mode = metadata.mode;
    match handle.set_owner(metadata.uid, metadata.gid) {
        Err(Errno::PERM | Errno::INVAL | Errno::NOTSUP) => {
            omissions.note(OWNERS, path);
            if !matches!(handle, Handle::Directory(_)) {
                mode &= !SET_ID_BITS;
            }
        }
        result => result?,
    }
    let (acl, others): (Vec<_>, Vec<_>) = metadata.xattrs.iter().partition(|(name, _)| name == ACCESS_ACL);
    for (name, value) in others.into_iter().chain(acl) {
        match handle.set_xattr(name, value) {
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) => omissions.note(XATTRS, path),
            // ext4 keeps all of a file's attributes in one block, however much space is free.
            Err(Errno::NOSPC | Errno::TOOBIG | Errno::RANGE) => omissions.note(LARGE_XATTRS, path),
            result => result?,
        }
    }
    handle.set_mode(Mode::from_raw_mode(mode.into()))?;
    let time = |time: Timestamp| Timespec { tv_sec: time.seconds, tv_nsec: time.nanoseconds.into() };
    Ok(handle
        .set_times(&Timestamps { last_access: time(metadata.accessed), last_modification: time(metadata.modified) })?)
}

impl Handle<'_> {
    fn set_owner(self, uid: u32, gid: u32) -> rustix::io::Result<()> {
        // To the kernel this id means "leave it as it is".
        if uid == u32::MAX || gid == u32::MAX {
            return Err(Errno::INVAL);
        }
        let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
        match self {
            Handle::File(file) | Handle::Directory(file) => fs::fchown(file, uid, gid),
            Handle::Special(path) | Handle::Symlink(path) => {
                fs::chownat(fs::CWD, path, uid, gid, AtFlags::SYMLINK_NOFOLLOW)
            }
        }
    }

    fn set_xattr(self, name: &OsStr, value: &[u8]) -> rustix::io::Result<()> {
        match self {
            Handle::File(file) | Handle::Directory(file) => fs::fsetxattr(file, name, value, XattrFlags::empty()),
            Handle::Special(path) | Handle::Symlink(path) => fs::lsetxattr(path, name, value, XattrFlags::empty()),
        }
    }

    fn set_mode(self, mode: Mode) -> rustix::io::Result<()> {
        match self {
            Handle::File(file) | Handle::Directory(file) => fs::fchmod(file, mode),
            Handle::Special(path) => fs::chmod(path, mode),
            Handle::Symlink(_) => Ok(()),
        }
    }

    fn set_times(self, times: &Timestamps) -> rustix::io::Result<()> {
        match self {
            Handle::File(file) | Handle::Directory(file) => fs::futimens(file, times),
            Handle::Special(path) | Handle::Symlink(path) => {
                fs::utimensat(fs::CWD, path, times, AtFlags::SYMLINK_NOFOLLOW)
            }
        }
    }
}
