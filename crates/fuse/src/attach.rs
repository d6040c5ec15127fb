//! Attaching and detaching a mount: by system call where that is allowed, and otherwise through `fusermount3`.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, UnmountFlags};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use crate::mount_table::{FILE_SYSTEM_TYPE, mounts};
use crate::protocol::TRANSFER_BYTES_MAX;
use crate::{Error, Options, Result};

const HELPER: &str = "fusermount3";

/// A quarter of the read-ahead, so that the kernel prepares one request while the server answers another.
const READ_BYTES_MAX: u32 = TRANSFER_BYTES_MAX as u32 / 4;

/// Mounts on `directory` and returns the descriptor on which the kernel sends its requests.
pub(crate) fn attach(directory: &Path, options: &Options) -> Result<OwnedFd> {
    let device = open_device().map_err(Error::NoDevice)?;
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let shared = if options.allow_other { ",allow_other" } else { "" };
    let data = format!("fd={},rootmode=40000,user_id={uid},group_id={gid}", device.as_raw_fd());
    let data = format!("{data},default_permissions,max_read={READ_BYTES_MAX}{shared}{}", security_labels(options));
    let data = CString::new(data).map_err(io::Error::from)?;
    match rustix::mount::mount(&options.source, directory, FILE_SYSTEM_TYPE, flags(options), data.as_c_str()) {
        Ok(()) => Ok(device.into()),
        Err(Errno::PERM) => attach_with_helper(directory, options),
        Err(errno) => Err(Error::Refused { directory: directory.into(), reason: format!("cannot mount: {errno}") }),
    }
}

pub(crate) fn open_device() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/fuse")
}

