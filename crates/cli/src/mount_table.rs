//! The pandofs mounts that this process can see.

use std::path::{Path, PathBuf};

pub(crate) use pandofs_fuse::MountEntry;
use rustix::fs::CWD;
use rustix::io::Errno;

use crate::failure::{Failure, Result};
use crate::output::shown;

/// The mount's directory, unless that now leads to something else.
pub(crate) fn way_into(mount: MountEntry) -> Result<PathBuf> {
    if is_covered(&mount) {
        let cause = format!("is mounted at {}, but another mount covers that", shown(mount.directory));
        return Err(Failure::new(cause).advice("unmount the other one first"));
    }
    Ok(mount.directory)
}

fn is_covered(mount: &MountEntry) -> bool {
    device_of(&mount.directory).map_or_else(|errno| errno == Errno::NOENT, |device| device != mount.device)
}

/// A mount of the same volume that is there now.
pub(crate) fn survivor(gone: &MountEntry) -> Option<MountEntry> {
    // The device number alone would not do: the kernel gives it to the next mount of anything.
    mounts().into_iter().find(|mount| (mount.device, &mount.source) == (gone.device, &gone.source))
}

/// Oldest first.
fn mounts() -> Vec<MountEntry> {
    pandofs_fuse::mounts().into_iter().filter(|mount| mount.is_ours).collect()
}

/// It asks nothing of the server, which may be unable to answer.
pub(crate) fn device_of(path: &Path) -> rustix::io::Result<u64> {
    pandofs_fuse::device_at(CWD, path)
}

pub(crate) fn of_device(device: u64) -> Option<MountEntry> {
    mounts().into_iter().find(|mount| mount.device == device)
}

pub(crate) fn of_path(path: &Path) -> Option<MountEntry> {
    of_device(device_of(path).ok()?)
}

/// The mount that was made from the file of this name, even if its server has died or the file has been replaced.
pub(crate) fn of_image_name(image: &Path) -> Option<MountEntry> {
    let (image, mounts) = (image.canonicalize().ok()?, mounts());
    let newest = mounts.iter().rfind(|mount| mount.source == image)?.device;
    mounts.into_iter().filter(|mount| mount.device == newest).min_by_key(is_covered)
}
