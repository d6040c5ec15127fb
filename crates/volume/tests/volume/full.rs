//! A full volume.

use pandofs_volume::sim;
use pandofs_volume::{Allocate, Error, Metadata, New, SetAttributes, StoreError, Volume};

use crate::support::*;

/// Writes files of 1 MiB until one does not fit, and returns how many did.
fn fill(volume: &Volume, directory: &str) -> u64 {
    volume.create_directories(directory).unwrap();
    let refused = (0..).find_map(|file| {
        volume.step().unwrap();
        volume.write_file(format!("{directory}/{file}"), &noise(file, MIB)).err().map(|error| (file, error))
    });
    match refused {
        Some((files, Error::Store(StoreError::Full))) => files,
        other => panic!("{other:?}"),
    }
}

fn fill_and_empty(size_bytes: u64, percent: u64) {
    let (device, mut volume) = new_volume(size_bytes);
    for _ in 0..3 {
        volume.create_directories("base").unwrap();
        volume.write_file("base/file", &noise(0, MIB)).unwrap();
        volume.clone_tree("base", "snapshot", SNAPSHOT).unwrap();
        let files = fill(&volume, "fill");
        println!("{files} MiB of {}", size_bytes / MIB);
        assert!(files * MIB * 100 >= size_bytes * percent, "{files} MiB");
        cram(&volume, "base/file");
        volume = reopen(&device, volume);
        assert!((0..files).all(|file| volume.read_file(format!("fill/{file}")).unwrap() == noise(file, MIB)));
        volume.remove_tree("snapshot").unwrap();
        unlink(&volume, "fill/0").unwrap();
        assert_space_returns(&volume, MIB);
    }
}

#[test]
fn a_volume_fills_and_empties_again_and_again() {
    fill_and_empty(128 * MIB, 60);
}

#[test]
#[ignore = "needs more than a gigabyte of memory"]
fn soak_a_gibibyte_holds_88_percent() {
    fill_and_empty(1024 * MIB, 88);
}

#[test]
fn a_full_volume_refuses_cleanly_and_can_be_freed_or_grown() {
    let (device, volume) = new_volume(64 * MIB);
    let mut stage = volume.stage().unwrap();
    stage.put("file", New::File, &Metadata::default()).unwrap();
    stage.write("file", 0, &noise(0, 2 * MIB)).unwrap();
    let files = fill(&volume, "fill");
    cram(&volume, "fill/0");

    let file = volume.resolve("fill/1").unwrap();
    let full = |result: Result<(), Error>| assert!(matches!(result, Err(Error::Store(StoreError::Full))), "{result:?}");
    full(volume.write(file.node(), MIB, &noise(0, MIB), KEEP));
    full(volume.allocate(file.node(), MIB, 8 * MIB, Allocate::Reserve { keep_size: false }, KEEP));
    full(volume.clone_tree("fill", "copy", CLONE).map(drop));
    full(link(&volume, "fill/1", "link"));
    assert_eq!(volume.attributes(file.node()).unwrap(), file);
    assert_eq!(names(&volume, "/"), ["fill"]);
    assert_clean(&volume);

    volume.set_attributes(file.node(), &SetAttributes { size_bytes: Some(5), ..SetAttributes::default() }).unwrap();
    drop(stage);
    volume.write_file("fits", &noise(0, MIB)).unwrap();
    volume.sync().unwrap();

    let device = device.crash();
    device.enlarge(128 * MIB);
    let volume = sim::open(device, stepped()).unwrap();
    volume.grow(128 * MIB).unwrap();
    assert!(fill(&volume, "more") > 40);
    assert!(volume.read_file(format!("fill/{}", files - 1)).unwrap() == noise(files - 1, MIB));
}

#[test]
fn a_small_file_that_is_removed_but_open_does_not_keep_the_space_of_others() {
    let (_, volume) = new_volume(64 * MIB);
    volume.write_file("open", b"still here").unwrap();
    let files = fill(&volume, "fill");
    let open = volume.resolve("open").unwrap().node();
    unlink(&volume, "open").unwrap();
    volume.remove_tree("fill").unwrap();
    assert!(fill(&volume, "again") + 2 >= files);
    let mut bytes = [0; 10];
    volume.read(open, 0, &mut bytes).unwrap();
    assert_eq!(&bytes, b"still here");
}