/// Makes a mount that is attached nowhere, which only a privileged server may. From Linux 5.15, a device that has been
/// mounted before gives another mount of the same files, with the same caches.
pub(crate) fn mount_nowhere(device: impl AsFd, options: &Options) -> io::Result<OwnedFd> {
    let file_system = rustix::mount::fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let set = |key: &str, value: &OsStr| rustix::mount::fsconfig_set_string(&file_system, key, value);
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    set("source", &options.source)?;
    set("subtype", "pandofs".as_ref())?;
    let fd = device.as_fd().as_raw_fd() as u32;
    for (key, number) in
        [("fd", fd), ("rootmode", 40_000), ("user_id", uid), ("group_id", gid), ("max_read", READ_BYTES_MAX)]
    {
        set(key, number.to_string().as_ref())?;
    }
    options.security_labels.iter().try_for_each(|(option, label)| set(option, label.as_ref()))?;
    for flag in ["default_permissions"].into_iter().chain(options.allow_other.then_some("allow_other")) {
        rustix::mount::fsconfig_set_flag(&file_system, flag)?;
    }
    rustix::mount::fsconfig_create(&file_system)?;
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOATIME;
    flags.set(MountAttrFlags::MOUNT_ATTR_NOSUID, !options.suid);
    flags.set(MountAttrFlags::MOUNT_ATTR_NODEV, !options.dev);
    Ok(rustix::mount::fsmount(&file_system, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// The options that the mount table shows for the mounts of [`mount_nowhere`].
pub(crate) fn options_of_mount_nowhere(options: &Options) -> String {
    format!("rw{}{},noatime", if options.suid { "" } else { ",nosuid" }, if options.dev { "" } else { ",nodev" })
}

/// Gives a mount the flags in `options`: whether it is read-only, and what it lets programs do. Only root may.
pub fn remount(directory: &Path, options: &Options) -> Result<()> {
    rustix::mount::mount_remount(our_mount_point(directory)?, flags(options), c"").map_err(|errno| match errno {
        Errno::BUSY => Error::Busy(directory.into()),
        errno => Error::Refused { directory: directory.into(), reason: format!("cannot remount: {errno}") },
    })
}

fn flags(options: &Options) -> MountFlags {
    let mut flags = MountFlags::NOATIME;
    flags.set(MountFlags::RDONLY, options.read_only);
    flags.set(MountFlags::NOSUID, !options.suid);
    flags.set(MountFlags::NODEV, !options.dev);
    flags.set(MountFlags::NOEXEC, !options.exec);
    flags.set(MountFlags::NOSYMFOLLOW, !options.follow_symlinks);
    flags
}

/// A label may hold commas, so it goes in quotes.
fn security_labels(options: &Options) -> String {
    options.security_labels.iter().map(|(option, label)| format!(",{option}=\"{label}\"")).collect()
}

fn attach_with_helper(directory: &Path, options: &Options) -> Result<OwnedFd> {
    // The helper sends the device back over the descriptor that this variable names.
    let (ours, theirs) = UnixStream::pair()?;
    let mut helper = Command::new(HELPER);
    helper.env("_FUSE_COMMFD", "0").stdin(OwnedFd::from(theirs)).arg("-o").arg(helper_options(options));
    run_helper(helper, directory)?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
        .map_err(io::Error::from)?;
    let device = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    device.ok_or_else(|| Error::Refused { directory: directory.into(), reason: format!("{HELPER} sent no device") })
}

fn helper_options(options: &Options) -> OsString {
    let mut text = format!("subtype=pandofs,default_permissions,noatime{},", security_labels(options)).into_bytes();
    let switches = [
        (options.read_only, "ro,"),
        (options.allow_other, "allow_other,"),
        (options.suid, "suid,"),
        (options.dev, "dev,"),
        (!options.exec, "noexec,"),
        (!options.follow_symlinks, "nosymfollow,"),
    ];
    text.extend(switches.iter().filter(|(wanted, _)| *wanted).flat_map(|(_, name)| name.bytes()));
    text.extend(b"fsname=");
    for &byte in options.source.as_bytes() {
        if matches!(byte, b',' | b'\\') {
            text.push(b'\\');
        }
        text.push(byte);
    }
    OsString::from_vec(text)
}

fn run_helper(mut helper: Command, directory: &Path) -> Result<()> {
    let output = helper.env("LC_ALL", "C").arg("--").arg(directory).output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::NoHelper,
        _ => Error::Refused { directory: directory.into(), reason: format!("cannot run {HELPER}: {error}") },
    })?;
    let reason = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
    match output.status.success() {
        true => Ok(()),
        false if reason.ends_with("busy") => Err(Error::Busy(directory.into())),
        false => Err(Error::Refused { directory: directory.into(), reason }),
    }
}

/// Unmounts the pandofs mount at `directory`, even if its server has died. It does not wait for the server.
///
/// A mount that is in use gives [`Error::Busy`], unless its server has died: then it is detached.
pub fn unmount(directory: &Path) -> Result<()> {
    let mount_point = our_mount_point(directory)?;
    match detach(&mount_point, UnmountFlags::empty()) {
        Err(Error::Busy(_)) if matches!(rustix::fs::statfs(&mount_point), Err(Errno::NOTCONN)) => {
            detach(&mount_point, UnmountFlags::DETACH)
        }
        outcome => outcome,
    }
}

/// Unmounts without a word to the server: lazily, or by force, which fails every request that waits for it.
pub fn unmount_with(directory: &Path, flags: UnmountFlags) -> Result<()> {
    detach(&our_mount_point(directory)?, flags)
}

pub(crate) fn detach(mount_point: &Path, flags: UnmountFlags) -> Result<()> {
    match rustix::mount::unmount(mount_point, flags | UnmountFlags::NOFOLLOW) {
        Ok(()) => Ok(()),
        Err(Errno::BUSY) => Err(Error::Busy(mount_point.into())),
        Err(Errno::PERM) => {
            let mut helper = Command::new(HELPER);
            helper.arg(if flags.contains(UnmountFlags::DETACH) { "-uz" } else { "-u" });
            run_helper(helper, mount_point)
        }
        Err(errno) => Err(Error::at(mount_point, errno)),
    }
}

/// Resolves a path without looking inside it, which a dead mount would refuse.
fn real_path(directory: &Path) -> Result<PathBuf> {
    let directory: PathBuf = directory.components().collect();
    let handle = rustix::fs::open(&directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .map_err(|errno| Error::at(&directory, errno))?;
    Ok(fs::read_link(format!("/proc/self/fd/{}", handle.as_raw_fd()))?)
}

/// Resolves `directory`, if the topmost mount there is one of ours.
fn our_mount_point(directory: &Path) -> Result<PathBuf> {
    let path = real_path(directory)?;
    let is_ours = mounts().iter().rfind(|mount| mount.directory == path).is_some_and(|mount| mount.is_ours);
    if is_ours { Ok(path) } else { Err(Error::NotMounted(directory.into())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_name_cannot_add_mount_options() {
        let options = Options::default().read_only(true).source(r"/a,allow_other\b");
        let expected = r"subtype=pandofs,default_permissions,noatime,ro,fsname=/a\,allow_other\\b";
        assert_eq!(helper_options(&options), expected);
    }

    #[test]
    fn other_file_systems_are_not_unmounted() {
        let directory = tempfile::tempdir().unwrap();
        assert!(matches!(unmount(directory.path()), Err(Error::NotMounted(_))));
        assert!(matches!(our_mount_point(Path::new("/proc")), Err(Error::NotMounted(_))));
    }
}
