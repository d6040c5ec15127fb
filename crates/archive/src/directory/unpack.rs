//! Writes an exported tar stream, which is depth first, into a new directory.
//!
//! Every entry is made exclusively, by its last name, in a directory that this module made. So no stream can reach
//! outside, and while the root is private no other user can interfere.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pandofs_volume::Metadata;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::cursor::{Cursor, DIRECTORY};
use super::restore::{Handle, restore};
use crate::entry::{ACCESS_ACL, Body, DEFAULT_ACL, Entry, data_bytes, split};
use crate::error::OnFile;
use crate::summary::Omissions;
use crate::{Error, Result, tar};

const DEVICES: &str = "device files were left out, because only root can make them";
const PRIVATE_FILE: Mode = Mode::RUSR.union(Mode::WUSR);
const OWNER_SEARCH_BIT: u16 = 0o100;

/// Fills the empty directory `root`, which errors call `shown`.
pub(crate) fn unpack(source: impl Read, root: &Path, shown: &Path) -> Result<Omissions> {
    let mut unpacker = Unpacker::new(root, shown).on(shown)?;
    let mut reader = tar::Reader::new(source);
    let mut root_metadata = None;
    while let Some(entry) = reader.next_entry()? {
        match split(&entry.path) {
            Some((parent, name)) => {
                unpacker.climb_to(parent)?;
                unpacker.make(name, &entry, &mut reader)?;
            }
            None => root_metadata = Some(entry.metadata),
        }
    }
    reader.finish()?;
    unpacker.finish(root_metadata)
}

struct Unpacker<'a> {
    root: OwnedFd,
    shown: &'a Path,
    cursor: Cursor,
    /// A directory gets its metadata when it is left, because making entries in it changes its time, needs write
    /// permission and would inherit its ACL.
    entered: Vec<Metadata>,
    /// Directories that their owner cannot search wait until the end, as a later hard link may have to pass them.
    unsearchable: Vec<(PathBuf, Metadata)>,
    omissions: Omissions,
}

impl<'a> Unpacker<'a> {
    fn new(path: &Path, shown: &'a Path) -> io::Result<Self> {
        let root = fs::open(path, DIRECTORY, Mode::empty())?;
        for inherited in [DEFAULT_ACL, ACCESS_ACL] {
            match fs::fremovexattr(&root, inherited) {
                Err(Errno::NODATA | Errno::NOTSUP) => {}
                result => result?,
            }
        }
        fs::fchmod(&root, Mode::RWXU)?;
        let cursor = Cursor::new(root.try_clone()?, path);
        Ok(Unpacker { root, shown, cursor, entered: vec![], unsearchable: vec![], omissions: Omissions::default() })
    }

    fn climb_to(&mut self, ancestor: &Path) -> Result<()> {
        while self.cursor.path() != ancestor {
            let path = self.cursor.path().to_owned();
            let Some(metadata) = self.entered.pop() else {
                return Err(Error::entry(ancestor, "it is not a directory on the way to the previous entry"));
            };
            let shown = self.shown.join(&path);
            let directory = self.cursor.leave().on(&shown)?;
            if metadata.mode & OWNER_SEARCH_BIT == 0 {
                self.unsearchable.push((path, metadata));
            } else {
                restore(Handle::Directory(directory.as_fd()), &metadata, &path, &mut self.omissions).on(&shown)?;
            }
        }
        Ok(())
    }

    fn make(&mut self, name: &OsStr, entry: &Entry, reader: &mut tar::Reader<impl Read>) -> Result<()> {
        let shown = self.shown.join(&entry.path);
        match entry.body {
            Body::File { size_bytes, ref extents } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = File::from(fs::openat(&self.cursor, name, flags, PRIVATE_FILE).on(&shown)?);
                while let Some((offset_bytes, piece)) = reader.next_piece()? {
                    file.write_all_at(piece, offset_bytes).on(&shown)?;
                }
                if data_bytes(extents) < size_bytes {
                    file.set_len(size_bytes).on(&shown)?;
                }
                self.restore(Handle::File(file.as_fd()), entry)
            }
            Body::Directory => self.make_directory(name, entry),
            Body::Symlink(ref target) => {
                fs::symlinkat(target, &self.cursor, name).on(&shown)?;
                self.restore(Handle::Symlink(&self.cursor.reach(name)), entry)
            }
            Body::HardLink(ref existing) => self.make_link(name, existing, entry),
            Body::CharDevice(device) => self.make_special(name, FileType::CharacterDevice, device, entry),
            Body::BlockDevice(device) => self.make_special(name, FileType::BlockDevice, device, entry),
            Body::Fifo => self.make_special(name, FileType::Fifo, 0, entry),
            Body::Socket => self.make_special(name, FileType::Socket, 0, entry),
        }
        .on(&shown)
    }

    fn make_directory(&mut self, name: &OsStr, entry: &Entry) -> io::Result<()> {
        fs::mkdirat(&self.cursor, name, Mode::RWXU)?;
        self.cursor.enter(name, fs::openat(&self.cursor, name, DIRECTORY, Mode::empty())?)?;
        self.entered.push(entry.metadata.clone());
        Ok(())
    }

    fn make_link(&mut self, name: &OsStr, existing: &Path, entry: &Entry) -> io::Result<()> {
        let (directory, existing) = split(existing).ok_or(Errno::ISDIR)?;
        match fs::linkat(self.open_directory(directory)?, existing, &self.cursor, name, AtFlags::empty()) {
            Err(Errno::NOENT) if self.omissions.has(DEVICES) => self.omissions.note(DEVICES, &entry.path),
            result => result?,
        }
        Ok(())
    }

    fn make_special(&mut self, name: &OsStr, kind: FileType, device: u64, entry: &Entry) -> io::Result<()> {
        match fs::mknodat(&self.cursor, name, kind, PRIVATE_FILE, device) {
            Ok(()) => self.restore(Handle::Special(&self.cursor.reach(name)), entry),
            Err(Errno::PERM) if matches!(kind, FileType::CharacterDevice | FileType::BlockDevice) => {
                self.omissions.note(DEVICES, &entry.path);
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn restore(&mut self, handle: Handle, entry: &Entry) -> io::Result<()> {
        restore(handle, &entry.metadata, &entry.path, &mut self.omissions)
    }

    /// Walks from the root one name at a time, so that a symlink on the way is an error.
    fn open_directory(&self, path: &Path) -> io::Result<OwnedFd> {
        let mut directory = self.root.try_clone()?;
        for name in path {
            directory = fs::openat(&directory, name, DIRECTORY | OFlags::PATH, Mode::empty())?;
        }
        Ok(directory)
    }

    /// The stream of a single file has no entry for the root.
    fn finish(mut self, root_metadata: Option<Metadata>) -> Result<Omissions> {
        self.climb_to(Path::new(""))?;
        let has_root = root_metadata.is_some();
        self.unsearchable.extend(root_metadata.map(|metadata| (PathBuf::new(), metadata)));
        for (path, metadata) in std::mem::take(&mut self.unsearchable) {
            let shown = self.shown.join(&path);
            let directory = fs::openat(self.open_directory(&path).on(&shown)?, ".", DIRECTORY, Mode::empty());
            let directory = directory.on(&shown)?;
            restore(Handle::Directory(directory.as_fd()), &metadata, &path, &mut self.omissions).on(&shown)?;
        }
        if !has_root {
            fs::fchmod(&self.root, Mode::from_raw_mode(0o755)).on(self.shown)?;
        }
        Ok(self.omissions)
    }
}
