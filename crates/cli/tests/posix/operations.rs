//! Random file-system calls that can be made on any directory, and a description of a tree that can be compared.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{CWD, FallocateFlags, FileType, Mode, RenameFlags, XattrFlags};

use super::support::{Mapping, names};
use crate::common::random_bytes;

const HANDLES: usize = 4;

/// Handles outlive the names they were opened by, so they also cover files that are renamed, replaced and removed.
#[derive(Debug)]
pub(super) enum Operation {
    Open { handle: usize, path: PathBuf, flags: i32 },
    Close { handle: usize },
    Write { handle: usize, offset: u64, length: usize },
    Append { path: PathBuf, length: usize },
    Store { handle: usize, offset: u64, length: usize },
    Read { handle: usize, offset: u64, length: usize },
    Truncate { handle: usize, length: u64 },
    Allocate { handle: usize, offset: u64, length: usize, flags: FallocateFlags },
    Copy { from: usize, to: usize, offsets: (u64, u64), length: usize },
    MakeDirectory(PathBuf),
    Symlink(PathBuf),
    Socket(PathBuf),
    Link(PathBuf, PathBuf),
    Rename(PathBuf, PathBuf, RenameFlags),
    Unlink(PathBuf),
    RemoveDirectory(PathBuf),
    Chmod(PathBuf, u32),
    SetXattr(PathBuf, &'static str, usize, XattrFlags),
    RemoveXattr(PathBuf, &'static str),
    Stat(PathBuf),
    List(PathBuf),
}

/// Few names, so that calls meet each other often. One is a prefix of another, and one sorts below the separator.
pub(super) fn random_path(random: &mut Rng) -> PathBuf {
    let depth = random.choice([1, 1, 2, 2, 2, 3, 3, 4]).unwrap();
    (0..depth).map(|_| random.choice(["a", "a.", "b"]).unwrap()).collect()
}

fn random_offset(random: &mut Rng) -> u64 {
    match random.u8(..4) {
        0 => 0,
        1 => random.u64(..64) * 4096,
        2 => random.u64(..10_000),
        _ => random.u64(..400_000),
    }
}

impl Operation {
    pub(super) fn random(random: &mut Rng) -> Self {
        let (path, other, handle) = (random_path(random), random_path(random), random.usize(..HANDLES));
        let (offset, length) = (random_offset(random), random_offset(random).max(1) as usize);
        let xattr = random.choice(["user.a", "user.ab"]).unwrap();
        match random.u8(..40) {
            0..6 => {
                let more =
                    random.choice([0, libc::O_CREAT, libc::O_CREAT, libc::O_CREAT | libc::O_EXCL, libc::O_TRUNC]);
                Self::Open { handle, path, flags: more.unwrap() }
            }
            6 => Self::Close { handle },
            7..10 => Self::Write { handle, offset, length },
            10..12 => Self::Append { path, length },
            12 => Self::Store { handle, offset, length },
            13..16 => Self::Read { handle, offset, length },
            16 => Self::Truncate { handle, length: offset },
            17 => {
                let (keep, punch) = (FallocateFlags::KEEP_SIZE, FallocateFlags::PUNCH_HOLE);
                let flags = random.choice([FallocateFlags::empty(), keep, keep | punch]).unwrap();
                Self::Allocate { handle, offset, length, flags }
            }
            18 => {
                let offsets = (offset, if random.bool() { offset } else { random_offset(random) });
                Self::Copy { from: handle, to: random.usize(..HANDLES), offsets, length }
            }
            19..24 => Self::MakeDirectory(path),
            24 if random.bool() => Self::Symlink(path),
            24 => Self::Socket(path),
            25..27 => Self::Link(path, other),
            27..31 => {
                let flags = [RenameFlags::empty(), RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE];
                Self::Rename(path, other, random.choice(flags).unwrap())
            }
            31..34 => Self::Unlink(path),
            34 => Self::RemoveDirectory(path),
            35 => Self::Chmod(path, 0o700 | random.u32(..0o100)),
            36 => {
                let flags = random.choice([XattrFlags::empty(), XattrFlags::CREATE, XattrFlags::REPLACE]).unwrap();
                Self::SetXattr(path, xattr, length % 300, flags)
            }
            37 => Self::RemoveXattr(path, xattr),
            38 => Self::Stat(path),
            _ => Self::List(path),
        }
    }
}

/// A process at work in a directory.
pub(super) struct Worker {
    root: PathBuf,
    handles: [Option<File>; HANDLES],
    /// The handles that were open when a command removed a tree. A file in such a tree keeps its link count.
    outlived_a_tree: [bool; HANDLES],
}

impl Worker {
    pub(super) fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), handles: Default::default(), outlived_a_tree: [false; HANDLES] }
    }

    pub(super) fn note_removed_tree(&mut self) {
        self.outlived_a_tree = [true; HANDLES];
    }

    pub(super) fn close_all(&mut self) {
        self.handles = Default::default();
    }

    /// Returns what the call showed, or its errno. `seed` decides the bytes written.
    pub(super) fn apply(&mut self, operation: &Operation, seed: u64) -> Result<String, i32> {
        self.call(operation, seed).map_err(|error| error.raw_os_error().unwrap())
    }

    fn call(&mut self, operation: &Operation, seed: u64) -> io::Result<String> {
        let at = |path: &PathBuf| self.root.join(path);
        let file = |handle: usize| self.handles[handle].as_ref().ok_or(io::Error::from_raw_os_error(libc::EBADF));
        match *operation {
            Operation::Open { handle, ref path, flags } => {
                self.handles[handle] = Some(File::options().read(true).write(true).custom_flags(flags).open(at(path))?);
                self.outlived_a_tree[handle] = false;
            }
            Operation::Close { handle } => self.handles[handle] = None,
            Operation::Write { handle, offset, length } => {
                file(handle)?.write_all_at(&random_bytes(seed, length), offset)?;
            }
            Operation::Append { ref path, length } => {
                File::options().append(true).create(true).open(at(path))?.write_all(&random_bytes(seed, length))?;
            }
            Operation::Store { handle, offset, length } => {
                let end = (offset as usize + length).min(file(handle)?.metadata()?.len() as usize);
                if let Some(length @ 1..) = end.checked_sub(offset as usize) {
                    Mapping::new(file(handle)?, end)?.store(offset as usize, &random_bytes(seed, length));
                }
            }
            Operation::Read { handle, offset, length } => {
                let mut bytes = vec![0; length];
                let length = file(handle)?.read_at(&mut bytes, offset)?;
                let metadata = file(handle)?.metadata()?;
                let links = (!self.outlived_a_tree[handle]).then_some(metadata.nlink());
                return Ok(format!("{:o} {} {links:?} {}", metadata.mode(), metadata.len(), digest(&bytes[..length])));
            }
            Operation::Truncate { handle, length } => file(handle)?.set_len(length)?,
            Operation::Allocate { handle, offset, length, flags } => {
                rustix::fs::fallocate(file(handle)?, flags, offset, length as u64)?;
            }
            Operation::Copy { from, to, offsets: (mut source, mut target), length } => {
                // Any file system may copy less than it is asked to, and a file may grow by being copied to itself.
                let end = (source + length as u64).min(file(from)?.metadata()?.len());
                while let Some(left @ 1..) = end.checked_sub(source) {
                    let (from, to) = (file(from)?, file(to)?);
                    if rustix::fs::copy_file_range(from, Some(&mut source), to, Some(&mut target), left as usize)? == 0
                    {
                        break;
                    }
                }
            }
            Operation::MakeDirectory(ref path) => fs::create_dir(at(path))?,
            Operation::Symlink(ref path) => std::os::unix::fs::symlink(format!("no/where/{seed}"), at(path))?,
            Operation::Socket(ref path) => rustix::fs::mknodat(CWD, at(path), FileType::Socket, Mode::RWXU, 0)?,
            Operation::Link(ref from, ref to) => fs::hard_link(at(from), at(to))?,
            Operation::Rename(ref from, ref to, flags) => rustix::fs::renameat_with(CWD, at(from), CWD, at(to), flags)?,
            Operation::Unlink(ref path) => fs::remove_file(at(path))?,
            Operation::RemoveDirectory(ref path) => fs::remove_dir(at(path))?,
            Operation::Chmod(ref path, mode) => fs::set_permissions(at(path), Permissions::from_mode(mode))?,
            Operation::SetXattr(ref path, name, length, flags) => {
                rustix::fs::lsetxattr(at(path), name, &random_bytes(seed, length), flags)?;
            }
            Operation::RemoveXattr(ref path, name) => rustix::fs::lremovexattr(at(path), name)?,
            Operation::Stat(ref path) => return Ok(summary(&fs::symlink_metadata(at(path))?)),
            Operation::List(ref path) => {
                let names = fs::read_dir(at(path))?.map(|entry| Ok(entry?.file_name()));
                let mut names = names.collect::<io::Result<Vec<_>>>()?;
                names.sort();
                return Ok(format!("{names:?}"));
            }
        }
        Ok(String::new())
    }
}

