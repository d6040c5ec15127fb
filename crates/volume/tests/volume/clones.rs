//! Clones, snapshots and stages.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Caller, Error, Kind, Metadata, New, NodeId, NodePath, Options, Publish, Timestamp, Volume};

use crate::support::*;

/// Each clone is made from the last and written to, and two in three are removed along the way.
fn chain(options: Options, clones: u64, renames: u64, file_bytes: u64) {
    let device = SimDevice::new(2048 * MIB, 0);
    let volume = sim::create(device.clone(), options.clone()).unwrap();
    let mut files: BTreeMap<PathBuf, Vec<u8>> =
        (0..64).map(|file| (format!("{}/{}", file / 8, file % 8).into(), noise(file, file_bytes))).collect();
    volume.create_directories("a").unwrap();
    for (path, bytes) in &files {
        volume.create_directories(PathBuf::from("a/0").join(path.parent().unwrap())).unwrap();
        volume.write_file(PathBuf::from("a/0").join(path), bytes).unwrap();
    }
    settle(&volume);

    let (mut random, mut kept, mut costs) = (fastrand::Rng::with_seed(5), Vec::new(), Vec::new());
    for clone in 1..=clones {
        let (before, start) = (device.counts(), Instant::now());
        volume.clone_tree(format!("a/{}", clone - 1), format!("a/{clone}"), CLONE).unwrap();
        let elapsed = start.elapsed();
        for (path, bytes) in files.iter_mut().filter(|_| random.u8(..8) == 0).collect::<Vec<_>>() {
            let offset = (clone * 7919 + u64::from(bytes[0]) * 4096) % (file_bytes - 16);
            bytes[offset as usize..][..16].copy_from_slice(&noise(clone, 16));
            patch(&volume, &format!("a/{clone}/{}", path.display()), offset, &noise(clone, 16));
        }
        if !(clone - 1).is_multiple_of(3) {
            volume.remove_tree(format!("a/{}", clone - 1)).unwrap();
        }
        settle(&volume);
        costs.push((device.counts().written_bytes - before.written_bytes, elapsed));
        if clone.is_multiple_of(clones / 5) {
            kept.push((clone, files.clone()));
        }
    }
    let tenth = costs.len() / 10;
    let [first, last] = [&costs[..tenth], &costs[costs.len() - tenth..]].map(|costs| {
        let (mut bytes, mut times): (Vec<_>, Vec<_>) = costs.iter().copied().unzip();
        bytes.sort();
        times.sort();
        (bytes[tenth / 2], times[tenth / 2])
    });
    println!("median bytes written a round and time to clone: first {first:?}, last {last:?}; {:?}", volume.info());
    assert!(2 * last.0 <= 3 * first.0, "{first:?} {last:?}");

    let height = volume.info().height;
    for _ in 0..renames {
        volume.create_directories("n").unwrap();
        volume.rename_path("a", "n/a").unwrap();
        volume.rename_path("n", "a").unwrap();
        settle(&volume);
    }
    assert!(volume.info().height <= height + 2, "{:?}", volume.info());
    volume.close().unwrap();
    let volume = sim::open(device, options).unwrap();
    for (clone, files) in kept {
        assert!(all_files(&volume, &format!("{}{clone}", "a/".repeat(renames as usize + 1))) == files, "clone {clone}");
    }
    assert_clean(&volume);
    assert_space_returns(&volume, MIB);
}

#[test]
fn a_chain_of_clones_stays_cheap() {
    chain(small(1), 150, 30, 32 * KIB);
}

#[test]
#[ignore = "takes a minute"]
fn soak_chain_of_clones() {
    chain(stepped(), 1500, 200, MIB);
}

