//! What to do about an error, for commands that know nothing better.

use std::error::Error;
use std::io;

use pandofs_volume::{Error as VolumeError, StoreError};

pub(super) fn advice_for(error: &(dyn Error + 'static)) -> Option<&'static str> {
    if let Some(error) = error.downcast_ref() {
        return advice_for_volume(error);
    }
    if let Some(error) = error.downcast_ref() {
        return advice_for_store(error);
    }
    if let Some(errno) = error.downcast_ref::<rustix::io::Errno>() {
        return advice_for_system(&io::Error::from(*errno));
    }
    advice_for_system(error.downcast_ref()?)
}

const CHECK_THE_PATH: &str = "check the path";
const NOT_A_VOLUME: &str = "check the path; if it is to hold a new volume, use `pandofs mkfs`";
const UPGRADE: &str = "use a newer release of pandofs";
const DAMAGED: &str = "`pandofs check` names what is affected, and `pandofs salvage` copies the rest to a new volume";

fn advice_for_volume(error: &VolumeError) -> Option<&'static str> {
    Some(match error {
        VolumeError::NotFound | VolumeError::NotDirectory => CHECK_THE_PATH,
        VolumeError::Exists => "choose another name, or remove it with `pandofs rm`",
        VolumeError::NameTooLong => "use at most 255 bytes for each name",
        VolumeError::Snapshot => "work in a writable copy made with `pandofs clone`",
        VolumeError::Immutable => "lift its protection, or its directory's, with `chattr -i -a`",
        VolumeError::NotMigrated(_) => "it can be read meanwhile; make room with `pandofs rm` or `pandofs grow`",
        VolumeError::NotAVolume => NOT_A_VOLUME,
        VolumeError::Unsupported(_) => UPGRADE,
        VolumeError::Corrupt(_) => DAMAGED,
        VolumeError::Store(error) => return advice_for_store(error),
        _ => return None,
    })
}

fn advice_for_store(error: &StoreError) -> Option<&'static str> {
    Some(match error {
        StoreError::Io(error) => return advice_for_system(error),
        StoreError::NotAStore => NOT_A_VOLUME,
        StoreError::Unsupported(_) => UPGRADE,
        StoreError::InUse => "unmount it, or wait for the command that has it open",
        StoreError::NotEmpty => "pass --force to overwrite what it holds",
        StoreError::Full => {
            "see what holds the space with `pandofs list --space`, free some with `pandofs prune` or `pandofs rm`, \
             make room on the image's host, or raise the size with `pandofs grow`"
        }
        StoreError::ReadOnly(_) => "mend the cause, if any, and mount it again for writing",
        StoreError::Damaged(_) => DAMAGED,
        _ => return None,
    })
}

fn advice_for_system(error: &io::Error) -> Option<&'static str> {
    Some(match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory => CHECK_THE_PATH,
        io::ErrorKind::PermissionDenied if rustix::process::geteuid().is_root() => {
            // Such a mount gives EACCES. EPERM has too many causes to name one.
            if error.raw_os_error() == Some(libc::EPERM) {
                return None;
            }
            "run as its owner (without allow_other, a user's mount is closed even to root)"
        }
        io::ErrorKind::PermissionDenied => "check its owner and mode, or run as root",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "make room there and try again",
        io::ErrorKind::NotConnected => "if the mount's server has died, clear the mount with `pandofs unmount`",
        _ => return None,
    })
}
