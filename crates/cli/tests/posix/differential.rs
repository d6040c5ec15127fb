//! The same random calls on a mount and on an ordinary directory must give the same results, errors and trees.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

use super::operations::{Operation, Worker, describe, random_path};
use crate::common::{Mounted, Run, pandofs};

#[test]
fn a_mount_behaves_as_an_ordinary_directory() {
    (0..4).for_each(|seed| compare(seed, 2500));
}

/// `PANDOFS_SEED` replays one seed.
#[test]
#[ignore = "long"]
fn soak_a_mount_behaves_as_an_ordinary_directory() {
    let seeds = std::env::var("PANDOFS_SEED").map_or(100..200, |seed| {
        let seed = seed.parse().unwrap();
        seed..seed + 1
    });
    seeds.for_each(|seed| compare(seed, 5000));
}

fn compare(seed: u64, steps: u64) {
    let Some(volume) = Mounted::new() else { return };
    let (ours, theirs) = (volume.path("tree"), volume.outside("tree"));
    let mut workers = [&ours, &theirs].map(|root| fs::create_dir(root).map(|()| Worker::new(root)).unwrap());
    let mut random = Rng::with_seed(seed);
    let mut succeeded = 0;
    for step in 0..steps {
        match random.u32(..1000) {
            0..3 => {
                assert_eq!(describe(&ours), describe(&theirs), "seed {seed}, before the remount at step {step}");
                workers.iter_mut().for_each(Worker::close_all);
                volume.remount();
            }
            3..14 => clone(&volume, &random_path(&mut random), &random_path(&mut random), false),
            14..25 => {
                clone(&volume, &random_path(&mut random), &random_path(&mut random), true);
                workers.iter_mut().for_each(Worker::note_removed_tree);
            }
            25..32 => {
                let path = random_path(&mut random);
                if is_reachable(&theirs, &path) && theirs.join(&path).symlink_metadata().is_ok() {
                    pandofs!("rm", ours.join(&path)).succeeds();
                    Command::new("rm").arg("-rf").arg(theirs.join(&path)).succeeds();
                    workers.iter_mut().for_each(Worker::note_removed_tree);
                }
            }
            32..38 => volume.restart(),
            _ => {
                let operation = Operation::random(&mut random);
                let [got, expected] = workers.each_mut().map(|worker| worker.apply(&operation, step));
                assert_eq!(got, expected, "seed {seed}, step {step}: {operation:?}");
                succeeded += u64::from(got.is_ok());
            }
        }
    }
    assert!(succeeded > steps / 10, "seed {seed}: only {succeeded} calls succeeded");
    assert_eq!(describe(&ours), describe(&theirs), "seed {seed}, at the end");
    drop(workers);
    volume.remount();
    assert_eq!(describe(&ours), describe(&theirs), "seed {seed}, after the last remount");
    volume.check();
}

/// Clones on the mount, and does the same with `cp -a` outside.
fn clone(volume: &Mounted, source: &Path, destination: &Path, replace: bool) {
    let (ours, theirs, copy) = (volume.path("tree"), volume.outside("tree"), volume.outside("copy"));
    let is_clonable = theirs.join(source).symlink_metadata().is_ok_and(|source| source.is_dir() || source.is_file());
    let exists = theirs.join(destination).symlink_metadata().is_ok();
    // A clone into its own source leaves out earlier clones, which `cp` cannot imitate.
    if !is_clonable || !is_reachable(&theirs, destination) || destination.starts_with(source) {
        return;
    }
    // Nor can it imitate a rollback that keeps the clones inside the directory that it replaces.
    let holds_clones = || pandofs!("list", "--json", ours.join(destination)).succeeds().contains("\"origin\"");
    if source.starts_with(destination) && holds_clones() {
        return;
    }
    let mut command = pandofs!("clone", ours.join(source), ours.join(destination));
    let is_directory = |path| theirs.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
    let is_vacant = is_directory(destination) && fs::read_dir(theirs.join(destination)).unwrap().next().is_none();
    if exists && !replace && !(is_vacant && is_directory(source)) {
        command.fails(1);
        return;
    }
    command.args(replace.then_some("--replace")).succeeds();
    Command::new("cp").arg("-a").arg(theirs.join(source)).arg(&copy).succeeds();
    Command::new("rm").arg("-rf").arg(theirs.join(destination)).succeeds();
    fs::rename(copy, theirs.join(destination)).unwrap();
}

fn is_reachable(root: &Path, path: &Path) -> bool {
    root.join(path).parent().unwrap().is_dir()
}
