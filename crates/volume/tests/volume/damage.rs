//! Damaged images: right bytes or an error, paths named, and the rest saved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{NAME_BYTES_MAX, Options, Problem, Volume};

use crate::driver::Driver;
use crate::support::*;

const SECTOR: usize = 4096;
const EIO: i32 = 5;

type Files = BTreeMap<PathBuf, Vec<u8>>;

fn options() -> Options {
    small(1)
}

/// A closed image with clones, links and holes, its files, and the same image as it was earlier.
fn sample() -> (SimDevice, Files, Vec<u8>) {
    let device = SimDevice::new(12 * MIB, 0);
    let volume = sim::create(device.clone(), options()).unwrap();
    let mut earlier = Vec::new();
    for file in 0..60 {
        volume.create_directories(format!("a/{}", file % 5)).unwrap();
        volume.write_file(format!("a/{}/{file}", file % 5), &noise(file, 1 + file * file * 12)).unwrap();
        if file == 30 {
            settle(&volume);
            earlier = device.bytes();
        }
    }
    link(&volume, "a/4/59", "a/0/link").unwrap();
    patch(&volume, "a/1/1", 100 * KIB, b"after a hole");
    volume.clone_tree("a", "b", CLONE).unwrap();
    volume.clone_tree("a/3", "snapshot", SNAPSHOT).unwrap();
    patch(&volume, "b/2/57", 9000, b"changed");
    settle(&volume);
    let files = all_files(&volume, "/");
    volume.close().unwrap();
    (device, files, earlier)
}

fn open(bytes: &[u8], options: Options) -> Volume {
    sim::open(SimDevice::from_bytes(bytes, 0), options).unwrap()
}

/// The files that give EIO. Any other outcome but the right bytes fails the test.
fn unreadable(volume: &Volume, files: &Files) -> BTreeSet<PathBuf> {
    let is_unreadable = |(path, bytes): &(&PathBuf, &Vec<u8>)| match volume.read_file(path) {
        Ok(read) => {
            assert!(read == **bytes, "{path:?} has wrong bytes");
            false
        }
        Err(error) => {
            assert_eq!(error.errno(), EIO, "{path:?}: {error}");
            true
        }
    };
    files.iter().filter(is_unreadable).map(|(path, _)| path.clone()).collect()
}

fn is_named(problems: &[Problem], path: &PathBuf) -> bool {
    problems
        .iter()
        .filter_map(|problem| problem.path.as_ref())
        .any(|named| PathBuf::from("/").join(path).starts_with(named))
}

/// Each file is either whole in the copy or absent and listed, and only unreadable ones are.
fn check_salvage(volume: &Volume, files: &Files) -> usize {
    let (lost_files, (_, copy)) = (unreadable(volume, files), new_volume(64 * MIB));
    let salvaged = volume.salvage_into(&copy).unwrap();
    assert_clean(&copy);
    let saved = all_files(&copy, "/");
    for (path, bytes) in files {
        match saved.get(path) {
            Some(saved) => assert!(saved == bytes, "{path:?} was salvaged with wrong bytes"),
            None => assert!(is_named(&salvaged.lost, path) && lost_files.contains(path), "{path:?} {salvaged:?}"),
        }
    }
    let identity = |volume: &Volume| volume.view().tree("snapshot").ok()?.clone_info().ok()??.identity;
    if files.keys().any(|path| path.starts_with("snapshot") && !saved.contains_key(path)) {
        assert!(identity(&copy).is_none() || identity(&copy) != identity(volume));
    }
    copy.write_file("new", b"the copy is writable").unwrap();
    files.keys().filter(|path| saved.contains_key(*path)).count()
}

#[test]
fn any_one_damaged_block_loses_nothing() {
    let (device, files, earlier) = sample();
    let (mut bytes, offsets) = (device.bytes(), device.used_offsets());
    let mut mended = 0;
    for (turn, offset) in offsets.iter().map(|offset| *offset as usize).enumerate() {
        let replacement = match turn % 4 {
            0 => vec![0; SECTOR],
            1 => noise(turn as u64, SECTOR as u64),
            2 => earlier[offset..][..SECTOR].to_vec(),
            _ => bytes[offsets[turn / 2] as usize..][..SECTOR].to_vec(),
        };
        let original: Vec<u8> = bytes.splice(offset..offset + SECTOR, replacement).collect();
        let volume = open(&bytes, options());
        assert_eq!(unreadable(&volume, &files), BTreeSet::new(), "at {offset}");
        if turn.is_multiple_of(5) {
            let report = volume.scrub().unwrap();
            assert_eq!(report.problems, [], "at {offset}");
            assert_eq!(volume.check().unwrap().mendable, 0, "at {offset}");
            mended += report.mendable;
        }
        bytes[offset..][..SECTOR].copy_from_slice(&original);
    }
    assert!(mended > 0);
}

