//! What a build machine does: it takes a copy of a built checkout, looks at it, builds in it and throws it away.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};

use super::{Kind, Subject, Trial};
use crate::fs::shell::Shell;
use crate::system::{self, run};

const ROUNDS: usize = 3;
const FLEET_LANES: usize = 4;
const JOBS_IN_LANE: usize = 2;

const STATUS: &str = "git status --porcelain";
const SEARCH: &str = "git grep --files-with-matches cpu_to_be64";
const EDITED: [&str; 6] = ["fs/open.c", "fs/pipe.c", "kernel/exit.c", "kernel/sys.c", "mm/swap.c", "mm/util.c"];

/// A shell in a private copy of the base.
struct Job {
    shell: Shell,
    /// The clone that we must remove afterwards. `pandofs run` removes its own.
    clone: Option<PathBuf>,
}

impl Job {
    fn in_clone(subject: &Subject<'_>, base: &Path, name: &str) -> Result<Self> {
        let clone = subject.root.join(name);
        subject.clone_tree(base, &clone)?;
        Ok(Self { shell: Shell::start(Command::new("sh").current_dir(&clone))?, clone: Some(clone) })
    }

    /// `pandofs run` on pandofs. A peer has nothing better than a clone.
    fn by_best_means(subject: &Subject<'_>, base: &Path, name: &str) -> Result<Self> {
        if subject.kind != Kind::Pandofs {
            return Self::in_clone(subject, base, name);
        }
        let shell = Shell::start(Command::new(subject.pandofs).args(["run", ".", "--", "sh"]).current_dir(base))?;
        Ok(Self { shell, clone: None })
    }

    /// Runs `git status`, which also proves that no earlier job's edits show.
    fn checked(mut self) -> Result<Self> {
        let changes = self.shell.call(STATUS)?;
        ensure!(changes.is_empty(), "a new copy has changes: {changes}");
        Ok(self)
    }

    fn edit_and_build(&mut self) -> Result<()> {
        let files = EDITED.join(" ");
        self.shell.call(&format!("echo '/* An edit. */' | tee --append {files} && {}", build()))?;
        self.shell.call(&format!("test vmlinux -nt {}", EDITED[0])).map(drop)
    }

    fn end(self, subject: &Subject<'_>) -> Result<()> {
        self.shell.finish()?;
        self.clone.map_or(Ok(()), |clone| subject.drop_tree(&clone))
    }
}

fn build() -> String {
    format!("make --silent --jobs={} vmlinux", system::cores())
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let base = trial.subject.make_tree("base")?;
    run!("tar", "--extract", "--no-same-owner", "--file", trial.checkout, "--directory", &base)?;
    // This warms the base, and lets git and make catch up with its new path and inode numbers.
    let mut shell = Shell::start(Command::new("sh").current_dir(&base))?;
    shell.call(&format!("{} && {STATUS}", build()))?;
    trial.agree("git grep", &shell.call(SEARCH)?)?;
    shell.finish()?;

    trial.filled_bytes = trial.checkout.metadata()?.len();
    through_clones(trial, &base)?;
    one_after_another(trial, &base)?;
    trial.live("job-fleet", |subject| fleet(subject, &base))
}

fn through_clones(trial: &mut Trial<'_>, base: &Path) -> Result<()> {
    (0..ROUNDS).try_for_each(|_| {
        let mut job = trial.live("clone-start", |subject| Job::in_clone(subject, base, "copy")?.checked())?;
        search_and_build(trial, "clone", &mut job)?;
        trial.live("clone-drop", |subject| job.end(subject))
    })
}

/// The first job is not timed. Each start includes the end of the job before, so no clearing up goes uncounted.
fn one_after_another(trial: &mut Trial<'_>, base: &Path) -> Result<()> {
    let mut job = Job::by_best_means(&trial.subject, base, "copy")?.checked()?;
    job.shell.call(SEARCH)?;
    job.edit_and_build()?;
    for _ in 0..ROUNDS {
        job = trial.live("job-start", |subject| {
            job.end(subject)?;
            Job::by_best_means(subject, base, "copy")?.checked()
        })?;
        search_and_build(trial, "job", &mut job)?;
    }
    job.end(&trial.subject)
}

fn search_and_build(trial: &mut Trial<'_>, prefix: &str, job: &mut Job) -> Result<()> {
    let found = trial.live(&format!("{prefix}-search"), |_| job.shell.call(SEARCH))?;
    trial.agree("git grep", &found)?;
    trial.live(&format!("{prefix}-build"), |_| job.edit_and_build())
}

/// Jobs side by side, each of which finds that it has nothing to rebuild.
fn fleet(subject: &Subject<'_>, base: &Path) -> Result<()> {
    let run_lane = |lane: usize| {
        (0..JOBS_IN_LANE).try_for_each(|_| {
            let mut job = Job::by_best_means(subject, base, &format!("lane-{lane}"))?.checked()?;
            job.shell.call(&build())?;
            job.end(subject)
        })
    };
    thread::scope(|scope| {
        let lanes: Vec<_> = (0..FLEET_LANES).map(|lane| scope.spawn(move || run_lane(lane))).collect();
        lanes.into_iter().try_for_each(|lane| lane.join().expect("a lane does not panic"))
    })
}
