//! The kernel's tables of mounts.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags};

use crate::doors::DOOR_PREFIX;

/// The type of a pandofs mount, as `/proc/self/mountinfo` shows it.
pub const FILE_SYSTEM_TYPE: &str = "fuse.pandofs";

/// One mount of any file system.
#[derive(Debug, PartialEq)]
pub struct MountEntry {
    id: u64,
    parent: u64,
    /// The same for every mount of one file system.
    pub device: u64,
    /// The directory of the file system that is mounted: `/`, unless this is a bind mount.
    pub root: PathBuf,
    /// Where it is mounted.
    pub directory: PathBuf,
    /// What is mounted: for pandofs, the image.
    pub source: PathBuf,
    /// The options of this mount alone, such as `rw,nosuid,noatime`.
    pub options: String,
    /// Whether this mount refuses changes.
    pub read_only: bool,
    /// Whether it is a pandofs mount.
    pub is_ours: bool,
    /// For a FUSE mount, the user who has mounted it.
    pub owner: Option<u32>,
}

impl MountEntry {
    /// Whether one of two pandofs mounts shows a job's copy, and the other is of the same image.
    pub fn is_of_same_server(&self, other: &Self) -> bool {
        let shows_copy =
            |mount: &Self| mount.root.iter().any(|name| name.as_bytes().starts_with(DOOR_PREFIX.as_bytes()));
        self.source == other.source && (shows_copy(self) || shows_copy(other))
    }
}

/// The mounts that this process sees, oldest first. Without `/proc` there are none.
pub fn mounts() -> Vec<MountEntry> {
    mounts_of(Path::new("/proc/self"))
}

/// The mount that a path lies in, which takes Linux 5.8.
pub fn mount_of(path: &Path) -> Option<MountEntry> {
    let status = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::MNT_ID).ok()?;
    mounts().into_iter().find(|mount| mount.id == status.stx_mnt_id)
}

fn mounts_of(process: &Path) -> Vec<MountEntry> {
    fs::read(process.join("mountinfo")).unwrap_or_default().split(|&byte| byte == b'\n').filter_map(parse).collect()
}

/// A mount on a file or directory of a volume.
#[derive(Debug)]
pub struct Covering {
    /// What it covers, from the volume's root.
    pub path: PathBuf,
    /// Its mount point, as `process` sees it.
    pub directory: PathBuf,
    /// A process of its mount namespace, unless that is the server's.
    pub process: Option<u32>,
}

/// The mounts on anything below the root of a device, in every mount namespace that this process may look into.
/// When a name leaves the kernel's cache, it loses its mounts in all of them.
pub(crate) fn coverings(device: u64) -> Vec<Covering> {
    of_every_namespace().flat_map(|(process, mounts)| coverings_in(&mounts, device, process)).collect()
}

/// The same in this process's namespace alone.
pub(crate) fn own_coverings(device: u64) -> Vec<Covering> {
    coverings_in(&mounts(), device, None)
}

/// The mounts of this process's namespace, and then those of each other one, with a process that is in it.
pub(crate) fn of_every_namespace() -> impl Iterator<Item = (Option<u32>, Vec<MountEntry>)> {
    let others = fs::read_dir("/proc").into_iter().flatten().flatten();
    let others = others.filter_map(|entry| Some((Some(entry.file_name().to_str()?.parse().ok()?), entry.path())));
    let mut namespaces = HashSet::new();
    std::iter::once((None, PathBuf::from("/proc/self")))
        .chain(others)
        .filter(move |(_, directory)| {
            fs::read_link(directory.join("ns/mnt")).is_ok_and(|namespace| namespaces.insert(namespace))
        })
        .map(|(process, directory)| (process, mounts_of(&directory)))
}

fn coverings_in(mounts: &[MountEntry], device: u64, process: Option<u32>) -> Vec<Covering> {
    let ours: HashMap<_, _> =
        mounts.iter().filter(|mount| mount.device == device).map(|mount| (mount.id, mount)).collect();
    let covering = |mount: &MountEntry| {
        let parent = ours.get(&mount.parent).filter(|parent| parent.id != mount.id)?;
        let path: PathBuf = parent.root.iter().chain(mount.directory.strip_prefix(&parent.directory).ok()?).collect();
        path.parent().is_some().then(|| Covering { path, directory: mount.directory.clone(), process })
    };
    mounts.iter().filter_map(covering).collect()
}

/// One line, as proc_pid_mountinfo(5) describes it.
fn parse(line: &[u8]) -> Option<MountEntry> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let [id, parent, device, root, directory, options, .., b"-", kind, source, own_options] = fields[..] else {
        return None;
    };
    let number = |field| str::from_utf8(field).ok()?.parse().ok();
    let (major, minor) = str::from_utf8(device).ok()?.split_once(':')?;
    let owner = own_options.split(|&byte| byte == b',').find_map(|option| option.strip_prefix(b"user_id="));
    Some(MountEntry {
        id: number(id)?,
        parent: number(parent)?,
        device: rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?),
        root: unescape(root),
        directory: unescape(directory),
        source: unescape(source),
        options: String::from_utf8_lossy(options).into(),
        read_only: options.starts_with(b"ro"),
        is_ours: kind == FILE_SYSTEM_TYPE.as_bytes(),
        owner: owner.and_then(|owner| str::from_utf8(owner).ok()?.parse().ok()),
    })
}

/// The kernel writes white space and backslashes as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match *field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ref rest @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
            }
            [byte, ref rest @ ..] => (byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &[u8] = br"61 29 0:52 /a /mnt/my\040work ro,nosuid shared:3 - fuse.pandofs /srv/a\134b ro,user_id=0";

    #[test]
    fn names_are_unescaped() {
        let mount = parse(OURS).unwrap();
        assert_eq!((mount.device, mount.read_only, mount.is_ours), (rustix::fs::makedev(0, 52), true, true));
        assert_eq!(mount.owner, Some(0));
        assert_eq!([mount.root, mount.directory, mount.source], ["/a", "/mnt/my work", r"/srv/a\b"].map(PathBuf::from));
    }

    #[test]
    fn a_mount_inside_a_bind_mount_is_placed_in_the_volume() {
        let lines = [OURS, br"70 61 0:60 / /mnt/my\040work/b rw - tmpfs t rw", b"71 29 0:61 / /mnt/c rw - tmpfs t rw"];
        let found = coverings_in(&lines.map(|line| parse(line).unwrap()), rustix::fs::makedev(0, 52), None);
        assert_eq!(found.iter().map(|mount| &mount.path).collect::<Vec<_>>(), [Path::new("/a/b")]);
    }
}
