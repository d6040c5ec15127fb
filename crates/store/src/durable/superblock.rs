//! The superblock: what a store is, and where its last checkpoint lies.
//!
//! There are two slots, used in turn so that a torn write leaves the checkpoint before, and each is kept in two
//! places so that damage does not bring that older one back.

use std::sync::Arc;

use super::manifest::Manifest;
use super::place::ManifestPlace;
use crate::codec::{Decoder, Encode, checksum};
use crate::device::{Buffer, Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::error::{Error, Result, ensure};
use crate::options::{Compression, Shape, validate_label};
use crate::space::Allocator;

/// The version of the format that this release writes. It reads all before it too.
pub(crate) const FORMAT_VERSION: u32 = 2;

const MAGIC: &[u8; 8] = b"pandofs\0";
/// The magic, the version and the checksum keep their places in every version.
const HEADER_BYTES: usize = 24;
/// The space before the log.
pub(crate) const AREA_BYTES: u64 = 1 << 20;
const COPY_OFFSETS: [u64; 2] = [0, AREA_BYTES - 2 * SECTOR];

#[derive(Clone)]
pub(crate) struct Superblock {
    /// The version that it was read in. It is always written in [`FORMAT_VERSION`].
    pub version: u32,
    pub id: u128,
    pub label: String,
    /// Seeds the checksums of the log, so that neither an earlier store nor a stored value can pass for a record.
    pub salt: u64,
    pub shape: Shape,
    pub compression: Compression,
    pub log_bytes: u64,
    /// Where the store ends; [`Extent::LIMIT`] if only its host limits it.
    pub size_bytes: u64,
    pub generation: u64,
    /// The checkpoint holds exactly the batches up to this one.
    pub sequence: u64,
    /// The position of the first log record that may have later batches.
    pub log_start: u64,
    /// Whether the store was closed, so that the log has nothing.
    pub is_clean: bool,
    pub next_origin: u64,
    pub manifest: ManifestPlace,
}

/// What must be put right in the slots before a store is written.
#[derive(Clone, Copy)]
pub(crate) struct Repairs {
    /// The offset of the copy that lacks the newest superblock, if one does.
    bad_copy: Option<u64>,
    has_old_version: bool,
}

fn slot(copy_offset: u64, generation: u64) -> [Extent; 1] {
    [Extent { offset: copy_offset + generation % 2 * SECTOR, len: SECTOR }]
}

impl Superblock {
    pub(crate) fn log_extent(&self) -> Extent {
        Extent { offset: AREA_BYTES, len: self.log_bytes }
    }

    /// The area that is kept for the manifest.
    pub(crate) fn home_extent(&self) -> Extent {
        Extent { offset: self.log_extent().end(), len: self.log_bytes / 2 }
    }

    fn encode(&self) -> Buffer {
        let mut out = MAGIC.to_vec();
        out.fixed(FORMAT_VERSION.into());
        out.fixed(0);
        // The names of the features that a reader must know. This release defines none.
        out.count(0);
        [self.id as u64, (self.id >> 64) as u64, self.salt].into_iter().for_each(|number| out.fixed(number));
        out.varint(self.shape.leaf_bytes);
        out.count(self.shape.fanout);
        out.count(self.shape.block_bytes);
        out.push(self.compression.code());
        for number in
            [self.log_bytes, self.size_bytes, self.generation, self.sequence, self.log_start, self.next_origin]
        {
            out.varint(number);
        }
        out.push(self.is_clean.into());
        self.manifest.encode(&mut out);
        out.string(self.label.as_bytes());
        assert!(out.len() <= SECTOR_BYTES, "a superblock overruns its sector");
        let mut sector = Buffer::padded(&out);
        let sum = checksum(&sector[HEADER_BYTES..]);
        sector[16..HEADER_BYTES].copy_from_slice(&sum.to_le_bytes());
        sector
    }

    pub(crate) fn decode(sector: &[u8]) -> Result<Self> {
        let mut input = Decoder(sector.strip_prefix(MAGIC).ok_or(Error::NotAStore)?);
        let version = input.fixed()?;
        if !(1..=FORMAT_VERSION.into()).contains(&version) {
            return Err(Error::Unsupported(format!("format version {version}")));
        }
        ensure(input.fixed()? == checksum(input.0), "the superblock fails its checksum")?;
        if let Some(feature) = input.list(Decoder::string)?.first() {
            return Err(Error::Unsupported(format!("the feature {:?}", String::from_utf8_lossy(feature))));
        }
        let (id, salt) = (u128::from(input.fixed()?) | u128::from(input.fixed()?) << 64, input.fixed()?);
        let shape = Shape {
            leaf_bytes: input.varint()?,
            fanout: input.at_most(1 << 16)?,
            block_bytes: input.at_most(1 << 30)?,
        };
        let compression = Compression::from_code(input.byte()?)?;
        let mut number = || input.at_most(1 << 62).map(|number| number as u64);
        let superblock = Self {
            version: version as u32,
            id,
            salt,
            shape: shape.validate().map_err(|_| Error::damaged("the superblock's settings are out of bounds"))?,
            compression,
            log_bytes: number()?,
            size_bytes: number()?,
            generation: number()?,
            sequence: number()?,
            log_start: number()?,
            next_origin: number()?,
            is_clean: input.at_most(1)? == 1,
            manifest: ManifestPlace::decode(&mut input)?,
            // Version 1 ends before this, with zeros if there is room for any.
            label: if input.is_empty() { String::new() } else { decode_label(input.string()?)? },
        };
        let Self { log_bytes, size_bytes, log_start, .. } = superblock;
        let aligned = [log_bytes / 2, size_bytes, log_start].iter().all(|number| number.is_multiple_of(SECTOR));
        let ordered = superblock.home_extent().end() < size_bytes && size_bytes <= Extent::LIMIT;
        let log_fits = (64 << 10..=64 << 20).contains(&log_bytes) && log_bytes.is_multiple_of(2);
        ensure(aligned && ordered && log_fits, "the superblock's layout is impossible")?;
        Ok(superblock)
    }

    /// Writes both copies of this generation's slot, without a flush.
    pub(crate) fn write(&self, disk: &Disk) -> Result<()> {
        COPY_OFFSETS.into_iter().try_for_each(|copy_offset| self.write_copy(disk, copy_offset))
    }

    fn write_copy(&self, disk: &Disk, copy_offset: u64) -> Result<()> {
        Ok(disk.write(&slot(copy_offset, self.generation), 0, &self.encode())?)
    }

    /// What each slot holds: both of the first copy, then both of the second.
    fn read_slots(disk: &Disk) -> Vec<Result<Self>> {
        let read = |offset, len| disk.read(&[Extent { offset, len }], 0..len as usize);
        let pair = |offset| match read(offset, 2 * SECTOR) {
            Ok(pair) => [Self::decode(&pair[..SECTOR_BYTES]), Self::decode(&pair[SECTOR_BYTES..])],
            Err(_) => [offset, offset + SECTOR].map(|offset| Self::decode(&read(offset, SECTOR)?)),
        };
        COPY_OFFSETS.into_iter().flat_map(pair).collect()
    }

    /// The newest superblock.
    ///
    /// With `salvage`, even if a newer one may be lost or something else has overwritten the start of the device.
    pub(crate) fn read(disk: &Disk, salvage: bool) -> Result<(Self, Repairs)> {
        let slots = Self::read_slots(disk);
        let errors = || slots.iter().filter_map(|slot| slot.as_ref().err());
        // One such slot may be damage. A newer release writes two, and they outrank whatever is left of an older one.
        if let Some(newer) = errors().filter(|error| matches!(error, Error::Unsupported(_))).nth(1) {
            return Err(newer.clone());
        }
        let Some(newest) = slots.iter().flatten().max_by_key(|superblock| superblock.generation) else {
            let tells_more = |error: &&Error| match error {
                Error::NotAStore => false,
                Error::Io(_) => disk.device.len_bytes().is_ok_and(|len| len >= AREA_BYTES),
                _ => true,
            };
            return Err(errors().find(tells_more).cloned().unwrap_or(Error::NotAStore));
        };
        let parity = newest.generation as usize % 2;
        let other_is_unknown = [1 - parity, 3 - parity].iter().all(|&at| matches!(slots[at], Err(Error::Io(_))));
        ensure(salvage || !other_is_unknown, "a superblock that may be the newest cannot be read")?;
        ensure(salvage || slots[..2].iter().any(Result::is_ok), "the start of the image has been overwritten")?;
        let lacks = |copy: &usize| !newest.is_in(&slots[2 * copy + parity]);
        let bad_copy = (0..2).find(lacks).map(|copy| COPY_OFFSETS[copy]);
        let has_old_version = slots.iter().flatten().any(|superblock| superblock.version < FORMAT_VERSION);
        Ok((newest.clone(), Repairs { bad_copy, has_old_version }))
    }

    /// Makes the checkpoint that was read durable, in two places and in this release's version. Call it before
    /// anything else is written.
    pub(crate) fn secure(
        &mut self,
        repairs: Repairs,
        manifest: &mut Manifest,
        disk: &Disk,
        allocator: &Arc<Allocator>,
    ) -> Result<()> {
        // What was read may have come from the device's cache, and everything from here on builds on it.
        disk.flush()?;
        manifest.make_nameable(disk, allocator)?;
        self.manifest = manifest.place.clone();
        // It must be in both places before the other slot is put at risk.
        if let Some(copy_offset) = repairs.bad_copy {
            self.write_copy(disk, copy_offset)?;
            disk.flush()?;
        }
        // Both slots get the same checkpoint again. An older release that opens the image after a crash in between
        // finds what it left, or refuses. Afterwards it has no slot to fall back on, whatever is damaged.
        for _ in 0..if repairs.has_old_version { 2 } else { 0 } {
            self.generation += 1;
            self.write(disk)?;
            disk.flush()?;
        }
        self.version = FORMAT_VERSION;
        Ok(())
    }

    fn is_in(&self, slot: &Result<Self>) -> bool {
        slot.as_ref().is_ok_and(|other| other.generation == self.generation)
    }

    /// Whether a copy that should hold this checkpoint does not.
    pub(crate) fn has_bad_copy(&self, disk: &Disk) -> bool {
        let mut slots = Self::read_slots(disk).into_iter().zip([0, 1, 0, 1]);
        slots.any(
            |(slot, parity)| {
                if parity == self.generation % 2 { !self.is_in(&slot) } else { self.is_clean && slot.is_err() }
            },
        )
    }
}

fn decode_label(bytes: &[u8]) -> Result<String> {
    let label = str::from_utf8(bytes).ok().filter(|label| validate_label(label).is_ok());
    label.map(String::from).ok_or_else(|| Error::damaged("the superblock's label is malformed"))
}
