//! Stored images with what only a crowded, busy store comes to hold. That of format 1 has a run in several extents, and
//! a log record whose first batches are in the checkpoint too. That of format 2 has a manifest with a map. The volume's
//! samples have the rest of each format.

use std::fs;

use pandofs_store::sim::SimDevice;
use pandofs_store::{Compression, Options, Store};

use crate::support::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1-scattered-crashed.img.zst");
const MAPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-2-mapped-closed.img.zst");
const VALUES: u32 = 1280;

pub(crate) fn options() -> Options {
    tiny().leaf_bytes(128 << 10).block_bytes(16 << 10).table_bytes(128 << 10).compression(Compression::None)
}

/// Sectors that compress well, and of which no two are alike.
fn sectors(numbers: impl IntoIterator<Item = u32>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| number.to_be_bytes().repeat(1024)).collect()
}

fn is_kept(number: &u32) -> bool {
    (number / 64).is_multiple_of(2)
}

pub(crate) fn expected() -> Model {
    let small = (0..VALUES).filter(is_kept).map(|number| (number.to_be_bytes().to_vec(), sectors([number])));
    let rest =
        [("large", sectors(VALUES..VALUES + 400)), ("filler", sectors(0..5)), ("upserted", b"sealed, logged".to_vec())];
    small.chain(rest.map(|(key, value)| (key.into(), value))).collect()
}

pub(crate) fn sample() -> SimDevice {
    SimDevice::from_bytes(zstd::decode_all(fs::File::open(SAMPLE).unwrap()).unwrap(), 0)
}

#[test]
fn the_sample_of_format_1_is_read_in_full_and_can_be_merged() {
    let store = Store::open_on(sample(), options()).unwrap();
    assert!(contents(&store.view()) == expected());
    assert_sound(&store);
    store.reclaim().unwrap();
    assert!(contents(&store.view()) == expected());
}

#[test]
fn the_sample_of_format_2_is_read_through_its_map_and_takes_writes() {
    let device = SimDevice::from_bytes(zstd::decode_all(fs::File::open(MAPPED).unwrap()).unwrap(), 0);
    let mut expected = Model::from([b"a".to_vec(), vec![b'x'; 600_000]].map(|key| (key, b"value".to_vec())));
    for key in ["first", "second"] {
        let store = Store::open_on(device.clone(), tiny()).unwrap();
        assert_eq!((store.info().format_version, &*store.info().label), (2, "mapped"));
        assert!(contents(&store.view()) == expected);
        assert_sound(&store);
        store.put(key, "new").unwrap();
        expected.insert(key.into(), b"new".to_vec());
    }
}

#[test]
#[ignore = "makes the sample if it is missing; that of a released format must never change"]
fn make_the_sample() -> pandofs_store::Result<()> {
    if fs::exists(SAMPLE).unwrap() {
        return Ok(());
    }
    let (device, store) = create(8 << 20, &options());
    for number in 0..VALUES {
        store.put(number.to_be_bytes(), sectors([number]))?;
        settle(&store);
    }
    store.reclaim()?;
    (0..VALUES).filter(|number| !is_kept(number)).try_for_each(|number| store.delete(number.to_be_bytes()))?;
    store.reclaim()?;
    // No one gap is large enough for this.
    store.put("large", sectors(VALUES..VALUES + 400))?;
    store.reclaim()?;
    drop(store);

    // The put fills this table, so the checkpoint falls between two upserts that one commit logs.
    let store = Store::open_on(device.clone(), options().table_bytes(16 << 10))?;
    store.upsert("upserted", APPEND, "sealed, ")?;
    store.put("filler", sectors(0..5))?;
    store.upsert("upserted", APPEND, "logged")?;
    store.sync()?;
    settle(&store);
    fs::write(SAMPLE, zstd::encode_all(&device.bytes()[..], 19).unwrap()).unwrap();
    Ok(())
}