#[test]
fn a_clone_keeps_all_but_the_upper_half_of_each_number() {
    let (device, volume) = new_volume(64 * MIB);
    volume.create_directories("base/deep").unwrap();
    for path in ["base/plain", "base/inner", "outer"] {
        volume.write_file(path, path.as_bytes()).unwrap();
    }
    link(&volume, "base/inner", "base/deep/inner").unwrap();
    link(&volume, "outer", "base/deep/outer").unwrap();
    volume.clone_tree("base", "copy", CLONE).unwrap();
    let numbers = |volume: &Volume, top: &str| {
        ["", "plain", "deep", "inner", "deep/outer"].map(|path| volume.metadata(format!("{top}/{path}")).unwrap())
    };
    let copies = numbers(&volume, "copy");
    for (mut base, copy) in numbers(&volume, "base").into_iter().zip(copies) {
        assert!(base.inode != copy.inode && base.inode as u32 == copy.inode as u32);
        (base.inode, base.links) = (copy.inode, copy.links);
        assert_eq!(base, copy);
    }
    assert_eq!((copies[3].links, copies[4].links), (2, 1));
    volume.rename_path("copy", "base/deep/moved").unwrap();
    let moved = numbers(&reopen(&device, volume), "base/deep/moved");
    assert_eq!(moved.map(|attributes| attributes.inode), copies.map(|attributes| attributes.inode));
}

#[test]
fn rolling_back_the_root_keeps_its_snapshots() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("snapshots").unwrap();
    for day in ["monday", "tuesday"] {
        volume.write_file("diary", day.as_bytes()).unwrap();
        volume.clone_tree("/", format!("snapshots/{day}"), SNAPSHOT).unwrap();
    }
    assert_eq!(names(&volume, "snapshots/tuesday/snapshots"), [""; 0]);
    let (clones, open) = (volume.view().clones("/").unwrap(), volume.resolve("diary").unwrap().node());

    let stale = volume.clone_tree("snapshots/monday", "/", REPLACE).unwrap();
    assert!(stale.entries.contains(&(NodeId::ROOT, "diary".into())));
    assert_eq!(volume.read_file("diary").unwrap(), b"monday");
    assert_eq!(volume.attributes(open).unwrap().size_bytes, 7);
    assert_eq!(volume.view().clones("/").unwrap(), clones);
    volume.clone_tree("/", "snapshots/wednesday", SNAPSHOT).unwrap();
    assert_eq!(names(&volume, "snapshots/wednesday/snapshots"), [""; 0]);
    assert_clean(&volume);
}

#[test]
fn a_rollback_keeps_every_snapshot_inside_also_after_a_rename() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("p/s").unwrap();
    volume.create_directories("p/part").unwrap();
    for (from, to) in [("p/part", "p/s/old-part"), ("p", "p/s/1"), ("p", "p/s/2"), ("p/part", "p/s/new-part")] {
        volume.clone_tree(from, to, SNAPSHOT).unwrap();
    }
    volume.clone_tree("p/s/2", "p", REPLACE).unwrap();
    volume.rename(NodeId::ROOT, "p", NodeId::ROOT, "q", pandofs_volume::Rename::Replace).unwrap();
    volume.clone_tree("q/s/1", "q", REPLACE).unwrap();
    assert_eq!(names(&volume, "q/s"), ["1", "2", "new-part", "old-part"]);
    volume.clone_tree("q", "q/s/3", SNAPSHOT).unwrap();
    assert_eq!(names(&volume, "q/s/3/s"), ["new-part", "old-part"]);
    assert_clean(&volume);
}

#[test]
fn a_clone_with_many_links_outlives_a_crash_and_its_source() {
    let (device, volume) = new_volume(256 * MIB);
    volume.create_directories("a").unwrap();
    for file in 0..600 {
        volume.write_file(format!("a/{file}"), &noise(file, 20 * KIB)).unwrap();
        link(&volume, &format!("a/{file}"), &format!("a/{file}.link")).unwrap();
    }
    volume.sync().unwrap();
    let files = all_files(&volume, "a");
    let _unpublished = volume.stage_from("a").unwrap();
    volume.clone_tree("a", "b", CLONE).unwrap();
    volume.sync().unwrap();

    let volume = sim::open(device.crash(), stepped()).unwrap();
    assert_clean(&volume);
    volume.remove_tree("a").unwrap();
    assert!(all_files(&volume, "b") == files);
    assert_eq!(volume.view().tree("b").unwrap().links().unwrap().len(), 600);
    assert_space_returns(&volume, MIB);
}

