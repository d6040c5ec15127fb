//! Objects that a pull has fetched, kept on the local disk so that it can resume.
//!
//! A spool only saves work, so its failures are ignored, and all that is read from it is checked.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::layout::Object;

const NAME_START: &str = "pull-";
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub(crate) struct Spool {
    directory: PathBuf,
    room_bytes: AtomicU64,
}

impl Spool {
    pub(crate) fn open(root: &Path, identity: u128) -> Option<Spool> {
        remove_abandoned(root);
        let directory = root.join(format!("{NAME_START}{identity:032x}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).ok()?;
        // The volume may be on the same disk, and needs the space more.
        let disk = rustix::fs::statvfs(&directory).ok()?;
        Some(Spool { directory, room_bytes: AtomicU64::new(disk.f_bavail.saturating_mul(disk.f_frsize) / 4) })
    }

    pub(crate) fn read(&self, object: &Object) -> Option<Vec<u8>> {
        fs::read(self.directory.join(object.name())).ok().filter(|bytes| Object::of(bytes) == *object)
    }

    pub(crate) fn keep(&self, object: &Object, bytes: &[u8]) {
        if self.room_bytes.try_update(Relaxed, Relaxed, |room| room.checked_sub(bytes.len() as u64)).is_ok() {
            let _ = fs::write(self.directory.join(object.name()), bytes);
        }
    }

    pub(crate) fn remove(self) {
        let _ = fs::remove_dir_all(self.directory);
    }
}

fn remove_abandoned(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let identity = name.to_str().and_then(|name| name.strip_prefix(NAME_START)).unwrap_or_default();
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if identity.len() == 32 && u128::from_str_radix(identity, 16).is_ok() && age > Some(ABANDONED_AFTER) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
