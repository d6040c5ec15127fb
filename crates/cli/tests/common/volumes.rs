//! Volumes in temporary directories.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags};
use rustix::mount::UnmountFlags;
use rustix::process::{Pid, PidfdFlags, Signal};
use tempfile::TempDir;

use super::{Run, pandofs, skip};

/// Whether tests can mount here. If they cannot, it says so.
pub(crate) fn can_mount() -> bool {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    device.inspect_err(|error| skip(&format!("/dev/fuse: {error}"))).is_ok()
}

/// A volume that is not mounted.
pub(crate) struct Image {
    pub(crate) path: PathBuf,
    scratch: TempDir,
}

impl Image {
    pub(crate) fn new() -> Self {
        Self::with(&[])
    }

    pub(crate) fn with(mkfs_arguments: &[&str]) -> Self {
        // Other users must be able to reach the mount.
        let scratch = tempfile::Builder::new().prefix("pandofs-test-").tempdir().unwrap();
        fs::set_permissions(&scratch, Permissions::from_mode(0o755)).unwrap();
        let path = scratch.path().canonicalize().unwrap().join("image");
        pandofs!("mkfs", path).args(mkfs_arguments).succeeds();
        Self { path, scratch }
    }

    /// `IMAGE:/path`.
    pub(crate) fn tree(&self, path: impl AsRef<Path>) -> PathBuf {
        offline(&self.path, path.as_ref())
    }

    /// A path beside the image.
    pub(crate) fn outside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(path)
    }

    #[track_caller]
    pub(crate) fn check(&self) {
        pandofs!("check", self.path).succeeds();
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        used_bytes(&self.tree(""))
    }
}

/// A mounted volume. Dropping it unmounts it.
pub(crate) struct Mounted {
    pub(crate) directory: PathBuf,
    pub(crate) image: PathBuf,
    mount_arguments: Vec<String>,
    home: Image,
}

impl Mounted {
    pub(crate) fn new() -> Option<Self> {
        Self::with(&[], &[])
    }

    pub(crate) fn with(mkfs_arguments: &[&str], mount_arguments: &[&str]) -> Option<Self> {
        let mounted = Self::prepared(mkfs_arguments, mount_arguments)?;
        mounted.mount();
        Some(mounted)
    }

    /// An image and a directory, with the mounting left to the test.
    pub(crate) fn prepared(mkfs_arguments: &[&str], mount_arguments: &[&str]) -> Option<Self> {
        let home = can_mount().then(|| Image::with(mkfs_arguments))?;
        let directory = home.outside("mount");
        fs::create_dir(&directory).unwrap();
        let mount_arguments = mount_arguments.iter().map(|&argument| argument.to_owned()).collect();
        Some(Self { directory, image: home.path.clone(), mount_arguments, home })
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.directory.join(path)
    }

    pub(crate) fn outside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.home.outside(path)
    }

    /// `IMAGE:/path`, for use while it is unmounted.
    pub(crate) fn offline(&self, path: impl AsRef<Path>) -> PathBuf {
        offline(&self.image, path.as_ref())
    }

    #[track_caller]
    pub(crate) fn mount(&self) {
        let log = format!("-olog={}", self.outside("server.log").display());
        pandofs!("mount", log, self.image, self.directory).args(&self.mount_arguments).succeeds();
    }

    #[track_caller]
    pub(crate) fn unmount(&self) {
        // A process that another test is just starting holds this test's files until it reaches `exec`.
        for _ in 0..20 {
            let output = pandofs!("unmount", self.directory).output().unwrap();
            if output.status.success() {
                return;
            }
            assert!(self.is_mounted(), "{}", String::from_utf8_lossy(&output.stderr));
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        pandofs!("unmount", self.directory).succeeds();
    }

    #[track_caller]
    pub(crate) fn remount(&self) {
        self.unmount();
        self.mount();
    }

    /// Hands the mount to a new server.
    #[track_caller]
    pub(crate) fn restart(&self) {
        let old = self.server();
        assert_eq!(pandofs!("restart", self.directory).succeeds(), "");
        assert_ne!(self.server(), old);
    }

    pub(crate) fn is_mounted(&self) -> bool {
        fs::read("/proc/self/mounts")
            .unwrap()
            .split(|&byte| byte == b' ')
            .any(|field| field == self.directory.as_os_str().as_encoded_bytes())
    }

    /// What the servers of this volume have logged.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.outside("server.log")).unwrap_or_default()
    }

    pub(crate) fn server(&self) -> Pid {
        let id = pandofs!("info", "--json", self.directory).json()["mount"]["server_pid"].as_i64().unwrap();
        Pid::from_raw(id as i32).unwrap()
    }

    /// Signals the server and waits for it to end.
    pub(crate) fn end_server(&self, signal: Signal) {
        let server = rustix::process::pidfd_open(self.server(), PidfdFlags::empty()).unwrap();
        rustix::process::pidfd_send_signal(&server, signal).unwrap();
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(&server, PollFlags::IN)], None)).unwrap();
    }

    /// Kills the server and clears the dead mount.
    #[track_caller]
    pub(crate) fn kill(&self) {
        self.end_server(Signal::KILL);
        self.unmount();
    }

    /// Unmounts, and asserts that the volume is sound.
    #[track_caller]
    pub(crate) fn check(&self) {
        if self.is_mounted() {
            self.unmount();
        }
        pandofs!("check", self.image).succeeds();
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        used_bytes(&self.directory)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("server log:\n{}", self.log());
        }
        // A test that failed may have left files open.
        if self.is_mounted() && !pandofs!("unmount", self.directory).status().is_ok_and(|status| status.success()) {
            let _ = rustix::mount::unmount(&self.directory, UnmountFlags::DETACH);
        }
    }
}

fn offline(image: &Path, path: &Path) -> PathBuf {
    let mut text = image.as_os_str().to_owned();
    text.push(":");
    text.push(Path::new("/").join(path));
    text.into()
}

/// The space in use once all that was freed is back.
fn used_bytes(volume: &Path) -> u64 {
    pandofs!("sync", "--reclaim", volume).succeeds();
    pandofs!("info", "--json", volume).json()["space"]["used_bytes"].as_u64().unwrap()
}
