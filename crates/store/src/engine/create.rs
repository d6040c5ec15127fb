//! Making a store.

use super::{Engine, Foundation};
use crate::device::{Buffer, Device, Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::durable::manifest::Manifest;
use crate::durable::place::ManifestPlace;
use crate::durable::skeleton::Loader;
use crate::durable::superblock::{AREA_BYTES, FORMAT_VERSION, Superblock};
use crate::error::{Error, Result};
use crate::options::{Options, Shape, validate_label};
use crate::space::Allocator;

/// A leaf takes about 1.25 KiB of memory, so a store of a known size gets leaves large enough to need no more than
/// this many. Together with the default cache and memtables they then stay under 1 GiB.
const MAX_LEAVES: u64 = 1 << 19;

pub(crate) fn create(device: impl Device, options: Options) -> Result<Engine> {
    if !options.writable() {
        return Err(Error::Invalid("a store cannot be made read-only".into()));
    }
    let disk = Disk::new(device, options.cache_bytes);
    let superblock = first_superblock(&disk, &options)?;
    erase(&disk, superblock.log_extent().end(), &options)?;
    let shape = superblock.shape;
    let engine =
        Foundation::new(disk, superblock, &options).assemble(Manifest::new(shape), Loader::new(shape), options);
    engine.committer.format()?;
    Ok(engine)
}

fn first_superblock(disk: &Disk, options: &Options) -> Result<Superblock> {
    let size_bytes = options.size_bytes.unwrap_or(disk.most_bytes()?) / SECTOR * SECTOR;
    disk.check_size(size_bytes)?;
    let mut shape = options.shape.validate()?;
    if !options.has_leaf_bytes && size_bytes < Extent::LIMIT {
        shape.leaf_bytes = (size_bytes / MAX_LEAVES).next_power_of_two().clamp(shape.leaf_bytes, Shape::MAX_LEAF_BYTES);
    }
    let superblock = Superblock {
        version: FORMAT_VERSION,
        label: validate_label(&options.label)?,
        id: u128::from(random()) << 64 | u128::from(random()),
        salt: random(),
        shape,
        compression: options.compression.unwrap_or_default(),
        log_bytes: (2 * shape.leaf_bytes).next_power_of_two().clamp(256 << 10, 8 << 20),
        size_bytes,
        generation: 0,
        sequence: 0,
        log_start: 0,
        is_clean: false,
        next_origin: 0,
        manifest: ManifestPlace::default(),
    };
    let least_bytes = superblock.home_extent().end() + Allocator::rewrite_bytes(shape.leaf_bytes) * 35 / 8;
    if size_bytes < least_bytes {
        Err(Error::Invalid(format!("the size must be at least {} MiB", least_bytes.div_ceil(1 << 20))))
    } else {
        Ok(superblock)
    }
}

/// A number that nobody can guess.
fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(())
}

/// Zeroes the superblocks and the log, after making sure that nothing there is wanted.
fn erase(disk: &Disk, end: u64, options: &Options) -> Result<()> {
    let old_bytes = disk.device.len_bytes()?;
    let sample_bytes = AREA_BYTES.min(old_bytes / SECTOR * SECTOR);
    // File systems, partition tables and volume managers sign the start of a device or its end.
    for offset in [0, old_bytes / SECTOR * SECTOR - sample_bytes].into_iter().filter(|_| !options.overwrite) {
        let sample = disk.read(&[Extent { offset, len: sample_bytes }], 0..sample_bytes as usize)?;
        if !old_bytes.is_multiple_of(SECTOR) && old_bytes < AREA_BYTES
            || sample.chunks(SECTOR_BYTES).any(|sector| sector != [0; SECTOR_BYTES])
        {
            return Err(Error::NotEmpty);
        }
    }
    if old_bytes > 0 && (options.discard || disk.device.host_free_bytes().is_some()) {
        // This only returns space, so a device that cannot do it is as good.
        let _ = disk.device.discard(0, old_bytes / SECTOR * SECTOR);
    }
    disk.device.reserve(0, end)?;
    disk.write(&[Extent { offset: 0, len: end }], 0, &Buffer::zeroed(end as usize))?;
    Ok(disk.flush()?)
}
