//! Crashes and faults at any request, during recovery too. The store must open at a prefix of the batches that holds
//! all that was synced.

use fastrand::Rng;
use pandofs_store::sim::{Fault, SimDevice};
use pandofs_store::{Error, Options, Store};

use crate::support::*;

/// Works until the device fails. Returns the states that a crash may then leave, oldest first.
fn live(random: &mut Rng, store: Store, device: &SimDevice, mut model: Model) -> Vec<Model> {
    let mut allowed = vec![model.clone()];
    let (steps, sync_percent) = (random.usize(..60), random.u8(..50));
    device.cut_power_after(random.u64(..150));
    for _ in 0..steps {
        let outcome = match random.u8(..100) {
            0..60 => store.write(random_batch(random, &mut model)).map(|()| allowed.push(model.clone())),
            60..95 => store.step().map(drop),
            95 => store.reclaim().map(|()| allowed = vec![model.clone()]),
            96 => store.scrub().map(drop),
            _ => {
                device.fail_next([Fault::Read, Fault::Read, Fault::Write, Fault::Flush][random.usize(..4)]);
                Ok(())
            }
        };
        let syncs = random.u8(..100) < sync_percent;
        let outcome =
            outcome.and_then(|()| if syncs { store.sync().map(|()| allowed = vec![model.clone()]) } else { Ok(()) });
        match outcome {
            Ok(()) => {}
            Err(Error::ReadOnly(_)) => {
                assert!(store.info().failure.is_some());
                return allowed;
            }
            Err(error) => panic!("{error}"),
        }
    }
    if random.bool() {
        device.cut_power_after(0);
    }
    if store.close().is_ok() { vec![model] } else { allowed }
}

/// Opens the store, maybe after more crashes in the attempt.
fn recover(random: &mut Rng, mut device: SimDevice, options: &Options) -> (SimDevice, Store) {
    // If only the process died, the device still has what was never flushed, and may yet lose it.
    if random.u8(..4) == 0 {
        device.restore_power();
    } else {
        device = device.crash();
    }
    while random.u8(..3) == 0 {
        device.cut_power_after(random.u64(..12));
        drop(Store::open_on(device.clone(), options.clone()));
        device = device.crash();
    }
    let reader = Store::open_on(device.clone(), options.clone().read_only(true)).unwrap();
    assert_eq!(reader.check().unwrap().lost, []);
    let store = Store::open_on(device.clone(), options.clone()).unwrap();
    (device, store)
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let options = random_options(random);
    let mut device = SimDevice::new(64 << 20, seed);
    let mut store = Store::create_on(device.clone(), options.clone()).unwrap();
    let (empty_bytes, mut model) = (store.space().used_bytes, Model::new());
    for _ in 0..3 {
        let allowed = live(random, store, &device, model);
        (device, store) = recover(random, device, &options);
        model = contents(&store.view());
        assert!(allowed.contains(&model), "the store is at no prefix that holds what was synced");
        assert_sound(&store);
    }
    assert_space_returns(&store, empty_bytes);
}

#[test]
fn opens_at_a_prefix_that_holds_what_was_synced() {
    for_each_seed(seeds(0..400), run);
}

#[test]
#[ignore = "takes minutes"]
fn soak_opens_at_a_prefix_that_holds_what_was_synced() {
    for_each_seed(seeds(0..100_000), run);
}

#[test]
fn the_same_calls_make_the_same_requests() {
    let requests = || {
        let (random, mut model) = (&mut Rng::with_seed(7), Model::new());
        let (device, store) = create(64 << 20, &tiny().table_bytes(2048).compression(pandofs_store::Compression::None));
        for _ in 0..300 {
            store.write(random_batch(random, &mut model)).unwrap();
            store.step().unwrap();
        }
        (device.counts().writes, device.counts().written_bytes, device.counts().flushes)
    };
    assert_eq!(requests(), requests());
}

#[test]
fn a_sync_from_any_thread_survives_a_crash_amid_the_others() {
    let options = tiny().background(true);
    let (device, store) = create(256 << 20, &options);
    std::thread::scope(|scope| {
        for writer in 0..4u8 {
            let (store, device, options) = (&store, &device, &options);
            scope.spawn(move || {
                for round in 0..300u32 {
                    // Sixteen keys and a clone of them must always agree.
                    write(store, |batch| {
                        (0..16).for_each(|key| _ = batch.put([writer, 0, key], round.to_be_bytes()));
                        batch.clone_prefix([writer, 0], [writer, 1 + (round % 5) as u8])
                    });
                    if round % 25 == 0 {
                        store.sync().unwrap();
                        let survivor = Store::open_on(device.crash(), options.clone().read_only(true)).unwrap();
                        let found = contents(&survivor.view());
                        assert_eq!(found[&vec![writer, 0, 9]], round.to_be_bytes());
                        assert_eq!(under(&found, &[writer, 0]), under(&found, &[writer, 1]));
                    }
                }
            });
        }
    });
    assert_sound(&store);
}

#[test]
fn a_failed_write_or_flush_makes_it_read_only_and_says_why() {
    for fault in [Fault::Write, Fault::Flush] {
        let (device, store) = create(16 << 20, &tiny());
        write(&store, |batch| batch.put("key", "value"));
        device.fail_next(fault);
        assert!(matches!(store.sync(), Err(Error::ReadOnly(_))));
        // A second try must not report success for what the first may have lost.
        assert!(matches!(store.sync(), Err(Error::ReadOnly(_))));
        assert!(store.info().failure.unwrap().contains("simulated fault"));
        assert_eq!(store.get("key").unwrap().unwrap(), "value");
        let writes = device.counts().writes;
        drop(store);
        assert_eq!(device.counts().writes, writes);
    }
}

#[test]
fn a_panic_in_a_merge_function_leaves_whole_batches_and_a_read_only_store() {
    struct Panics;
    impl pandofs_store::Merge for Panics {
        fn apply(&self, _: &mut Option<Vec<u8>>, _: &[u8]) {
            panic!("on purpose");
        }
    }
    let (_, store) = create(16 << 20, &tiny().merge(9, "panics", Panics));
    write(&store, |batch| batch.put("a", "old"));
    let mut batch = pandofs_store::Batch::new();
    batch.put("a", "new").upsert("a", 9, "");
    assert!(matches!(store.write(batch), Err(Error::ReadOnly(reason)) if reason.contains("on purpose")));
    assert_eq!(store.get("a").unwrap().unwrap(), "old");
}

#[test]
fn a_panic_in_combining_leaves_the_deltas_apart() {
    struct Panics;
    impl pandofs_store::Merge for Panics {
        fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
            Append.apply(value, delta);
        }

        fn combine(&self, _: &[u8], _: &[u8]) -> Option<Vec<u8>> {
            panic!("on purpose");
        }
    }
    let options = tiny().merge(9, "panics", Panics);
    let (device, store) = create(16 << 20, &options);
    ["a", "b"].into_iter().for_each(|delta| store.upsert("key", 9, delta).unwrap());
    store.sync().unwrap();
    assert_eq!(store.get("key").unwrap().unwrap(), "ab");
    assert_eq!(Store::open_on(device.crash(), options).unwrap().get("key").unwrap().unwrap(), "ab");
}
