//! Makes the sample image whose manifest has a map. A store that needs one has thousands of runs, and is too large for
//! a sample. So this gives a map to one that does not.

use std::fs;
use std::sync::Arc;

use super::place::PAGE_EXTENTS;
use super::superblock::Superblock;
use crate::device::{Disk, Extent, SECTOR, SECTOR_BYTES};
use crate::sim::SimDevice;
use crate::space::Allocator;
use crate::{Batch, Options, Result, Store};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-2-mapped-closed.img.zst");
const SIZE_BYTES: u64 = 16 << 20;
/// The store leaves the end of the device alone, so the map can go there.
const UNUSED: Extent = Extent { offset: SIZE_BYTES - (1 << 20), len: 16 * SECTOR };

#[test]
#[ignore = "makes the sample if it is missing; that of a released format must never change"]
fn make_the_sample() -> Result<()> {
    if fs::exists(SAMPLE)? {
        return Ok(());
    }
    let device = SimDevice::new(SIZE_BYTES, 0);
    let store = Store::create_on(device.clone(), Options::tiny().background(false).label("mapped"))?;
    store.put("a", "value")?;
    store.reclaim()?;
    // A long name makes the skeleton grow, and little else.
    let mut batch = Batch::new();
    batch.clone_prefix("a", vec![b'x'; 600_000]);
    store.write(batch)?;
    store.close()?;

    let disk = Arc::new(Disk::new(device.clone(), 0));
    let (mut superblock, _) = Superblock::read(&disk, false)?;
    let place = &mut superblock.manifest;
    assert!(place.used_bytes > PAGE_EXTENTS * SECTOR_BYTES, "a reader would need only the first page");
    for copy in &mut place.copies {
        let offsets = copy.iter().flat_map(|extent| (extent.offset..extent.end()).step_by(SECTOR_BYTES));
        *copy = offsets.map(|offset| Extent { offset, len: SECTOR }).collect();
    }
    let allocator = Allocator::new(disk.clone(), UNUSED, SIZE_BYTES, 0, false, Arc::default());
    place.write_map(&disk, &Arc::new(allocator))?;
    for _slot in 0..2 {
        superblock.generation += 1;
        superblock.write(&disk)?;
    }
    Ok(fs::write(SAMPLE, zstd::encode_all(&device.bytes()[..], 19)?)?)
}
