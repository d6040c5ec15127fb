//! `pandofs mount`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::mkfs::sized;
use crate::failure::{About, Failure, Result};
use crate::image;
use crate::mount_options::MountOptions;
use crate::output::{Size, shown};
use crate::server::{self, Serving, Side};

const EXAMPLES: &str = "\
Mount options:
  ro                      Read only
  allow_other             Let every user in, as far as permissions allow
  suid, dev               Honour setuid bits and device files (root only)
  noexec                  Refuse to run programs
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
    /// The memory that the server may use for its cache [default: 256M]
    #[arg(long, value_name = "SIZE")]
    cache: Option<Size>,
    /// Mount options, separated by commas
    #[arg(short, long, value_delimiter = ',')]
    options: Vec<String>,
    /// The file or block device that holds the volume
    image: PathBuf,
    /// Where to mount it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

/// What to mount, where and how.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) image: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) options: MountOptions,
    pub(crate) create: bool,
    pub(crate) size: Option<Size>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let Arguments { create, size, foreground, cache, image, directory, .. } = arguments;
    let mut options = MountOptions { cache, ..MountOptions::default() };
    arguments.options.iter().try_for_each(|option| options.apply(option))?;
    let plan = Plan { image, directory, options, create, size };
    if !foreground {
        return plan.serve_in_background();
    }
    server::prepare(&plan.options, false)?;
    // The log has told of any failure, on the same standard error.
    plan.start()?.finish().map_err(|_| Failure::silent())
}

impl Plan {
    pub(crate) fn serve_in_background(&self) -> Result<()> {
        let Side::Server(starter) = server::fork()? else { return Ok(()) };
        server::prepare(&self.options, true)?;
        let serving = self.start()?;
        // The mount is usable even if the command is no longer there to hear so.
        if let Err(error) = starter.release() {
            tracing::warn!("cannot detach from the command: {error}");
        }
        serving.finish()
    }

    fn start(&self) -> Result<Serving> {
        let mut made = Made::default();
        if self.create {
            made.directories(&self.directory)?;
        }
        let directory = resolve(&self.directory)?;
        if !directory.is_dir() {
            return Err(Failure::new("is not a directory")
                .advice("mount on a directory")
                .about(shown(&self.directory)));
        }
        if self.create && fs::metadata(&self.image).map_or(true, |image| image.is_file() && image.len() == 0) {
            made.directories(self.image.parent().unwrap_or(Path::new("")))?;
            let is_new = fs::symlink_metadata(&self.image).is_err();
            let options = sized(pandofs_volume::Options::default(), self.size);
            image::create(&self.image, &options)?.close().about(shown(&self.image))?;
            made.image = is_new.then(|| self.image.clone());
        }
        let image = resolve(&self.image)?;
        let volume = image::open(&self.image, &self.options.for_volume())?;
        let serving = server::start(volume, &image, &directory, &self.options)?;
        made.keep();
        Ok(serving)
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    // The kernel remembers the attributes of a dead mount, but for `statfs` it has to ask.
    let resolved = rustix::fs::statfs(path).map_err(io::Error::from).and_then(|_| path.canonicalize());
    resolved
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Failure::from(error).advice("check the path, or pass --create to make it"),
            _ => error.into(),
        })
        .about(shown(path))
}

/// What `--create` has made, which is removed again unless the mount succeeds.
#[derive(Default)]
struct Made {
    image: Option<PathBuf>,
    /// Outermost first.
    directories: Vec<PathBuf>,
}

impl Made {
    fn directories(&mut self, path: &Path) -> Result<()> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && matches!(path.try_exists(), Ok(false));
        let missing: Vec<&Path> = path.ancestors().take_while(is_missing).collect();
        self.directories.extend(missing.iter().rev().map(PathBuf::from));
        missing.first().map_or(Ok(()), fs::create_dir_all).about(shown(path))
    }

    fn keep(mut self) {
        self.image = None;
        self.directories.clear();
    }
}

impl Drop for Made {
    fn drop(&mut self) {
        // The failure that brought us here is the one to report.
        let _ = self.image.as_ref().map(fs::remove_file);
        self.directories.iter().rev().for_each(|directory| _ = fs::remove_dir(directory));
    }
}
