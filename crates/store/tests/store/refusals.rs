//! Bad input gets a clear error and changes nothing.

use pandofs_store::sim::SimDevice;
use pandofs_store::{Batch, Error, MAX_KEY_BYTES, MAX_VALUE_BYTES, Options, Store};

use crate::support::*;

#[test]
fn a_file_that_is_no_store_is_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notes");
    for len in [5, 4096, 3 << 20] {
        std::fs::write(&path, vec![b'x'; len]).unwrap();
        assert!(matches!(Store::open(&path, tiny()), Err(Error::NotAStore)));
        assert!(matches!(Store::create(&path, tiny()), Err(Error::NotEmpty)));
        assert_eq!(std::fs::read(&path).unwrap(), vec![b'x'; len]);
    }
    Store::create(&path, tiny().overwrite(true)).unwrap();
}

#[test]
fn a_refused_creation_leaves_no_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("image");
    for options in [Options::default().size_bytes(1 << 20), Options::default().fanout(1)] {
        assert!(matches!(Store::create(&path, options), Err(Error::Invalid(_))));
        assert!(!path.exists());
    }
}

#[test]
fn there_is_one_writer_or_many_readers() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("image");
    let writer = Store::create(&path, tiny()).unwrap();
    assert!(matches!(Store::open(&path, tiny().read_only(true)), Err(Error::InUse)));
    assert!(matches!(Store::create(&path, tiny().overwrite(true)), Err(Error::InUse)));
    drop(writer);
    let readers = [(); 2].map(|()| Store::open(&path, tiny().read_only(true)).unwrap());
    assert!(matches!(Store::open(&path, tiny()), Err(Error::InUse)));
    assert!(matches!(readers[0].write(Batch::new()), Err(Error::ReadOnly(_))));
}

#[test]
fn a_newer_version_or_an_unknown_feature_is_refused_by_name() {
    let refusal = |change: fn(&mut [u8])| {
        let mut image = create(4 << 20, &tiny()).0.bytes();
        for slot in image[..8192].chunks_mut(4096) {
            change(slot);
            let checksum = twox_hash::XxHash3_64::oneshot(&slot[24..]);
            slot[16..24].copy_from_slice(&checksum.to_le_bytes());
        }
        Store::open_on(SimDevice::from_bytes(image, 0), tiny()).err().unwrap().to_string()
    };
    assert!(refusal(|slot| slot[8] = 7).contains("format version 7"));
    assert!(refusal(|slot| slot[24..31].copy_from_slice(b"\x01\x05wings")).contains("\"wings\""));
}

#[test]
fn upserts_need_their_function() {
    let (device, store) = create(4 << 20, &tiny());
    let mut batch = Batch::new();
    batch.put("other", "value").upsert("key", 200, "delta");
    assert!(matches!(store.write(batch), Err(Error::MissingMerge(_))));
    assert_eq!(store.get("other").unwrap(), None);
    // A function that was never used is not needed.
    drop(Store::open_on(device.crash(), Options::tiny()).unwrap());

    write(&store, |batch| batch.upsert("key", APPEND, "delta"));
    store.sync().unwrap();
    let logged = device.crash();
    drop(store);
    for (device, options) in [(logged, Options::tiny()), (device, Options::tiny().merge(APPEND, "another", Append))] {
        assert!(matches!(Store::open_on(device, options), Err(Error::MissingMerge(name)) if name.contains("append")));
    }
}

#[test]
fn limits_hold_for_what_is_written_and_not_for_what_a_rename_lengthens() {
    let (device, store) = create(256 << 20, &Options::default());
    for (key_bytes, value_bytes) in [(MAX_KEY_BYTES + 1, 0), (1, MAX_VALUE_BYTES + 1)] {
        let mut batch = Batch::new();
        batch.put(vec![1; key_bytes], vec![2; value_bytes]);
        assert!(matches!(store.write(batch), Err(Error::Invalid(_))));
    }
    let (key, value) = (vec![1; MAX_KEY_BYTES], vec![2; MAX_VALUE_BYTES]);
    write(&store, |batch| batch.put(&key, &value).put([1, 2], "near").rename_prefix([1], vec![3; MAX_KEY_BYTES]));
    drop(store);
    let store = Store::open_on(device, Options::default()).unwrap();
    assert!(store.get([&vec![3; MAX_KEY_BYTES], &key[1..]].concat()).unwrap().unwrap() == value);
    assert_sound(&store);
}

#[test]
fn clones_that_double_without_end_are_refused_and_the_store_still_opens() {
    let (device, store) = create(64 << 30, &tiny());
    (0..200u8).for_each(|key| write(&store, |batch| batch.put([0, key], [key; 100])));
    store.reclaim().unwrap();
    let double = |_| store.write(Batch::new().clone_prefix("", [1]).clone_prefix([1], [0]).clone());
    assert!(matches!((0..1000).try_for_each(double), Err(Error::Invalid(_))));
    drop(store);
    let store = Store::open_on(device, tiny()).unwrap();
    write(&store, |batch| batch.delete_prefix(""));

    let mut batch = Batch::new();
    batch.put("", vec![0; 8 << 20]);
    (0..40).for_each(|to| _ = batch.clone_prefix("", [to]));
    assert!(matches!(store.write(batch), Err(Error::Invalid(_))));
    assert_eq!(contents(&store.view()), Model::new());
    write(&store, |batch| batch.put("still", "writable"));
}
