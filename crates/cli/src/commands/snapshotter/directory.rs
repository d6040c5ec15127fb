//! The directory that holds containerd's trees, as the snapshotter's process reaches it.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use pandofs_snapshotter::{Added, Change, Error, Labels, Trees};
use rustix::fs::StatVfsMountFlags;

use super::operations::{ChangeTree, EMPTY, ListTrees, MeasureTree};
use crate::call::{Connection, Route};
use crate::commands::sync::MakeDurable;
use crate::failure::{About, Failure, Result};
use crate::output::shown;
use crate::place::{self, Address, Place};

/// Its name in DIR. DIR itself may be open to others, or hold more.
const NAME: &str = "trees";

pub(super) struct Directory {
    path: String,
    /// Locked against other snapshotters.
    handle: File,
    address: Address,
    /// It leads through `handle`. The path could lead to a later mount, in which `address` would mean something else.
    connection: Connection,
}

impl Directory {
    /// Makes what is missing of it.
    pub(super) fn open(parent: &Path) -> Result<Directory> {
        if Place::target(parent)?.mount().is_none() {
            return Err(place::not_mounted().advice("give a directory inside one").about(shown(parent)));
        }
        make_private(parent).about(shown(parent))?;
        let path = parent.canonicalize().about(shown(parent))?.join(NAME);
        Self::open_at(&path).about(shown(&path))
    }

    fn open_at(path: &Path) -> Result<Directory> {
        let text = path.to_str().ok_or_else(|| Failure::new("containerd takes only paths in UTF-8"))?;
        make_private(path)?;
        let found = path.symlink_metadata()?;
        // Whoever can enter it can run the setuid programs of every image.
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
            let advice = "give it to this user with mode 700, or choose another DIR";
            return Err(Failure::new("is not a directory that only this user can enter").advice(advice));
        }
        let handle = File::open(path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Failure::new("another snapshotter uses it").advice("stop that one first"),
            TryLockError::Error(error) => error.into(),
        })?;
        make_private(&path.join(EMPTY))?;
        fs::set_permissions(path.join(EMPTY), Permissions::from_mode(0o755))?;
        let route = Route::Mount(format!("/proc/self/fd/{}", handle.as_raw_fd()).into());
        let (address, connection) = (Place::entry(path)?.address(), Connection::new(route, shown(path)));
        Ok(Directory { path: text.into(), handle, address, connection })
    }

    /// What will surprise the user later.
    pub(super) fn warnings(&self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let device = self.handle.metadata()?.dev();
        let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
        let mounts = fs::read("/proc/self/mountinfo")?;
        let lets_others_in = |line: &str| {
            line.split(' ').nth(2) == Some(&device) && line.split([' ', ',']).any(|option| option == "allow_other")
        };
        if !String::from_utf8_lossy(&mounts).lines().any(lets_others_in) {
            warnings.push("containers of other users will not start; mount the volume with -o allow_other".into());
        }
        if rustix::fs::fstatvfs(&self.handle)?.f_flag.contains(StatVfsMountFlags::NOSUID) {
            warnings.push("setuid programs will gain nothing in containers; mount the volume with -o suid".into());
        }
        let recorded = self.connection.call(&ListTrees(self.address.clone()))?;
        let recorded: HashSet<_> = recorded.iter().map(|(name, _)| name.as_str()).chain([EMPTY]).collect();
        for entry in fs::read_dir(&self.path)? {
            let name = shown(entry?.file_name());
            if !recorded.contains(name.as_str()) {
                warnings.push(format!("{NAME}/{name} has no record, so containerd can neither use nor remove it"));
            }
        }
        Ok(warnings)
    }
}

/// Makes a directory, unless something is there.
fn make_private(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

fn from_volume(failure: Failure) -> Error {
    Error::Volume(failure.to_string())
}

impl Trees for Directory {
    fn is_served(&self) -> bool {
        // The kernel never answers this from its cache.
        rustix::fs::fstatfs(&self.handle).is_ok()
    }

    fn path(&self, tree: &str) -> String {
        format!("{}/{tree}", self.path)
    }

    fn list(&self) -> pandofs_snapshotter::Result<Vec<(String, Labels)>> {
        self.connection.call(&ListTrees(self.address.clone())).map_err(from_volume)
    }

    fn change(&self, change: Change) -> pandofs_snapshotter::Result<()> {
        let begun = self.connection.begin(&ChangeTree { directory: self.address.clone(), change });
        begun.and_then(|mut call| call.take()).map(|((), _)| ()).map_err(from_volume)
    }

    fn added(&self, tree: &str) -> pandofs_snapshotter::Result<Added> {
        self.connection.call(&MeasureTree { directory: self.address.clone(), tree: tree.into() }).map_err(from_volume)
    }

    fn reclaim(&self) -> pandofs_snapshotter::Result<()> {
        self.connection.call(&MakeDurable { reclaim: true }).map_err(from_volume)
    }
}
