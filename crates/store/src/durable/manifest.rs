//! The manifest: two copies of the skeleton, to which each checkpoint adds a frame with the headers that are new.
//!
//! A frame is a checksum, a length and records, padded to whole sectors. Each checksum is seeded by the one before,
//! and the superblock holds the last. A manifest is made twice as large as its first frame if there is room, and replaced when full.

use std::sync::Arc;

use super::place::{ManifestPlace, Map, PAGE_EXTENTS};
use super::skeleton::{Declared, Loader, Numbering};
use crate::codec::{Decoder, chained_checksum};
use crate::device::{Buffer, Disk, SECTOR, SECTOR_BYTES};
use crate::error::{Error, Result, ensure};
use crate::options::Shape;
use crate::space::{Allocator, Lease, ManifestReserve};
use crate::tree::Tree;

const FRAME_HEADER_BYTES: usize = 16;

impl ManifestPlace {
    fn read_copy(&self, disk: &Disk, copy: usize) -> Buffer {
        disk.read_around_faults(&self.copies[copy], self.used_bytes).0
    }

    /// The records of each frame, from the first of `copies` in which it is whole.
    fn frames<'a>(&self, copies: &[&'a [u8]]) -> Option<Vec<&'a [u8]>> {
        let (mut frames, mut offset, mut previous) = (Vec::new(), 0, self.seed);
        while offset < self.used_bytes {
            let whole = |copy: &&'a [u8]| {
                let mut input = Decoder(&copy[offset..]);
                let (checksum, len) = (input.fixed().ok()?, input.fixed().ok()?);
                let records = input.take(usize::try_from(len).ok()?).ok()?;
                (chained_checksum(previous, records) == checksum).then_some((checksum, records))
            };
            let records;
            (previous, records) = copies.iter().find_map(whole)?;
            offset += (FRAME_HEADER_BYTES + records.len()).next_multiple_of(SECTOR_BYTES);
            frames.push(records);
        }
        (previous == self.last_checksum).then_some(frames)
    }

    /// The same from both copies. A stale frame can pass its own checksum, so each gets its turn to go first.
    fn frames_of_either<'a>(&self, [first, second]: [&'a [u8]; 2]) -> Result<Vec<&'a [u8]>> {
        let frames = self.frames(&[first, second]).or_else(|| self.frames(&[second, first]));
        frames.ok_or_else(|| Error::damaged("both copies of the skeleton are damaged"))
    }
}

/// A frame, and its checksum.
fn frame(previous_checksum: u64, records: &[u8]) -> (Buffer, u64) {
    let checksum = chained_checksum(previous_checksum, records);
    let mut frame = Buffer::with_capacity(records.len() + 2 * SECTOR_BYTES);
    frame.extend(&checksum.to_le_bytes());
    frame.extend(&(records.len() as u64).to_le_bytes());
    frame.extend(records);
    frame.pad();
    (frame, checksum)
}

pub(crate) struct Manifest {
    pub place: ManifestPlace,
    numbering: Numbering,
    min_capacity_bytes: u64,
    is_retired: bool,
    /// Whether the last save wrote all of it.
    is_fresh: bool,
    room: Room,
    /// That of the manifest that the durable checkpoint still needs, if this one has replaced it.
    old_rooms: Vec<Room>,
}

/// The space that a manifest holds.
#[derive(Default)]
struct Room {
    _copies: Vec<Lease>,
    map: Map,
}

impl Manifest {
    /// A manifest that has no space yet.
    pub(crate) fn new(shape: Shape) -> Self {
        let min_capacity_bytes = (shape.leaf_bytes / 16).clamp(32 << 10, 256 << 10).next_multiple_of(SECTOR);
        let numbering = Numbering::default().restarted();
        let (place, room, old_rooms) = Default::default();
        Self { place, numbering, min_capacity_bytes, is_retired: false, is_fresh: false, room, old_rooms }
    }

    pub(crate) fn open(
        disk: &Disk,
        mut place: ManifestPlace,
        shape: Shape,
        allocator: &Arc<Allocator>,
    ) -> Result<(Self, Loader)> {
        let map = place.read_map(disk, allocator)?;
        ensure(place.used_bytes as u64 <= disk.device.len_bytes()?, "the skeleton lies beyond the end of the image")?;
        let (first, second);
        first = place.read_copy(disk, 0);
        let frames = match place.frames(&[&first]) {
            Some(frames) => frames,
            None => {
                second = place.read_copy(disk, 1);
                place.frames_of_either([&first, &second])?
            }
        };
        let mut loader = Loader::new(shape);
        frames.into_iter().try_for_each(|records| loader.load(records))?;
        let _copies = place.copies.iter().map(|copy| allocator.claim(copy.clone())).collect::<Result<_>>()?;
        let manifest = Self { place, numbering: loader.numbering, room: Room { _copies, map }, ..Self::new(shape) };
        manifest.reserve_successor(allocator);
        Ok((manifest, loader))
    }

