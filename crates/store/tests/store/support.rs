//! A `BTreeMap` that does what a store should, and random changes to apply to both.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use fastrand::Rng;
use pandofs_store::sim::SimDevice;
use pandofs_store::{Batch, Compression, Merge, Options, Store, View};

pub(crate) type Model = BTreeMap<Vec<u8>, Vec<u8>>;
pub(crate) type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Appends its delta, so that order shows. The empty delta removes the key.
pub(crate) struct Append;
pub(crate) const APPEND: u8 = 1;

impl Merge for Append {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        match delta {
            [] => *value = None,
            _ => value.get_or_insert_default().extend(delta),
        }
    }

    fn combine(&self, older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        (older.len() % 2 == 1 && !newer.is_empty()).then(|| [older, newer].concat())
    }
}

/// Tiny nodes and no threads.
pub(crate) fn tiny() -> Options {
    Options::tiny().background(false).merge(APPEND, "append", Append)
}

pub(crate) fn random_options(random: &mut Rng) -> Options {
    let compression = [Compression::None, Compression::Lz4, Compression::Lz4, Compression::Zstd][random.usize(..4)];
    let shape = tiny().leaf_bytes(512 << random.usize(..4)).block_bytes(64 << random.usize(..2));
    shape.fanout(4 << random.usize(..2)).table_bytes(2048 << random.usize(..5)).compression(compression)
}

pub(crate) fn create(size_bytes: u64, options: &Options) -> (SimDevice, Store) {
    let device = SimDevice::new(size_bytes, 0);
    (device.clone(), Store::create_on(device, options.clone()).unwrap())
}

#[track_caller]
pub(crate) fn write(store: &Store, fill: impl FnOnce(&mut Batch) -> &mut Batch) {
    let mut batch = Batch::new();
    fill(&mut batch);
    store.write(batch).unwrap();
}

pub(crate) fn settle(store: &Store) {
    for _ in 0..100_000 {
        if !store.step().unwrap() {
            return;
        }
    }
    panic!("background work never ends");
}

pub(crate) fn noise(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

pub(crate) fn contents(view: &View) -> Model {
    view.prefix("").map(|entry| entry.map(|(key, value)| (key, value.to_vec())).unwrap()).collect()
}

pub(crate) fn under(model: &Model, prefix: &[u8]) -> Model {
    let entries = model.range(prefix.to_vec()..).take_while(|(key, _)| key.starts_with(prefix));
    entries.map(|(key, value)| (key[prefix.len()..].to_vec(), value.clone())).collect()
}

pub(crate) fn assert_sound(store: &Store) {
    let report = store.check().unwrap();
    assert_eq!((report.mendable, report.lost), (0, Vec::new()));
}

/// Removes everything, and sees that all space comes back.
pub(crate) fn assert_space_returns(store: &Store, empty_bytes: u64) {
    write(store, |batch| batch.delete_prefix("").use_reserve());
    store.reclaim().unwrap();
    assert_eq!((store.space().used_bytes, store.info().nodes), (empty_bytes, 0));
}

/// The seeds of a quick run, or `PANDOFS_SEEDS=FIRST..END`.
pub(crate) fn seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("PANDOFS_SEEDS") else { return quick };
    let (first, end) = text.split_once("..").expect("PANDOFS_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

pub(crate) fn for_each_seed(seeds: Range<u64>, run: impl Fn(u64)) {
    for seed in seeds {
        let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed))).is_ok();
        assert!(passed, "replay with PANDOFS_SEEDS={seed}..{}", seed + 1);
    }
}

/// Few letters, so that keys and prefixes meet often, and among them the two that trouble range bounds.
pub(crate) fn key(random: &mut Rng, lengths: Range<usize>) -> Vec<u8> {
    (0..random.usize(lengths)).map(|_| b"\0ab\xff"[random.usize(..4)]).collect()
}

