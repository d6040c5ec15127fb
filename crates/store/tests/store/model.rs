//! Every operation at random, on deep trees, against a `BTreeMap`.

use std::collections::BTreeSet;

use fastrand::Rng;
use pandofs_store::{Store, View};

use crate::support::*;

fn compare_some(random: &mut Rng, view: &View, model: &Model) {
    for _ in 0..4 {
        let key = likely_key(random, model);
        assert_eq!(view.get(&key).unwrap().as_deref(), model.get(&key).map(Vec::as_slice), "get {key:?}");
    }
    let bounds = bounds(random);
    let mut expected: Vec<_> =
        model.range(bounds.clone()).map(|(key, value)| (key.clone(), value.clone().into())).collect();
    let mut scan = view.range(bounds.clone());
    if random.bool() {
        scan = scan.reversed();
        expected.reverse();
    }
    if random.bool() {
        scan = scan.whole();
    }
    assert!(scan.map(Result::unwrap).eq(expected), "scan {bounds:?}");
}

fn compare_diff(random: &mut Rng, view: &View, model: &Model) {
    let prefixes = [key(random, 0..3), key(random, 1..4)];
    let [a, b] = prefixes.each_ref().map(|prefix| under(model, prefix));
    let mut expected: BTreeSet<_> = a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key)).collect();
    let mut diff = view.diff(&prefixes[0], &prefixes[1]);
    while let Some(found) = diff.next() {
        let found = found.unwrap();
        assert_eq!(Some(&found.suffix), expected.pop_first());
        assert_eq!(found.a.as_deref(), a.get(&found.suffix).map(Vec::as_slice));
        assert_eq!(found.b.as_deref(), b.get(&found.suffix).map(Vec::as_slice));
        if random.u8(..20) == 0 {
            let target = key(random, 0..4);
            diff.seek(&target);
            expected.retain(|suffix| **suffix >= target);
        }
    }
    assert_eq!(expected, BTreeSet::new());
}

fn run(seed: u64, steps: usize, background: bool) {
    let random = &mut Rng::with_seed(seed);
    let options = random_options(random).background(background);
    let (device, mut store) = create(256 << 20, &options);
    let (empty_bytes, mut model) = (store.space().used_bytes, Model::new());
    let mut pinned = None;
    // Removing key by key must return the space as surely as one range delete. Those runs have no upserts that
    // remove, since such an upsert is a message for a key that the model lacks, and so would never delete.
    let ends_key_by_key = seed.is_multiple_of(2);
    let diligence = random.u8(..40);
    for _ in 0..steps {
        store.write(random_batch_where(random, &mut model, !ends_key_by_key)).unwrap();
        compare_some(random, &store.view(), &model);
        if random.u8(..100) < diligence {
            store.step().unwrap();
        }
        match random.u8(..100) {
            0..4 => store.sync().unwrap(),
            4..8 => compare_diff(random, &store.view(), &model),
            8..10 => assert_sound(&store),
            10..12 => {
                if let Some((view, then)) = pinned.replace((store.view(), model.clone())) {
                    assert!(contents(&view) == then, "a view has changed");
                }
            }
            12 => store.reclaim().unwrap(),
            13 => settle(&store),
            14 => {
                pinned = None;
                drop(store);
                store = Store::open_on(device.clone(), options.clone()).unwrap();
                assert!(contents(&store.view()) == model, "reopening has changed the store");
            }
            _ => {}
        }
    }
    drop(pinned);
    assert!(contents(&store.view()) == model);
    settle(&store);
    assert_sound(&store);
    if ends_key_by_key {
        model.keys().for_each(|key| write(&store, |batch| batch.delete(key)));
        store.reclaim().unwrap();
        assert_eq!(store.info().runs, 0);
    }
    if background {
        // The threads may hold an old tree for a moment longer.
        drop(store);
        store = Store::open_on(device, options.background(false)).unwrap();
    }
    assert_space_returns(&store, empty_bytes);
}

#[test]
fn agrees_with_a_map() {
    for_each_seed(seeds(0..24), |seed| run(seed, 400, false));
}

#[test]
fn agrees_with_a_map_while_threads_merge() {
    for_each_seed(seeds(0..6), |seed| run(seed, 400, true));
}

#[test]
#[ignore = "takes minutes"]
fn soak_agrees_with_a_map() {
    for_each_seed(seeds(1000..1500), |seed| run(seed, 1500, false));
}

/// A table that nobody has read is sorted in another way than one that is read as it grows.
#[test]
fn long_stretches_of_writes_with_no_read_agree_with_a_map() {
    for_each_seed(seeds(0..12), |seed| {
        let options = tiny().table_bytes(256 << 10).background(seed % 2 == 0);
        let ((_, store), random, mut model) = (create(256 << 20, &options), &mut Rng::with_seed(seed), Model::new());
        for _ in 0..8 {
            let upserts = random.bool();
            for _ in 0..random.usize(..5000) {
                let (key, value) = (key(random, 0..12), noise(random, 3));
                if upserts {
                    store.upsert(&key, APPEND, &value).unwrap();
                    model.entry(key).or_default().extend(value);
                } else if random.u8(..4) == 0 {
                    store.delete(&key).unwrap();
                    model.remove(&key);
                } else {
                    store.put(&key, &value).unwrap();
                    model.insert(key, value);
                }
            }
            let gone = key(random, 2..4);
            write(&store, |batch| batch.delete_prefix(&gone));
            model.retain(|key, _| !key.starts_with(&gone));
            assert!(contents(&store.view()) == model);
            store.exclusive_bytes(&[]).unwrap();
        }
    });
}

/// With few values, the two sides often hold equal messages, of which only one is covered by a newer shared message.
#[test]
fn a_diff_is_exact_when_values_repeat() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let (_device, store) = create(64 << 20, &random_options(random));
        let mut sides = [[0_u8; 256]; 2];
        let key = |side: usize, suffix: u8| [side as u8, suffix];
        (0..512).for_each(|at| store.put(key(at / 256, at as u8), [0; 16]).unwrap());
        for _ in 0..200 {
            let side = random.usize(..2);
            if random.u8(..8) == 0 {
                write(&store, |batch| batch.clone_prefix([side as u8], [1 - side as u8]));
                sides[1 - side] = sides[side];
            }
            for _ in 0..random.usize(..64) {
                let (suffix, value) = (random.u8(..), random.u8(..2));
                store.put(key(side, suffix), [value; 16]).unwrap();
                sides[side][usize::from(suffix)] = value;
            }
            for _ in 0..random.usize(..4) {
                store.step().unwrap();
            }
            let found: Vec<_> = store.view().diff([0], [1]).map(|difference| difference.unwrap().suffix[0]).collect();
            let differs = |suffix: &u8| sides[0][usize::from(*suffix)] != sides[1][usize::from(*suffix)];
            assert_eq!(found, (0..=255).filter(differs).collect::<Vec<_>>(), "seed {seed}");
        }
    }
}
