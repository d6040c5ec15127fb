//! Damaged sectors give the right bytes or an error, never other bytes.

use fastrand::Rng;
use pandofs_store::sim::SimDevice;
use pandofs_store::{Error, Options, Store};

use crate::support::*;

const SECTOR: usize = 4096;

/// A closed image, what it holds, and an older image of the same store.
fn aged_image(options: &Options) -> (Vec<u8>, Model, Vec<u8>) {
    let (random, mut model, mut older) = (&mut Rng::with_seed(3), Model::new(), Vec::new());
    let (device, store) = create(4 << 20, options);
    for step in 0..200 {
        store.write(random_batch(random, &mut model)).unwrap();
        store.step().unwrap();
        if step == 150 {
            older = device.bytes();
        }
    }
    store.close().unwrap();
    (device.bytes(), model, older)
}

fn used_sectors(image: &[u8]) -> Vec<usize> {
    SimDevice::from_bytes(image, 0).used_offsets().into_iter().map(|offset| offset as usize).collect()
}

#[test]
fn any_one_sector_loses_nothing_and_scrub_mends_it() {
    let options = tiny().leaf_bytes(16 << 10).table_bytes(32 << 10);
    let ((mut image, model, older), random) = (aged_image(&options), &mut Rng::with_seed(1));
    let (sectors, mut noticed) = (used_sectors(&image), 0);
    for (number, &at) in sectors.iter().enumerate() {
        let misplaced = sectors[random.usize(..sectors.len())];
        let wrong =
            [vec![0; SECTOR], noise(random, SECTOR), older[at..][..SECTOR].into(), image[misplaced..][..SECTOR].into()];
        // Superblocks get every kind of damage, and the rest take turns.
        for (_, wrong) in wrong.into_iter().enumerate().filter(|(kind, _)| at < 1 << 20 || *kind == number % 4) {
            let right: Vec<u8> = image.splice(at..at + SECTOR, wrong).collect();
            let device = SimDevice::from_bytes(&image, 0);
            image[at..at + SECTOR].copy_from_slice(&right);

            let report = Store::open_on(device.clone(), options.clone().read_only(true)).unwrap().check().unwrap();
            assert_eq!(report.lost, []);
            noticed += report.mendable;
            let store = Store::open_on(device, options.clone()).unwrap();
            assert!(contents(&store.view()) == model, "damage at {at} has changed the store");
            store.scrub().unwrap();
            assert_sound(&store);
        }
    }
    assert!(noticed > 20);
}

/// Sees that each key gives its value or an error that `check` has announced. Returns how many gave errors.
fn count_lost(store: &Store, model: &Model) -> usize {
    let announced: Vec<_> = store.check().unwrap().lost.into_iter().map(|damage| damage.keys.unwrap()).collect();
    let covers =
        |ranges: &[(Vec<u8>, Vec<u8>)], key: &Vec<u8>| ranges.iter().any(|(first, last)| first <= key && key <= last);
    for scan in [store.view().prefix(""), store.view().prefix("").reversed()] {
        let (mut found, mut skipped) = (Model::new(), Vec::new());
        for entry in scan {
            match entry {
                Ok((key, value)) => _ = found.insert(key, value.to_vec()),
                Err(Error::Damaged(damage)) => skipped.push(damage.keys.unwrap()),
                Err(error) => panic!("{error}"),
            }
        }
        assert!(found.iter().all(|(key, value)| model.get(key) == Some(value)), "a scan gave wrong bytes");
        assert!(model.keys().all(|key| found.contains_key(key) || covers(&skipped, key)), "a key vanished silently");
    }
    let is_lost = |(key, value): &(&Vec<u8>, &Vec<u8>)| match store.get(key) {
        Ok(found) => {
            assert_eq!(found.as_deref(), Some(&value[..]));
            false
        }
        Err(error) => {
            assert!(matches!(error, Error::Damaged(_)) && covers(&announced, key), "check missed {key:?}");
            true
        }
    };
    model.iter().filter(is_lost).count()
}

#[test]
fn wider_damage_is_reported_outlasts_merges_and_can_be_removed() {
    let options = tiny().leaf_bytes(16 << 10).table_bytes(32 << 10);
    let (image, model, _) = aged_image(&options);
    let (sectors, lost) = (used_sectors(&image), std::sync::atomic::AtomicUsize::new(0));
    let empty_bytes = create(4 << 20, &options).1.space().used_bytes;
    for_each_seed(seeds(0..30), |seed| {
        let (random, mut image, mut model) = (&mut Rng::with_seed(seed), image.clone(), model.clone());
        // The first copy of the manifest is spared, and so are the superblocks.
        let runs: Vec<_> = sectors.iter().filter(|&&at| at >= (1 << 20) + (384 << 10)).collect();
        for _ in 0..6 {
            let at = *runs[random.usize(..runs.len())];
            random.fill(&mut image[at..][..3 * SECTOR]);
        }
        let device = SimDevice::from_bytes(image, seed);
        device.enlarge(64 << 20);
        let store = Store::open_on(device, options.clone()).unwrap();
        store.grow(64 << 20).unwrap();
        lost.fetch_add(count_lost(&store, &model), std::sync::atomic::Ordering::Relaxed);
        for _ in 0..100 {
            store.write(random_batch(random, &mut model)).unwrap();
            store.step().unwrap();
        }
        store.reclaim().unwrap();
        count_lost(&store, &model);
        assert_space_returns(&store, empty_bytes);
    });
    assert!(lost.into_inner() > 0);
}