fn digest(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    format!("{} bytes {:x}", bytes.len(), hasher.finish())
}

/// The size and link count of a directory differ between file systems.
fn summary(metadata: &Metadata) -> String {
    let (length, links) = if metadata.is_dir() { (0, 0) } else { (metadata.len(), metadata.nlink()) };
    format!("{:o} size {length} links {links}", metadata.mode())
}

/// Everything below `root` but times and inode numbers, though it tells which names share an inode.
/// It asserts on the way that link counts are right.
pub(super) fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut inodes) = (BTreeMap::new(), HashMap::new());
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop() {
        let path = root.join(&relative);
        let metadata = fs::symlink_metadata(&path).unwrap();
        let (first_name, unseen_links) = inodes.entry(metadata.ino()).or_insert((relative.clone(), metadata.nlink()));
        *unseen_links = if metadata.is_dir() { 0 } else { *unseen_links - 1 };
        let contents = match FileType::from_raw_mode(metadata.mode()) {
            FileType::RegularFile => digest(&fs::read(&path).unwrap()),
            FileType::Symlink => fs::read_link(&path).unwrap().display().to_string(),
            _ => String::new(),
        };
        if metadata.is_dir() {
            pending.extend(names(&path).iter().map(|name| relative.join(name)));
        }
        let xattrs = ["user.a", "user.ab"].map(|name| {
            let mut value = [0; 512];
            rustix::fs::lgetxattr(&path, name, &mut value).map(|length| digest(&value[..length]))
        });
        found.insert(relative, format!("{} {contents} {xattrs:?} as {first_name:?}", summary(&metadata)));
    }
    inodes.retain(|_, (_, unseen_links)| *unseen_links != 0);
    assert!(inodes.is_empty(), "link counts do not match the names: {inodes:?}");
    found
}
