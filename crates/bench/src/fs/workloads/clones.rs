//! A chain of clones, each changed a little. A file system must choose between wasting space and scattering files.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Trial, noise};
use crate::fs::trial::Unit;

const FILES: usize = 64;
const FILE_BYTES: usize = 4 << 20;
const ROUNDS: u64 = 32;
const CHANGE_BYTES: usize = 16;

fn path_of(tree: &Path, number: usize) -> PathBuf {
    tree.join(format!("{}/{}", number / 8, number % 8))
}

fn read_back(tree: &Path, files: &[Vec<u8>]) -> Result<()> {
    files.iter().enumerate().try_for_each(|(number, expected)| {
        let path = path_of(tree, number);
        ensure!(fs::read(&path)? == *expected, "{} has the wrong bytes", path.display());
        Ok(())
    })
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let file_bytes = (FILE_BYTES as f64 * trial.scale.min(1.0)) as usize;
    let originals = || (0..FILES).map(|number| noise(number as u64, file_bytes)).collect::<Vec<_>>();
    let (first, mut files) = (trial.subject.make_tree("0")?, originals());
    for (number, contents) in files.iter().enumerate() {
        let path = path_of(&first, number);
        fs::create_dir_all(path.parent().expect("it is in the tree"))?;
        fs::write(path, contents)?;
    }
    trial.cold("chain-read-first", |_| read_back(&first, &files))?;

    let (rounds, used_bytes) = (trial.scaled(ROUNDS), trial.subject.used_bytes()?);
    let (mut tree, mut random) = (first.clone(), Rng::with_seed(1));
    for round in 1..=rounds {
        let source = std::mem::replace(&mut tree, trial.subject.root.join(round.to_string()));
        trial.warm("chain-clone", |subject| subject.clone_tree(&source, &tree))?;
        trial.warm("chain-write", |_| {
            files.iter_mut().enumerate().try_for_each(|(number, contents)| {
                let offset = random.usize(..file_bytes - CHANGE_BYTES);
                let change = &mut contents[offset..][..CHANGE_BYTES];
                random.fill(change);
                Ok(File::options().write(true).open(path_of(&tree, number))?.write_all_at(change, offset as u64)?)
            })
        })?;
    }
    trial.cold("chain-read-last", |_| read_back(&tree, &files))?;
    let grown_bytes = trial.subject.used_bytes()?.saturating_sub(used_bytes);
    trial.note("chain-space", grown_bytes as f64 / 1024.0 / rounds as f64, Unit::Kib);
    read_back(&first, &originals())
}