#[test]
fn wider_damage_is_named_can_be_removed_and_spares_the_rest() {
    let (device, files, _) = sample();
    let (image, offsets) = (device.bytes(), device.used_offsets());
    let mut harmful = 0;
    for offset in offsets.iter().step_by(7).map(|offset| *offset as usize) {
        let mut bytes = image.clone();
        bytes[offset..].iter_mut().take(3 * SECTOR).for_each(|byte| *byte ^= 0x55);
        let volume = match sim::open(SimDevice::from_bytes(&bytes, 0), options()) {
            Ok(volume) => volume,
            Err(error) => {
                assert_eq!(error.errno(), EIO, "at {offset}: {error}");
                continue;
            }
        };
        let (lost, problems) = (unreadable(&volume, &files), volume.check().unwrap().problems);
        assert!(lost.iter().all(|path| is_named(&problems, path)), "at {offset}: {lost:?} {problems:?}");
        assert!(check_salvage(&volume, &files) >= files.len() - lost.len());
        if lost.is_empty() || problems.iter().any(|problem| !problem.what.contains("its data")) {
            continue;
        }
        harmful += 1;
        let named: BTreeSet<_> = problems.iter().filter_map(|problem| problem.path.clone()).collect();
        assert_eq!(named, lost.iter().map(|path| PathBuf::from("/").join(path)).collect(), "at {offset}");
        volume.rename_path("a", "moved").unwrap();
        volume.rename_path("moved", "a").unwrap();
        volume.remove_tree("snapshot").unwrap();
        let lost_outside = lost.iter().filter(|path| !path.starts_with("snapshot"));
        lost_outside.for_each(|path| unlink(&volume, path.to_str().unwrap()).unwrap());
        volume.write_file("new", &noise(0, 100 * KIB)).unwrap();
        volume.reclaim().unwrap();
        let kept = files.keys().filter(|path| !lost.contains(*path) && !path.starts_with("snapshot"));
        assert_eq!(all_files(&volume, "/").len(), kept.count() + 1);
        assert!(volume.check().unwrap().problems.iter().all(|problem| problem.path.is_none()), "at {offset}");
    }
    assert!(harmful > 10, "only {harmful} cases lost data");
}

#[test]
fn a_tree_whose_records_are_lost_can_be_salvaged_and_removed() {
    let device = SimDevice::new(12 * MIB, 0);
    let volume = sim::create(device.clone(), options().compression(pandofs_volume::Compression::None)).unwrap();
    for file in 0..3000 {
        volume.create_directories(format!("tree/{:03}", file / 30)).unwrap();
        volume.write_file(format!("tree/{:03}/file{file}", file / 30), file.to_string().as_bytes()).unwrap();
    }
    let files = all_files(&volume, "/");
    settle(&volume);
    volume.close().unwrap();

    let (image, mut cases) = (device.bytes(), 0);
    for offset in device.used_offsets().into_iter().rev().step_by(5).map(|offset| offset as usize) {
        let mut bytes = image.clone();
        bytes[offset..].iter_mut().take(2 * SECTOR).for_each(|byte| *byte = 0);
        let Ok(volume) = sim::open(SimDevice::from_bytes(&bytes, 0), options()) else { continue };
        if volume.check().unwrap().problems.iter().any(|problem| problem.what.contains("entries")) {
            assert!(check_salvage(&volume, &files) > 0);
            volume.remove_tree("tree").unwrap();
            volume.write_file("tree", b"new").unwrap();
            cases += 1;
        }
        if cases == 3 {
            return;
        }
    }
    panic!("only {cases} cases lost records");
}

/// The image with two adjacent sectors overwritten.
fn without_two_sectors(mut image: Vec<u8>, offset: usize) -> Vec<u8> {
    image[offset..].iter_mut().take(2 * SECTOR).for_each(|byte| *byte ^= 0x55);
    image
}

