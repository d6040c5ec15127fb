//! `pandofs mount`.

use std::path::PathBuf;

use crate::failure::{Failure, Result};
use crate::place::image_path;
use crate::server::{MountOptions, Plan, split_options};
use crate::size::Size;

const EXAMPLES: &str = "\
Mount options:
  ro                      Read only
  allow_other             Let every user in, as far as permissions allow
  suid, dev               Honour setuid bits and device files (root only)
  noexec                  Refuse to run programs
  nosymfollow             Refuse to follow symbolic links
  inode32                 Keep inode numbers within 32 bits, for old programs in clones
  context=LABEL           The SELinux label of every file; also fscontext, defcontext and rootcontext
  compress=lz4|zstd|none  How new data is compressed, in place of the choice made by mkfs
  discard                 Tell a block device of freed space
  cache=SIZE              The same as --cache
  log=FILE                Append the server's messages to FILE, not to the system log

Examples:
  pandofs mount --create work.img work
  pandofs mount -o allow_other,compress=zstd /dev/sdX /srv
  pandofs mount --foreground --cache 2G work.img work";

/// Mount a volume on a directory
///
/// Returns when the mount is usable. An image has one writer at a time. SIGTERM unmounts cleanly.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Make the image and the directory if they are missing
    #[arg(short, long)]
    create: bool,
    /// The most space that a newly made volume may take
    #[arg(short, long, requires = "create")]
    size: Option<Size>,
    /// Serve in this process, with messages on standard error
    #[arg(short, long)]
    foreground: bool,
    /// The memory that the server may use for its cache [default: 256M, or an eighth of what it may use]
    #[arg(long, value_name = "SIZE")]
    cache: Option<Size>,
    /// Keep the id of the server's process in this file, also across restarts
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
    /// Mount options, separated by commas
    #[arg(short, long)]
    options: Vec<String>,
    /// The file or block device that holds the volume
    #[arg(value_parser = image_path::argument())]
    image: PathBuf,
    /// Where to mount it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let Arguments { create, size, foreground, cache, pid_file, image, directory, .. } = arguments;
    let mut options = MountOptions { cache, ..MountOptions::default() };
    split_options(&arguments.options).try_for_each(|option| options.apply(option))?;
    // fusermount3 would leave them out and mount all the same.
    if (options.suid || options.dev) && !rustix::process::geteuid().is_root() {
        let option = if options.suid { "-o suid" } else { "-o dev" };
        return Err(Failure::new("only root may use it").advice("leave the option out").about(option));
    }
    let plan = Plan { image, directory, options, create, size, pid_file };
    if foreground { plan.serve_in_foreground() } else { plan.serve_in_background() }
}