#[test]
fn a_stage_stores_exactly_what_it_is_given_and_shows_nothing_until_published() {
    let (_, volume) = new_volume(64 * MIB);
    let time = |seconds| Timestamp { seconds, nanoseconds: 7 };
    let metadata = Metadata {
        mode: 0o6751,
        uid: 12,
        gid: 34,
        accessed: time(-5),
        modified: time(1 << 34),
        changed: Some(time(3)),
        created: Some(time(4)),
        xattrs: vec![("security.capability".into(), vec![1, 2])],
    };
    let mut stage = volume.stage().unwrap();
    for (path, new) in [("", New::Directory), ("d", New::File), ("d", New::Directory), ("d/f", New::File)] {
        stage.put(path, new, &metadata).unwrap();
    }
    stage.put("s", New::Symlink("d".as_ref()), &Metadata::default()).unwrap();
    assert!(matches!(stage.put("s/escape", New::File, &metadata), Err(Error::NotDirectory)));
    assert!(matches!(stage.put("../escape", New::File, &metadata), Err(Error::Invalid(_))));
    stage.write("d/f", MIB, b"data").unwrap();
    stage.link("d/f", "s").unwrap();
    stage.clone_within("d", "e").unwrap();
    stage.clone_within("e/f", "e").unwrap();
    stage.rename("e", "g").unwrap();
    let mut fork = stage.fork().unwrap();
    fork.remove("d").unwrap();
    assert_eq!(fork.kind("s").unwrap(), Some(Kind::File));
    drop(fork);
    assert_eq!(names(&volume, "/"), [""; 0]);
    assert_clean(&volume);

    stage.publish("tree", Publish::new().read_only(true).identity(99)).unwrap();
    let view = volume.view();
    assert_eq!(view.find_snapshot(99).unwrap(), Some("/tree".into()));
    let tree = view.tree("tree").unwrap();
    assert_eq!(tree.walk().map(|entry| Metadata::from(&entry.unwrap())).collect::<Vec<_>>(), vec![metadata; 5]);
    assert_eq!(tree.links().unwrap(), [["d/f", "s"].map(PathBuf::from)]);
    assert_eq!(tree.extents(&tree.entry("g").unwrap()).unwrap().as_slice(), std::slice::from_ref(&(MIB..MIB + 4)));
    let made = with_node(&volume, "tree/d", |node| volume.make(node, "x", New::File, 0, Caller::default()));
    assert!(matches!(made, Err(Error::Snapshot)));
    drop((view, tree));
    assert_space_returns(&volume, MIB);
}

#[test]
fn what_is_staged_or_removed_but_open_is_erased_after_a_crash() {
    let (device, volume) = new_volume(128 * MIB);
    let mut stage = volume.stage().unwrap();
    stage.put("f", New::File, &Metadata::default()).unwrap();
    stage.write("f", 0, &noise(1, 8 * MIB)).unwrap();
    stage.link("f", "g").unwrap();
    volume.write_file("open", &noise(2, 8 * MIB)).unwrap();
    volume.resolve("open").unwrap();
    unlink(&volume, "open").unwrap();
    volume.reclaim().unwrap();
    assert!(volume.space().used_bytes > 16 * MIB);
    assert_space_returns(&sim::open(device.crash(), stepped()).unwrap(), MIB);
}

#[test]
fn a_stage_takes_the_place_of_an_empty_directory_only_while_it_is_empty() {
    let (_, volume) = new_volume(64 * MIB);
    let publish_at = |path| {
        let mut stage = volume.stage().unwrap();
        stage.put("inner", New::Directory, &Metadata::default()).unwrap();
        stage.publish_if_vacant(&NodePath::from_root(path), Publish::default())
    };
    for path in ["/", "inner"] {
        publish_at(path).unwrap();
        assert!(matches!(publish_at(path), Err(Error::Exists)));
    }
    assert_eq!(names(&volume, "inner"), ["inner"]);
    assert_space_returns(&volume, MIB);
}

#[test]
fn a_rollback_that_has_no_place_for_a_snapshot_says_so() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("work").unwrap();
    volume.write_file("work/kept", b"a file at first").unwrap();
    volume.clone_tree("work", "work/monday", SNAPSHOT).unwrap();
    unlink(&volume, "work/kept").unwrap();
    volume.create_directories("work/kept").unwrap();
    volume.clone_tree("work", "work/kept/tuesday", SNAPSHOT).unwrap();
    let refusal = volume.clone_tree("work/monday", "work", REPLACE).unwrap_err();
    assert!(refusal.to_string().contains("move that snapshot"), "{refusal}");
    assert_eq!(names(&volume, "work/kept"), ["tuesday"]);
}
