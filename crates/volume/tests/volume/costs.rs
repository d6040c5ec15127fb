//! What calls cost, counted in requests and bytes.

use pandofs_volume::{Caller, Error, New, NodeId, SetAttributes};

use crate::support::*;

#[test]
fn small_writes_read_nothing() {
    let (device, volume) = new_volume(256 * MIB);
    let mut expected = noise(1, 32 * MIB);
    volume.write_file("big", &expected).unwrap();
    let volume = reopen(&device, volume);
    let file = volume.resolve("big").unwrap().node();

    let (before, mut random) = (device.counts(), fastrand::Rng::with_seed(1));
    for turn in 0..2000 {
        let (offset, bytes) = (random.usize(..expected.len() - 5000), noise(turn, random.u64(1..5000)));
        volume.write(file, offset as u64, &bytes, KEEP).unwrap();
        expected[offset..][..bytes.len()].copy_from_slice(&bytes);
    }
    expected.truncate(expected.len() - 1001);
    let size_bytes = Some(expected.len() as u64);
    volume.set_attributes(file, &SetAttributes { size_bytes, ..SetAttributes::default() }).unwrap();
    volume.append(file, b"tail", KEEP).unwrap();
    expected.extend(b"tail");
    volume.sync().unwrap();
    assert_eq!(device.counts().reads, before.reads);
    assert!(reopen(&device, volume).read_file("big").unwrap() == expected);
}

#[test]
fn lookups_in_a_new_directory_do_not_reach_the_store() {
    let (_, volume) = new_volume(64 * MIB);
    let directory = volume.make(NodeId::ROOT, "new", New::Directory, 0o755, Caller::default()).unwrap().node();
    for name in ["a", "z"] {
        volume.make(directory, name, New::File, 0o644, Caller::default()).unwrap();
    }
    volume.reclaim().unwrap();
    let before = volume.stats();
    for name in 0..5000 {
        assert!(matches!(volume.lookup(directory, format!("m{name}")), Err(Error::NotFound)));
    }
    let after = volume.stats();
    assert_eq!((after.cache_hits, after.cache_misses), (before.cache_hits, before.cache_misses));
}

#[test]
fn listing_a_tree_reads_no_data_and_reading_it_is_sequential() {
    let (device, volume) = new_volume(256 * MIB);
    let mut paths: Vec<String> = (0..2000).map(|file| format!("{}/{}/{file}", file % 7, file % 11)).collect();
    fastrand::Rng::with_seed(2).shuffle(&mut paths);
    for (seed, path) in (0..).zip(&paths) {
        volume.create_directories(split(path).0).unwrap();
        volume.write_file(path, &noise(seed, 16 * KIB)).unwrap();
    }
    let volume = reopen(&device, volume);

    let before = device.counts();
    assert_eq!(volume.view().tree("/").unwrap().usage().unwrap().files, 2000);
    assert!(device.counts().read_bytes - before.read_bytes < 2 * MIB, "{:?} {before:?}", device.counts());
    assert_eq!(all_files(&volume, "/").len(), 2000);
    assert!(device.counts().reads - before.reads < 200, "{:?} {before:?}", device.counts());
}

/// Clones the last clone and changes 16 bytes in each of its 64 files. Returns the space that a round takes.
fn bytes_per_round(rounds: u64) -> u64 {
    let (_, volume) = new_volume(256 * MIB);
    let files: Vec<String> = (0..64).map(|file| format!("{}/{}", file / 8, file % 8)).collect();
    for (seed, file) in (0..).zip(&files) {
        volume.create_directories(format!("0/{}", split(file).0)).unwrap();
        volume.write_file(format!("0/{file}"), &noise(seed, MIB)).unwrap();
    }
    volume.reclaim().unwrap();
    let (used_bytes, mut random) = (volume.space().used_bytes, fastrand::Rng::with_seed(3));
    for round in 1..=rounds {
        volume.clone_tree((round - 1).to_string(), round.to_string(), CLONE).unwrap();
        for file in &files {
            patch(&volume, &format!("{round}/{file}"), random.u64(..256) * 4096, &noise(random.u64(..), 16));
        }
        volume.reclaim().unwrap();
    }
    (volume.space().used_bytes - used_bytes) / rounds
}

