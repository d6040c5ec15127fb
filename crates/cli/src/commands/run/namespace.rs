//! A mount namespace in which each copy lies over its base.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::{env, fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::UnshareFlags;

use super::job::Started;
use super::plan::Plan;
use crate::failure::{About, Failure, Result};
use crate::output::shown;

const FORBIDDEN: &str = "run it as root, or allow user namespaces: see the sysctls user.max_user_namespaces, \
    kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, or the container's seccomp profile";

pub(super) struct Namespace<'a> {
    plan: &'a Plan,
    /// For each base, with its own mount until that is attached.
    copies: Vec<(Started, Option<OwnedFd>)>,
}

impl<'a> Namespace<'a> {
    pub(super) fn new(plan: &'a Plan, copies: Vec<(Started, Option<OwnedFd>)>) -> Self {
        Self { plan, copies }
    }

    /// The process must have one thread.
    pub(super) fn enter(&mut self) -> Result<()> {
        let working_directory = env::current_dir().about("the working directory")?;
        unshare().map_err(|error| {
            Failure::new(format!("cannot give the job a mount namespace: {}", Failure::from(error).cause()))
                .advice(FORBIDDEN)
        })?;
        // A branch may lie in a base, so all are opened before any is covered.
        let mut mounts = Vec::new();
        for (index, (base, (started, own_mount))) in self.plan.bases.iter().zip(&mut self.copies).enumerate() {
            let place = open(&base.path, started.base).about(&base.place)?;
            let mut copy = || {
                // Only a mount that is attached can be bound from, so this one covers the base for a moment.
                let is_own = own_mount.take().map(|mount| attach(&mount, &place)).transpose()?.is_some();
                let path = match &started.door {
                    Some(door) => base.path.join(door),
                    None => self.plan.branches[index].path.clone(),
                };
                let flags =
                    OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
                let copy = rustix::mount::open_tree(open(&path, started.copy)?, "", flags)?;
                if is_own {
                    rustix::mount::unmount(&base.path, UnmountFlags::DETACH)?;
                }
                Ok::<_, Failure>(copy)
            };
            mounts.push((copy().about(&base.place)?, place, base));
        }
        mounts.iter().try_for_each(|(copy, place, base)| attach(copy, place).about(&base.place))?;
        // Until it is looked up again, the working directory is the base's own.
        env::set_current_dir(&working_directory).about(shown(&working_directory))
    }

    /// Unmounts the copies. The kernel refuses that while anything is open, mapped or mounted in one.
    pub(super) fn unmount(&self) -> Result<()> {
        env::set_current_dir("/")?;
        self.plan.bases.iter().zip(&self.copies).try_for_each(|(base, (started, _))| {
            drop(open(&base.path, started.copy)?);
            Ok(rustix::mount::unmount(&base.path, UnmountFlags::NOFOLLOW)?)
        })
    }
}

fn attach(mount: &OwnedFd, place: &OwnedFd) -> rustix::io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(mount, "", place, "", flags)
}

/// Without the right to mount, it goes through a user namespace in which the caller keeps their own ids.
fn unshare() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // SAFETY: neither flag touches the table of descriptors.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    match unshare(UnshareFlags::NEWNS) {
        Err(Errno::PERM) => {
            unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        unshared => unshared?,
    }
    // The host's mounts and unmounts still arrive, and none of the job's leaves.
    Ok(rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn open(path: &Path, node: u64) -> Result<OwnedFd> {
    let directory = rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    if pandofs_fuse::node_of(&directory)?.is_none_or(|found| found.0 != node) {
        return Err(Failure::new("it was moved or replaced just now").advice("try again"));
    }
    Ok(directory)
}
