//! A mount namespace in which each copy lies over its base.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::{env, fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::MountPropagationFlags;
use rustix::thread::UnshareFlags;

use super::job::Started;
use super::plan::Plan;
use crate::failure::{About, Failure, Result};
use crate::output::shown;

const FORBIDDEN: &str = "run it as root, or allow user namespaces: see the sysctls user.max_user_namespaces, \
    kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns, or the container's seccomp profile";

/// The process must have one thread.
pub(super) fn enter(plan: &Plan, started: &Started) -> Result<()> {
    let working_directory = env::current_dir().about("the working directory")?;
    unshare().map_err(|error| {
        Failure::new(format!("cannot give the job a mount namespace: {}", Failure::from(error).cause()))
            .advice(FORBIDDEN)
    })?;
    // A branch may lie in a base, so all are opened before any is covered.
    let mut mounts = Vec::new();
    for (index, (base, [base_node, copy_node])) in plan.bases.iter().zip(&started.nodes).enumerate() {
        let copy = plan.branches.get(index).map_or_else(|| base.path.join(&started.door), |branch| branch.path.clone());
        mounts.push((
            open(&copy, *copy_node).about(&base.place)?,
            open(&base.path, *base_node).about(&base.place)?,
            base,
        ));
    }
    for (copy, place, base) in &mounts {
        let [copy, place] = [copy, place].map(|directory| format!("/proc/self/fd/{}", directory.as_raw_fd()));
        rustix::mount::mount_bind(copy, place).about(&base.place)?;
    }
    // Until it is looked up again, the working directory is the base's own.
    env::set_current_dir(&working_directory).about(shown(&working_directory))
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
