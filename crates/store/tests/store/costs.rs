//! What operations cost, counted in requests and bytes.

use fastrand::Rng;
use pandofs_store::sim::{Counts, SimDevice};
use pandofs_store::{Options, Store};

use crate::support::*;

const MIB: u64 = 1 << 20;
const VALUES: u32 = 16 << 10;

fn options() -> Options {
    Options::default().background(false).merge(APPEND, "append", Append)
}

fn named(prefix: &str, number: u32) -> Vec<u8> {
    [prefix.as_bytes(), &number.to_be_bytes()].concat()
}

/// 64 MiB that do not compress, under `a/`, with nothing cached.
fn loaded() -> (SimDevice, Store) {
    let ((device, store), random) = (create(1 << 30, &options()), &mut Rng::with_seed(1));
    for number in 0..VALUES {
        // A file's attributes change along with its data, and lie far from it.
        write(&store, |batch| batch.put("A", number.to_be_bytes()).put(named("a/", number), noise(random, 4096)));
    }
    store.reclaim().unwrap();
    store.drop_cache();
    (device, store)
}

fn cost(device: &SimDevice, work: impl FnOnce()) -> Counts {
    let before = device.counts();
    work();
    let mut spent = device.counts();
    spent.reads -= before.reads;
    spent.read_bytes -= before.read_bytes;
    spent.writes -= before.writes;
    spent.written_bytes -= before.written_bytes;
    spent.flushes -= before.flushes;
    spent
}

#[test]
fn large_writes_reach_the_device_once_and_are_read_in_large_requests() {
    let (device, store) = loaded();
    // The 9 MiB are the zeroed log.
    assert!(device.counts().written_bytes < (9 + 67) * MIB, "{:?}", device.counts());
    let point = cost(&device, || drop(store.get(named("a/", 5000)).unwrap().unwrap()));
    assert!(point.reads <= 2 && point.read_bytes <= 40 << 10, "{point:?}");
    store.drop_cache();
    let scan = cost(&device, || assert_eq!(store.view().prefix("a/").count(), VALUES as usize));
    assert!(scan.reads < 110 && scan.read_bytes < 66 * MIB, "{scan:?}");
    store.drop_cache();
    let gets = cost(&device, || (0..VALUES).for_each(|number| drop(store.get(named("a/", number)))));
    assert!(gets.reads < 110 && gets.read_bytes < 66 * MIB, "{gets:?}");
    store.drop_cache();
    let random = &mut Rng::with_seed(2);
    let scattered = cost(&device, || (0..500).for_each(|_| drop(store.get(named("a/", random.u32(..VALUES))))));
    assert!(scattered.read_bytes < 500 * (25 << 10), "{scattered:?}");
}

#[test]
fn writes_read_nothing_and_a_small_sync_is_one_write_and_one_flush() {
    let (device, store) = loaded();
    let spent = cost(&device, || {
        write(&store, |batch| {
            batch.put(named("a/", 1), "x").delete(named("a/", 2)).upsert(named("a/", 3), APPEND, "y")
        });
        write(&store, |batch| batch.delete_range(named("a/", 100)..named("a/", 9000)));
        write(&store, |batch| batch.clone_prefix("a/", "b/").rename_prefix("b/", "c/"));
        store.sync().unwrap();
        store.sync().unwrap();
    });
    assert_eq!((spent.reads, spent.writes, spent.written_bytes, spent.flushes), (0, 1, 4096, 1));
}

#[test]
fn filters_spare_reads_for_absent_keys() {
    let (device, store) = loaded();
    let absent = |number| [named("a/", number), vec![1]].concat();
    let spent = cost(&device, || {
        (0..VALUES).step_by(16).for_each(|number| assert_eq!(store.get(absent(number)).unwrap(), None))
    });
    assert!(spent.reads < 50, "{spent:?}");
}

