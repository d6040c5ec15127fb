//! The simulator of a full volume: whatever has used up its space and its reserves, there is a way out.

use fastrand::Rng;
use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Options, Result, Volume};

use crate::support::*;

const PARTS: [&str; 2] = ["store", "project"];

struct Scene {
    device: SimDevice,
    options: Options,
    random: Rng,
    /// Long and random, so that removing a few thousand uses up a share of the reserve.
    names: Vec<String>,
}

impl Scene {
    /// Two snapshots and a clone of hard-linked files, some of which have names in a cache too, and an unshared file.
    fn build(&mut self, files: u64) -> Result<Volume> {
        let volume = sim::create(self.device.clone(), self.options.clone())?;
        for directory in ["work/store", "work/project", "work/snapshots", "cache", "other"] {
            volume.create_directories(directory)?;
        }
        for file in 0..files {
            let name: String = (0..self.random.usize(200..250)).map(|_| self.random.alphanumeric()).collect();
            let path = format!("work/store/{name}");
            volume.write_file(&path, &noise(file, self.random.u64(1..3000)))?;
            link(&volume, &path, &format!("work/project/{name}"))?;
            if self.random.u8(..4) == 0 {
                link(&volume, &path, &format!("cache/{name}"))?;
            }
            self.names.push(name);
        }
        volume.clone_tree("work", "work/snapshots/sunday", SNAPSHOT)?;
        volume.clone_tree("work", "monday", SNAPSHOT)?;
        volume.clone_tree("work", "job", CLONE)?;
        for file in 0..40 {
            volume.write_file(format!("other/{file}"), &noise(file, self.random.u64(1..20_000)))?;
        }
        volume.write_file("unshared", &noise(0, self.random.u64(1..MIB)))?;
        Ok(volume)
    }

    /// Does one thing to many files, as `rm -r` would. None of them frees space. Returns whether it was refused.
    fn wear(&mut self, volume: &Volume, with_metadata: bool) -> bool {
        let (tree, kind) =
            (["work", "job"][self.random.usize(..2)], self.random.u8(..if with_metadata { 5 } else { 3 }));
        let (mut refusals, mode) = (0, self.random.u16(..0o777));
        if self.random.bool() {
            self.random.shuffle(&mut self.names);
        }
        let paths = PARTS.iter().flat_map(|part| self.names.iter().map(move |name| format!("{tree}/{part}/{name}")));
        for path in paths.filter(|path| volume.metadata(path).is_ok()) {
            let done = match kind {
                0 | 1 => unlink(volume, &path),
                2 => with_node(volume, &path, |file| volume.write(file, 0, &noise(mode.into(), 300), KEEP)),
                3 => chmod(volume, &path, mode),
                _ => volume.rename_path(&path, format!("{path}~")),
            };
            refusals += u32::from(!fits(done));
            if self.random.u8(..100) == 0 {
                volume.sync().unwrap();
                volume.step().unwrap();
            }
            if refusals == 20 {
                break;
            }
        }
        refusals > 0
    }

    /// Tries something on a copy of the volume as it was last synced.
    fn try_way(&self, what: &str, way: impl FnOnce(&Volume) -> Result<()>) -> Volume {
        let volume = sim::open(self.device.crash(), self.options.clone()).unwrap();
        way(&volume).and_then(|()| volume.sync()).unwrap_or_else(|error| panic!("{what}: {error}"));
        volume
    }

    fn try_ways_out(&mut self, volume: &Volume) {
        volume.sync().unwrap();
        for tree in ["monday", "work/snapshots/sunday", "job", "work", "work/store", "cache", "other"] {
            self.try_way(tree, |volume| volume.remove_tree(tree).map(drop));
        }
        for file in ["unshared", "filler", &format!("other/{}", self.random.u8(..40))] {
            self.try_way(file, |volume| unlink(volume, file));
        }
        let snapshot = ["monday", "work/snapshots/sunday"][self.random.usize(..2)];
        let rolled_back = self.try_way("rollback", |volume| volume.clone_tree(snapshot, "work", REPLACE).map(drop));
        assert!(all_files(&rolled_back, "work/project") == all_files(volume, "monday/project"));
        assert_eq!(links(&rolled_back, &format!("work/store/{}", self.names[0])), 2);
        assert_clean(&rolled_back);
    }
}

