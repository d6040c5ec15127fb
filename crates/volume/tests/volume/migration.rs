//! The way from format 1, for images that crashed, have hidden places, or have no room.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Error, Volume};

use crate::golden::{assert_as_listed, image, listing};
use crate::samples::SAMPLES;
use crate::support::*;

/// The release of format 1 made this with leaves of 128 KiB. `work/store` and `work/project` had the same hard-linked
/// files, and `monday` is a snapshot of `work`. Then `work/filler` filled the volume, and names in `work` were removed
/// until the reserve was gone. That release can remove none of its trees.
const STUCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1-stuck.img.zst");
const FILES: usize = 650;

fn stuck_device() -> SimDevice {
    SimDevice::from_bytes(zstd::decode_all(std::fs::File::open(STUCK).unwrap()).unwrap(), 0)
}

fn open(device: &SimDevice) -> Volume {
    sim::open(device.clone(), stepped()).unwrap()
}

fn read_only(device: &SimDevice) -> Volume {
    sim::open(device.clone(), stepped().read_only(true)).unwrap()
}

fn needed_bytes(volume: &Volume) -> u64 {
    match volume.write_file("new", b"") {
        Err(Error::NotMigrated(bytes)) => bytes,
        other => panic!("{other:?}"),
    }
}

fn assert_monday_is_whole(volume: &Volume) {
    let bytes = |file: usize| [&format!("{file} ").repeat(120).as_bytes()[..120], &[0; 8072], b"end"].concat();
    let paths = |file: usize| ["store", "project"].map(|part| PathBuf::from(format!("{part}/{file:-<250}")));
    let expected = BTreeMap::from_iter((0..FILES).flat_map(|file| paths(file).map(|path| (path, bytes(file)))));
    assert!(all_files(volume, "monday") == expected);
    let groups = volume.view().tree("monday").unwrap().links().unwrap();
    assert!(groups.len() == FILES && groups.iter().all(|names| names.len() == 2));
    assert_eq!(links(volume, &format!("monday/project/{:-<250}", 7)), 2);
}

#[test]
fn a_stuck_image_is_read_whole_and_left_as_it_is() {
    let device = stuck_device();
    let (before, volume) = (device.bytes(), read_only(&device));
    assert_eq!(volume.info().format_version, 1);
    assert_monday_is_whole(&volume);
    assert_clean(&volume);
    volume.close().unwrap();
    assert!(device.counts().writes == 0 && device.bytes() == before);
}

#[test]
fn a_stuck_image_says_how_much_it_needs_and_migrates_once_it_has_that() {
    let device = stuck_device();
    let (listed, volume) = (listing(&read_only(&device)), open(&device));
    for refused in [unlink(&volume, "work/filler"), chmod(&volume, "work", 0), volume.rename_path("work", "old")] {
        assert!(matches!(refused, Err(Error::NotMigrated(1..))), "{refused:?}");
    }
    let volume = reopen(&device, volume);
    assert!(listing(&volume) == listed && !volume.is_writable());

    let size_bytes = device.bytes().len() as u64 + needed_bytes(&volume).next_multiple_of(4 * KIB);
    device.enlarge(size_bytes);
    volume.grow(size_bytes).unwrap();
    assert!(volume.migration_refusal().is_none(), "{:?}", volume.migration_refusal());
    assert!(volume.is_writable());
    let volume = reopen(&device, volume);
    assert!(listing(&volume) == listed);
    assert_space_returns(&volume, 256 * KIB);
}

#[test]
fn a_stuck_image_migrates_once_enough_has_been_removed() {
    for trees in [&["work/filler"][..], &["work"], &["monday", "work/store", "work/project", "work/filler"]] {
        let device = stuck_device();
        let mut volume = open(&device);
        for tree in trees {
            volume.remove_tree(tree).unwrap_or_else(|error| panic!("{tree}: {error}"));
            volume = reopen(&device, volume);
            assert_clean(&volume);
        }
        volume.write_file("new", b"new").unwrap_or_else(|error| panic!("{trees:?}: {error}"));
        if !trees.contains(&"monday") {
            assert_monday_is_whole(&volume);
        }
        assert_space_returns(&volume, 256 * KIB);
    }
}

/// Cuts the power after every `stride`th request of `work`, and hands what is left to `verify`.
fn crash_throughout(start: &SimDevice, stride: usize, work: impl Fn(&SimDevice) -> bool, verify: impl Fn(&SimDevice)) {
    for requests in (0..).step_by(stride) {
        let device = start.crash();
        device.cut_power_after(requests);
        let has_finished = work(&device);
        verify(&device.crash());
        if has_finished {
            return assert!(requests > 10, "the work has written next to nothing");
        }
    }
}

fn crash_the_samples(stride: usize) {
    for sample in &SAMPLES {
        let migrate =
            |device: &SimDevice| sim::open(device.clone(), stepped()).and_then(|volume| volume.close()).is_ok();
        crash_throughout(&SimDevice::from_bytes(image(sample), 0), stride, migrate, |device| {
            assert!(listing(&read_only(device)) == std::fs::read_to_string(crate::samples::LISTING).unwrap());
            let volume = open(device);
            assert!(volume.migration_refusal().is_none());
            assert_as_listed(&volume, sample);
            assert_space_returns(&volume, MIB);
        });
    }
}

fn crash_the_stuck_image(stride: usize) {
    let start = stuck_device();
    let listed = listing(&read_only(&start));
    start.enlarge(32 * MIB);
    let migrate = |device: &SimDevice| {
        sim::open(device.clone(), stepped()).and_then(|volume| volume.grow(32 * MIB).and(volume.close())).is_ok()
    };
    crash_throughout(&start, stride, migrate, |device| {
        assert!(listing(&read_only(device)) == listed);
        let volume = open(device);
        volume.grow(32 * MIB).unwrap();
        assert!(volume.migration_refusal().is_none() && listing(&volume) == listed);
        assert_clean(&volume);
    });
}

#[test]
fn a_crash_in_the_migration_of_a_sample_loses_nothing() {
    crash_the_samples(2);
}

#[test]
fn a_crash_while_a_stuck_image_grows_and_migrates_loses_nothing() {
    crash_the_stuck_image(11);
}

#[test]
#[ignore = "takes minutes"]
fn soak_a_crash_at_every_request_of_a_migration() {
    crash_the_samples(1);
    crash_the_stuck_image(1);
}