#[test]
fn a_burst_in_a_large_run_is_mended() {
    let (options, random) = (Options::default().background(false), &mut Rng::with_seed(1));
    let (device, store) = create(64 << 20, &options);
    let model: Model = (0..1100u32).map(|key| (key.to_be_bytes().into(), noise(random, 4096))).collect();
    model.iter().for_each(|(key, value)| write(&store, |batch| batch.put(key, value)));
    store.close().unwrap();
    let mut image = device.bytes();
    image[15 << 20..][..8 * SECTOR].fill(0);
    let store = Store::open_on(SimDevice::from_bytes(image, 0), options).unwrap();
    assert!(contents(&store.view()) == model);
    assert_eq!(store.scrub().unwrap().mendable, 1);
    assert_sound(&store);
}

#[test]
fn a_gap_in_the_log_refuses_the_open_and_salvage_gives_what_came_before() {
    let (device, store) = create(4 << 20, &tiny());
    for key in ["first", "second", "third"] {
        write(&store, |batch| batch.put(key, "value"));
        store.sync().unwrap();
    }
    let without = |key: &[u8]| {
        let mut image = device.bytes();
        let at = image.windows(key.len()).position(|window| window == key).unwrap();
        image[at] ^= 1;
        SimDevice::from_bytes(image, 0)
    };
    assert!(matches!(Store::open_on(without(b"second"), tiny()), Err(Error::Damaged(_))));
    let salvaged = Store::open_on(without(b"second"), tiny().salvage(true)).unwrap();
    assert_eq!(contents(&salvaged.view()).into_keys().collect::<Vec<_>>(), [b"first"]);
    assert_eq!(salvaged.check().unwrap().lost.len(), 1);
    // Only the last record can pass for a torn tail.
    assert_eq!(contents(&Store::open_on(without(b"third"), tiny()).unwrap().view()).len(), 2);
}

#[test]
fn an_image_cut_short_refuses_the_open_and_salvage_gives_the_rest() {
    let (image, model, _) = aged_image(&tiny());
    let mut partly_lost = 0;
    // The superblocks, the log and the manifest's home end here.
    for end in ((1 << 20) + (384 << 10)..2 << 20).step_by(16 * SECTOR) {
        let short = || SimDevice::from_bytes(&image[..end], 0);
        assert!(matches!(Store::open_on(short(), tiny()), Err(Error::Damaged(_))));
        let lost = count_lost(&Store::open_on(short(), tiny().salvage(true)).unwrap(), &model);
        partly_lost += usize::from(0 < lost && lost < model.len());
    }
    assert!(partly_lost > 0);
}

#[test]
fn the_log_of_an_earlier_store_is_never_replayed() {
    let (device, old) = create(4 << 20, &tiny());
    write(&old, |batch| batch.put("old", "value"));
    old.sync().unwrap();
    let (old_image, device) = (device.bytes(), device.crash());
    let _new = Store::create_on(device.clone(), tiny().overwrite(true)).unwrap();
    let mut image = device.bytes();
    let log = 1 << 20..(1 << 20) + (256 << 10);
    image[log.clone()].copy_from_slice(&old_image[log]);
    assert_eq!(contents(&Store::open_on(SimDevice::from_bytes(image, 0), tiny()).unwrap().view()), Model::new());
}

#[test]
fn two_torn_superblocks_in_a_row_leave_an_image_that_opens() {
    let mut image = create(4 << 20, &tiny()).0.bytes();
    for first_torn in [0, SECTOR] {
        // The open stops with its own superblock written, and the first copy of that is torn too.
        let mut torn = image.clone();
        torn[first_torn + 100] ^= 1;
        let device = SimDevice::from_bytes(torn, 0);
        let _open = Store::open_on(device.clone(), tiny()).unwrap();
        image = device.bytes();
        let mut torn = image.clone();
        torn[SECTOR - first_torn + 100] ^= 1;
        Store::open_on(SimDevice::from_bytes(torn, 0), tiny()).unwrap();
    }
}

#[test]
fn a_scrub_that_cannot_read_for_a_while_harms_nothing() {
    let (device, store) = create(16 << 20, &tiny().leaf_bytes(64 << 10));
    let random = &mut fastrand::Rng::with_seed(1);
    write(&store, |batch| (0..60u8).fold(batch, |batch, key| batch.put([key], noise(random, 100))));
    store.reclaim().unwrap();
    for failures in 1..12 {
        (0..failures).for_each(|_| device.fail_next(pandofs_store::sim::Fault::Read));
        store.scrub().unwrap();
        device.restore_power();
        assert_sound(&store);
    }
}
