//! Replaying a git history.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::run_tool;
use crate::failure::{About, Result};
use crate::output::shown;

pub(super) struct History {
    repository: PathBuf,
    object_format: String,
    /// Oldest first.
    pub(super) commits: Vec<String>,
}

impl History {
    pub(super) fn read(repository: &Path, count: u32) -> Result<Self> {
        let ask = |arguments: &[&str]| {
            run_tool(git(repository).args(arguments))
                .map_err(|failure| failure.advice("name a git repository that has commits"))
                .about(shown(repository))
        };
        let commits = ask(&["rev-list", "--first-parent", "--reverse", &format!("--max-count={count}"), "HEAD", "--"])?;
        Ok(Self {
            repository: ask(&["rev-parse", "--absolute-git-dir"])?.trim_end_matches('\n').into(),
            object_format: ask(&["rev-parse", "--show-object-format"])?.trim_end().into(),
            commits: commits.lines().map(String::from).collect(),
        })
    }

    /// Brings `tree` to `commit`, as `git pull` would.
    pub(super) fn pull(&self, commit: &str, tree: &Path) -> Result<()> {
        if !tree.exists() {
            let format = format!("--object-format={}", self.object_format);
            run_tool(git(Path::new("/")).args(["init", "--quiet", "--template=", &format]).arg(tree))
                .about(shown(tree))?;
        }
        let fetch = ["fetch", "--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules"];
        run_tool(git(tree).args(fetch).arg(&self.repository).arg(commit)).about(shown(tree))?;
        run_tool(git(tree).args(["reset", "--quiet", "--hard", commit])).about(shown(tree))?;
        Ok(())
    }
}

fn git(directory: &Path) -> Command {
    let mut git = Command::new("git");
    // These would point git at the caller's own work tree, which `reset --hard` would overwrite.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
        git.env_remove(variable);
    }
    // Garbage collection would rewrite the tree behind the measurement, at times of its own choosing.
    git.arg("-C").arg(directory).args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "protocol.version=2"]);
    git
}
