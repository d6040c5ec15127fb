//! The programs that `mount`, `umount`, `mkfs` and `fsck` run. Each is this program under another name, and follows
//! its caller's conventions for arguments and exit status.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{CommandFactory, Parser};
use pandofs_volume::Access;

use crate::commands::{audit, mkfs, sync, unmount};
use crate::failure::{About, Failure, Result};
use crate::output::note;
use crate::place::Place;
use crate::server::{MountOptions, Plan};

/// From mount(8).
const MOUNT_FAILURE: u8 = 32;
/// From fsck(8).
const FSCK_CORRECTED: u8 = 1;
const FSCK_UNCORRECTED: u8 = 4;
const FSCK_OPERATIONAL_ERROR: u8 = 8;
const FSCK_USAGE: u8 = 16;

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
        _ => return None,
    })
}

pub(crate) fn commands() -> [clap::Command; 4] {
    [MountHelper::command(), UnmountHelper::command(), MkfsHelper::command(), FsckHelper::command()]
}

const MOUNT_EXAMPLES: &str = "\
Examples:
  mount -t pandofs /srv/work.img /srv/work
  echo '/srv/work.img /srv/work pandofs defaults,nofail 0 0' >> /etc/fstab";

/// Mount a pandofs volume for mount(8)
///
/// It takes the options of pandofs-mount(1). Run by root, it mounts with allow_other, suid and dev unless told
/// otherwise, as a kernel file system would be.
#[derive(Parser)]
#[command(name = "mount.pandofs", version, after_help = MOUNT_EXAMPLES)]
struct MountHelper {
    /// Mount options, separated by commas
    #[arg(short, value_delimiter = ',')]
    options: Vec<String>,
    /// Pass over unknown options
    #[arg(short)]
    sloppy: bool,
    /// Check the options, but do not mount
    #[arg(short)]
    fake: bool,
    /// Accepted and ignored, as is -v
    #[arg(short = 'n', short_alias = 'v', action = clap::ArgAction::Count)]
    ignored: u8,
    /// Accepted and ignored
    #[arg(short = 't', value_name = "TYPE")]
    kind: Option<String>,
    /// The file or block device that holds the volume
    image: PathBuf,
    /// Where to mount it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl MountHelper {
    fn run(self) -> Result<()> {
        let is_root = rustix::process::getuid().is_root();
        let mut options = MountOptions { allow_other: is_root, suid: is_root, dev: is_root, ..MountOptions::default() };
        for option in &self.options {
            match options.apply(option) {
                // Passing over this one would start a second server.
                Err(_) if self.sloppy && option != "remount" => {}
                applied => applied.map_err(|failure| failure.status(1))?,
            }
        }
        if self.fake {
            return Ok(());
        }
        let plan = Plan { image: self.image, directory: self.directory, options, ..Plan::default() };
        plan.serve_in_background().map_err(|failure| failure.status(MOUNT_FAILURE))
    }
}

const UNMOUNT_EXAMPLES: &str = "\
Examples:
  umount /srv/work";

/// Unmount a pandofs volume for umount(8)
///
/// The kernel does not wait for a FUSE server. With this helper, umount returns only when everything is durable.
#[derive(Parser)]
#[command(name = "umount.fuse.pandofs", version, after_help = UNMOUNT_EXAMPLES)]
struct UnmountHelper {
    /// Make everything durable and detach the mount; the server stays until its last file is closed
    #[arg(short)]
    lazy: bool,
    /// Accepted and ignored, as are -f, -r and -v
    #[arg(short = 'n', short_aliases = ['f', 'r', 'v'], action = clap::ArgAction::Count)]
    ignored: u8,
    /// Accepted and ignored
    #[arg(short = 't', value_name = "TYPE")]
    kind: Option<String>,
    /// The mount point
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl UnmountHelper {
    fn run(self) -> Result<()> {
        if !self.lazy {
            return unmount::unmount(&self.directory).map_err(|failure| failure.status(MOUNT_FAILURE));
        }
        if let Err(failure) = sync::sync(&self.directory, false) {
            note(failure);
        }
        let error = Command::new("umount").args(["--internal-only", "--lazy", "--"]).arg(&self.directory).exec();
        Err(Failure::from(error).about("umount").status(MOUNT_FAILURE))
    }
}

#[derive(Parser)]
#[command(name = "mkfs.pandofs", version)]
struct MkfsHelper {
    #[command(flatten)]
    arguments: mkfs::Arguments,
}

const FSCK_EXAMPLES: &str = "\
Exit status:
  0   Clean
  1   Faults were mended
  4   Damage remains
  8   The volume could not be opened
  16  Wrong usage

Examples:
  fsck -t pandofs /dev/sdX
  fsck.pandofs -y /srv/work.img";

/// Check a pandofs volume for fsck(8)
///
/// With no option it checks everything and changes nothing, as pandofs-check(1) does.
#[derive(Parser)]
#[command(name = "fsck.pandofs", version, after_help = FSCK_EXAMPLES)]
struct FsckHelper {
    /// As at boot (also -a): only see that the volume opens, since it recovers from a crash by itself
    #[arg(short, short_alias = 'a')]
    preen: bool,
    /// With -p, check everything and mend what can be mended
    #[arg(short)]
    force: bool,
    /// Mend what can be mended, as pandofs-scrub(1) does
    #[arg(short, short_alias = 'r')]
    yes: bool,
    /// Change nothing
    #[arg(short)]
    no: bool,
    /// The file or block device that holds the volume
    image: PathBuf,
}

impl FsckHelper {
    fn run(self) -> Result<()> {
        let place = Place::image_root(&self.image);
        let operational = |failure: Failure| failure.status(FSCK_OPERATIONAL_ERROR);
        if self.preen && !self.force {
            return place.connect(Access::Read).map(drop).map_err(operational);
        }
        let findings = audit::verify(&place, (self.yes || self.preen) && !self.no).map_err(operational)?;
        findings.print(false).map_err(operational)?;
        findings.verdict().about(place).map_err(|failure| failure.status(FSCK_UNCORRECTED))?;
        if findings.mended == 0 { Ok(()) } else { Err(Failure::silent().status(FSCK_CORRECTED)) }
    }
}
