//! The programs that `mount`, `umount`, `mkfs`, `fsck` and `lxc-create` run. Each is this program under another name,
//! and follows its caller's conventions for arguments and exit status.

mod fsck;
mod lxc;
mod mount;
mod unmount;

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use self::fsck::{FSCK_USAGE, FsckHelper};
use self::lxc::LxcTemplate;
use self::mount::MountHelper;
use self::unmount::UnmountHelper;
use crate::commands::mkfs;
use crate::failure::{About, Failure, Result};
use crate::output::shown;

/// From mount(8).
const MOUNT_FAILURE: u8 = 32;

/// Runs the helper that this program was started as, if it was started as one.
pub(crate) fn run_as_named() -> Option<Result<()>> {
    let program = std::env::args_os().next()?;
    Some(match Path::new(&program).file_name()?.to_str()? {
        "mount.pandofs" | "mount.fuse.pandofs" => MountHelper::parse().run(),
        "umount.pandofs" | "umount.fuse.pandofs" => UnmountHelper::parse().run(),
        "mkfs.pandofs" => mkfs::run(MkfsHelper::parse().arguments),
        "fsck.pandofs" | "fsck.fuse.pandofs" => match FsckHelper::try_parse() {
            Ok(helper) => helper.run(),
            // The usual status for wrong usage would ask fsck's caller for a reboot.
            Err(error) if error.use_stderr() => {
                let _ = error.print();
                Err(Failure::silent().status(FSCK_USAGE))
            }
            Err(help) => help.exit(),
        },
        "lxc-pandofs" => LxcTemplate::parse().run(),
        _ => return None,
    })
}

pub(crate) fn commands() -> [clap::Command; 5] {
    [
        MountHelper::command(),
        UnmountHelper::command(),
        MkfsHelper::command(),
        FsckHelper::command(),
        LxcTemplate::command(),
    ]
}

#[derive(Parser)]
#[command(name = "mkfs.pandofs", version)]
struct MkfsHelper {
    #[command(flatten)]
    arguments: mkfs::Arguments,
}

// The option of mount(8) and umount(8) that names a mount namespace.
#[derive(clap::Args)]
struct Namespace {
    /// Work in the mount namespace that this file stands for
    #[arg(short = 'N', value_name = "FILE")]
    namespace: Option<PathBuf>,
}

impl Namespace {
    /// The process must have one thread.
    fn enter(&self) -> Result<()> {
        let Some(path) = &self.namespace else { return Ok(()) };
        let file = File::open(path).about(shown(path))?;
        move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Mount)).about(shown(path))
    }
}