#[test]
fn a_clone_is_copied_only_on_abundant_write() {
    let ((device, store), random) = (loaded(), &mut Rng::with_seed(2));
    let used_bytes = store.space().used_bytes;
    write(&store, |batch| batch.clone_prefix("a/", "b/"));
    (0..VALUES)
        .step_by(256)
        .for_each(|number| write(&store, |batch| batch.upsert(named("b/", number), APPEND, "patch")));
    store.reclaim().unwrap();
    assert!(store.space().used_bytes <= used_bytes + (16 << 10));
    assert!(store.exclusive_bytes(&[b"b/"]).unwrap() <= 16 << 10);
    assert!(store.exclusive_bytes(&[b"a/", b"b/"]).unwrap() >= 64 * MIB);

    store.drop_cache();
    let diff = cost(&device, || assert_eq!(store.view().diff("a/", "b/").count(), 64));
    assert!(diff.read_bytes < 2 * MIB, "{diff:?}");

    // Once most of it has changed, in any order, it scans like new.
    let mut numbers: Vec<u32> = (0..VALUES).collect();
    random.shuffle(&mut numbers);
    numbers[..VALUES as usize * 3 / 4].iter().for_each(|&number| {
        write(&store, |batch| batch.put(named("b/", number), noise(random, 4096)));
    });
    store.reclaim().unwrap();
    store.drop_cache();
    let scan = cost(&device, || assert_eq!(store.view().prefix("b/").count(), VALUES as usize));
    assert!(scan.reads < 160 && scan.read_bytes < 70 * MIB, "{scan:?}");
}

#[test]
fn scattered_reads_of_a_few_values_each_read_nothing_ahead() {
    let ((device, store), random) = (loaded(), &mut Rng::with_seed(2));
    for _ in 0..4 {
        write(&store, |batch| (0..8).fold(batch, |batch, _| batch.put(named("a/", random.u32(..VALUES)), [1; 4096])));
        store.exclusive_bytes(&[]).unwrap();
    }
    let spent = cost(&device, || {
        for start in std::iter::repeat_with(|| random.u32(..VALUES - 8)).take(200) {
            (start..start + 8).for_each(|number| drop(store.get(named("a/", number)).unwrap().unwrap()));
        }
    });
    assert!(spent.read_bytes < 200 * (64 << 10), "{spent:?}");
}

#[test]
fn a_store_that_has_aged_scans_like_a_new_one() {
    let ((device, store), random) = (loaded(), &mut Rng::with_seed(2));
    // Five milliseconds a request and 100 MB a second, in microseconds.
    let scan = || {
        store.drop_cache();
        let spent = cost(&device, || assert_eq!(store.view().prefix("a/").count(), VALUES as usize));
        5000 * spent.reads + spent.read_bytes / 100
    };
    let new = scan();
    for _ in 0..150 {
        for length in [1, 1, 2, 2, 4, 12] {
            let start = random.u32(..VALUES - length);
            write(&store, |batch| batch.delete_range(named("a/", start)..named("a/", start + length)));
            (start..start + length)
                .for_each(|number| write(&store, |batch| batch.put(named("a/", number), noise(random, 4096))));
        }
        store.exclusive_bytes(&[]).unwrap();
        settle(&store);
    }
    let aged = scan();
    assert!(aged * 100 <= new * 115, "{aged} against {new}: {:?}", store.info());
}

#[test]
fn what_no_clone_sees_of_shared_runs_comes_back_unasked() {
    let (_, store) = loaded();
    let used_bytes = store.space().used_bytes;
    write(&store, |batch| batch.clone_prefix("a/", "b/").clone_prefix("a/", "c/"));
    for (tree, start) in
        ["a/", "b/", "c/"].into_iter().flat_map(|tree| (0..VALUES).step_by(256).map(move |start| (tree, start)))
    {
        write(&store, |batch| batch.delete_range(named(tree, start)..named(tree, start + 128)));
    }
    store.exclusive_bytes(&[]).unwrap();
    settle(&store);
    assert!(store.space().used_bytes < used_bytes * 55 / 100, "{:?}", store.space());
}

