//! A source tree under ordinary tools, when new and after many changes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Subject, Trial};
use crate::system::{self, run};

const AGING_ROUNDS: u64 = 100;
const FILES_IN_ROUND: usize = 150;

fn unpack(subject: &Subject<'_>, tar: &Path) -> Result<PathBuf> {
    let tree = subject.make_tree("tree")?;
    run!("tar", "--extract", "--no-same-owner", "--file", tar, "--directory", &tree)?;
    Ok(tree)
}

/// Reads every file to its end, and lists how often each has a word.
pub(super) fn grep(tree: &Path) -> Result<String> {
    let mut grep = Command::new("grep");
    system::output_of(grep.args(["--recursive", "--count", "spin_trylock"]).arg(tree).env("LC_ALL", "C"), &[0, 1])
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    // The tar file is to come from memory, for every file system alike.
    let source = trial.source;
    io::copy(&mut File::open(source)?, &mut io::sink())?;
    trial.filled_bytes = source.metadata()?.len();
    let tree = trial.warm("untar", |subject| unpack(subject, source))?;
    let found = trial.cold("find", |_| run!("find", &tree, "-name", "Makefile"))?;
    trial.agree("find", &found)?;
    trial.cold("du", |_| run!("du", "--summarize", &tree))?;
    let counts = trial.cold("grep", |_| grep(&tree))?;
    trial.agree("grep", &counts)?;

    trial.filled_bytes = 0;
    let clone = trial.subject.root.join("clone");
    trial.warm("clone-tree", |subject| subject.clone_tree(&tree, &clone))?;
    let cloned = run!("find", &clone, "-name", "Makefile")?;
    ensure!(cloned.lines().count() == found.lines().count(), "the clone lacks files");
    // Looking has filled the caches.
    trial.subject.remount()?;
    trial.warm("drop-tree", |subject| subject.drop_tree(&clone))?;
    trial.cold("rm-rf", |_| run!("rm", "-rf", &tree))?;
    ensure!(!clone.exists() && !tree.exists(), "a removed tree is still there");
    Ok(())
}

/// Replaces files as a checkout does, and compares the cost of reading the tree with that of a fresh copy.
pub(super) fn run_aging(trial: &mut Trial<'_>) -> Result<()> {
    let (tree, mut random) = (unpack(&trial.subject, trial.source)?, Rng::with_seed(1));
    let listing = run!("find", &tree, "-type", "f", "-print0")?;
    let mut files: Vec<&str> = listing.split_terminator('\0').collect();
    ensure!(!files.is_empty(), "the source tree has no files");
    files.sort_unstable();
    for _ in 0..trial.scaled(AGING_ROUNDS) {
        system::check_interrupt()?;
        for _ in 0..FILES_IN_ROUND {
            let file = files[random.usize(..files.len())];
            let mut contents = fs::read(file)?;
            contents.extend_from_within(..random.usize(..=contents.len().min(500)));
            fs::remove_file(file)?;
            fs::write(file, contents)?;
        }
        trial.subject.make_durable()?;
    }
    trial.filled_bytes = trial.source.metadata()?.len();
    let aged = trial.cold("grep-aged", |_| grep(&tree))?;
    trial.agree("grep of the aged tree", &aged)?;

    let copy = trial.scratch.join("aged.tar");
    run!("tar", "--create", "--file", &copy, "--directory", &tree, ".")?;
    trial.subject.format()?;
    unpack(&trial.subject, &copy)?;
    fs::remove_file(copy)?;
    let fresh = trial.cold("grep-fresh", |_| grep(&tree))?;
    trial.agree("grep of the aged tree", &fresh)
}
