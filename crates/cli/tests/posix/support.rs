//! Ways past the kernel's caches, and system calls that the standard library lacks.

use std::fmt::Debug;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Advice, AtFlags, CWD, StatxFlags};
use rustix::mm::{MapFlags, ProtFlags};

use crate::common::{Mounted, is_root, skip};

/// A mount that every user may enter. Acting as other users needs root.
pub(super) fn shared_mount() -> Option<Mounted> {
    if !is_root() {
        skip("it needs root");
        return None;
    }
    Mounted::with(&[], &["-o", "allow_other,suid,dev"])
}

pub(super) fn open_both_ways(path: impl AsRef<Path>) -> File {
    File::options().read(true).write(true).create(true).truncate(false).open(path).unwrap()
}

/// A file's bytes as the server has them.
pub(super) fn stored(file: &File) -> Vec<u8> {
    file.sync_all().unwrap();
    rustix::fs::fadvise(file, 0, None, Advice::DontNeed).unwrap();
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

/// A path's attributes as the server has them.
pub(super) fn fresh_metadata(path: impl AsRef<Path>) -> Metadata {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
    rustix::fs::statx(CWD, path.as_ref(), flags, StatxFlags::BASIC_STATS).unwrap();
    fs::symlink_metadata(path).unwrap()
}

pub(super) fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

#[track_caller]
pub(super) fn errno<T: Debug>(outcome: Result<T, impl Into<io::Error>>) -> i32 {
    outcome.map_err(Into::into).unwrap_err().raw_os_error().unwrap()
}

/// A shared, writable mapping of the start of a file.
pub(super) struct Mapping {
    start: *mut u8,
    length_bytes: usize,
}

impl Mapping {
    pub(super) fn new(file: &File, length_bytes: usize) -> io::Result<Self> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an address that nothing uses.
        let start =
            unsafe { rustix::mm::mmap(std::ptr::null_mut(), length_bytes, protection, MapFlags::SHARED, file, 0) };
        Ok(Self { start: start?.cast(), length_bytes })
    }

    pub(super) fn store(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.length_bytes);
        // SAFETY: the range lies inside the mapping, to which no reference exists.
        unsafe { self.start.add(offset).copy_from(bytes.as_ptr(), bytes.len()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing points into it.
        unsafe { rustix::mm::munmap(self.start.cast(), self.length_bytes) }.unwrap();
    }
}
