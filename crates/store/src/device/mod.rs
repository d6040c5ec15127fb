//! The one door to storage.

mod buffer;
mod disk;
mod file;
pub(crate) mod gated;
pub(crate) mod sim;

use std::io;

pub(crate) use buffer::{Buffer, Spares};
pub(crate) use disk::{Disk, Extent};
pub use file::{Access, FileDevice};

/// The unit of every request, and of damage that parity can mend.
pub(crate) const SECTOR_BYTES: usize = 4096;
pub(crate) const SECTOR: u64 = SECTOR_BYTES as u64;

/// A size for a message. It is rounded down, so that it never names more than there is.
pub(crate) fn in_mib(bytes: u64) -> f64 {
    ((bytes >> 10) * 100 / 1024) as f64 / 100.0
}

/// Somewhere to keep a store.
///
/// Offsets, lengths and buffer addresses are multiples of 4,096. Calls come from many threads at once. The store
/// assumes only that a write is durable once a later flush has returned, and that a write harms no other sector.
pub trait Device: Send + Sync + 'static {
    /// How far the device can be read now.
    fn len_bytes(&self) -> io::Result<u64>;

    /// Fills all of `buffer`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Writes all of `buffer`.
    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()>;

    /// Makes every completed write durable.
    fn flush(&self) -> io::Result<()>;

    /// For a device that takes its space from a host as it goes, how much the host has left. `None` means that the
    /// device has a fixed size.
    fn host_free_bytes(&self) -> Option<u64> {
        None
    }

    /// Makes sure that writes to a range will not fail for lack of space, and keeps what the range holds.
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        let _ = (offset, len);
        Ok(())
    }

    /// Says that the contents of a range no longer matter.
    fn discard(&self, offset: u64, len: u64) -> io::Result<()> {
        let _ = (offset, len);
        Ok(())
    }
}
