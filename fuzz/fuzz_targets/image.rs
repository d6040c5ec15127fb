//! Changes bytes of an image that uses every structure, and then uses the store. In a fuzzing build every checksum
//! passes, so the changes reach the decoders and all that trusts them.

#![no_main]

use std::sync::LazyLock;

use pandofs_store::codec::{Decoder, Encode};
use pandofs_store::sim::SimDevice;
use pandofs_store::{Batch, Compression, Device, Error, Merge, Options, Store};

const SECTOR: u64 = 4096;
const DEVICE_BYTES: u64 = 8 << 20;

struct Append;

impl Merge for Append {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        value.get_or_insert_default().extend(delta);
    }
}

fn options() -> Options {
    Options::tiny().leaf_bytes(512).block_bytes(64).background(false).merge(1, "append", Append)
}

/// A store that has crashed, and the offsets of the bytes that it reads when it is opened and checked.
static SAMPLE: LazyLock<(SimDevice, Vec<u64>)> = LazyLock::new(|| {
    let device = SimDevice::new(DEVICE_BYTES, 0);
    drop(Store::create_on(device.clone(), options().label("label")).unwrap());
    let mut survivor = device.clone();
    for (round, compression) in (0..).zip([Compression::None, Compression::Zstd, Compression::Lz4]) {
        let store = Store::open_on(device.clone(), options().compression(compression)).unwrap();
        let mut batch = Batch::new();
        (0..40).for_each(|key| _ = batch.put([round, key], [key; 30]).upsert([0, key], 1, "+"));
        store.write(batch).unwrap();
        store.reclaim().unwrap();
        for sealed in [true, false] {
            let mut batch = Batch::new();
            batch.clone_prefix([0], [9, round]).delete_range([1, 3]..[1, 9]).delete([0, 7]).rename_prefix([9], [8]);
            store.write(batch).unwrap();
            if sealed {
                store.exclusive_bytes(&[]).unwrap();
                store.step().unwrap();
            }
            store.sync().unwrap();
        }
        survivor = device.crash();
    }
    add_map(&survivor);
    let store = Store::open_on(survivor.crash(), options()).unwrap();
    assert!(store.check().unwrap().lost.is_empty());

    let image = survivor.bytes();
    let is_near_content =
        |at: &u64| image[(*at as usize).saturating_sub(2)..=*at as usize].iter().any(|&byte| byte != 0);
    let offsets =
        survivor.used_offsets().into_iter().flat_map(|sector| sector..sector + SECTOR).filter(is_near_content);
    let offsets = offsets.collect();
    (survivor, offsets)
});

/// Moves the manifest's extents from the superblocks to a map, as `docs/format-image.md` describes it. The store itself
/// makes one only in an image that is far too large to fuzz.
fn add_map(device: &SimDevice) {
    let skip = |input: &mut Decoder, numbers| (0..numbers).for_each(|_| _ = input.varint().unwrap());
    let write = |offset, mut bytes: Vec<u8>| {
        bytes.resize(SECTOR as usize, 0);
        device.write_at(&bytes, offset).unwrap();
    };
    let image = device.bytes();
    for (slot, offset) in [(0, 0), (1, SECTOR), (0, (1 << 20) - 2 * SECTOR), (1, (1 << 20) - SECTOR)] {
        let superblock = &image[offset as usize..][..SECTOR as usize];
        let position = |input: &Decoder| superblock.len() - input.0.len();
        // After the salt, each field up to the extents reads as a number.
        let mut input = Decoder(&superblock[49..]);
        skip(&mut input, 11);
        let extents_start = position(&input);
        for _ in 0..2 {
            let extents = input.varint().unwrap();
            skip(&mut input, 2 * extents);
        }
        let extents_end = position(&input);
        skip(&mut input, 1);
        let link_start = position(&input) + 16;

        let mut link = vec![2];
        for sector in [1, 2].map(|copy| DEVICE_BYTES / SECTOR - 2 * slot - copy) {
            write(sector * SECTOR, superblock[extents_start..extents_end].into());
            [sector, 1].into_iter().for_each(|number| link.varint(number));
        }
        link.fixed(0);
        let (head, middle) = (&superblock[..extents_start], &superblock[extents_end..link_start]);
        write(offset, [head, &[0, 0], middle, &link, &superblock[link_start + 1..]].concat());
    }
    device.flush().unwrap();
}

fn exercise(store: &Store) -> Result<(), Error> {
    let view = store.view();
    for (key, _) in view.prefix("").take(500).flatten() {
        let _ = view.get(key);
    }
    view.prefix("").reversed().take(500).for_each(drop);
    view.diff([0], [8, 2]).take(500).for_each(drop);
    store.info();
    store.check()?;
    let mut batch = Batch::new();
    batch.clone_prefix([0], [7]).delete_range([2, 5]..[2, 30]).put([1, 1], "new");
    store.write(batch)?;
    store.reclaim()?;
    store.scrub()?;
    store.close()
}

libfuzzer_sys::fuzz_target!(|changes: &[u8]| {
    let (sample, offsets) = &*SAMPLE;
    let device = sample.crash();
    for [a, b, c, value] in changes.as_chunks().0.iter().take(16) {
        let offset = offsets[u32::from_le_bytes([*a, *b, *c, 0]) as usize % offsets.len()];
        let mut sector = [0; SECTOR as usize];
        device.read_at(&mut sector, offset / SECTOR * SECTOR).unwrap();
        sector[(offset % SECTOR) as usize] = *value;
        device.write_at(&sector, offset / SECTOR * SECTOR).unwrap();
    }
    for options in [options().salvage(true), options()] {
        if let Ok(store) = Store::open_on(device.clone(), options) {
            let _ = exercise(&store);
        }
    }
});
