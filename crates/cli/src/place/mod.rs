//! What a path on the command line refers to: something in a mount, or `IMAGE:/path`.

mod address;
pub(crate) mod image_path;

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pandofs_volume::{Access, NodeId, Options};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;

pub(crate) use self::address::{Address, outermost};
use crate::call::{Connection, Route};
use crate::failure::{About, Failure, Result};
use crate::memory::default_cache_bytes;
use crate::output::shown;
use crate::{file_limit, image, mount_table};

/// A path in a volume, and the way to that volume.
pub(crate) struct Place {
    address: Address,
    home: Home,
}

enum Home {
    /// Holding the directory open keeps its node alive in the server. Whether it is in a mount at all is learnt on
    /// connecting, which spares every command a reading of the mount table.
    Mount {
        directory: PathBuf,
        device: u64,
        held: OwnedFd,
    },
    Image(PathBuf),
}

impl Place {
    /// A name to make, replace or remove. It need not exist, and if it is a symlink it is not followed.
    pub(crate) fn entry(path: &Path) -> Result<Self> {
        Self::in_image(path).map_or_else(|| Self::in_mount(path, &path.components().collect::<PathBuf>()), Ok)
    }

    /// The same, refused if the mount that leads to it is read-only. The server may be writable all the same.
    pub(crate) fn target(path: &Path) -> Result<Self> {
        Self::entry(path)?.writable()
    }

    pub(crate) fn writable(self) -> Result<Self> {
        if let Home::Mount { held, .. } = &self.home
            && rustix::fs::fstatvfs(held).is_ok_and(|status| status.f_flag.contains(StatVfsMountFlags::RDONLY))
            && self.mount().is_some()
        {
            return Err(Failure::new("its mount is read-only").advice("mount it for writing").about(self));
        }
        Ok(self)
    }

    /// Something to read. Symlinks in a mount are followed.
    pub(crate) fn followed(path: &Path) -> Result<Self> {
        let resolved = || path.canonicalize().map_err(|error| unreachable_path(path, error.into()));
        Self::in_image(path).map_or_else(|| Self::in_mount(path, &resolved()?), Ok)
    }

    /// Something to copy. As with `cp -a`, a symlink in a volume stands for itself unless a slash follows it.
    pub(crate) fn original(path: &Path) -> Result<Self> {
        let entry = Self::entry(path)?;
        let is_followed = match &entry.home {
            Home::Mount { device, directory, .. } if !entry.address.below.is_empty() => {
                let bytes = path.as_os_str().as_bytes();
                directory.join(&entry.address.below).is_symlink()
                    && (bytes.ends_with(b"/") || bytes.ends_with(b"/.") || mount_table::of_device(*device).is_none())
            }
            _ => false,
        };
        if is_followed { Self::followed(path) } else { Ok(entry) }
    }

    /// A volume, named by a directory in it or by its image. An image that is mounted is reached through the mount.
    pub(crate) fn volume(path: &Path) -> Result<Self> {
        let Some(image) = image_path::whole(path) else { return Self::followed(path) };
        match image::mount_of(image) {
            Some(mount) => Self::in_mount(path, &mount_table::way_into(mount).about(shown(path))?),
            None => Ok(Self::image_root(image)),
        }
    }

    pub(crate) fn image_root(image: &Path) -> Self {
        Self::in_image_at(image, "", shown(image))
    }

    /// A path from the root of an image, which messages call `name`.
    pub(crate) fn in_image_at(image: &Path, path: impl Into<OsString>, name: impl Into<String>) -> Self {
        let address = Address { directory: NodeId::ROOT.0, below: path.into(), typed: name.into() };
        Self { address, home: Home::Image(image.to_owned()) }
    }

    fn in_image(typed: &Path) -> Option<Self> {
        image_path::parse(typed).map(|(image, below)| Self::in_image_at(image, below, shown(typed)))
    }

    fn in_mount(typed: &Path, path: &Path) -> Result<Self> {
        // A directory stands for itself, because the parent of a mount point is in another file system.
        let (directory, below, held) = match (hold(path, OFlags::NOFOLLOW), path.parent(), path.file_name()) {
            (Err(Errno::NOENT | Errno::NOTDIR), Some(parent), Some(name)) => {
                let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
                (parent, name, hold(parent, OFlags::empty()))
            }
            (held, ..) => (path, OsStr::new(""), held),
        };
        let held = held.map_err(|errno| match errno {
            Errno::NOENT if !below.is_empty() => {
                let missing = Failure::new(format!("there is no directory {}", shown(directory)));
                unreachable_path(typed, missing.advice("check the path, or make that directory first"))
            }
            errno => unreachable_path(typed, errno.into()),
        })?;
        let device = pandofs_fuse::device_at(&held, Path::new("")).about(shown(typed))?;
        // Outside a mount, the address is never used.
        let node = pandofs_fuse::node_of(&held).about(shown(typed))?.unwrap_or(NodeId::ROOT);
        Ok(Self {
            address: Address { directory: node.0, below: below.to_owned(), typed: shown(typed) },
            home: Home::Mount { directory: directory.to_owned(), device, held },
        })
    }

