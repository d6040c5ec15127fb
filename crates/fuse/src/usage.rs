//! Whether any process is using a tree.

use std::fs;
use std::path::Path;

use pandofs_volume::{NodeId, Volume};
use rustix::fs::{Mode, OFlags};

use crate::mount_point::{device_at, node_of};
use crate::mount_table;

/// `open` are the files and directories that have handles. A working directory and a bind mount have none.
pub(crate) fn is_in_use(volume: &Volume, device: u64, tree: &Path, open: impl Iterator<Item = NodeId>) -> bool {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let working =
        processes.flat_map(|process| ["cwd", "root"].map(|link| process.path().join(link))).filter_map(|link| {
            let directory = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
            (device_at(&directory, Path::new("")) == Ok(device)).then(|| node_of(&directory).ok()?)?
        });
    let is_mounted = |mount: &mount_table::MountEntry| mount.device == device && mount.root.starts_with(tree);
    open.chain(working).any(|node| volume.path_of(node).is_ok_and(|path| path.starts_with(tree)))
        || mount_table::of_every_namespace().any(|(_, mounts)| mounts.iter().any(is_mounted))
        || mount_table::coverings(device).iter().any(|mount| mount.path.starts_with(tree))
}
