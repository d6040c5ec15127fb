//! A full store refuses the write that does not fit, keeps all that it took, and can be emptied.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use pandofs_store::sim::{Fault, Gate, SimDevice};
use pandofs_store::{Batch, Error, Options, Store};

use crate::support::*;

const SIZE_BYTES: u64 = 32 << 20;
const VALUE_BYTES: usize = 4096;

fn options() -> Options {
    tiny().leaf_bytes(128 << 10).block_bytes(16 << 10).fanout(8)
}

/// Puts values under `prefix` until one is refused.
fn fill(store: &Store, random: &mut Rng, prefix: u8, scattered: bool) -> Model {
    let mut accepted = Model::new();
    for number in 0u32.. {
        let key = [&[prefix][..], &if scattered { random.u32(..) } else { number }.to_be_bytes()].concat();
        let (value, mut batch) = (noise(random, VALUE_BYTES), Batch::new());
        batch.put(&key, &value);
        match store.write(batch) {
            Ok(()) => _ = accepted.insert(key, value),
            Err(Error::Full) => break,
            Err(error) => panic!("{error}"),
        }
        if number % 16 == 0 {
            store.step().unwrap();
        }
    }
    accepted
}

#[test]
fn fills_again_and_again_and_keeps_all_that_it_took() {
    let random = &mut Rng::with_seed(1);
    let (mut device, mut store) = create(SIZE_BYTES, &options());
    for round in 0..4 {
        let model = fill(&store, random, 0, round % 2 == 1);
        let percent = (model.len() * VALUE_BYTES * 100) as u64 / SIZE_BYTES;
        assert!(percent >= 70, "round {round} took {percent}%");
        store.sync().unwrap();
        device = device.crash();
        store = Store::open_on(device.clone(), options()).unwrap();
        assert!(contents(&store.view()) == model);
        if round < 2 {
            model.keys().for_each(|key| write(&store, |batch| batch.delete(key).use_reserve()));
        } else {
            write(&store, |batch| batch.delete_prefix([0]).use_reserve());
        }
    }
}

#[test]
fn what_every_clone_has_deleted_comes_back_on_a_full_store() {
    let random = &mut Rng::with_seed(2);
    let (_, store) = create(SIZE_BYTES, &options());
    let keys: Vec<_> = (0..4000u32).map(|number| number.to_be_bytes()).collect();
    let named = |tree: u8, key: &[u8]| [&[tree], key].concat();
    keys.iter().for_each(|key| write(&store, |batch| batch.put(named(0, key), noise(random, VALUE_BYTES))));
    write(&store, |batch| batch.clone_prefix([0], [1]).clone_prefix([0], [2]));
    fill(&store, random, 3, false);
    for (tree, key) in (0..3).flat_map(|tree| keys.iter().map(move |key| (tree, key))) {
        write(&store, |batch| batch.delete(named(tree, key)).use_reserve());
    }
    assert!(fill(&store, random, 4, false).len() > 3800);
    assert_sound(&store);
}

#[test]
fn a_full_store_grows() {
    let random = &mut Rng::with_seed(3);
    let (device, store) = create(SIZE_BYTES, &options().size_bytes(8 << 20));
    let mut model = fill(&store, random, 0, false);
    assert!(matches!(store.grow(4 << 20), Err(Error::Invalid(_))));
    assert!(matches!(store.grow(2 * SIZE_BYTES), Err(Error::Invalid(_))));
    store.grow(16 << 20).unwrap();
    let more = fill(&store, random, 1, false);
    assert!(more.len() > 1600);
    model.extend(more);
    drop(store);
    assert!(contents(&Store::open_on(device, options()).unwrap().view()) == model);
}

#[test]
fn an_image_file_gives_freed_space_back_to_its_host() {
    use std::os::unix::fs::MetadataExt;
    let (directory, random) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(4));
    let path = directory.path().join("image");
    let store = Store::create(&path, options().size_bytes(SIZE_BYTES)).unwrap();
    let held_bytes = || path.metadata().unwrap().blocks() * 512;
    assert!(held_bytes() < 12 << 20);
    fill(&store, random, 0, false);
    assert!(held_bytes() > 28 << 20 && path.metadata().unwrap().len() <= SIZE_BYTES);
    write(&store, |batch| batch.delete_prefix("").use_reserve());
    store.reclaim().unwrap();
    assert!(held_bytes() < 12 << 20);
}

