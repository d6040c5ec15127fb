//! `mount.pandofs`.

use std::path::PathBuf;

use clap::Parser;

use super::{MOUNT_FAILURE, Namespace};
use crate::commands::sync;
use crate::failure::{Failure, Result};
use crate::output::shown;
use crate::server::{MountOptions, Plan, split_options};
use crate::{image, mount_table};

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
pub(super) struct MountHelper {
    /// Mount options, separated by commas
    #[arg(short)]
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
    #[command(flatten)]
    namespace: Namespace,
    /// The file or block device that holds the volume
    image: PathBuf,
    /// Where to mount it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl MountHelper {
    pub(super) fn run(self) -> Result<()> {
        let is_root = rustix::process::getuid().is_root();
        let mut options = MountOptions { allow_other: is_root, suid: is_root, dev: is_root, ..MountOptions::default() };
        let is_remount = split_options(&self.options).any(|option| option == "remount");
        // For a remount, mount(8) passes on what the kernel shows of the mount.
        let is_shown = |option: &&str| {
            ["remount", "user_id=", "group_id=", "max_read=", "seclabel"].iter().any(|start| option.starts_with(start))
        };
        for option in split_options(&self.options).filter(|option| !(is_remount && is_shown(option))) {
            match options.apply(option) {
                Err(_) if self.sloppy => {}
                applied => applied.map_err(|failure| failure.status(1))?,
            }
        }
        if self.fake {
            return Ok(());
        }
        let plan = Plan { image: self.image, directory: self.directory, options, ..Plan::default() };
        let mounted =
            self.namespace.enter().and_then(|()| if is_remount { remount(&plan) } else { plan.serve_in_background() });
        mounted.map_err(|failure| failure.status(MOUNT_FAILURE))
    }
}

/// Changes what the kernel allows. The server goes on as it was started.
fn remount(Plan { image, directory, options, .. }: &Plan) -> Result<()> {
    let has_no_writer = mount_table::of_path(directory).is_some_and(|mount| image::has_no_writer(&mount.source));
    if has_no_writer && !options.read_only {
        let failure = Failure::new("its server has opened the image only for reading");
        return Err(failure.advice("unmount it and mount it again").about(shown(directory)));
    }
    pandofs_fuse::remount(directory, &options.for_kernel(image))?;
    if options.read_only { sync::sync(directory, false) } else { Ok(()) }
}
