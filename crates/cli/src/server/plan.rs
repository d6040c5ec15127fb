//! From what was asked for to a running server.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::process::{self, Side};
use super::service::{Service, Setup};
use super::serving::Serving;
use super::{MountOptions, log};
use crate::failure::{About, Failure, Result};
use crate::output::{note, shown};
use crate::size::Size;
use crate::{file_limit, image, mount_table};

/// What to mount, where and how.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) image: PathBuf,
    pub(crate) directory: PathBuf,
    pub(crate) options: MountOptions,
    pub(crate) create: bool,
    pub(crate) size: Option<Size>,
    pub(crate) pid_file: Option<PathBuf>,
}

impl Plan {
    /// Returns when the mount has ended.
    pub(crate) fn serve_in_foreground(&self) -> Result<()> {
        let (service, serving) = self.start(false)?;
        service.run(serving)
    }

    /// Returns twice: in this process when the mount is usable, and in the server when it has ended.
    pub(crate) fn serve_in_background(&self) -> Result<()> {
        let Side::Server(starter) = process::split_off_server()? else { return Ok(()) };
        let (service, serving) = self.start(true)?;
        // The mount is usable even if the command is no longer there to hear so.
        if let Err(error) = starter.release() {
            tracing::warn!("cannot detach from the command: {error}");
        }
        service.run(serving)
    }

    /// The process must not have started a thread yet.
    fn start(&self, in_background: bool) -> Result<(Service, Serving)> {
        process::hold_signals()?;
        // Each command takes a few descriptors.
        file_limit::raise()?;
        let log = self.options.log.as_deref().map(log::open).transpose()?;
        log::start(log.as_ref(), in_background)?;
        let mut made = Made::default();
        if self.create {
            made.directories(&self.directory)?;
        }
        let directory = resolve(&self.directory)?;
        require_mount_point(&directory).about(shown(&self.directory))?;
        if self.create && fs::metadata(&self.image).map_or(true, |image| image.is_file() && image.len() == 0) {
            made.directories(self.image.parent().unwrap_or(Path::new("")))?;
            let is_new = fs::symlink_metadata(&self.image).is_err();
            image::create(&self.image, self.size, Default::default())?.close().about(shown(&self.image))?;
            made.image = is_new.then(|| self.image.clone());
        }
        let image = resolve(&self.image)?;
        let (volume, lock) = image::open_with_lock(&self.image, &self.options.for_volume())?;
        if let Some(refusal) = volume.migration_refusal().filter(|_| !self.options.read_only) {
            note(Failure::from(refusal).about(shown(&self.image)));
        }
        let pid_file = self.pid_file.as_ref().map(std::path::absolute).transpose()?;
        let setup = Setup { image, directory, options: self.options.clone(), pid_file, in_background, lock, log };
        let mut service = Service::new(setup, !in_background)?;
        let serving = service.mount(volume)?;
        service.announce(&serving)?;
        tracing::info!("{}: mounted at {}", shown(&service.setup.image), shown(&service.setup.directory));
        made.keep();
        Ok((service, serving))
    }
}

fn require_mount_point(directory: &Path) -> Result<()> {
    if !directory.is_dir() {
        return Err(Failure::new("is not a directory").advice("give the image first, and then a directory"));
    }
    match mount_table::of_path(directory) {
        Some(mount) if mount.directory == directory && mount.root == Path::new("/") => {
            Err(Failure::new(format!("is in use: {} is mounted there", shown(mount.source)))
                .advice("choose another directory, or run `pandofs unmount` on this one"))
        }
        _ => Ok(()),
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
