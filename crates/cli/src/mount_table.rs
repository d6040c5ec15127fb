//! The pandofs mounts that this process can see.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags};
use rustix::io::Errno;

use crate::failure::{Failure, Result};
use crate::output::shown;

#[derive(Debug, PartialEq)]
pub(crate) struct MountEntry {
    /// The same for every mount of one volume.
    pub(crate) device: u64,
    /// The directory of the volume that is mounted: `/`, unless this is a bind mount.
    pub(crate) root: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) image: PathBuf,
    pub(crate) read_only: bool,
}

impl MountEntry {
    /// The directory, unless it now leads to something else.
    pub(crate) fn into_way_in(self) -> Result<PathBuf> {
        if self.is_covered() {
            let cause = format!("is mounted at {}, but another mount covers that", shown(self.directory));
            return Err(Failure::new(cause).advice("unmount the other one first"));
        }
        Ok(self.directory)
    }

    fn is_covered(&self) -> bool {
        device_of(&self.directory).map_or_else(|errno| errno == Errno::NOENT, |device| device != self.device)
    }

    /// A mount of the same volume that is there now.
    pub(crate) fn survivor(&self) -> Option<Self> {
        // The device number alone would not do: the kernel gives it to the next mount of anything.
        mounts().into_iter().find(|mount| (mount.device, &mount.image) == (self.device, &self.image))
    }
}

/// Oldest first. The table only makes messages and reports more helpful, so without `/proc` it is empty.
fn mounts() -> Vec<MountEntry> {
    fs::read("/proc/self/mountinfo").unwrap_or_default().split(|&byte| byte == b'\n').filter_map(parse).collect()
}

/// It asks nothing of the server, which may be unable to answer.
pub(crate) fn device_of(path: &Path) -> rustix::io::Result<u64> {
    let status = rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
    Ok(rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor))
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
    let newest = mounts.iter().rfind(|mount| mount.image == image)?.device;
    mounts.into_iter().filter(|mount| mount.device == newest).min_by_key(MountEntry::is_covered)
}

/// One line, as proc_pid_mountinfo(5) describes it.
fn parse(line: &[u8]) -> Option<MountEntry> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let [_, _, device, root, directory, options, .., b"-", kind, image, _] = fields[..] else { return None };
    let (major, minor) = str::from_utf8(device).ok()?.split_once(':')?;
    (kind == pandofs_fuse::FILE_SYSTEM_TYPE.as_bytes()).then_some(MountEntry {
        device: rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?),
        root: unescape(root),
        directory: unescape(directory),
        image: unescape(image),
        read_only: options.starts_with(b"ro"),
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

    #[test]
    fn only_our_mounts_are_read_and_names_are_unescaped() {
        let ours = br"61 29 0:52 /a /mnt/my\040work ro,nosuid shared:3 - fuse.pandofs /srv/a\134b ro,user_id=0";
        let expected = MountEntry {
            device: rustix::fs::makedev(0, 52),
            root: "/a".into(),
            directory: "/mnt/my work".into(),
            image: r"/srv/a\b".into(),
            read_only: true,
        };
        assert_eq!(parse(ours), Some(expected));
        assert_eq!(parse(b"29 1 254:0 / / rw - ext4 /dev/vda rw"), None);
    }
}
