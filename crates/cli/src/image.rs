//! Making and opening the file or block device that holds a volume.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use pandofs_volume::{Error, FileDevice, Opening, Options, StoreError, Volume};

use crate::failure::{About, Failure, Result};
use crate::memory;
use crate::mount_table::{self, MountEntry};
use crate::output::shown;
use crate::progress::Meter;
use crate::size::Size;

/// How long a server whose mount has gone is given to notice, and say that it is [`Finishing`].
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// Whether `path` leads to a file or a block device. Its contents are not looked at.
pub(crate) fn can_be_at(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| require_image(&metadata).is_ok())
}

/// Whether both paths lead to one file.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(one).is_some_and(|one| identity(other) == Some(one))
}

/// Where the image is being served. A name in the mount table can outlive both the server and the file, but the
/// server's lock cannot.
pub(crate) fn mount_of(image: &Path) -> Option<MountEntry> {
    mount_table::of_image_name(image).filter(|_| !File::open(image).is_ok_and(|file| file.try_lock().is_ok()))
}

/// Readers share the lock of an image, and a writer has it alone.
pub(crate) fn has_no_writer(image: &Path) -> bool {
    File::open(image).is_ok_and(|file| file.try_lock_shared().is_ok())
}

pub(crate) fn in_use(mount: &MountEntry) -> Failure {
    let directory = shown(&mount.directory);
    Failure::new(format!("is in use: it is mounted at {directory}"))
        .advice(format!("work through that directory, or run `pandofs unmount {directory}`"))
}

pub(crate) fn open(image: &Path, options: &Options) -> Result<Volume> {
    open_with_lock(image, options).map(|(volume, _)| volume)
}

/// The image stays locked until both the volume and the file have been dropped.
pub(crate) fn open_with_lock(image: &Path, options: &Options) -> Result<(Volume, File)> {
    require_image(&fs::metadata(image).about(shown(image))?).about(shown(image))?;
    // Most images need no migration.
    let meter = std::cell::LazyCell::new(|| Meter::count("Moving to the current format", "hard links"));
    let report = |done, total| {
        meter.set_total(total);
        meter.set(done);
    };
    once_released(image, || {
        let lock = FileDevice::open(image, options.access())?.into_locked()?;
        Ok((open_locked(&lock, options, Opening { progress: Some(&report), inherited: None })?, lock))
    })
}

/// Opens the volume in a file from [`open_with_lock`].
pub(crate) fn open_locked(lock: &File, options: &Options, opening: Opening) -> pandofs_volume::Result<Volume> {
    memory::adapt_allocator();
    Volume::open_with(FileDevice::of_locked(lock)?, options.clone(), opening)
}

/// Makes a volume. If that fails, a file that was made for it is removed.
pub(crate) fn create(image: &Path, size: Option<Size>, mut options: Options) -> Result<Volume> {
    if let Some(Size(bytes)) = size {
        options = options.size_bytes(bytes);
    }
    let existing = match fs::metadata(image) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        metadata => Some(metadata.about(shown(image))?),
    };
    if existing.is_none() && image.as_os_str().as_bytes().ends_with(b"/") {
        return Err(Failure::new("ends in a slash").advice("name the image file itself").about(shown(image)));
    }
    existing.iter().try_for_each(require_image).about(shown(image))?;
    let undo = |error: &Error| {
        // A file that is in use or holds data was made by a rival command. Through a symlink, the target was made.
        if existing.is_none() && !matches!(error, Error::Store(StoreError::InUse | StoreError::NotEmpty)) {
            let _ = image.canonicalize().and_then(fs::remove_file);
        }
    };
    once_released(image, || Volume::create(image, options.clone()).inspect_err(undo))
}

fn require_image(metadata: &Metadata) -> Result<()> {
    if metadata.is_file() || metadata.file_type().is_block_device() {
        return Ok(());
    }
    let cause = if metadata.is_dir() { "is a directory" } else { "is neither a regular file nor a block device" };
    Err(Failure::new(cause).advice("name the image file or device of a volume"))
}

/// Says to other processes, while it lives, that an image is about to be released, however long its last writes take.
/// It is a record lock, which is independent of the lock that keeps writers apart.
pub(crate) struct Finishing(#[expect(dead_code, reason = "closing it ends the lock")] File);

impl Finishing {
    pub(crate) fn announce(image: &Path) -> Option<Self> {
        let file = File::open(image).ok()?;
        record_lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK).map(|_| Self(file))
    }

    fn is_announced(image: &Path) -> bool {
        let in_the_way = File::open(image).ok().and_then(|file| record_lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK));
        in_the_way == Some(libc::F_RDLCK)
    }
}

/// Takes or tests a lock on a byte that no image reaches, and returns the kind that the kernel reports.
fn record_lock(file: &File, command: i32, kind: i32) -> Option<i32> {
    let mut lock = libc::flock { l_type: kind as i16, l_whence: 0, l_start: libc::off_t::MAX - 1, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take a pointer to this structure.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock.l_type.into())
}

/// Neither `fusermount3 -u` nor `kill` waits for the server, so an image can be in use just after its mount has gone.
fn once_released<T>(image: &Path, attempt: impl Fn() -> pandofs_volume::Result<T>) -> Result<T> {
    let mut deadline = Instant::now() + RELEASE_PATIENCE;
    loop {
        let outcome = attempt();
        if matches!(outcome, Err(Error::Store(StoreError::InUse))) {
            if let Some(mount) = mount_of(image) {
                return Err(in_use(&mount).about(shown(image)));
            }
            if Finishing::is_announced(image) {
                deadline = Instant::now() + RELEASE_PATIENCE;
            }
            if Instant::now() < deadline {
                thread::sleep(Duration::from_millis(10));
                continue;
            }
        }
        let explain = |error| match error {
            Error::Store(StoreError::Damaged(_)) | Error::Corrupt(_) => {
                Failure::from(error).advice("copy what is readable to a new volume with `pandofs salvage`")
            }
            error => error.into(),
        };
        return outcome.map_err(explain).about(shown(image));
    }
}
