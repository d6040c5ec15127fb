//! Changes bytes of an image that uses every structure, and then uses the store. In a fuzzing build every checksum
//! passes, so the changes reach the decoders and all that trusts them.

#![no_main]

use std::sync::LazyLock;

use pandofs_store::sim::SimDevice;
use pandofs_store::{Batch, Compression, Device, Error, Merge, Options, Store};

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
    let device = SimDevice::new(8 << 20, 0);
    drop(Store::create_on(device.clone(), options()).unwrap());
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
    let image = survivor.bytes();
    let is_near_content =
        |at: &u64| image[(*at as usize).saturating_sub(2)..=*at as usize].iter().any(|&byte| byte != 0);
    let offsets = survivor.used_offsets().into_iter().flat_map(|sector| sector..sector + 4096).filter(is_near_content);
    let offsets = offsets.collect();
    (survivor, offsets)
});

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
        let mut sector = [0; 4096];
        device.read_at(&mut sector, offset / 4096 * 4096).unwrap();
        sector[offset as usize % 4096] = *value;
        device.write_at(&sector, offset / 4096 * 4096).unwrap();
    }
    for options in [options().salvage(true), options()] {
        if let Ok(store) = Store::open_on(device.clone(), options) {
            let _ = exercise(&store);
        }
    }
});