#[test]
fn chains_of_clones_and_renames_keep_the_tree_low_and_the_layers_few() {
    let ((_, store), random) = (create(1 << 30, &tiny()), &mut Rng::with_seed(1));
    let tree = |generation: u32| format!("{generation}/");
    let mut model: Model = (0..2000).map(|number| (named("", number), noise(random, 40))).collect();
    model.iter().for_each(|(key, value)| write(&store, |batch| batch.put([b"0/", &key[..]].concat(), value)));
    store.reclaim().unwrap();
    let first = store.info();
    for generation in 1..=1000 {
        let (number, name) = (random.u32(..2000), tree(generation));
        model.get_mut(&named("", number)).unwrap().push(b'+');
        write(&store, |batch| {
            batch.clone_prefix(tree(generation - 1), &name).upsert(named(&name, number), APPEND, "+")
        });
        write(&store, |batch| batch.delete_prefix(tree(generation - 1)));
    }
    let mut name = tree(1000);
    for _ in 0..500 {
        // mkdir n; mv a n/; mv n a
        write(&store, |batch| batch.put("n/", "").rename_prefix("1000/", "n/a/").rename_prefix("n/", "1000/"));
        name.push_str("a/");
        store.step().unwrap();
    }
    assert!(under(&contents(&store.view()), name.as_bytes()) == model);
    store.reclaim().unwrap();
    let last = store.info();
    assert!(last.height <= first.height + 2 && last.max_layers <= 16, "{first:?} {last:?}");
    assert_sound(&store);
}

#[test]
fn layers_stay_few_though_nobody_calls_step() {
    let ((_, store), random) = (create(1 << 30, &tiny()), &mut Rng::with_seed(1));
    for _ in 0..30_000 {
        write(&store, |batch| batch.put(random.u32(..4000).to_be_bytes(), noise(random, 30)));
    }
    assert!(store.info().max_layers < 120, "{:?}", store.info());
}

#[test]
fn a_flood_of_overwrites_takes_bounded_space() {
    let ((_, store), random) =
        (create(1 << 30, &options().leaf_bytes(64 << 10).background(true)), &mut Rng::with_seed(1));
    let mut most_bytes = 0;
    for _ in 0..48 {
        (0..1024).for_each(|number| store.put(named("a/", number), noise(random, 4096)).unwrap());
        store.sync().unwrap();
        most_bytes = most_bytes.max(store.space().used_bytes);
    }
    assert!(most_bytes < 36 * 4 * MIB, "{most_bytes}");
}

#[test]
fn the_cache_stays_within_its_size() {
    let (device, store) = loaded();
    drop(store);
    let store = Store::open_on(device, options().cache_bytes(8 * MIB)).unwrap();
    let random = &mut Rng::with_seed(2);
    (0..3000).for_each(|_| drop(store.get(named("a/", random.u32(..VALUES)))));
    assert_eq!(store.view().prefix("a/").count(), VALUES as usize);
    assert!((MIB..=8 * MIB).contains(&store.stats().cache_bytes));
}

#[test]
fn a_diff_makes_no_queries_for_keys_that_were_rewritten_unchanged() {
    let (_device, store) = create(1 << 30, &options());
    for number in 0..VALUES {
        let value = number.to_be_bytes();
        write(&store, |batch| batch.put(named("a/", number), value).put(named("b/", number), value));
    }
    store.put(named("b/", 7), "other").unwrap();
    store.reclaim().unwrap();

    let before = store.stats().cache_hits;
    let suffixes: Vec<_> = store.view().diff("a/", "b/").map(|difference| difference.unwrap().suffix).collect();
    assert_eq!(suffixes, [named("", 7)]);
    let hits = store.stats().cache_hits - before;
    assert!(hits < u64::from(VALUES) / 10, "{hits} cache hits");
}

