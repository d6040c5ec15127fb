//! What a stream costs in bytes, reads and space.

use std::collections::HashSet;

use pandofs_stream::Frames;

use super::*;

/// Fills `directory` with 50 files that do not compress, a megabyte in all.
fn fill(volume: &Volume, directory: &str, seed: u64) {
    volume.create_directories(format!("{directory}/sub")).unwrap();
    for index in 0..50 {
        let path = format!("{directory}/{}{index}", if index % 2 == 0 { "sub/" } else { "" });
        volume.write_file(path, &noise(seed * 100 + index, 20_000)).unwrap();
    }
}

fn clone(volume: &Volume, source: &str, destination: &str) {
    volume.clone_tree(source, destination, CloneOptions::new().replace(true)).unwrap();
}

/// The length of the incremental stream after `change` to the directories `work/a` and `work/m`.
fn cost_of(change: impl FnOnce(&Volume)) -> usize {
    let (here, there) = (volume(), volume());
    fill(&here, "work/a", 1);
    fill(&here, "work/m", 2);
    snapshot(&here, "one");
    transfer(&here, &there, "one", None);
    change(&here);
    snapshot(&here, "two");
    transfer(&here, &there, "two", Some("one"))
}

#[test]
fn a_small_change_to_a_large_file_costs_little() {
    let device = SimDevice::new(1 << 30, 0);
    let (here, there) = (Volume::create_on(device.clone(), Options::default()).unwrap(), volume());
    fill(&here, "work", 1);
    here.write_file("work/large", &noise(0, 64 << 20)).unwrap();
    snapshot(&here, "one");
    transfer(&here, &there, "one", None);
    write_at(&here, "work/large", 40_000_000, &[7; 16]);
    here.remove_tree("work/1").unwrap();
    here.write_file("work/added", b"new").unwrap();
    snapshot(&here, "two");
    there.reclaim().unwrap();
    let used_bytes = there.space().used_bytes;

    assert!(transfer(&here, &there, "two", Some("one")) < 512);
    there.reclaim().unwrap();
    assert!(there.space().used_bytes < used_bytes + (2 << 20), "the two snapshots share their space");

    here.close().unwrap();
    drop(here);
    let cold = Volume::open_on(device.clone(), Options::default().read_only(true)).unwrap();
    let before = device.counts().read_bytes;
    send(&cold, "two", Some("one"));
    let read_bytes = device.counts().read_bytes - before;
    assert!(read_bytes < 12 << 20, "read {read_bytes} bytes");
}

#[test]
fn a_rename_costs_no_second_pass_over_what_the_snapshots_do_not_share() {
    let device = SimDevice::new(1 << 30, 0);
    let here = Volume::create_on(device.clone(), Options::default()).unwrap();
    fill(&here, "work/z", 1);
    here.write_file("work/m", &noise(0, 24 << 20)).unwrap();
    snapshot(&here, "one");
    here.reclaim().unwrap();
    // Equal bytes in other runs, which a diff must read to see that they are equal.
    write_at(&here, "work/m", 0, &noise(0, 24 << 20));
    snapshot(&here, "rewritten");
    here.rename_path("work/z", "work/a").unwrap();
    snapshot(&here, "renamed");
    here.close().unwrap();
    drop(here);

    let [rewritten, renamed] = ["rewritten", "renamed"].map(|name| {
        let cold = Volume::open_on(device.clone(), Options::default().read_only(true).cache_bytes(4 << 20)).unwrap();
        let before = device.counts().read_bytes;
        assert!(send(&cold, name, Some("one")).len() < 512);
        device.counts().read_bytes - before
    });
    assert!(rewritten > 48 << 20 && renamed < rewritten * 5 / 4, "{rewritten} bytes, and {renamed} with the rename");
}

#[test]
fn a_directory_that_is_made_afresh_costs_only_its_differences() {
    let cost = cost_of(|volume| {
        volume.remove_tree("work/m").unwrap();
        fill(volume, "work/m", 2);
        write_at(volume, "work/m/sub/2", 5, b"changed");
        volume.rename_path("work/a", "work/m/sub/moved").unwrap();
    });
    assert!(cost < 4096, "{cost}");
}

