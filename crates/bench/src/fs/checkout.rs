//! Makes what the jobs work on: a git checkout of Linux in which the smallest kernel has been built.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::system::{self, run};

/// Packs a built checkout of the tar file `source` into `archive`, which appears only once it is whole.
pub fn pack(source: &Path, archive: &Path, scratch: &Path) -> Result<()> {
    eprintln!("building the checkout, which takes some minutes");
    let directory = system::scratch_directory(scratch)?;
    let tree = directory.path();
    run!("tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", source, "--directory", tree)?;

    // Debian adds a rule that hides the whole top level, and with it `git status` would have nothing to look at.
    let rules = system::read(tree.join(".gitignore"))?;
    system::write(tree.join(".gitignore"), rules.replace("\n/*\n", "\n"))?;
    run!("git", "-C", tree, "init")?;
    for (setting, value) in [("user.name", "pandofs-bench"), ("user.email", ""), ("gc.auto", "0")] {
        run!("git", "-C", tree, "config", setting, value)?;
    }
    run!("git", "-C", tree, "add", "--all", "--force")?;
    run!("git", "-C", tree, "commit", "--quiet", "--message", "Add the source")?;
    // What `git clone` leaves is one pack, and not a file for each object.
    run!("git", "-C", tree, "repack", "-a", "-d", "--window=0")?;

    run!("make", "--directory", tree, "tinyconfig")?;
    run!("make", "--directory", tree, format!("--jobs={}", system::cores()), "vmlinux")?;

    // Only this format keeps the fractions of a second that `make` compares.
    let unfinished = archive.with_added_extension("part");
    run!("tar", "--create", "--format=posix", "--sort=name", "--file", &unfinished, "--directory", tree, ".")?;
    Ok(fs::rename(unfinished, archive)?)
}