/// Most often a key that exists, or a neighbour of one.
pub(crate) fn likely_key(random: &mut Rng, model: &Model) -> Vec<u8> {
    let near = key(random, 0..8);
    match model.range(near.clone()..).next() {
        Some((existing, _)) if random.bool() => [existing.clone(), key(random, 0..2)].concat(),
        _ => near,
    }
}

pub(crate) fn bounds(random: &mut Rng) -> Bounds {
    let shared = key(random, 0..4);
    let mut keys = [(); 2].map(|()| [shared.clone(), key(random, 0..5)].concat());
    keys.sort();
    keys[1].push(0);
    let bound = |key| match random.u8(..40) {
        0 => Bound::Unbounded,
        1..20 => Bound::Included(key),
        _ => Bound::Excluded(key),
    };
    keys.map(bound).into()
}

fn value(random: &mut Rng) -> Vec<u8> {
    let len = if random.u8(..100) == 0 { random.usize(..5000) } else { random.usize(..40) };
    if random.bool() { noise(random, len) } else { vec![random.u8(..); len] }
}

/// Beyond this many keys clones stop, or they would double the model for ever.
const CROWD: usize = 1500;

/// Adds a random change to `batch`, and applies it to `model`.
fn change(random: &mut Rng, batch: &mut Batch, model: &mut Model, upserts_remove: bool) {
    use std::ops::RangeBounds;
    match random.u8(..100) {
        0..35 => {
            let (key, value) = (likely_key(random, model), value(random));
            batch.put(&key, &value);
            model.insert(key, value);
        }
        35..40 => {
            let prefix = key(random, 1..5);
            for number in 0..random.u8(..80) {
                let (key, value) = ([&prefix[..], &[number]].concat(), value(random));
                batch.put(&key, &value);
                model.insert(key, value);
            }
        }
        40..55 => {
            let key = likely_key(random, model);
            batch.delete(&key);
            model.remove(&key);
        }
        55..82 => {
            let (key, delta) = (likely_key(random, model), key(random, usize::from(!upserts_remove)..6));
            batch.upsert(&key, APPEND, &delta);
            let mut value = model.remove(&key);
            Append.apply(&mut value, &delta);
            model.extend(value.map(|value| (key, value)));
        }
        82..84 => {
            let bounds = bounds(random);
            batch.delete_range(bounds.clone());
            model.retain(|key, _| !bounds.contains(key));
        }
        84..87 => {
            let prefix = key(random, if model.len() > CROWD { 1..3 } else { 2..6 });
            batch.delete_prefix(&prefix);
            model.retain(|key, _| !key.starts_with(&prefix));
        }
        _ if model.len() > CROWD => {}
        kind => {
            let (from, to) = (key(random, 0..4), if random.u8(..30) == 0 { Vec::new() } else { key(random, 1..5) });
            let suffixes = if kind < 89 { bounds(random) } else { (Bound::Unbounded, Bound::Unbounded) };
            let source = under(model, &from);
            match kind {
                ..89 => batch.clone_range(&from, &to, suffixes.clone()),
                89..96 => batch.clone_prefix(&from, &to),
                _ => {
                    model.retain(|key, _| !key.starts_with(&from));
                    batch.rename_prefix(&from, &to)
                }
            };
            model.retain(|key, _| !key.strip_prefix(&to[..]).is_some_and(|suffix| suffixes.contains(&suffix.to_vec())));
            let source = source.into_iter().filter(|(suffix, _)| suffixes.contains(suffix));
            model.extend(source.map(|(suffix, value)| ([&to[..], &suffix].concat(), value)));
        }
    }
}

pub(crate) fn random_batch(random: &mut Rng, model: &mut Model) -> Batch {
    random_batch_where(random, model, true)
}

pub(crate) fn random_batch_where(random: &mut Rng, model: &mut Model, upserts_remove: bool) -> Batch {
    let mut batch = Batch::new();
    for _ in 0..random.usize(1..6) {
        change(random, &mut batch, model, upserts_remove);
    }
    batch
}