/// Returns whether the calls that free nothing came to be refused.
fn run(seed: u64, size_bytes: u64, options: Options, files: u64) -> bool {
    let empty_bytes = sim::create(SimDevice::new(size_bytes, 0), options.clone()).unwrap().space().used_bytes;
    let device = SimDevice::new(size_bytes, seed);
    let mut scene = Scene { device, options, random: Rng::with_seed(seed), names: Vec::new() };
    let volume = scene.build(files).unwrap();
    let mut was_refused = false;
    for _ in 0..3 {
        cram(&volume, "filler");
        was_refused |= scene.wear(&volume, false);
    }
    scene.try_ways_out(&volume);
    scene.try_way("rename", |volume| volume.rename_path("work", "old"));
    scene.try_way("chmod", |volume| chmod(volume, "work", 0o700));

    for _ in 0..3 {
        cram(&volume, "filler");
        was_refused |= scene.wear(&volume, true);
    }
    scene.try_ways_out(&volume);

    let mut trees = names(&volume, "/");
    scene.random.shuffle(&mut trees);
    trees.iter().for_each(|tree| _ = volume.remove_tree(tree).unwrap_or_else(|error| panic!("{tree}: {error}")));
    assert_space_returns(&volume, empty_bytes + 448 * KIB);
    was_refused
}

fn run_small(seed: u64) -> bool {
    run(seed, 16 * MIB, stepped().leaf_bytes(512 << 10), 1000)
}

#[test]
fn a_full_volume_always_has_a_way_out() {
    let refusals = std::cell::Cell::new(0);
    for_seeds(0..2, |seed| refusals.set(refusals.get() + u32::from(run_small(seed))));
    assert!(refusals.get() > 0, "no seed has used up a share of the reserve");
}

#[test]
fn tiny_runs_merge_in_a_leaf_that_has_no_room_to_be_rewritten() {
    run_small(165);
}

/// Each file is smaller than a run, and its record lies in a leaf that is otherwise shared.
fn remove_small_files_of_clones(clones: u64, files: u64, with_refused_writes: bool) {
    let (device, options) = (SimDevice::new(32 * MIB, 0), stepped().leaf_bytes(512 << 10));
    let mut scene = Scene { device, options, random: Rng::with_seed(0), names: Vec::new() };
    let volume = scene.build(1000).unwrap();
    let mut paths = Vec::new();
    for number in 0..clones {
        volume.clone_tree("monday", format!("clone {number}"), CLONE).unwrap();
        paths.extend((0..files).map(|file| format!("clone {number}/project/{file}.o")));
    }
    paths.iter().for_each(|path| volume.write_file(path, &noise(scene.random.u64(..), 200)).unwrap());
    cram(&volume, "filler");
    scene.wear(&volume, true);
    for path in paths {
        unlink(&volume, &path).unwrap_or_else(|error| panic!("{path}: {error}"));
        if with_refused_writes {
            assert!(!fits(volume.write_file("late", &noise(0, 8 * MIB))));
        }
    }
    scene.try_ways_out(&volume);
}

#[test]
#[ignore = "takes minutes"]
fn soak_small_files_of_many_clones_can_all_be_removed() {
    for (clones, files) in [(100, 5), (200, 12), (600, 1)] {
        remove_small_files_of_clones(clones, files, false);
        remove_small_files_of_clones(clones, files, true);
    }
}

/// The clones come with no checkpoint between them, so the manifest grows by much at once.
fn remove_and_roll_back(count: u32, rounds: u32) {
    let (device, options) = (SimDevice::new(16 * MIB, 0), stepped().leaf_bytes(512 << 10));
    let mut scene = Scene { device, options, random: Rng::with_seed(0), names: Vec::new() };
    let volume = scene.build(300).unwrap();
    for number in 0..count {
        volume.clone_tree("monday", format!("snapshot {number}"), SNAPSHOT).unwrap();
        volume.clone_tree("monday", format!("clone {number}"), CLONE).unwrap();
    }
    cram(&volume, "filler");
    scene.wear(&volume, true);
    for number in 0..rounds {
        let ways = [
            volume.clone_tree("monday", "job", REPLACE),
            volume.remove_tree(format!("clone {number}/store")),
            volume.remove_tree(format!("snapshot {number}")),
        ];
        assert!(ways.iter().all(Result::is_ok), "round {number}: {ways:?}");
        volume.sync().unwrap();
        cram(&volume, "filler");
    }
    scene.try_ways_out(&volume);
}

#[test]
fn removals_and_rollbacks_that_free_nothing_do_not_close_the_way() {
    remove_and_roll_back(200, 5);
}

#[test]
#[ignore = "takes a minute"]
fn soak_hundreds_of_removals_and_rollbacks() {
    remove_and_roll_back(200, 200);
}

#[test]
#[ignore = "takes minutes"]
fn soak_ways_out() {
    for_seeds(100..300, |seed| {
        _ = if seed % 100 == 0 { run(seed, 128 * MIB, stepped(), 10_000) } else { run_small(seed) }
    });
}
