//! Reads a directory into a tar stream, depth first and in name order, which is the order that a volume stores.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pandofs_volume::{Metadata, Timestamp};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::Errno;

use super::cursor::{Cursor, DIRECTORY};
use crate::entry::{Body, Entry, Extent, path_of};
use crate::error::OnFile;
use crate::links::Links;
use crate::{Progress, Result, tar};

/// The kernel's limit on an attribute's value and on a list of names.
const XATTR_BYTES_MAX: usize = 64 << 10;

pub(crate) fn pack(root: &Path, sink: impl Write, progress: Progress) -> Result<()> {
    let directory = open(fs::CWD, root.join(".").as_os_str(), DIRECTORY).on(root)?;
    let metadata = fs::fstat(&directory).and_then(|status| metadata_of_open(&directory, &status)).on(root)?;
    let mut unvisited = vec![names(&directory).on(root)?];
    let mut packer = Packer { root, cursor: Cursor::new(directory, root), links: Links::new() };
    let mut writer = tar::Writer::new(sink);
    writer.entry(&Entry { path: PathBuf::new(), body: Body::Directory, metadata })?;
    while let Some(names) = unvisited.last_mut() {
        if let Some(name) = names.pop() {
            unvisited.extend(packer.visit(&name, &mut writer, progress)?);
        } else {
            unvisited.pop();
            if !unvisited.is_empty() {
                packer.cursor.leave().on(&root.join(packer.cursor.path()))?;
            }
        }
    }
    writer.finish()?;
    Ok(())
}

struct Packer<'a> {
    root: &'a Path,
    cursor: Cursor,
    links: Links<(u64, u64)>,
}