#[test]
fn what_is_renamed_is_not_sent_again() {
    let changes: [&[(&str, &str)]; 5] = [
        &[("work/a", "work/z")],
        &[("work/m", "work/0"), ("work/0/sub", "work/sub"), ("work/0/1", "work/0/renamed")],
        &[("work/a", "work/t"), ("work/m", "work/a"), ("work/t", "work/m")],
        &[("work/a", "work/t"), ("work/t/sub", "work/a"), ("work/t", "work/a/t")],
        &[("work/m/1", "work/a/1")],
    ];
    for renames in changes {
        let cost = cost_of(|volume| renames.iter().for_each(|(from, to)| volume.rename_path(from, to).unwrap()));
        assert!(cost < 1024, "{renames:?} took {cost} bytes");
    }
    let rescued = cost_of(|volume| {
        volume.create_directories("work/new").unwrap();
        volume.rename_path("work/m/sub", "work/new/sub").unwrap();
        volume.remove_tree("work/m").unwrap();
    });
    assert!(rescued < 1024);
}

#[test]
fn what_is_cloned_or_linked_is_not_sent_again() {
    let cloned = cost_of(|volume| {
        clone(volume, "work/m", "work/b");
        write_at(volume, "work/b/1", 5, b"changed");
        clone(volume, "work/m", "work/a");
        clone(volume, "work/m/sub", "work/c");
        volume.link(node(volume, "work/m/3"), node(volume, "work"), "0").unwrap();
    });
    assert!(cloned < 1024, "{cloned}");
    let new_and_cloned = cost_of(|volume| {
        fill(volume, "work/new", 3);
        clone(volume, "work/new", "work/b");
        clone(volume, "work/new", "work/z");
    });
    assert!(new_and_cloned < 1_100_000, "{new_and_cloned}");
}

#[test]
fn a_change_to_a_tree_of_hard_links_costs_what_changed() {
    let device = SimDevice::new(1 << 30, 0);
    let here = Volume::create_on(device.clone(), Options::default()).unwrap();
    for index in 0..20_000 {
        let directories = ["store", "project"].map(|part| format!("work/{part}/{}", index / 100));
        directories.iter().for_each(|directory| here.create_directories(directory).unwrap());
        let path = format!("{}/{index}", directories[0]);
        here.write_file(&path, &noise(index, 1000)).unwrap();
        here.link(node(&here, path), node(&here, &directories[1]), index.to_string()).unwrap();
    }
    here.reclaim().unwrap();
    snapshot(&here, "one");
    write_at(&here, "work/store/50/5000", 5, b"changed");
    here.remove_tree("work/store/90/9000").unwrap();
    snapshot(&here, "two");
    here.close().unwrap();
    drop(here);

    let [whole, increment] = [None, Some("one")].map(|base| {
        let cold = Volume::open_on(device.clone(), Options::default().read_only(true)).unwrap();
        let before = device.counts().read_bytes;
        (send(&cold, "two", base).len(), device.counts().read_bytes - before)
    });
    assert!(increment.0 < 512 && increment.1 < whole.1 / 10, "{increment:?} beside {whole:?}");
}

#[test]
fn a_whole_stream_holds_cloned_directories_once() {
    let here = volume();
    fill(&here, "work/m", 1);
    clone(&here, "work/m", "work/a");
    clone(&here, "work/m", "work/m/inside");
    write_at(&here, "work/a/1", 0, b"changed");
    snapshot(&here, "one");
    let length = transfer(&here, &volume(), "one", None);
    assert!(length < 1_100_000, "{length}");
}

#[test]
fn whole_streams_of_similar_trees_share_most_frames() {
    let here = volume();
    (0..30).for_each(|index| fill(&here, &format!("work/{index}"), index));
    snapshot(&here, "one");
    here.write_file("work/0/added", &noise(0, 300_000)).unwrap();
    snapshot(&here, "two");
    let frames = |name| {
        let stream = send(&here, name, None);
        let mut frames = Frames::new(&stream[..]);
        std::iter::from_fn(|| frames.next_bytes().unwrap()).collect::<HashSet<_>>()
    };
    let (one, two) = (frames("one"), frames("two"));
    assert!(two.len() >= 8 && two.difference(&one).count() <= 4, "{} of {}", two.difference(&one).count(), two.len());
}
