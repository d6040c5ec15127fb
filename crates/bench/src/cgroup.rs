//! Control groups, of either version. Only they can limit a process's page cache or a device's speed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::system::{read, warn_on, write};

const ROOT: &str = "/sys/fs/cgroup";

/// This process's group in the version 1 hierarchy of a controller, or with `""` in that of version 2.
fn own_group(controller: &str) -> Result<Option<PathBuf>> {
    Ok(read("/proc/self/cgroup")?.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        (controllers == controller).then(|| Path::new(ROOT).join(controller).join(path))
    }))
}

/// A group that we made, and remove when it is dropped.
pub struct Group {
    pub path: PathBuf,
}

impl Group {
    fn below(parent: &Path, controller: &str) -> Result<Self> {
        let path = parent.join(format!("pandofs-bench-{controller}-{}", std::process::id()));
        std::fs::create_dir(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self { path })
    }

    /// In version 2 a group with processes cannot hand controllers down, so ours goes below the nearest that does.
    fn unified(controller: &str) -> Result<Self> {
        let own = own_group("")?.context("this process is in no control group")?;
        let hands_down = |group: &&Path| {
            read(group.join("cgroup.subtree_control"))
                .is_ok_and(|names| names.split_whitespace().any(|name| name == controller))
        };
        let parent = own.ancestors().find(hands_down);
        Self::below(parent.with_context(|| format!("the {controller} controller is not enabled"))?, controller)
    }

    /// A group whose processes have this much memory, their page cache included, and no swap.
    pub fn with_memory(bytes: u64) -> Result<Self> {
        let (group, limit, swap) = match own_group("memory")? {
            Some(own) => (Self::below(&own, "memory")?, "memory.limit_in_bytes", "memory.swappiness"),
            None => (Self::unified("memory")?, "memory.max", "memory.swap.max"),
        };
        write(group.path.join(limit), bytes.to_string())?;
        if group.path.join(swap).exists() {
            write(group.path.join(swap), "0")?;
        }
        Ok(group)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        warn_on(std::fs::remove_dir(&self.path).with_context(|| format!("cannot remove {}", self.path.display())));
    }
}

/// Moves this process into a group.
pub fn join(group: &Path) -> Result<()> {
    write(group.join("cgroup.procs"), std::process::id().to_string())
}

/// A limit on one device, in each direction, that lasts until it is dropped.
pub enum Throttle {
    /// In version 1 a rule at the root holds for every process.
    Rule { device_number: String },
    /// In version 2 it holds for a group, which this process joins.
    Membership { _group: Group, home: PathBuf },
}

impl Throttle {
    pub fn new(device_number: &str, requests_per_second: u64, bytes_per_second: u64) -> Result<Self> {
        let (requests, bytes) = (requests_per_second, bytes_per_second);
        if own_group("blkio")?.is_some() {
            let throttle = Self::Rule { device_number: device_number.to_owned() };
            return set_rules(device_number, requests, bytes).map(|()| throttle);
        }
        let (group, home) = (Group::unified("io")?, own_group("")?.context("this process is in no control group")?);
        let limits = format!("{device_number} riops={requests} wiops={requests} rbps={bytes} wbps={bytes}");
        write(group.path.join("io.max"), limits)?;
        join(&group.path)?;
        Ok(Self::Membership { _group: group, home })
    }
}

/// A limit of zero is none.
fn set_rules(device_number: &str, requests: u64, bytes: u64) -> Result<()> {
    [("read_iops", requests), ("write_iops", requests), ("read_bps", bytes), ("write_bps", bytes)].iter().try_for_each(
        |(rule, limit)| write(format!("{ROOT}/blkio/blkio.throttle.{rule}_device"), format!("{device_number} {limit}")),
    )
}

impl Drop for Throttle {
    fn drop(&mut self) {
        warn_on(match self {
            Self::Rule { device_number } => set_rules(device_number, 0, 0),
            Self::Membership { home, .. } => join(home),
        });
    }
}
