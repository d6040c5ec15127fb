//! Trees in which every file is hard-linked, as pnpm, uv and Nix make them.

use pandofs_volume::sim::SimDevice;
use pandofs_volume::{Result, Volume};

use crate::support::*;

const FILE_BYTES: u64 = 2000;
const DIRECTORIES: u64 = 50;

fn path(tree: &str, file: u64) -> String {
    format!("{tree}/{}/{file}", file % DIRECTORIES)
}

/// Each file has a name in `work/modules`, and one in `second`. The cache starts cold.
fn linked_volume(files: u64, second: &str) -> (SimDevice, Volume) {
    let (device, volume) = new_volume(1024 * MIB);
    for file in 0..files {
        let paths = [second, "work/modules"].map(|tree| path(tree, file));
        paths.iter().for_each(|path| volume.create_directories(split(path).0).unwrap());
        volume.write_file(&paths[0], &noise(file, FILE_BYTES)).unwrap();
        link(&volume, &paths[0], &paths[1]).unwrap();
    }
    volume.reclaim().unwrap();
    let volume = reopen(&device, volume);
    (device, volume)
}

fn clone_and_remove(files: u64) {
    for (second, links_in_clone) in [("work/store", 2), ("cache", 1)] {
        let (device, volume) = linked_volume(files, second);
        let (used_bytes, before) = (volume.space().used_bytes, device.counts());
        volume.clone_tree("work", "job", CLONE).unwrap();
        volume.sync().unwrap();
        let after = device.counts();
        assert!(after.reads - before.reads < 30, "{before:?} {after:?}");
        assert!(after.written_bytes - before.written_bytes < 64 * KIB, "{before:?} {after:?}");
        for file in [0, files / 2, files - 1] {
            assert_eq!(links(&volume, &path("job/modules", file)), links_in_clone);
            assert_eq!(links(&volume, &path("work/modules", file)), 2);
        }
        volume.reclaim().unwrap();
        println!("a clone of {files} files adds {} bytes", volume.space().used_bytes.saturating_sub(used_bytes));
        assert!(volume.space().used_bytes < used_bytes + 256 * KIB, "{used_bytes} {:?}", volume.space());

        let (held, before) = (volume.resolve(path(second, 7)).unwrap().node(), volume.stats());
        volume.remove_tree("work/modules").unwrap();
        let after = volume.stats();
        assert!(after.accepted_bytes - before.accepted_bytes < 4 * KIB, "{before:?} {after:?}");
        assert!(after.cache_hits + after.cache_misses < before.cache_hits + before.cache_misses + 100);
        assert_eq!((volume.attributes(held).unwrap().links, links(&volume, &path(second, 8))), (1, 1));
        assert_eq!(volume.read_file(path("job/modules", 7)).unwrap(), noise(7, FILE_BYTES));
    }
}

#[test]
fn cloning_and_removing_cost_nothing_for_each_link() {
    clone_and_remove(5000);
}

#[test]
#[ignore = "takes a minute"]
fn soak_a_clone_of_100_000_links() {
    clone_and_remove(100_000);
}

#[test]
fn diff_costs_what_changed_and_finds_every_name() {
    let (device, volume) = linked_volume(8000, "work/store");
    volume.clone_tree("work", "job", CLONE).unwrap();
    patch(&volume, &path("job/store", 1234), 10, &[0; 16]);
    let volume = reopen(&device, volume);

    let (before, view) = (volume.stats(), volume.view());
    let diff = view.tree("work").unwrap().diff(&view.tree("job").unwrap()).unwrap();
    let changed: Vec<_> = diff.map(|change| change.unwrap().path.to_str().unwrap().to_owned()).collect();
    assert_eq!(changed, [path("modules", 1234), path("store", 1234)]);
    let after = volume.stats();
    assert!(after.read_bytes - before.read_bytes < 512 * KIB, "{before:?} {after:?}");
    assert!(after.cache_hits + after.cache_misses < before.cache_hits + before.cache_misses + 200, "{after:?}");
}

#[test]
fn the_sweep_frees_the_files_that_have_lost_every_name() {
    let (_, volume) = linked_volume(3000, "cache");
    volume.clone_tree("work/modules/7", "small", SNAPSHOT).unwrap();
    let kept = all_files(&volume, "small");
    volume.remove_tree("work").unwrap();
    volume.reclaim().unwrap();
    assert!(volume.space().used_bytes > 3000 * FILE_BYTES);

    // The clone's scope has a copy of every body, and a name for one in fifty.
    volume.remove_tree("cache").unwrap();
    volume.reclaim().unwrap();
    assert!(volume.space().used_bytes < MIB, "{:?}", volume.space());
    assert!(kept.len() == 60 && all_files(&volume, "small") == kept);
    assert_space_returns(&volume, MIB);
}

#[test]
fn a_clone_that_is_removed_name_by_name_leaves_nothing_behind() {
    let (_, volume) = linked_volume(200, "cache");
    let cycle = |rounds| {
        for _ in 0..rounds {
            volume.clone_tree("work/modules/7", "job", CLONE).unwrap();
            names(&volume, "job").iter().for_each(|name| unlink(&volume, &format!("job/{name}")).unwrap());
            with_node(&volume, "/", |root| volume.remove_directory(root, "job")).unwrap();
        }
        volume.reclaim().unwrap();
        let before = volume.stats();
        assert_clean(&volume);
        volume.stats().cache_hits + volume.stats().cache_misses - before.cache_hits - before.cache_misses
    };
    let (early, late) = (cycle(1), cycle(50));
    assert!(late < early + 50, "a check has come to read {late} blocks in place of {early}");
}

#[test]
fn a_name_in_a_removed_tree_does_not_count_once_the_last_other_is_unlinked() -> Result<()> {
    let (_, volume) = new_volume(256 * MIB);
    volume.create_directories("tree")?;
    volume.write_file("tree/inside", b"text")?;
    link(&volume, "tree/inside", "outside")?;
    let [tree, file] = [volume.resolve("tree")?.node(), volume.resolve("outside")?.node()];
    volume.remove_tree("tree")?;
    assert_eq!(volume.attributes(file)?.links, 1);
    unlink(&volume, "outside")?;
    assert_eq!(volume.attributes(file)?.links, 0);
    assert_clean(&volume);

    volume.forget(file, 1);
    let file = volume.lookup(tree, "inside")?.node();
    assert_eq!(volume.read(file, 0, &mut [0; 9])?, 4);
    [file, tree].into_iter().for_each(|node| volume.forget(node, 1));
    assert_space_returns(&volume, MIB);
    Ok(())
}