    pub(crate) fn address(&self) -> Address {
        self.address.clone()
    }

    pub(crate) fn connect(&self, access: Access) -> Result<Connection> {
        let route = match &self.home {
            Home::Mount { directory, .. } => Route::Mount(directory.clone()),
            Home::Image(image) => {
                let options = match access {
                    Access::Read => Options::default().read_only(true).cache_bytes(default_cache_bytes()),
                    // A command reads back little of what it writes, so a larger cache would only fill up.
                    _ => Options::default().cache_bytes(default_cache_bytes().min(64 << 20)),
                };
                Route::Image(image::open(image, &options)?)
            }
        };
        Ok(Connection::new(route, self.to_string()))
    }

    fn shares_volume_with(&self, other: &Self) -> bool {
        match (&self.home, &other.home) {
            // The copy of a job may have a device of its own.
            (Home::Mount { device: one, .. }, Home::Mount { device: two, .. }) => {
                one == two || self.mount().zip(other.mount()).is_some_and(|(one, two)| one.is_of_same_server(&two))
            }
            (Home::Image(one), Home::Image(other)) => image::is_same(one, other),
            _ => false,
        }
    }

    /// Refuses two places that are not in one volume.
    pub(crate) fn require_same_volume(&self, other: &Self) -> Result<()> {
        self.require_volume_of(other, "copy trees between volumes with `pandofs send` and `pandofs receive`")
    }

    fn require_volume_of(&self, other: &Self, advice: &str) -> Result<()> {
        if self.shares_volume_with(other) {
            return Ok(());
        }
        for place in [self, other] {
            if let Home::Image(image) = &place.home
                && let Some(mount) = image::mount_of(image)
            {
                return Err(image::in_use(&mount).about(shown(image)));
            }
        }
        Err(match [self, other].into_iter().find(|place| place.image().is_none()) {
            Some(outsider) => not_mounted().about(outsider),
            None => Failure::new(format!("is not in the same volume as {self}")).advice(advice).about(other),
        })
    }

    /// The addresses of places that must all be in this place's volume.
    pub(crate) fn addresses_of(&self, places: &[Self]) -> Result<Vec<Address>> {
        let address = |place: &Self| {
            let advice = "run the command once for each volume";
            self.require_volume_of(place, advice).map(|()| place.address())
        };
        places.iter().map(address).collect()
    }

    /// The mount that this place is in, if it is in one.
    pub(crate) fn mount(&self) -> Option<mount_table::MountEntry> {
        match &self.home {
            Home::Mount { device, .. } => mount_table::of_device(*device),
            Home::Image(_) => None,
        }
    }

    /// The image of this place's volume, if it is in a volume.
    pub(crate) fn image(&self) -> Option<PathBuf> {
        match &self.home {
            Home::Mount { .. } => self.mount().map(|mount| mount.source),
            Home::Image(image) => Some(image.clone()),
        }
    }

    /// A function that turns paths from the root of this volume into paths that commands accept.
    pub(crate) fn locator(&self) -> impl Fn(&Path) -> PathBuf + use<> {
        let (root, prefix) = match (&self.home, self.mount()) {
            (Home::Image(image), _) => ("/".into(), image_path::root(image)),
            (_, Some(mount)) => (mount.root, mount.directory),
            (_, None) => ("/".into(), "/".into()),
        };
        move |path| match Path::new("/").join(path).strip_prefix::<&Path>(&root) {
            Ok(below) if below.as_os_str().is_empty() => prefix.clone(),
            Ok(below) => prefix.join(below),
            // A bind mount does not reach it.
            Err(_) => path.to_owned(),
        }
    }
}

/// Opens a directory without a word to its server.
fn hold(directory: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let open =
        || rustix::fs::open(directory, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC | flags, Mode::empty());
    match open() {
        // One command can name thousands of snapshots.
        Err(Errno::MFILE) => file_limit::raise().and_then(|()| open()),
        held => held,
    }
}

/// Explains a path that leads nowhere.
fn unreachable_path(typed: &Path, failure: Failure) -> Failure {
    image_path::mistake(typed).unwrap_or(failure).about(shown(typed))
}

pub(crate) fn not_mounted() -> Failure {
    Failure::new("is not in a pandofs mount").advice("give a path inside one, or IMAGE:/path for a volume not mounted")
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.address.fmt(formatter)
    }
}
