//! The hidden calls that the volume builds on.

use fastrand::Rng;
use pandofs_store::{Batch, Error, Store};

use crate::support::*;

#[test]
fn a_restore_brings_back_what_an_old_view_saw_and_survives_a_crash() {
    for_each_seed(seeds(0..40), |seed| {
        let (random, mut model) = (&mut Rng::with_seed(seed), Model::new());
        let options = random_options(random);
        let (device, store) = create(64 << 20, &options);
        (0..60).for_each(|_| store.write(random_batch(random, &mut model)).unwrap());
        let (view, expected) = (store.view(), under(&model, b"a"));
        write(&store, |batch| batch.delete_prefix(""));
        if random.bool() {
            store.reclaim().unwrap();
        }
        write(&store, |batch| batch.restore(&view, b"a", b"back/").unwrap());
        drop(view);
        store.sync().unwrap();
        let reopened = Store::open_on(device.crash(), options).unwrap();
        for store in [store, reopened] {
            assert!(under(&contents(&store.view()), b"back/") == expected);
            assert_sound(&store);
        }
    });
}

#[test]
fn a_view_with_a_batch_shows_it_and_leaves_the_store_alone() {
    let (random, mut model) = (&mut Rng::with_seed(1), Model::new());
    let (_, store) = create(64 << 20, &tiny());
    (0..100).for_each(|_| store.write(random_batch(random, &mut model)).unwrap());
    let stored = model.clone();
    let view = (0..100).fold(store.view(), |view, _| view.with(random_batch(random, &mut model)).unwrap());
    assert!(contents(&view) == model && contents(&store.view()) == stored && model != stored);
}

/// The keys compress to about a byte each, which rounding would hide in a difference of two sizes.
#[test]
fn a_key_is_held_alone_however_small_it_is_and_whatever_starts_with_it() {
    let (_, store) = create(64 << 20, &tiny().leaf_bytes(128 << 10).block_bytes(16 << 10));
    write(&store, |batch| batch.put("base/main", noise(&mut Rng::with_seed(1), 30_000)));
    store.reclaim().unwrap();
    for clone in 0..100 {
        write(&store, |batch| batch.clone_prefix("base/", format!("{clone}/")).put(format!("{clone}/main.o"), ""));
    }
    store.seal().unwrap();
    let ledger = store.view().ledger();
    for clone in 0..100 {
        let is_alone = |name: &str| ledger.holds_alone(format!("{clone}/{name}").as_bytes());
        assert_eq!(["main.o", "main", "absent"].map(is_alone), [true, false, false]);
    }
}

#[test]
fn space_that_is_set_aside_is_there_when_all_other_is_gone() {
    let (random, options) = (&mut Rng::with_seed(1), tiny().leaf_bytes(128 << 10).block_bytes(16 << 10));
    let (_, store) = create(16 << 20, &options);
    assert!(matches!(store.set_aside(16 << 20, false), Err(Error::Full)));
    store.set_aside(1000 * 5120, false).unwrap();
    let mut put = |number: u32, drawn_bytes| {
        store.write(Batch::new().put(number.to_be_bytes(), noise(random, 4096)).draw(drawn_bytes).clone())
    };
    assert!(matches!((1000..).try_for_each(|number| put(number, 0)), Err(Error::Full)));
    (0..1000).for_each(|number| put(number, 5120).unwrap());
    store.close().unwrap();
}
