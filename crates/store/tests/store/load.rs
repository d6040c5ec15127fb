//! Bulk loads, and the single-call writes.

use std::{io, thread};

use fastrand::Rng;
use pandofs_store::{Batch, Compression, Error, MAX_KEY_BYTES, MAX_VALUE_BYTES, Options, Result, Store};

use crate::support::*;

fn numbered(count: u32, value_bytes: usize) -> Model {
    let mut random = Rng::with_seed(count.into());
    (0..count).map(|number| (number.to_be_bytes().to_vec(), noise(&mut random, value_bytes))).collect()
}

fn load(store: &Store, entries: &Model) -> Result<u64> {
    store.load(entries.iter().map(Ok))
}

#[test]
fn loads_mix_with_other_writes_and_are_durable_on_return() {
    for_each_seed(seeds(0..20), |seed| {
        let random = &mut Rng::with_seed(seed);
        let options = random_options(random);
        let ((device, store), mut model) = (create(256 << 20, &options), Model::new());
        for _ in 0..4 {
            (0..20).for_each(|_| store.write(random_batch(random, &mut model)).unwrap());
            let entries: Model = (0..random.usize(..800)).map(|_| (key(random, 0..7), noise(random, 30))).collect();
            assert_eq!(load(&store, &entries).unwrap(), entries.len() as u64);
            model.extend(entries);
            assert_eq!(contents(&store.view()), model);
            assert_eq!(contents(&Store::open_on(device.crash(), options.clone()).unwrap().view()), model);
        }
        settle(&store);
        assert_sound(&store);
        assert_eq!(contents(&store.view()), model);
    });
}

#[test]
fn a_crash_keeps_a_prefix_of_the_writes_around_a_load() {
    let (before, entries) = (Model::from([(b"before".to_vec(), Vec::new())]), numbered(200, 40));
    let loaded: Model = before.clone().into_iter().chain(entries.clone()).collect();
    let after: Model = loaded.clone().into_iter().chain([(b"after".to_vec(), Vec::new())]).collect();
    for requests in 0.. {
        let (device, store) = create(64 << 20, &tiny());
        store.put("before", "").unwrap();
        device.cut_power_after(requests);
        let was_loaded = load(&store, &entries).is_ok();
        let was_synced = store.put("after", "").and_then(|()| store.sync()).is_ok();
        let found = contents(&Store::open_on(device.crash(), tiny()).unwrap().view());
        let allowed = [&Model::new(), &before, &loaded, &after];
        assert!(allowed[2 * usize::from(was_loaded) + usize::from(was_synced)..].contains(&&found), "{requests}");
        if was_synced {
            break;
        }
    }
}

#[test]
fn a_load_is_written_once() {
    let options = Options::default().background(false).leaf_bytes(256 << 10).fanout(4).compression(Compression::None);
    let (device, store) = create(256 << 20, &options);
    let before = device.counts().written_bytes;
    load(&store, &numbered(20_000, 996)).unwrap();
    settle(&store);
    let written_bytes = device.counts().written_bytes - before;
    assert!((20_000_000..23_000_000).contains(&written_bytes), "{written_bytes}");
    assert!(store.info().height >= 2);
}

#[test]
fn a_refused_load_leaves_nothing() {
    let (_, store) = create(16 << 20, &tiny().leaf_bytes(64 << 10));
    let (good, empty_bytes) = (numbered(2000, 100), store.space().used_bytes);
    let ending_in = |last| store.load(good.clone().into_iter().map(Ok).chain([last]));
    for key in [vec![0], 1999u32.to_be_bytes().to_vec(), vec![9; MAX_KEY_BYTES + 1]] {
        assert!(matches!(ending_in(Ok((key, Vec::new()))), Err(Error::Invalid(why)) if why.contains("entry 2001")));
    }
    assert!(matches!(ending_in(Ok((vec![9], vec![0; MAX_VALUE_BYTES + 1]))), Err(Error::Invalid(_))));
    assert!(matches!(ending_in(Err(io::Error::other("the source failed").into())), Err(Error::Io(_))));
    assert!(matches!(load(&store, &numbered(20_000, 1000)), Err(Error::Full)));
    assert_eq!((contents(&store.view()), store.space().used_bytes), (Model::new(), empty_bytes));

    assert_eq!(load(&store, &good).unwrap(), 2000);
    store.close().unwrap();
    assert!(matches!(load(&store, &good), Err(Error::ReadOnly(_))));
}

#[test]
fn others_write_during_a_load_and_see_all_of_it_or_none() {
    let (_, store) = create(256 << 20, &tiny().background(true));
    let (entries, mut writes) = (numbered(5000, 40), 0);
    thread::scope(|scope| {
        // The load waits halfway for a write, so that the two are sure to overlap.
        let (has_written, wait_for_write) = std::sync::mpsc::sync_channel(0);
        let input = entries.iter().enumerate().map(move |(at, (key, value))| {
            if at == 2500 {
                wait_for_write.recv().unwrap();
            }
            Ok((key, value))
        });
        let loader = scope.spawn(|| store.load(input).unwrap());
        while !loader.is_finished() && writes < 10_000 {
            store.put(format!("other/{writes}"), "").unwrap();
            if writes == 100 {
                has_written.send(()).unwrap();
            }
            writes += 1;
            let view = store.view();
            let has = |number: u32| view.get(number.to_be_bytes()).unwrap().is_some();
            assert_eq!(has(0), has(4999));
        }
    });
    assert!(writes > 100);
    assert_eq!(contents(&store.view()).len(), 5000 + writes);
}

#[test]
fn a_durable_write_takes_the_earlier_ones_with_it() {
    let (device, store) = create(64 << 20, &tiny());
    store.put("a", "1").unwrap();
    store.put("b", "2").unwrap();
    store.upsert("a", APPEND, "+").unwrap();
    store.delete("b").unwrap();
    let mut batch = Batch::new();
    batch.put("c", "3");
    store.write_durable(batch).unwrap();
    let found = contents(&Store::open_on(device.crash(), tiny()).unwrap().view());
    assert_eq!(found, Model::from([("a".into(), "1+".into()), ("c".into(), "3".into())]));
}
