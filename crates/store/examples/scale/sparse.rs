//! A device in memory that keeps no trailing zeros, since a tiny run is mostly padding.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use pandofs_store::Device;
use parking_lot::Mutex;

const SECTOR_BYTES: usize = 4096;

/// Clones are the same device.
#[derive(Clone, Default)]
pub(crate) struct SparseDevice(Arc<Mutex<HashMap<u64, Box<[u8]>>>>);

impl Device for SparseDevice {
    fn len_bytes(&self) -> io::Result<u64> {
        Ok(1 << 40)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let sectors = self.0.lock();
        for (offset, sector) in (offset..).step_by(SECTOR_BYTES).zip(buffer.chunks_mut(SECTOR_BYTES)) {
            let stored = sectors.get(&offset).map_or(&[][..], |stored| stored);
            sector[..stored.len()].copy_from_slice(stored);
            sector[stored.len()..].fill(0);
        }
        Ok(())
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        let mut sectors = self.0.lock();
        for (offset, sector) in (offset..).step_by(SECTOR_BYTES).zip(buffer.chunks(SECTOR_BYTES)) {
            let zero_lines = sector.rchunks(64).take_while(|line| **line == [0; 64]).count();
            sectors.insert(offset, sector[..SECTOR_BYTES - 64 * zero_lines].into());
        }
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
