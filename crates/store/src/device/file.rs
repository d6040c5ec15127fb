//! An image file or a block device.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use rustix::fs::{self, FallocateFlags, FlockOperation, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use super::{Buffer, Device, SECTOR_BYTES};
use crate::error::{Error, Result};

/// What [`FileDevice::open`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Read, along with other readers.
    Read,
    /// Read and write, alone.
    Write,
    /// The same, and make the file if it is missing.
    Create,
}

/// An image file or a block device, locked while it is open, and read and written past the page cache if its host
/// allows.
#[derive(Debug)]
pub struct FileDevice {
    file: File,
    is_block_device: bool,
    /// Otherwise the lock lasts until the last descriptor for it is closed.
    unlocks: bool,
}

impl FileDevice {
    /// Fails with [`Error::InUse`] if a writer has the device, or if it is mounted as another file system.
    pub fn open(path: impl AsRef<Path>, access: Access) -> Result<Self> {
        let path = path.as_ref();
        let kind = std::fs::metadata(path).ok().map(|metadata| metadata.file_type());
        let is_block_device = kind.is_some_and(|kind| kind.is_block_device());
        match kind {
            Some(kind) if kind.is_dir() => return Err(refusal(Errno::ISDIR)),
            Some(kind) if !kind.is_file() && !is_block_device => {
                return Err(Error::Invalid("not a regular file or a block device".into()));
            }
            _ => {}
        }
        let flags = match access {
            Access::Read => OFlags::RDONLY,
            _ if is_block_device => OFlags::RDWR | OFlags::EXCL,
            Access::Write => OFlags::RDWR,
            Access::Create => OFlags::RDWR | OFlags::CREATE,
        };
        // Whoever can read the image can read every file in it, so a new one is private.
        let file = File::from(fs::open(path, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR).map_err(refusal)?);
        if access == Access::Read {
            lock(&file, FlockOperation::NonBlockingLockShared, is_block_device)?;
        } else {
            lock(&file, FlockOperation::NonBlockingLockExclusive, is_block_device)?;
        }
        if kind.is_none() {
            let directory = std::fs::canonicalize(path)?.parent().map(File::open);
            directory.and_then(io::Result::ok).map_or(Ok(()), |directory| directory.sync_all())?;
        }
        if !takes_direct_io(&file) {
            fs::fcntl_setfl(&file, OFlags::empty()).map_err(refusal)?;
        }
        Ok(Self { file, is_block_device, unlocks: true })
    }

    /// A descriptor that keeps the lock. It can be passed to another process, so that no third gets in between.
    #[doc(hidden)]
    pub fn into_locked(mut self) -> Result<File> {
        self.file.try_clone().inspect(|_| self.unlocks = false).map_err(Into::into)
    }

    /// The device behind a descriptor from [`into_locked`](Self::into_locked).
    #[doc(hidden)]
    pub fn of_locked(file: &File) -> Result<Self> {
        Ok(Self {
            file: file.try_clone()?,
            is_block_device: file.metadata()?.file_type().is_block_device(),
            unlocks: false,
        })
    }
}

/// A host without direct I/O refuses the flag, or, as overlayfs does, the first request. It is used through its cache.
fn takes_direct_io(file: &File) -> bool {
    fs::fcntl_setfl(file, OFlags::DIRECT).is_ok()
        && rustix::io::pread(file, &mut Buffer::zeroed(SECTOR_BYTES)[..], 0) != Err(Errno::INVAL)
}

/// Unlike a punched hole, this does not ask the device for zeros, which most cannot promise.
#[expect(unsafe_code, reason = "no safe call has this request")]
fn discard_blocks(device: &File, offset: u64, len: u64) -> io::Result<()> {
    const BLKDISCARD: Opcode = opcode::none(0x12, 119);
    // SAFETY: this request reads two 64-bit numbers through its argument, and writes no memory.
    Ok(unsafe { ioctl(device, Setter::<BLKDISCARD, [u64; 2]>::new([offset, len])) }?)
}

fn lock(file: &File, operation: FlockOperation, is_block_device: bool) -> Result<()> {
    // udev holds a shared lock while it probes a block device, which it does after each writer has closed it.
    for _ in 0..if is_block_device { 100 } else { 0 } {
        match fs::flock(file, operation) {
            Err(Errno::WOULDBLOCK) => std::thread::sleep(std::time::Duration::from_millis(5)),
            done => return done.map_err(refusal),
        }
    }
    fs::flock(file, operation).map_err(refusal)
}

fn refusal(errno: Errno) -> Error {
    match errno {
        Errno::BUSY | Errno::WOULDBLOCK => Error::InUse,
        other => io::Error::from(other).into(),
    }
}

impl Drop for FileDevice {
    fn drop(&mut self) {
        // A child between its fork and its exec shares the descriptor, and would keep the lock past the close.
        if self.unlocks {
            let _ = fs::flock(&self.file, FlockOperation::Unlock);
        }
    }
}

impl Device for FileDevice {
    fn len_bytes(&self) -> io::Result<u64> {
        Ok(fs::seek(&self.file, SeekFrom::End(0))?)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(buffer, offset)
    }

    fn flush(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn host_free_bytes(&self) -> Option<u64> {
        let free = |host: fs::StatVfs| match host.f_blocks {
            // A host with no limit, such as ramfs, reports no blocks at all. It has what memory there is.
            0 => rustix::system::sysinfo().freeram as u64 * u64::from(rustix::system::sysinfo().mem_unit),
            _ => host.f_bavail.saturating_mul(host.f_frsize),
        };
        (!self.is_block_device).then(|| fs::fstatvfs(&self.file).map_or(0, free))
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        if self.is_block_device {
            return Ok(());
        }
        match rustix::io::retry_on_intr(|| fs::fallocate(&self.file, FallocateFlags::empty(), offset, len)) {
            // Such a host cannot promise anything, so its word for how much is free has to do.
            Err(Errno::OPNOTSUPP) if self.host_free_bytes() < Some(len) => Err(Errno::NOSPC.into()),
            Err(Errno::OPNOTSUPP) if self.len_bytes()? < offset + len => self.file.set_len(offset + len),
            Err(Errno::OPNOTSUPP) => Ok(()),
            done => Ok(done?),
        }
    }

    fn discard(&self, offset: u64, len: u64) -> io::Result<()> {
        if self.is_block_device {
            return discard_blocks(&self.file, offset, len);
        }
        Ok(fs::fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len)?)
    }
}
