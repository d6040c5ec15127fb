//! Many threads on one volume, with the store's own threads running.

use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Caller, Contents, Diff, Error, New, NodeId, Result, Stage, Tree, View, Volume, Walk};

use crate::support::*;

/// Every file holds one byte, repeated, so that a read from the wrong place or the wrong moment shows.
fn act(volume: &Volume, random: &mut fastrand::Rng) -> Result<()> {
    let mut path = || (0..random.usize(1..4)).map(|_| ["/a", "/b", "/c"][random.usize(..3)]).collect::<String>();
    let (one, other) = (path(), path());
    match random.u8(..16) {
        0..3 => volume.create_directories(&one),
        3..6 => with_node(volume, split(&one).0, |parent| {
            let file = volume.make(parent, split(&one).1, New::File, 0o644, Caller::default())?.node();
            let written = volume.write(file, 0, &vec![random.u8(1..); 1 << random.u8(..19)], KEEP);
            volume.forget(file, 1);
            written
        }),
        6 | 7 => volume.rename_path(&one, &other),
        8 => link(volume, &one, &other),
        9 => unlink(volume, &one),
        10 => volume.remove_tree(&one).map(drop),
        11 if one.len() >= other.len() => volume.clone_tree(&one, &other, REPLACE).map(drop),
        12 => volume.read_directory(&one).map(drop),
        _ => volume.read_file(&one).map(|bytes| assert!(bytes.iter().all(|byte| *byte == bytes[0] && *byte != 0))),
    }
}

#[test]
fn threads_that_fight_over_a_few_names_break_nothing() {
    let volume = Volume::create_on(SimDevice::new(1024 * MIB, 0), small(2).background(true)).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let (volume, mut random) = (&volume, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..4000 {
                    let result = act(volume, &mut random);
                    assert!(
                        !matches!(result, Err(Error::Store(_) | Error::Corrupt(_) | Error::UnknownNode)),
                        "{result:?}"
                    );
                }
            });
        }
    });
    assert_clean(&volume);
    assert_eq!(volume.attributes(NodeId::ROOT).unwrap(), volume.view().tree("/").unwrap().root().attributes);
    assert_space_returns(&volume, MIB);
}

/// The documentation promises these, so losing one must fail to compile.
const _: fn() = || {
    fn sendable<T: Send>() {}
    fn shareable<T: Send + Sync>() {}
    shareable::<(Volume, View, Tree, Stage, Error)>();
    sendable::<(Walk, Diff, Contents)>();
};