#[test]
fn a_lost_run_of_one_small_change_does_not_take_the_files_beneath_it() {
    let (device, options) = (SimDevice::new(24 * MIB, 0), stepped().leaf_bytes(128 << 10));
    let volume = sim::create(device.clone(), options.clone().compression(pandofs_volume::Compression::None)).unwrap();
    volume.create_directories("a").unwrap();
    (0..40).for_each(|file| volume.write_file(format!("a/{file}"), &noise(file, 50 * KIB)).unwrap());
    link(&volume, "a/20", "a/link").unwrap();
    volume.clone_tree("a", "b", CLONE).unwrap();
    volume.reclaim().unwrap();
    let (files, change) = (all_files(&volume, "/"), noise(99, 16));
    patch(&volume, "a/10", 0, &change);
    volume.close().unwrap();
    let image = device.bytes();
    // The parity of one sector is a copy of it.
    let offset = (image.windows(change.len()).rposition(|found| found == change).unwrap() / SECTOR - 1) * SECTOR;

    let (volume, (_, copy)) = (open(&without_two_sectors(image, offset), options), new_volume(64 * MIB));
    assert!(unreadable(&volume, &files).len() > files.len() / 2, "the run does not span most files");
    volume.salvage_into(&copy).unwrap();
    assert_clean(&copy);
    let saved = all_files(&copy, "/");
    for (path, bytes) in &files {
        let found = saved.get(path).or(saved.get(&path.with_added_extension("damaged")));
        assert!(found == Some(bytes), "{path:?}");
    }
    assert!(!saved.contains_key(Path::new("a/10")));
}

/// Whatever has kept its name or its identity is right, and the list covers all else.
fn assert_honest_salvage(image: &[u8], options: Options, original: &Volume) {
    let Ok(volume) = sim::open(SimDevice::from_bytes(image, 0), options.salvage(true)) else { return };
    let (_, copy) = new_volume(64 * MIB);
    let lost = volume.salvage_into(&copy).unwrap().lost;
    assert_clean(&copy);
    let (files, saved) = (all_files(original, "/"), all_files(&copy, "/"));
    for (path, bytes) in &saved {
        if path.extension().is_some_and(|ending| ending == "damaged") {
            // Long names are cut short to make room for the ending.
            let is_cut = path.file_name().unwrap().len() == NAME_BYTES_MAX;
            assert!(is_cut || is_named(&lost, &path.with_extension("")), "{path:?} {lost:?}");
        } else {
            assert!(files.get(path) == Some(bytes), "{path:?} was salvaged with wrong bytes");
        }
    }
    assert!(files.keys().all(|path| saved.contains_key(path) || is_named(&lost, path)), "{lost:?}");
    for entry in copy.view().tree("/").unwrap().walk().map(Result::unwrap) {
        let is_set_aside = entry.path.extension().is_some_and(|ending| ending == "damaged");
        let (path, mode) =
            (if is_set_aside { entry.path.with_extension("") } else { entry.path }, entry.attributes.mode);
        // A name that is set aside may be an earlier link to another file, which has its own mode.
        if let Ok(latest) = original.metadata(&path)
            && (!is_set_aside || latest.inode == entry.attributes.inode)
        {
            let is_link = entry.attributes.kind == pandofs_volume::Kind::Symlink;
            assert!(mode == latest.mode || mode & 0o7077 == 0 || is_link, "{path:?} was salvaged with mode {mode:o}");
        }
    }
    let snapshots = original.view().clones("/").unwrap();
    for clone in copy.view().clones("/").unwrap().into_iter().filter(|clone| clone.identity.is_some()) {
        let paths = Vec::from_iter(snapshots.iter().filter(|old| old.identity == clone.identity).map(|old| &old.path));
        let [was, is] = [&files, &saved].map(|all| {
            Vec::from_iter(all.iter().filter(|(path, _)| Path::new("/").join(path).starts_with(&clone.path)))
        });
        assert!(
            paths.is_empty() || paths.contains(&&clone.path) && was == is,
            "{:?} has kept its identity",
            clone.path
        );
    }
}

/// Loses each two adjacent sectors in turn that `change` writes. The blocks are small, so they part data from records.
fn lose_each_part_of(build: impl Fn(&Volume), change: impl Fn(&Volume)) {
    let options = stepped().leaf_bytes(512 << 10).block_bytes(1024).compression(pandofs_volume::Compression::None);
    let device = SimDevice::new(16 * MIB, 0);
    let volume = sim::create(device.clone(), options.clone()).unwrap();
    // Over this much, a few changes wait in the root.
    volume.write_file("ballast", &noise(0, 2 * MIB)).unwrap();
    build(&volume);
    volume.reclaim().unwrap();
    let before = device.bytes();
    change(&volume);
    volume.close().unwrap();
    let image = device.bytes();
    let (original, mut offsets) = (open(&image, options.clone()), device.used_offsets());
    offsets.retain(|&at| before.get(at as usize..at as usize + SECTOR) != Some(&image[at as usize..][..SECTOR]));
    assert!(offsets.len() > 4);
    for offset in offsets {
        assert_honest_salvage(&without_two_sectors(image.clone(), offset as usize), options.clone(), &original);
    }
}

