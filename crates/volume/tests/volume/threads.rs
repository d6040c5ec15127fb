//! Many threads on one volume, with the store's own threads running.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Caller, Contents, Diff, Error, NodeId, Result, Stage, Tree, View, Volume, Walk};

use crate::support::*;

const ACTIONS: [&str; 9] = ["mkdir", "create", "rename", "link", "unlink", "remove", "clone", "list", "read"];

/// A file's first byte decides its length and all its other bytes, so that a short or misplaced read shows.
fn whole_file(byte: u8) -> Vec<u8> {
    vec![byte; 1 << (byte % 19)]
}

/// The file has its data before it has a name, so no reader may ever find it empty.
fn create(volume: &Volume, path: &str, byte: u8) -> Result<()> {
    with_node(volume, split(path).0, |parent| {
        let file = volume.make_unnamed(parent, 0o644, Caller::default())?.node();
        let written = volume.write(file, 0, &whole_file(byte), KEEP);
        let linked = written.and_then(|()| volume.link(file, parent, split(path).1));
        volume.forget(file, 1 + u64::from(linked.is_ok()));
        linked.map(drop)
    })
}

fn act(volume: &Volume, random: &mut fastrand::Rng) -> (&'static str, Result<()>) {
    let mut path = || (0..random.usize(1..4)).map(|_| ["/a", "/b", "/c"][random.usize(..3)]).collect::<String>();
    let (one, other) = (path(), path());
    match random.u8(..16) {
        0..3 => ("mkdir", volume.create_directories(&one)),
        3..6 => ("create", create(volume, &one, random.u8(1..))),
        6 | 7 => ("rename", volume.rename_path(&one, &other)),
        // A random path is seldom a file and another free at once, so this makes the file first if it can.
        8 => ("link", create(volume, &one, 1).or_else(forgive).and_then(|()| link(volume, &one, &other))),
        9 => ("unlink", unlink(volume, &one)),
        10 => ("remove", volume.remove_tree(&one).map(drop)),
        11 if one.len() >= other.len() => ("clone", volume.clone_tree(&one, &other, REPLACE).map(drop)),
        12 => ("list", volume.read_directory(&one).map(drop)),
        _ => ("read", volume.read_file(&one).map(|bytes| assert!(bytes[0] != 0 && bytes == whole_file(bytes[0])))),
    }
}

/// Whether another thread's change to the names can explain an error.
fn is_lost_race(error: &Error) -> bool {
    use Error::*;
    matches!(error, NotFound | Exists | NotDirectory | IsDirectory | NotEmpty | LinkToDirectory | Invalid(_))
}

fn forgive(error: Error) -> Result<()> {
    if is_lost_race(&error) { Ok(()) } else { Err(error) }
}

#[test]
fn threads_that_fight_over_a_few_names_break_nothing() {
    let volume = Volume::create_on(SimDevice::new(1024 * MIB, 0), small(2).background(true)).unwrap();
    let successes = BTreeMap::from(ACTIONS.map(|action| (action, AtomicU64::new(0))));
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let (volume, successes, mut random) = (&volume, &successes, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..4000 {
                    match act(volume, &mut random) {
                        (action, Ok(())) => _ = successes[action].fetch_add(1, SeqCst),
                        (action, Err(error)) => assert!(is_lost_race(&error), "{action}: {error:?}"),
                    }
                }
            });
        }
    });
    println!("{successes:?}");
    assert!(successes.values().all(|count| count.load(SeqCst) >= 10), "{successes:?}");
    assert_clean(&volume);
    assert_eq!(volume.attributes(NodeId::ROOT).unwrap(), volume.view().tree("/").unwrap().root().attributes);
    assert_space_returns(&volume, MIB);
}

#[test]
fn a_rollback_loses_no_synced_write_to_the_clones_that_it_keeps() {
    let device = SimDevice::new(256 * MIB, 0);
    let volume = Volume::create_on(device.clone(), small(2).background(true)).unwrap();
    volume.create_directories("work/jobs").unwrap();
    volume.write_file("work/log", b"").unwrap();
    link(&volume, "work/log", "work/same log").unwrap();
    volume.clone_tree("work", "work/monday", SNAPSHOT).unwrap();
    volume.clone_tree("work", "work/jobs/one", CLONE).unwrap();

    let (log, mut expected, rollbacks) = (volume.resolve("work/jobs/one/log").unwrap().node(), Vec::new(), 100);
    std::thread::scope(|scope| {
        let roll_back = |_| _ = volume.clone_tree("work/monday", "work", REPLACE).unwrap();
        let roller = scope.spawn(move || (0..rollbacks).for_each(roll_back));
        while !roller.is_finished() || expected.len() < 1000 {
            let line = format!("{}\n", expected.len());
            volume.append(log, line.as_bytes(), KEEP).unwrap();
            volume.sync().unwrap();
            expected.extend(line.bytes());
        }
    });
    let survivor = Volume::open_on(device.crash(), stepped()).unwrap();
    for volume in [&volume, &survivor] {
        assert!(volume.read_file("work/jobs/one/same log").unwrap() == expected);
        assert_eq!((links(volume, "work/jobs/one/log"), volume.read_file("work/log").unwrap()), (2, vec![]));
        assert_clean(volume);
    }
}

/// The documentation promises these, so losing one must fail to compile.
const _: fn() = || {
    fn sendable<T: Send>() {}
    fn shareable<T: Send + Sync>() {}
    shareable::<(Volume, View, Tree, Stage, Error)>();
    sendable::<(Walk, Diff, Contents)>();
};
