//! Whether any process is using a tree.

use std::fs;
use std::path::{Path, PathBuf};

use pandofs_volume::{NodeId, Volume};
use rustix::fs::{Mode, OFlags};

use crate::mount_point::{device_at, node_of};
use crate::mount_table::{self, MountEntry};

/// `open` are the files and directories that have handles. A working directory and a bind mount have none.
pub(crate) fn is_in_use(volume: &Volume, device: u64, tree: &Path, open: impl Iterator<Item = NodeId>) -> bool {
    let working = other_processes().flat_map(|process| ["cwd", "root"].map(|link| process.join(link)));
    open.chain(working.filter_map(|link| node_behind(&link, device)))
        .any(|node| volume.path_of(node).is_ok_and(|path| path.starts_with(tree)))
        || is_mounted(device, |mount| mount.root.starts_with(tree))
        || mount_table::coverings(device).iter().any(|mount| mount.path.starts_with(tree))
}

/// The nodes of a device that other processes have as their directory or root, or hold a descriptor of.
pub(crate) fn held_nodes(device: u64) -> impl Iterator<Item = NodeId> {
    let links = other_processes().flat_map(|process| {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        descriptors.map(|descriptor| descriptor.path()).chain(["cwd", "root"].map(|link| process.join(link)))
    });
    links.filter_map(move |link| node_behind(&link, device))
}

/// Whether another process has mapped any file of a device.
pub(crate) fn is_mapped(device: u64) -> bool {
    let number = format!("{:02x}:{:02x}", rustix::fs::major(device), rustix::fs::minor(device));
    let is_of_device = |line: &[u8]| line.split(|&byte| byte == b' ').nth(3) == Some(number.as_bytes());
    let mut tables = other_processes().filter_map(|process| fs::read(process.join("maps")).ok());
    tables.any(|table| table.split(|&byte| byte == b'\n').any(is_of_device))
}

/// Whether any namespace has such a mount of a device.
pub(crate) fn is_mounted(device: u64, is_such: impl Fn(&MountEntry) -> bool) -> bool {
    mount_table::of_every_namespace()
        .any(|(_, mounts)| mounts.iter().any(|mount| mount.device == device && is_such(mount)))
}

fn other_processes() -> impl Iterator<Item = PathBuf> {
    let is_other = |name: &str| name.parse().is_ok_and(|process: u32| process != std::process::id());
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_other)).map(|entry| entry.path())
}

/// It opens nothing of another device, which would keep that busy.
fn node_behind(link: &Path, device: u64) -> Option<NodeId> {
    device_at(rustix::fs::CWD, link).ok().filter(|found| *found == device)?;
    let file = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    (device_at(&file, Path::new("")) == Ok(device)).then(|| node_of(&file).ok()?)?
}