#[test]
fn removals_beside_a_snapshot_never_use_up_the_room_to_remove_it() {
    let random = &mut Rng::with_seed(5);
    let (_, store) = create(SIZE_BYTES, &options().size_bytes(12 << 20));
    let model = fill(&store, random, 0, false);
    write(&store, |batch| batch.clone_prefix([0], [1]).use_reserve());
    for key in model.keys().filter(|_| random.u8(..4) > 0) {
        write(&store, |batch| batch.delete(key).use_reserve());
        assert!(matches!(store.write(Batch::new().put([2], vec![0; 1 << 20]).clone()), Err(Error::Full)));
    }
    write(&store, |batch| batch.delete_prefix([1]).use_reserve());
    assert!(fill(&store, random, 3, false).len() > model.len() / 2);
}

/// Each removal is sealed by itself, and lands in a leaf whose other keys are shared.
#[test]
fn removals_in_many_clones_do_not_take_a_run_each() {
    let random = &mut Rng::with_seed(6);
    let (device, store) = create(SIZE_BYTES, &options().size_bytes(8 << 20));
    let named = |clone: u8, key: u8| [0, clone, key];
    (0..100).for_each(|key| write(&store, |batch| batch.put(named(0, key), noise(random, 1000))));
    store.reclaim().unwrap();
    (1..=100).for_each(|clone| write(&store, |batch| batch.clone_prefix([0, 0], [0, clone])));
    fill(&store, random, 1, false);
    let (mut model, full_bytes) = (contents(&store.view()), store.space().used_bytes);
    for clone in 1..=100 {
        write(&store, |batch| batch.delete(named(clone, 50)).delete_prefix(named(clone, 60)).use_reserve());
        assert!(matches!(store.put([2], vec![0; 1 << 20]), Err(Error::Full)));
        [50, 60].iter().for_each(|key| _ = model.remove(&named(clone, *key)[..]));
    }
    assert!(store.space().used_bytes < full_bytes + (128 << 10));
    store.close().unwrap();
    let store = Store::open_on(device, options()).unwrap();
    assert!(contents(&store.view()) == model);
    assert_sound(&store);
}

#[test]
fn values_that_upserts_make_larger_are_refused_in_time() {
    struct Pad;
    impl pandofs_store::Merge for Pad {
        fn apply(&self, value: &mut Option<Vec<u8>>, _: &[u8]) {
            value.get_or_insert_default().resize(VALUE_BYTES, 1);
        }
    }
    let options = options().merge(2, "pad", Pad).compression(pandofs_store::Compression::None).table_bytes(16 << 20);
    let (_, store) = create(8 << 20, &options);
    let grow = |number: u32| {
        store.write(Batch::new().put(number.to_be_bytes(), "").upsert(number.to_be_bytes(), 2, "").clone())
    };
    assert!(matches!((0..).try_for_each(grow), Err(Error::Full)));
    store.close().unwrap();
}

#[test]
fn a_write_that_fits_is_not_refused_while_a_memtable_is_half_sealed() {
    let options = Options::default().leaf_bytes(256 << 10).table_bytes(4 << 20);
    let overhead_bytes = SIZE_BYTES - create(SIZE_BYTES, &options).1.space().free_bytes;
    let (gate, random, mut batch) = (Gate::default(), &mut Rng::with_seed(1), Batch::new());
    let store = Store::create_on(gate.before(SimDevice::new(overhead_bytes + (5 << 20), 0)), options).unwrap();
    (0..1024u32).for_each(|number| _ = batch.put(number.to_be_bytes(), noise(random, VALUE_BYTES)));
    gate.close_after(Fault::Write, 10);
    store.write(batch).unwrap();
    gate.wait_for_request();
    let free_bytes = store.space().free_bytes;
    thread::scope(|scope| {
        let writer = scope.spawn(|| store.put("one more", "value"));
        // This only gives a wrong refusal time to happen.
        thread::sleep(Duration::from_millis(100));
        gate.open();
        writer.join().unwrap().unwrap();
    });
    assert_eq!(free_bytes, 0, "the store never looked full");
}
