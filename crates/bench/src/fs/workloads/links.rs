//! A tree in which every file has two names, as a package manager with a shared store leaves it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Trial, tree};
use crate::system::run;

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let (top, clone) = (trial.subject.make_tree("tree")?, trial.subject.root.join("clone"));
    let (first_names, second_names) = (top.join("first"), top.join("second"));
    fs::create_dir(&first_names)?;
    run!("tar", "--extract", "--no-same-owner", "--file", trial.source, "--directory", &first_names)?;

    trial.filled_bytes = trial.source.metadata()?.len();
    trial.warm("links-make", |_| run!("cp", "--archive", "--link", &first_names, &second_names))?;
    let counts = trial.cold("links-grep", |_| tree::grep(&second_names))?;
    trial.agree("grep of the second names", &counts)?;

    trial.filled_bytes = 0;
    trial.warm("links-clone", |subject| subject.clone_tree(&top, &clone))?;
    ensure!(linked_files(&clone.join("second"))? == counts.lines().count(), "the clone lacks links");
    trial.subject.remount()?;
    trial.warm("links-drop", |subject| subject.drop_tree(&clone))?;
    ensure!(!clone.exists(), "the removed clone is still there");
    Ok(())
}

fn linked_files(tree: &Path) -> Result<usize> {
    Ok(run!("find", tree, "-type", "f", "-links", "+1")?.lines().count())
}
