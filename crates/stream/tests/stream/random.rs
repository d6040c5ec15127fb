//! Random changes, sent against random earlier snapshots, always arrive exactly.

use std::ffi::OsStr;
use std::path::PathBuf;

use fastrand::Rng;
use pandofs_volume::{Allocate, Caller, Error, Flags, Kind, New, Rename, SetAttributes, SetXattr, Timestamp};

use super::*;

/// Few names make changes collide, and these sort differently by name and by whole path.
const NAMES: [&str; 5] = ["a", "a.b", "a0", "b", "\u{1}"];

fn pick(volume: &Volume, random: &mut Rng, wanted: impl Fn(Kind) -> bool) -> PathBuf {
    let entries = volume.view().tree("work").unwrap().walk().map(Result::unwrap);
    let paths: Vec<_> = entries.filter(|entry| wanted(entry.attributes.kind)).map(|entry| entry.path).collect();
    Path::new("work").join(random.choice(paths).unwrap_or_default())
}

/// Gives files names inside and outside `work`, as a package manager does with its cache.
fn link_many(volume: &Volume, random: &mut Rng) {
    volume.create_directories("cache").unwrap();
    for index in 0..12 {
        let directory = format!("work/{}/{}", NAMES[random.usize(..3)], NAMES[random.usize(..3)]);
        volume.create_directories(&directory).unwrap();
        let path = format!("cache/{}", index / 3);
        volume.write_file(&path, &noise(index, 2000)).unwrap();
        volume.link(node(volume, path), node(volume, directory), index.to_string()).unwrap();
    }
}

fn change(volume: &Volume, random: &mut Rng) -> pandofs_volume::Result<()> {
    let directory = pick(volume, random, |kind| kind == Kind::Directory);
    let (file, any) = (pick(volume, random, |kind| kind == Kind::File), pick(volume, random, |_| true));
    let name = OsStr::new(NAMES[random.usize(..NAMES.len())]);
    let (parent, new_path) = (node(volume, &directory), directory.join(name));
    let offset = if random.bool() { random.u64(..8) * 4096 } else { random.u64(..30_000) };
    let length = if random.bool() { 8192 } else { random.usize(1..9000) };
    let make = |new| volume.make(parent, name, new, 0o755, Caller::default()).map(drop);
    let set = |path, attributes| volume.set_attributes(node(volume, path), &attributes).map(drop);
    let is_root = any == Path::new("work");
    let keep = Privileges::Keep;
    match random.u32(..25) {
        0..=2 => make(New::Directory),
        3..=5 => make(New::File).and_then(|()| volume.write_file(new_path, &noise(random.u64(..), length))),
        6 => make([New::Symlink(name), New::Fifo, New::Socket, New::CharDevice(offset)][random.usize(..4)]),
        7 | 8 => volume.write(node(volume, &file), offset, &noise(random.u64(..), length), keep),
        9 => volume.write(node(volume, &file), offset, &vec![0; length], keep),
        10 => volume.allocate(node(volume, &file), offset, length as u64, Allocate::Punch, keep),
        11 => set(&file, SetAttributes { size_bytes: Some(offset), ..SetAttributes::default() }),
        12 => {
            let modified = Some(Timestamp { seconds: random.i64(..), nanoseconds: random.u32(..1_000_000_000) });
            set(&any, SetAttributes { mode: Some(random.u16(..0o10000)), uid: Some(7), modified, ..Default::default() })
        }
        13 if random.bool() => volume.remove_xattr(node(volume, &any), "trusted.x"),
        13 => volume.set_xattr(node(volume, &any), "trusted.x", &noise(offset, 9), SetXattr::Any, keep),
        14..=16 => volume.link(node(volume, if random.u8(..4) == 0 { &any } else { &file }), parent, name).map(drop),
        17 | 18 if !is_root => volume.remove_tree(any).map(drop),
        19..=21 if !is_root => {
            let how = if random.u8(..3) == 0 { Rename::Exchange } else { Rename::Replace };
            volume.rename(node(volume, any.parent().unwrap()), any.file_name().unwrap(), parent, name, how)
        }
        22 | 23 if volume.view().tree(&any)?.walk().count() < 25 => {
            volume.clone_tree(any, new_path, CloneOptions::new().read_only(random.u8(..4) == 0).replace(true)).map(drop)
        }
        24 => {
            let flags = Flags { immutable: random.u8(..4) == 0, append_only: random.u8(..4) == 0 };
            volume.set_flags(node(volume, &file), flags)
        }
        _ => Ok(()),
    }
}

fn run(seed: u64) {
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let (here, there, beyond) = (volume(), volume(), volume());
    if seed.is_multiple_of(2) {
        link_many(&here, &mut random);
    }
    for round in 0..8 {
        for _ in 0..random.usize(1..30) {
            let result = change(&here, &mut random);
            assert!(!matches!(result, Err(Error::Store(_) | Error::Corrupt(_))), "{result:?}");
        }
        let name = round.to_string();
        // A snapshot of the root leaves out the earlier ones, and holds those that were made of its parts.
        let source = if seed.is_multiple_of(3) { "/" } else { "work" };
        here.clone_tree(source, &name, CloneOptions::new().read_only(true)).unwrap();
        let earlier = |random: &mut Rng| (round > 0).then(|| random.usize(round.max(3) - 3..round).to_string());
        transfer(&here, &there, &name, earlier(&mut random).as_deref());
        // A received snapshot has a history of its own, and is sent on just as well.
        transfer(&there, &beyond, &name, earlier(&mut random).filter(|_| random.u8(..4) > 0).as_deref());
    }
    // The way back: the base is newer than the snapshot.
    here.remove_tree("3").unwrap();
    transfer(&there, &here, "3", Some("7"));
    for volume in [here, there, beyond] {
        let report = volume.check().unwrap();
        assert!(report.is_clean(), "{}", report.problems[0]);
    }
}

#[test]
fn random_histories_arrive_exactly() {
    (0..60).for_each(run);
}

#[test]
#[ignore = "takes minutes"]
fn soak_random_histories() {
    (60..3000).for_each(run);
}
