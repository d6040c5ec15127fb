//! Measuring all clones in one pass, against measuring each by imagining its removal.

use std::path::PathBuf;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{BranchTerms, Error, LocalTime, NodePath, Timestamp, Volume};

use crate::support::*;

/// Clones, snapshots and branches of one another and inside one another, with files that come, change and go.
fn grow_a_thicket(volume: &Volume, random: &mut fastrand::Rng) {
    let mut writable = vec![String::from("base")];
    volume.create_directories("base").unwrap();
    for step in 0..120 {
        let tree = random.choice(&writable).unwrap().clone();
        let file = format!("{tree}/{}", random.u8(..6));
        let inside = random.choice(&writable).filter(|_| random.u8(..4) == 0).map_or("", String::as_str);
        let new = format!("{inside}/{}-{step}", random.alphabetic());
        match random.u8(..12) {
            0 => volume.clone_tree(&tree, &new, SNAPSHOT).map(drop).unwrap(),
            1 => volume.clone_tree(&tree, &new, CLONE).map(|_| writable.push(new)).unwrap(),
            2 => {
                volume
                    .branch(&[(NodePath::from_root(&tree), NodePath::from_root(&new))], &BranchTerms::default())
                    .unwrap();
                writable.push(new);
            }
            3 => settle(volume),
            4 if volume.metadata(&file).is_ok() => unlink(volume, &file).unwrap(),
            5 if volume.metadata(&file).is_ok() => patch(volume, &file, random.u64(..100_000), &noise(step, 9000)),
            _ => volume.write_file(&file, &noise(step, random.u64(..200_000))).unwrap(),
        }
    }
}

#[test]
fn one_pass_finds_what_removing_each_clone_would_free() {
    for_seeds(0..6, |seed| {
        let (volume, mut random) =
            (sim::create(SimDevice::new(256 * MIB, seed), small(seed)).unwrap(), fastrand::Rng::with_seed(seed));
        grow_a_thicket(&volume, &mut random);
        volume.seal().unwrap();
        let view = volume.view();
        let paths = Vec::from_iter(view.clones("/").unwrap().into_iter().map(|clone| clone.path));
        // The two round differently where a block is shared, and only the one pass counts the parent pointers of branches.
        let assert_near = |bytes: u64, paths: &[PathBuf]| {
            let expected = view.exclusive_bytes(paths).unwrap();
            let rounding = 512 + expected / 200;
            let pointers = paths.iter().map(|path| 256 * view.clones(path).unwrap().len() as u64).sum::<u64>();
            let is_near = expected <= bytes + rounding && bytes <= expected + rounding + 2 * KIB + pointers;
            assert!(is_near, "{paths:?}: {bytes}, not {expected}");
        };
        let spaces = view.space_of_clones("/").unwrap();
        assert!(spaces.len() == paths.len() && spaces.iter().any(|space| space.exclusive_bytes > 100 * KIB));
        paths.chunks(1).zip(spaces).for_each(|(path, space)| assert_near(space.exclusive_bytes, path));
        let half = Vec::from_iter(paths.into_iter().filter(|_| random.bool()));
        assert_near(view.joint_bytes(&half).unwrap(), &half);
    });
}

#[test]
fn what_has_taken_the_name_of_a_snapshot_is_not_removed_in_its_place() {
    let ((_, volume), name) = (new_volume(64 * MIB), NodePath::from_root("old"));
    let taken = LocalTime { time: Timestamp::default(), utc_offset_seconds: 0 };
    volume.create_directories("work").unwrap();
    volume.take_snapshot(&NodePath::from_root("work"), &name, "host", taken).unwrap();
    let identity = volume.view().clones("old").unwrap()[0].identity.unwrap();
    volume.rename_path("old", "moved").unwrap();
    for options in [SNAPSHOT, CLONE] {
        volume.clone_tree("moved", "old", options.replace(true)).unwrap();
        assert!(matches!(volume.remove_snapshot(&name, identity), Err(Error::NotFound)));
        assert!(matches!(volume.note_push(&name, identity, "bucket"), Err(Error::NotFound)));
    }
    volume.remove_snapshot(&NodePath::from_root("moved"), identity).unwrap();
    assert_eq!(names(&volume, "/"), ["old", "work"]);
}

#[test]
fn a_finished_branch_holds_what_only_its_start_has() {
    let ((_, volume), [base, job, done]) = (new_volume(64 * MIB), ["base", "job", "done"].map(NodePath::from_root));
    volume.create_directories("base").unwrap();
    volume.write_file("base/file", &noise(1, 4 * MIB)).unwrap();
    volume.branch(&[(base, job.clone())], &BranchTerms::default()).unwrap();
    unlink(&volume, "job/file").unwrap();
    volume.finish_branch(&job, &done, &BranchTerms::default()).unwrap();
    volume.remove_tree("base").unwrap();
    volume.reclaim().unwrap();
    assert!(volume.exclusive_bytes(&["done"]).unwrap() >= 4 * MIB);
    assert!(volume.view().space_of_clones("done").unwrap()[0].exclusive_bytes >= 4 * MIB);
}

#[test]
fn the_starts_and_scopes_of_removed_trees_hold_nothing_while_they_wait_for_the_sweep() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("base").unwrap();
    volume.write_file("base/file", &noise(1, 2 * MIB)).unwrap();
    volume.write_file("base/linked", &noise(2, 2 * MIB)).unwrap();
    link(&volume, "base/linked", "base/alias").unwrap();
    settle(&volume);
    volume.clone_tree("base", "snapshot", SNAPSHOT).unwrap();
    volume.clone_tree("base", "clone", CLONE).unwrap();
    volume.branch(&[["base", "branch"].map(NodePath::from_root).into()], &BranchTerms::default()).unwrap();
    ["branch", "clone"].iter().for_each(|tree| _ = volume.remove_tree(tree).unwrap());
    ["base/file", "base/linked", "base/alias"].iter().for_each(|file| unlink(&volume, file).unwrap());
    volume.seal().unwrap();
    assert_eq!((volume.view().exclusive_bytes(&["snapshot"]).unwrap() + MIB / 2) / MIB, 4);
}
