//! A device as the rest of the store uses it: counted, and addressed through lists of extents.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Buffer, Device, SECTOR, SECTOR_BYTES, Spares, in_mib};
use crate::codec::{Decoder, Encode};
use crate::error::{Error, Result, ensure};

/// Whole sectors that lie together on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    /// No extent reaches past this, which keeps sums of offsets from overflowing.
    pub(crate) const LIMIT: u64 = 1 << 56;

    pub(crate) fn end(self) -> u64 {
        self.offset + self.len
    }

    pub(crate) fn total(extents: &[Self]) -> u64 {
        extents.iter().fold(0, |total, extent| total.saturating_add(extent.len))
    }

    pub(crate) fn encode_list(extents: &[Self], out: &mut Vec<u8>) {
        out.count(extents.len());
        for extent in extents {
            out.varint(extent.offset / SECTOR);
            out.varint(extent.len / SECTOR);
        }
    }

    pub(crate) fn decode_list(input: &mut Decoder<'_>) -> Result<Vec<Self>> {
        input.list(|input| {
            let (offset, len) = (input.varint()?.saturating_mul(SECTOR), input.varint()?.saturating_mul(SECTOR));
            ensure(len > 0 && offset.saturating_add(len) <= Self::LIMIT, "an extent is out of bounds")?;
            Ok(Self { offset, len })
        })
    }
}

#[derive(Default)]
pub(crate) struct Traffic {
    pub reads: AtomicU64,
    pub read_bytes: AtomicU64,
    pub writes: AtomicU64,
    pub written_bytes: AtomicU64,
    pub flushes: AtomicU64,
}

pub(crate) struct Disk {
    pub device: Box<dyn Device>,
    pub traffic: Traffic,
    pub spares: Arc<Spares>,
    /// Held during a flush. It says whether one has failed.
    flushing: Mutex<bool>,
}

/// For `len` bytes at `at` in what `extents` hold end to end: each part's device offset, and its place in those bytes.
fn parts(extents: &[Extent], at: usize, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut passed = 0;
    extents.iter().filter_map(move |extent| {
        let start = passed;
        passed += extent.len as usize;
        let (from, to) = (start.max(at), passed.min(at + len));
        (from < to).then(|| (extent.offset + (from - start) as u64, from - at..to - at))
    })
}

impl Disk {
    pub(crate) fn new(device: impl Device, cache_bytes: u64) -> Self {
        let spares = Arc::new(Spares::beside_cache(cache_bytes));
        Self { device: Box::new(device), traffic: Traffic::default(), spares, flushing: Mutex::new(false) }
    }

    /// The largest store that the device can hold.
    pub(crate) fn most_bytes(&self) -> io::Result<u64> {
        if self.device.host_free_bytes().is_some() { Ok(Extent::LIMIT) } else { self.device.len_bytes() }
    }

    pub(crate) fn check_size(&self, size_bytes: u64) -> Result<()> {
        match self.most_bytes()? {
            most_bytes if size_bytes <= most_bytes => Ok(()),
            Extent::LIMIT => Err(Error::Invalid("the size can be at most 64 PiB".into())),
            most_bytes => Err(Error::Invalid(format!("the device has only {} MiB", in_mib(most_bytes)))),
        }
    }

    fn read_into(&self, extents: &[Extent], at: usize, buffer: &mut [u8]) -> io::Result<()> {
        for (offset, part) in parts(extents, at, buffer.len()) {
            self.traffic.reads.fetch_add(1, Relaxed);
            self.traffic.read_bytes.fetch_add(part.len() as u64, Relaxed);
            self.device.read_at(&mut buffer[part], offset)?;
        }
        Ok(())
    }

    /// Reads any range of the bytes that `extents` hold.
    pub(crate) fn read(&self, extents: &[Extent], range: Range<usize>) -> io::Result<Bytes> {
        let start = range.start - range.start % SECTOR_BYTES;
        let mut buffer = self.spares.buffer(range.end.next_multiple_of(SECTOR_BYTES) - start);
        self.read_into(extents, start, &mut buffer)?;
        Ok(Bytes::from_owner(buffer).slice(range.start - start..range.end - start))
    }

    /// Reads the first `len` bytes, with zeros for each sector that cannot be read. Also tells whether all could be.
    pub(crate) fn read_around_faults(&self, extents: &[Extent], len: usize) -> (Buffer, bool) {
        let mut buffer = Buffer::zeroed(len);
        let mut whole = true;
        if self.read_into(extents, 0, &mut buffer).is_err() {
            for (number, sector) in buffer.chunks_mut(SECTOR_BYTES).enumerate() {
                if self.read_into(extents, number * SECTOR_BYTES, sector).is_err() {
                    sector.fill(0);
                    whole = false;
                }
            }
        }
        (buffer, whole)
    }

    pub(crate) fn write(&self, extents: &[Extent], at: usize, sectors: &[u8]) -> io::Result<()> {
        assert!((at + sectors.len()) as u64 <= Extent::total(extents), "a write overruns its extents");
        for (offset, part) in parts(extents, at, sectors.len()) {
            self.traffic.writes.fetch_add(1, Relaxed);
            self.traffic.written_bytes.fetch_add(part.len() as u64, Relaxed);
            self.device.write_at(&sectors[part], offset)?;
        }
        Ok(())
    }

    /// Writes those sectors of `right` that differ from `stored`. A torn write then harms nothing that was whole.
    pub(crate) fn rewrite_differences(&self, extents: &[Extent], stored: &[u8], right: &Buffer) -> io::Result<()> {
        let sectors = stored.chunks(SECTOR_BYTES).zip(right.chunks(SECTOR_BYTES)).enumerate();
        for (number, (_, right)) in sectors.filter(|(_, (stored, right))| stored != right) {
            self.write(extents, number * SECTOR_BYTES, right)?;
        }
        Ok(())
    }

    /// A device reports a lost write once, to whichever flush comes first. So after one has failed, all do.
    pub(crate) fn flush(&self) -> io::Result<()> {
        let mut has_failed = self.flushing.lock();
        if *has_failed {
            return Err(io::Error::other("an earlier flush failed"));
        }
        self.traffic.flushes.fetch_add(1, Relaxed);
        self.device.flush().inspect_err(|_| *has_failed = true)
    }
}