    /// The next manifest has two copies. It would be up to twice as large as this one, and must hold what this does.
    fn reserve_successor(&self, allocator: &Allocator) {
        // At worst every sector is an extent, which a map must name.
        let with_map = |bytes: u64| bytes + bytes / PAGE_EXTENTS as u64;
        let (ample_bytes, least_bytes) = (4 * self.place.capacity_bytes(), with_map(2 * self.place.used_bytes as u64));
        allocator.set_manifest_reserve(ManifestReserve { ample_bytes, least_bytes });
    }

    /// The largest successor that leaves room for a successor of its own without touching the reserve. Its two copies
    /// and theirs must come out of what is free, the four capacities kept for it, and the two that this one frees.
    fn affordable_bytes(&self, allocator: &Allocator) -> u64 {
        (6 * self.place.capacity_bytes()).saturating_add_signed(allocator.balance().1) / 4 / SECTOR * SECTOR
    }

    /// Whether so much of the manifest is dead that a new one would be far smaller.
    pub(crate) fn is_hollow(&self, live_nodes: usize) -> bool {
        self.place.capacity_bytes() > self.min_capacity_bytes && (live_nodes as u64) < self.numbering.nodes / 4
    }

    /// Whether a new one could be smaller.
    pub(crate) fn may_have_dead_records(&self) -> bool {
        !self.is_fresh
    }

    /// Writes what is needed to load `tree`, without a flush, and leaves all that was written before as it is.
    pub(crate) fn save(
        &mut self,
        tree: &Tree,
        declared: &Declared,
        disk: &Disk,
        allocator: &Arc<Allocator>,
    ) -> Result<()> {
        let (mut bytes, mut checksum) = frame(self.place.last_checksum, &self.numbering.encode(tree, declared));
        self.is_fresh = std::mem::take(&mut self.is_retired)
            || (self.place.used_bytes + bytes.len()) as u64 > self.place.capacity_bytes();
        if self.is_fresh {
            self.numbering = self.numbering.restarted();
            let seed = fastrand::u64(..);
            (bytes, checksum) = frame(seed, &self.numbering.encode(tree, declared));
            let allocate = |len| {
                let leases = [allocator.allocate_at_home(len)?, allocator.allocate(len)?];
                let copies = leases.each_ref().map(|lease| lease.extents.clone());
                let mut place = ManifestPlace { copies, map: None, used_bytes: 0, seed, last_checksum: seed };
                let map = if place.lacks_map() { place.write_map(disk, allocator)? } else { Map::default() };
                Ok((place, Room { _copies: leases.into(), map }))
            };
            let len = bytes.len() as u64;
            let (place, room) =
                match allocate(self.affordable_bytes(allocator).clamp(len, 2 * len).max(self.min_capacity_bytes)) {
                    Err(Error::Full) => allocate(len),
                    allocated => allocated,
                }?;
            self.place = place;
            self.old_rooms.push(std::mem::replace(&mut self.room, room));
        }
        self.place.copies.iter().try_for_each(|copy| disk.write(copy, self.place.used_bytes, &bytes))?;
        self.place.used_bytes += bytes.len();
        self.place.last_checksum = checksum;
        self.reserve_successor(allocator);
        Ok(())
    }

    /// Frees the manifest that this one replaced. Call it once a superblock that names this one is durable.
    pub(crate) fn confirm(&mut self) {
        self.old_rooms.clear();
    }

    /// Version 1 had no maps, and could fill the superblock with extents. Gives such a manifest a durable map.
    pub(super) fn make_nameable(&mut self, disk: &Disk, allocator: &Arc<Allocator>) -> Result<()> {
        if self.place.lacks_map() {
            self.room.map = self.place.write_map(disk, allocator)?;
            disk.flush()?;
        }
        Ok(())
    }

    /// How many of the copies on the device are not whole.
    pub(crate) fn bad_copies(&self, disk: &Disk) -> u64 {
        let bad = (0..2).filter(|&copy| self.place.frames(&[&self.place.read_copy(disk, copy)]).is_none());
        (bad.count() + self.room.map.bad_sectors(disk)) as u64
    }

    /// Makes the next save write a new manifest.
    pub(crate) fn retire(&mut self) {
        self.is_retired = true;
    }
}