fn long_names(directory: &str) -> impl Iterator<Item = String> {
    (0..40).map(move |number| format!("{directory}/{number}{}", "n".repeat(240)))
}

#[test]
fn salvage_does_not_bring_back_data_whose_deletes_alone_are_lost() {
    let build = |volume: &Volume| {
        volume.create_directories("d").unwrap();
        long_names("d").for_each(|path| volume.write_file(path, b"old").unwrap());
    };
    lose_each_part_of(build, |volume| {
        long_names("d").for_each(|path| unlink(volume, &path).unwrap());
        volume.clone_tree("d", "snapshot", SNAPSHOT).unwrap();
    });
}

#[test]
fn salvage_does_not_open_what_a_lost_change_had_closed() {
    let build = |volume: &Volume| {
        volume.create_directories("d/inner").unwrap();
        long_names("d").for_each(|path| volume.write_file(path, b"public").unwrap());
        volume.write_file("d/file", b"public").unwrap();
        volume.write_file("d/linked", b"public").unwrap();
        link(volume, "d/linked", "d/link").unwrap();
    };
    lose_each_part_of(build, |volume| {
        let paths = long_names("d").chain(["d/file", "d/link", "d/inner", "d"].map(String::from));
        paths.for_each(|path| chmod(volume, &path, 0o700).unwrap());
    });
}

#[test]
fn a_snapshot_of_one_file_that_is_salvaged_in_doubt_loses_its_identity() {
    let build = |volume: &Volume| {
        long_names("").for_each(|path| volume.write_file(path, b"").unwrap());
        volume.write_file("z", b"").unwrap();
        volume.write_file("older", &noise(2, 300 * KIB)).unwrap();
        volume.clone_tree("older", "s", SNAPSHOT).unwrap();
        volume.write_file("newer", &noise(1, 400 * KIB)).unwrap();
    };
    lose_each_part_of(build, |volume| {
        long_names("").chain(["z".into()]).for_each(|path| chmod(volume, &path, 0o600).unwrap());
        volume.clone_tree("newer", "s", SNAPSHOT.replace(true)).unwrap();
    });
}

fn salvage_random_history(seed: u64) {
    let (device, mut driver) = (SimDevice::new(64 * MIB, seed), Driver::new(seed));
    let volume = sim::create(device.clone(), small(seed)).unwrap();
    for call in 0..300 {
        driver.step(&volume).unwrap();
        if call % 8 == 0 {
            volume.seal().unwrap();
            volume.step().unwrap();
        }
    }
    volume.close().unwrap();
    let (original, offsets) = (open(&device.bytes(), small(seed)), device.used_offsets());
    for _ in 0..8 {
        let image = without_two_sectors(device.bytes(), offsets[driver.random.usize(..offsets.len())] as usize);
        assert_honest_salvage(&image, small(seed), &original);
    }
}

#[test]
fn salvage_never_passes_off_an_earlier_version() {
    for_seeds(193..196, salvage_random_history);
}

#[test]
fn salvage_keeps_others_out_of_a_root_whose_record_is_lost() {
    for_seeds(139..140, salvage_random_history);
}

#[test]
#[ignore = "takes minutes"]
fn soak_salvage_of_random_histories() {
    for_seeds(100..1100, salvage_random_history);
}

#[test]
fn a_truncated_image_is_salvaged() {
    let (device, files, _) = sample();
    let (image, offsets) = (device.bytes(), device.used_offsets());
    let saved = [100, 97, 90].map(|percent| {
        let end = offsets[(offsets.len() - 1) * percent / 100] as usize;
        check_salvage(&open(&image[..end], options().salvage(true)), &files)
    });
    assert!(saved[0] >= saved[2] && saved[0] > files.len() / 2, "{saved:?}");
}

#[test]
fn a_removed_file_that_cannot_be_read_takes_writes_and_never_reads_as_zeros() {
    let (device, volume) = new_volume(64 * MIB);
    volume.write_file("file", &noise(0, 500 * KIB)).unwrap();
    volume.reclaim().unwrap();
    let volume = reopen(&device, volume);
    let file = volume.resolve("file").unwrap().node();
    unlink(&volume, "file").unwrap();
    device.cut_power_after(0);
    volume.write(file, 0, b"x", KEEP).unwrap();
    assert_eq!(volume.read(file, 100 * KIB, &mut [0; 9]).unwrap_err().errno(), EIO);
}