#[test]
fn one_round_of_small_changes_fits_in_a_sector_and_its_parity() {
    assert!(bytes_per_round(1) <= 8 * KIB);
}

#[test]
fn clones_with_small_changes_take_a_few_kilobytes_each() {
    let round_bytes = bytes_per_round(32);
    println!("{round_bytes} bytes a round");
    assert!(round_bytes <= 16 * KIB, "{round_bytes} bytes a round");
}

#[test]
fn diff_reads_little_of_a_large_tree() {
    let (device, volume) = new_volume(256 * MIB);
    for file in 0..3000 {
        volume.create_directories(format!("a/{}", file % 30)).unwrap();
        volume.write_file(format!("a/{}/{file}", file % 30), &noise(file, 16 * KIB)).unwrap();
    }
    volume.clone_tree("a", "b", CLONE).unwrap();
    patch(&volume, "b/7/37", 5000, &[0; 16]);
    volume.rename_path("b/8", "b/moved").unwrap();
    let volume = reopen(&device, volume);

    let (before, view) = (device.counts(), volume.view());
    let mut diff = view.tree("a").unwrap().diff(&view.tree("b").unwrap()).unwrap();
    let mut changes = Vec::new();
    while let Some(change) = diff.next().transpose().unwrap() {
        if change.before.is_none() || change.after.is_none() {
            diff.skip_children();
        }
        changes.extend(change.is_visible().then_some(change));
    }
    assert_eq!(changes.iter().map(|change| change.path.to_str().unwrap()).collect::<Vec<_>>(), ["7/37", "8", "moved"]);
    assert_eq!(changes[0].data.as_slice(), std::slice::from_ref(&(5000..5016)));
    assert_eq!(changes[1].before.as_ref().unwrap().lineage(), changes[2].after.as_ref().unwrap().lineage());
    assert!(device.counts().read_bytes - before.read_bytes < 4 * MIB, "{:?} {before:?}", device.counts());
}

#[test]
fn copying_a_large_file_shares_its_blocks() {
    let (_, volume) = new_volume(256 * MIB);
    let bytes = noise(4, 40 * MIB + 5);
    volume.write_file("from", &bytes).unwrap();
    volume.write_file("to", b"").unwrap();
    volume.reclaim().unwrap();
    let used_bytes = volume.space().used_bytes;
    let [from, to] = ["from", "to"].map(|path| volume.resolve(path).unwrap().node());
    assert_eq!(volume.copy_range(from, 0, to, 0, u64::MAX, KEEP).unwrap(), bytes.len() as u64);
    volume.reclaim().unwrap();
    assert!(volume.space().used_bytes < used_bytes + 256 * KIB);
    assert!(volume.read_file("to").unwrap() == bytes);
    assert!(volume.exclusive_bytes(&["to"]).unwrap() < 256 * KIB);
    assert!(volume.exclusive_bytes(&["from", "to"]).unwrap() >= 40 * MIB);
}

#[test]
fn the_space_of_a_tree_that_is_removed_name_by_name_returns_without_reading_its_data() {
    let (device, volume) = new_volume(256 * MIB);
    volume.create_directories("tree").unwrap();
    (0..2000).for_each(|name| volume.write_file(format!("tree/{name}"), &noise(name, 10 * KIB)).unwrap());
    volume.reclaim().unwrap();
    let volume = reopen(&device, volume);
    let before = device.counts().read_bytes;
    (0..2000).for_each(|name| unlink(&volume, &format!("tree/{name}")).unwrap());
    volume.remove_directory(pandofs_volume::NodeId::ROOT, "tree").unwrap();
    volume.reclaim().unwrap();
    let read_bytes = device.counts().read_bytes - before;
    assert!(read_bytes < 4 * MIB && volume.space().used_bytes < MIB, "read {read_bytes} bytes");
}
