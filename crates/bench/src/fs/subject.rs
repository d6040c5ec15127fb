//! How each file system is made, mounted and asked to clone. Each uses the best means that it has.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::disk::Disk;
use crate::system::{self, run, warn_on};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Pandofs,
    Ext4,
    Xfs,
    Btrfs,
    BtrfsZstd,
    /// ext4, with a mount of overlayfs for each clone
    Overlayfs,
}

impl Kind {
    /// The program that makes it and the package that has the program, unless that is ours.
    pub fn maker(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Pandofs => None,
            Self::Ext4 | Self::Overlayfs => Some(("mkfs.ext4", "e2fsprogs")),
            Self::Xfs => Some(("mkfs.xfs", "xfsprogs")),
            Self::Btrfs | Self::BtrfsZstd => Some(("mkfs.btrfs", "btrfs-progs")),
        }
    }
}

/// A file system on a disk. Dropping it unmounts it.
pub struct Subject<'a> {
    pub kind: Kind,
    pub disk: &'a Disk,
    pub root: PathBuf,
    pub pandofs: &'a Path,
    is_mounted: bool,
    server: Option<Child>,
}

impl<'a> Subject<'a> {
    pub fn new(kind: Kind, disk: &'a Disk, root: PathBuf, pandofs: &'a Path) -> Self {
        Self { kind, disk, root, pandofs, is_mounted: false, server: None }
    }

    /// Leaves an empty file system, mounted. Nothing is discarded, since that would undo the backing file's allocation.
    pub fn format(&mut self) -> Result<()> {
        self.unmount()?;
        let device = self.disk.path();
        run!("wipefs", "--all", device)?;
        match self.kind {
            Kind::Pandofs => run!(self.pandofs, "mkfs", "--force", device),
            Kind::Ext4 | Kind::Overlayfs => {
                // The defaults for a disk this small have too few inodes, and a journal that holds up creates.
                let size_mib = run!("blockdev", "--getsize64", device)?.trim().parse::<u64>()? >> 20;
                let journal = format!("size={}", (size_mib / 16).min(1024));
                run!("mkfs.ext4", "-F", "-i", "8192", "-J", journal, "-E", "nodiscard", device)
            }
            Kind::Xfs => run!("mkfs.xfs", "-f", "-K", device),
            Kind::Btrfs | Kind::BtrfsZstd => {
                run!("mkfs.btrfs", "--force", "--nodiscard", "--metadata", "single", device)
            }
        }?;
        self.mount()
    }

    pub fn mount(&mut self) -> Result<()> {
        let options = match self.kind {
            Kind::Pandofs => return self.serve(),
            Kind::Ext4 | Kind::Overlayfs => "noatime,noinit_itable",
            Kind::Xfs => "noatime",
            Kind::Btrfs => "noatime,nodiscard",
            Kind::BtrfsZstd => "noatime,nodiscard,compress=zstd:1",
        };
        run!("mount", "-o", options, self.disk.path(), &self.root)?;
        self.is_mounted = true;
        Ok(())
    }

    /// The server is our child, so that we can read how much memory it takes.
    fn serve(&mut self) -> Result<()> {
        let unmounted = self.root.metadata()?.dev();
        let mut command = Command::new(self.pandofs);
        // The kernel's file systems let other users in, and PostgreSQL runs as one.
        command.args(["mount", "--foreground", "-o", "allow_other"]).arg(self.disk.path()).arg(&self.root);
        let log = self.server_log();
        let server = self.server.insert(command.stderr(File::create(&log)?).spawn()?);
        while self.root.metadata().is_ok_and(|root| root.dev() == unmounted) {
            if let Some(status) = server.try_wait()? {
                bail!("pandofs mount ended with {status}: {}", system::read(log)?);
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        self.is_mounted = true;
        Ok(())
    }

    fn server_log(&self) -> PathBuf {
        self.root.with_extension("log")
    }

    /// Leaves nothing of the file system in any cache.
    pub fn unmount(&mut self) -> Result<()> {
        if !self.is_mounted {
            return Ok(());
        }
        match self.kind {
            Kind::Pandofs => run!(self.pandofs, "unmount", &self.root),
            _ => run!("umount", "--recursive", &self.root),
        }?;
        self.is_mounted = false;
        if let Some(status) = self.server.take().map(|mut server| server.wait()).transpose()? {
            ensure!(status.success(), "pandofs mount ended with {status}: {}", system::read(self.server_log())?);
        }
        run!("blockdev", "--flushbufs", self.disk.path()).map(drop)
    }

    pub fn remount(&mut self) -> Result<()> {
        self.unmount().and_then(|()| self.mount())
    }

    /// `syncfs` may not reach a FUSE server, and any `fsync` commits all of pandofs. Everyone gets both.
    pub fn make_durable(&self) -> Result<()> {
        let root = File::open(&self.root)?;
        rustix::fs::syncfs(&root)?;
        Ok(root.sync_all()?)
    }

    pub fn used_bytes(&self) -> Result<u64> {
        let space = rustix::fs::statvfs(&self.root)?;
        Ok((space.f_blocks - space.f_bfree) * space.f_frsize)
    }

    pub fn server_peak_bytes(&self) -> Result<Option<u64>> {
        let peak_kib = |server: &Child| system::counter(format!("/proc/{}/status", server.id()), "VmHWM:");
        Ok(self.server.as_ref().map(peak_kib).transpose()?.map(|kib| kib << 10))
    }

    /// Makes an empty directory that can be cloned.
    pub fn make_tree(&self, name: &str) -> Result<PathBuf> {
        let tree = self.root.join(name);
        match self.kind {
            Kind::Btrfs | Kind::BtrfsZstd => _ = run!("btrfs", "subvolume", "create", &tree)?,
            _ => std::fs::create_dir(&tree)?,
        }
        Ok(tree)
    }

    pub fn clone_tree(&self, source: &Path, target: &Path) -> Result<()> {
        match self.kind {
            Kind::Pandofs => run!(self.pandofs, "clone", source, target),
            Kind::Btrfs | Kind::BtrfsZstd => run!("btrfs", "subvolume", "snapshot", source, target),
            Kind::Xfs => run!("cp", "--archive", "--reflink=always", source, target),
            Kind::Ext4 => run!("cp", "--archive", source, target),
            Kind::Overlayfs => mount_overlay(source, target),
        }
        .map(drop)
    }

    pub fn drop_tree(&self, tree: &Path) -> Result<()> {
        match self.kind {
            Kind::Pandofs => run!(self.pandofs, "rm", tree),
            Kind::Btrfs | Kind::BtrfsZstd => run!("btrfs", "subvolume", "delete", tree),
            Kind::Ext4 | Kind::Xfs => run!("rm", "-rf", tree),
            Kind::Overlayfs => run!("umount", tree).and_then(|_| run!("rm", "-rf", tree)),
        }
        .map(drop)
    }
}

/// The upper layer lies in the directory that the mount covers, so removing that directory removes all.
fn mount_overlay(source: &Path, target: &Path) -> Result<String> {
    let [upper, work] = ["upper", "work"].map(|name| target.join(name));
    std::fs::create_dir_all(&upper).and_then(|()| std::fs::create_dir(&work))?;
    let [lower, upper, work] = [source, &upper, &work].map(Path::display);
    let options = format!("noatime,lowerdir={lower},upperdir={upper},workdir={work}");
    run!("mount", "--types", "overlay", "--options", options, "overlay", target)
}

impl Drop for Subject<'_> {
    fn drop(&mut self) {
        warn_on(self.unmount());
    }
}