impl Packer<'_> {
    /// Writes one entry. If it is a directory with something in it, enters it and returns its names.
    fn visit(
        &mut self,
        name: &OsStr,
        writer: &mut tar::Writer<impl Write>,
        progress: Progress,
    ) -> Result<Option<Vec<OsString>>> {
        let shown = self.root.join(self.cursor.path()).join(name);
        let (entry, opened) = self.examine(name).on(&shown)?;
        writer.entry(&entry)?;
        match (entry.body, opened) {
            (Body::File { extents, .. }, Some(file)) => {
                let file = File::from(file);
                for Extent { mut start, end } in extents {
                    while start < end {
                        let space = writer.space()?;
                        let length_bytes = (end - start).min(space.len() as u64);
                        file.read_exact_at(&mut space[..length_bytes as usize], start).map_err(shrunk).on(&shown)?;
                        writer.advance(length_bytes as usize);
                        progress(length_bytes);
                        start += length_bytes;
                    }
                }
            }
            (Body::Directory, Some(directory)) => {
                // An empty directory may be readable yet not searchable, and then there would be no way back.
                let names = names(&directory).on(&shown)?;
                if !names.is_empty() {
                    self.cursor.enter(name, directory).on(&shown)?;
                    return Ok(Some(names));
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Describes `name`, and opens it if it has contents.
    fn examine(&mut self, name: &OsStr) -> io::Result<(Entry, Option<OwnedFd>)> {
        let path = self.cursor.path().join(name);
        let status = fs::statat(&self.cursor, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = FileType::from_raw_mode(status.st_mode);
        #[allow(clippy::useless_conversion, reason = "the width of a link count depends on the processor")]
        let names = if kind == FileType::Directory { 1 } else { status.st_nlink.into() };
        if let Some(earlier) = self.links.earlier_name((status.st_dev, status.st_ino), names, &path) {
            return Ok((Entry { path, body: Body::HardLink(earlier), metadata: metadata(&status, Vec::new()) }, None));
        }
        let body = match kind {
            FileType::RegularFile | FileType::Directory => {
                // Without NONBLOCK, a FIFO that took the name meanwhile would hang the open.
                let opened = open(&self.cursor, name, OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC)?;
                let status = fs::fstat(&opened)?;
                let size_bytes = status.st_size as u64;
                let body = match FileType::from_raw_mode(status.st_mode) {
                    FileType::RegularFile => Body::File { size_bytes, extents: extents(&opened, size_bytes)? },
                    FileType::Directory => Body::Directory,
                    _ => return Err(io::Error::other("it was replaced while it was being read")),
                };
                return Ok((Entry { path, body, metadata: metadata_of_open(&opened, &status)? }, Some(opened)));
            }
            FileType::Symlink => Body::Symlink(path_of(fs::readlinkat(&self.cursor, name, [])?.as_bytes()).into()),
            FileType::CharacterDevice => Body::CharDevice(status.st_rdev),
            FileType::BlockDevice => Body::BlockDevice(status.st_rdev),
            FileType::Fifo => Body::Fifo,
            FileType::Socket => Body::Socket,
            FileType::Unknown => return Err(io::Error::other("it is of an unknown type")),
        };
        let reach = self.cursor.reach(name);
        let xattrs = xattrs(|list| fs::llistxattr(&reach, list), |name, value| fs::lgetxattr(&reach, name, value))?;
        Ok((Entry { path, body, metadata: metadata(&status, xattrs) }, None))
    }
}

/// Opens for reading, and leaves the access time alone if the caller may ask for that.
fn open(directory: impl AsFd, name: &OsStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    match fs::openat(&directory, name, flags | OFlags::NOATIME, Mode::empty()) {
        Err(Errno::PERM) => fs::openat(&directory, name, flags, Mode::empty()),
        result => result,
    }
}

/// The names in a directory, last first.
fn names(directory: &OwnedFd) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::Dir::new(directory.try_clone()?)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    names.sort_unstable_by(|a, b| b.cmp(a));
    Ok(names)
}

fn extents(file: &OwnedFd, size_bytes: u64) -> io::Result<Vec<Extent>> {
    let (mut extents, mut start) = (Vec::new(), 0);
    while start < size_bytes {
        let end = match fs::seek(file, SeekFrom::Hole(start)) {
            // A file system that cannot tell has no holes.
            Err(Errno::INVAL | Errno::NOTSUP) => size_bytes,
            end => end?.min(size_bytes),
        };
        extents.extend((start < end).then_some(start..end));
        start = match (end < size_bytes).then(|| fs::seek(file, SeekFrom::Data(end))) {
            None | Some(Err(Errno::NXIO)) => size_bytes,
            // Some special file systems answer every seek with where they are. All that is left counts as data then.
            Some(Ok(next)) if next <= start => {
                extents.push(end..size_bytes);
                size_bytes
            }
            Some(next) => next?,
        };
    }
    Ok(extents)
}

fn shrunk(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("the file shrank while it was being read"),
        _ => error,
    }
}

fn metadata_of_open(file: &OwnedFd, status: &Stat) -> rustix::io::Result<Metadata> {
    Ok(metadata(status, xattrs(|list| fs::flistxattr(file, list), |name, value| fs::fgetxattr(file, name, value))?))
}

fn metadata(status: &Stat, xattrs: Vec<(OsString, Vec<u8>)>) -> Metadata {
    Metadata {
        mode: status.st_mode as u16 & 0o7777,
        uid: status.st_uid,
        gid: status.st_gid,
        accessed: Timestamp { seconds: status.st_atime, nanoseconds: status.st_atime_nsec as u32 },
        modified: Timestamp { seconds: status.st_mtime, nanoseconds: status.st_mtime_nsec as u32 },
        xattrs,
        ..Metadata::default()
    }
}

fn xattrs(
    list: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
    get: impl Fn(&OsStr, &mut [u8]) -> rustix::io::Result<usize>,
) -> rustix::io::Result<Vec<(OsString, Vec<u8>)>> {
    // Most files have none, which a buffer too small for any name shows.
    if matches!(list(&mut [0]), Ok(0) | Err(Errno::NOTSUP)) {
        return Ok(Vec::new());
    }
    let (mut names, mut value) = (vec![0; XATTR_BYTES_MAX], vec![0; XATTR_BYTES_MAX]);
    let names_bytes = list(&mut names)?;
    let mut xattrs = Vec::new();
    for name in names[..names_bytes].split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes) {
        match get(name, &mut value) {
            Err(Errno::NODATA) => {}
            value_bytes => xattrs.push((name.to_owned(), value[..value_bytes?].to_vec())),
        }
    }
    Ok(xattrs)
}