#[test]
fn a_leaf_that_is_cloned_while_a_merge_is_due_is_merged_once() {
    let ((device, store), random) = (create(1 << 30, &options()), &mut Rng::with_seed(1));
    for layer in 0..10 {
        (0..100).for_each(|number| store.put(named("a/", 10 * number + layer), noise(random, 1024)).unwrap());
        store.exclusive_bytes(&[]).unwrap();
    }
    write(&store, |batch| batch.clone_prefix("a/", "b/"));
    settle(&store);
    store.reclaim().unwrap();
    store.drop_cache();
    assert_eq!(store.stats().merges, 1);
    assert_eq!(cost(&device, || assert_eq!(store.view().diff("a/", "b/").count(), 0)).read_bytes, 0);
}

#[test]
fn a_scan_through_more_layers_than_read_ahead_has_chunks_reads_each_about_once() {
    let ((device, store), random) = (loaded(), &mut Rng::with_seed(2));
    drop(store);
    let store = Store::open_on(device.clone(), options().cache_bytes(96 * MIB)).unwrap();
    for _ in 0..24 {
        (0..768).for_each(|_| store.put(named("a/", random.u32(..VALUES)), noise(random, 4096)).unwrap());
        store.exclusive_bytes(&[]).unwrap();
    }
    store.drop_cache();
    let view = store.view();
    let scan = cost(&device, || {
        for start in (0..VALUES).step_by(256) {
            assert_eq!(view.range(named("a/", start)..named("a/", start + 256)).whole().count(), 256);
        }
    });
    assert!(scan.read_bytes < store.space().used_bytes * 3 / 2, "{scan:?} of {:?}", store.space());
}

#[test]
fn small_values_that_are_read_one_by_one_in_order_are_fetched_once() {
    const SMALL_VALUES: u32 = 96 << 10;
    let ((device, store), random) = (create(1 << 30, &options()), &mut Rng::with_seed(3));
    (0..SMALL_VALUES).for_each(|number| store.put(named("a/", number), noise(random, 256)).unwrap());
    store.reclaim().unwrap();
    store.drop_cache();
    let spent = cost(&device, || {
        for number in 0..SMALL_VALUES / 2 {
            // As a walk reads attributes and data in turn.
            for start in [0, SMALL_VALUES / 2] {
                assert!(store.get(named("a/", start + number)).unwrap().is_some());
            }
        }
    });
    // The first reader's read-ahead ends in what the second has passed.
    assert!(
        spent.reads < 64 && spent.read_bytes < store.space().used_bytes * 5 / 4,
        "{spent:?} of {:?}",
        store.space()
    );
}

#[test]
fn what_is_removed_before_its_commit_is_never_written() {
    for values in [100, 1000] {
        let ((device, store), random) = (create(1 << 30, &options()), &mut Rng::with_seed(1));
        let spent = cost(&device, || {
            (0..values).for_each(|number| store.put(named("a/", number), noise(random, 4096)).unwrap());
            write(&store, |batch| batch.put("kept", "yes").delete_prefix("a/"));
            store.sync().unwrap();
        });
        assert!(spent.written_bytes <= 32 << 10, "{spent:?}");
        assert_eq!(Store::open_on(device.crash(), options()).unwrap().get("kept").unwrap().unwrap(), "yes");
    }
}

#[test]
fn tidying_looks_only_at_what_has_changed() {
    let ((device, store), random) = (create(1 << 30, &tiny()), &mut Rng::with_seed(1));
    store.load((0..40_000).map(|number| Ok((named("a/", number), noise(random, 60))))).unwrap();
    // Each run is left in two overlapping parts, and it takes a read to tell how much of such a run is visible.
    write(&store, |batch| batch.clone_prefix("a/", "b/"));
    for start in (0..40_000).step_by(30) {
        write(&store, |batch| batch.delete_range(named("a/", start)..named("a/", start + 1)));
        write(&store, |batch| batch.delete_range(named("b/", start + 9)..named("b/", start + 10)));
    }
    store.reclaim().unwrap();
    store.drop_cache();
    let spent = cost(&device, || {
        store.put("c", "one more").unwrap();
        store.reclaim().unwrap();
    });
    assert!(store.info().leaves > 1000 && spent.reads < 20, "{spent:?} {:?}", store.info());
}
