//! Very many very small files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Trial, noise};

const FILES: u64 = 300_000;
const FILE_BYTES: usize = 200;
const FILES_IN_DIRECTORY: u64 = 128;

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let files = trial.scaled(FILES);
    trial.warm("small-files", |subject| create(&subject.root, files, FILE_BYTES))?;
    check(&trial.subject.root, files, FILE_BYTES)
}

fn path_of(top: &Path, number: u64) -> PathBuf {
    let directory = number / FILES_IN_DIRECTORY;
    top.join(format!("{}/{}/{number}", directory / FILES_IN_DIRECTORY, directory % FILES_IN_DIRECTORY))
}

pub(super) fn create(top: &Path, files: u64, file_bytes: usize) -> Result<()> {
    for number in 0..files {
        let path = path_of(top, number);
        if number % FILES_IN_DIRECTORY == 0 {
            fs::create_dir_all(path.parent().expect("it is below the top"))?;
        }
        fs::write(path, noise(number, file_bytes))?;
    }
    Ok(())
}

/// Reads back a sample of what [`create`] wrote, the last file among it.
pub(super) fn check(top: &Path, files: u64, file_bytes: usize) -> Result<()> {
    (0..files).rev().step_by(101).try_for_each(|number| {
        let path = path_of(top, number);
        ensure!(fs::read(&path)? == noise(number, file_bytes), "{} has the wrong bytes", path.display());
        Ok(())
    })
}
