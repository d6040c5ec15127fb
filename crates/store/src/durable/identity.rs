//! What tells one store from another: its id and its label.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::superblock::Superblock;
use crate::device::{Device, Disk};
use crate::error::Result;

/// The id and the label of a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Chosen at random when the store was made.
    pub id: u128,
    /// Empty if it has none.
    pub label: String,
}

impl Identity {
    /// Reads them from a file or a block device, in two small requests. It takes no lock and writes nothing, so the
    /// store may be open elsewhere.
    ///
    /// # Errors
    /// [`Error::NotAStore`](crate::Error::NotAStore), [`Error::Unsupported`](crate::Error::Unsupported), or
    /// [`Error::Damaged`](crate::Error::Damaged) if something else has overwritten the start of a store.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        // Opening a FIFO or a drive with no medium would otherwise wait.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(path.as_ref(), flags, Mode::empty()).map_err(io::Error::from)?;
        let (superblock, _) = Superblock::read(&Disk::new(Unlocked(file.into()), 0), false)?;
        Ok(Self { id: superblock.id, label: superblock.label })
    }
}

/// A device that is only read, whoever else has it.
struct Unlocked(File);

impl Device for Unlocked {
    fn len_bytes(&self) -> io::Result<u64> {
        (&self.0).seek(SeekFrom::End(0))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
