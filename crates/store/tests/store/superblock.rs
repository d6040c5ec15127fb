//! What the superblock holds: the version, the label, and the place of the manifest.

use fastrand::Rng;
use pandofs_store::sim::SimDevice;
use pandofs_store::{Batch, Error, Identity, MAX_LABEL_BYTES, Store};

use crate::golden;
use crate::support::*;

const SECTOR: usize = 4096;
const SLOTS: [usize; 4] = [0, SECTOR, (1 << 20) - 2 * SECTOR, (1 << 20) - SECTOR];

/// The version that each sector of the superblock claims.
fn versions(device: &SimDevice) -> [u8; 4] {
    let image = device.bytes();
    SLOTS.map(|offset| image[offset + 8])
}

#[test]
fn reading_an_image_of_version_1_changes_nothing() {
    let device = golden::sample();
    let store = Store::open_on(device.clone(), golden::options().read_only(true)).unwrap();
    assert!(contents(&store.view()) == golden::expected());
    assert_eq!((store.info().format_version, store.info().label), (1, String::new()));
    drop(store);
    assert_eq!((device.counts().writes, versions(&device)), (0, [1; 4]));
}

#[test]
fn a_crash_at_any_point_of_the_move_to_version_2_loses_nothing() {
    let (original, expected) = (golden::sample().bytes(), golden::expected());
    let mut interrupted = 0;
    for seed in 0..48 {
        let device = SimDevice::from_bytes(&original, seed);
        device.cut_power_after(seed / 4);
        drop(Store::open_on(device.clone(), golden::options()));
        let device = device.crash();
        // A reader of version 1 refuses the image if two sectors claim another. Until then it must find all as it was.
        if versions(&device).iter().filter(|&&version| version != 1).count() < 2 {
            assert!(device.bytes()[1 << 20..] == original[1 << 20..]);
        }
        interrupted += usize::from(versions(&device).contains(&1) && versions(&device).contains(&2));

        let store = Store::open_on(device.clone(), golden::options()).unwrap();
        assert_eq!((store.info().format_version, versions(&device.crash())), (2, [2; 4]));
        assert!(contents(&store.view()) == expected, "seed {seed}");
    }
    assert!(interrupted >= 8, "{interrupted}");
}

#[test]
fn the_label_is_durable_and_can_be_read_while_the_store_is_open() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("image");
    let store = Store::create(&path, tiny().label("Bücher 1")).unwrap();
    let found = Identity::read(&path).unwrap();
    assert_eq!((found.id, &*found.label), (store.info().id, "Bücher 1"));

    let longest = "x".repeat(MAX_LABEL_BYTES);
    store.set_label(&longest).unwrap();
    for bad in [&format!("{longest}x"), "two\nlines", "nul\0"] {
        assert!(matches!(store.set_label(bad), Err(Error::Invalid(_))));
        assert!(matches!(Store::create(directory.path().join("other"), tiny().label(bad)), Err(Error::Invalid(_))));
    }
    assert_eq!(Identity::read(&path).unwrap().label, longest);
    drop(store);
    let store = Store::open(&path, tiny().read_only(true).label("only for creation")).unwrap();
    assert_eq!(store.info().label, longest);
    assert!(matches!(store.set_label(""), Err(Error::ReadOnly(_))));
}

#[test]
fn what_is_no_store_has_no_identity() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("image");
    drop(Store::create(&path, tiny()).unwrap());
    // Another file system was made here, and left the second copies of the superblock.
    let mut image = std::fs::read(&path).unwrap();
    image[..2 * SECTOR].fill(7);
    std::fs::write(&path, image).unwrap();
    assert!(matches!(Identity::read(&path), Err(Error::Damaged(_))));
    for len in [0, 5, 3 << 20] {
        std::fs::write(&path, vec![b'x'; len]).unwrap();
        assert!(matches!(Identity::read(&path), Err(Error::NotAStore)));
    }
}

/// The sectors of the first page of the manifest's map, which the superblock names last but for a checksum and a label.
fn sectors_of_map(image: &[u8]) -> Vec<usize> {
    let named = |checksum: u64| {
        SLOTS.iter().any(|&slot| image[slot..][..256].windows(8).any(|bytes| bytes == checksum.to_le_bytes()))
    };
    let sectors = (1 << 20..image.len()).step_by(SECTOR);
    sectors.filter(|&at| named(twox_hash::XxHash3_64::oneshot(&image[at..][..SECTOR]))).collect()
}

#[test]
fn a_manifest_may_lie_in_any_number_of_pieces() {
    let (options, random) = (tiny().leaf_bytes(1024).table_bytes(64 << 10), &mut Rng::with_seed(1));
    let ((device, store), mut model) = (create(72 << 20, &options), Model::new());
    // Each value is a run of two sectors, and every other one is removed.
    for number in 0u16.. {
        let (key, value) = ([&[0][..], &number.to_be_bytes()].concat(), noise(random, 2600));
        match store.put(&key, &value) {
            Err(Error::Full) => break,
            outcome => outcome.unwrap(),
        }
        model.insert(key, value);
        if number % 256 == 0 {
            settle(&store);
        }
    }
    for key in model.keys().step_by(2).cloned().collect::<Vec<_>>() {
        write(&store, |batch| batch.delete_prefix(&key).use_reserve());
        model.remove(&key);
    }
    store.reclaim().unwrap();
    // Long names make the skeleton grow, and little else.
    let (source, value) = model.first_key_value().map(|(key, value)| (key.clone(), value.clone())).unwrap();
    loop {
        let name = [vec![1], noise(random, 60_000)].concat();
        match store.write(Batch::new().clone_prefix(&source, &name).clone()) {
            Err(Error::Full) => break,
            outcome => outcome.unwrap(),
        }
        model.insert(name, value.clone());
    }
    // The clones have left room for the next manifest.
    write(&store, |batch| batch.delete_prefix(&source).use_reserve());
    model.remove(&source);
    store.reclaim().unwrap();
    store.close().unwrap();

    let image = device.bytes();
    let map = sectors_of_map(&image);
    assert_eq!(map.len(), 2, "the manifest fits the superblock");
    for at in map {
        let mut image = image.clone();
        image[at] ^= 1;
        let store = Store::open_on(SimDevice::from_bytes(image, 0), options.clone()).unwrap();
        assert!(contents(&store.view()) == model);
        assert_eq!(store.scrub().unwrap().mendable, 1);
        assert_sound(&store);
    }
}
