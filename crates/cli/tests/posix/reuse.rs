//! A job's copy that earlier jobs have used must be the same as a new clone, and behave as an ordinary directory.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use fastrand::Rng;

use super::operations::{Operation, Worker, describe, random_path};
use crate::common::{Mounted, Run, pandofs};

/// A mount on which nothing may run gives jobs no connections of their own.
const MOUNT_OPTIONS: [&[&str]; 2] = [&[], &["-onoexec"]];

#[test]
fn a_reused_copy_is_the_same_as_a_new_clone() {
    (0..4).for_each(|seed| run_jobs(seed, 12));
}

#[test]
#[ignore = "long"]
fn soak_a_reused_copy_is_the_same_as_a_new_clone() {
    (100..160).for_each(|seed| run_jobs(seed, 40));
}

/// A job that waits while this process works in its copy.
struct Job {
    run: Child,
    copy: PathBuf,
    /// The root of its mount, which stays the same for as long as the copy does.
    identity: String,
}

impl Job {
    fn start(base: &Path, options: &[&str]) -> Self {
        let script = r#"echo $$ "$(findmnt -no FSROOT "$0")"; cat"#;
        let mut command = pandofs!("run");
        command.args(options).arg(base).args(["--", "sh", "-c", script]).arg(base);
        let mut run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(run.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (process, identity) = line.split_once(' ').unwrap();
        Self { run, copy: format!("/proc/{process}/root{}", base.display()).into(), identity: identity.into() }
    }

    fn end(mut self) -> String {
        assert!(self.run.wait().unwrap().success());
        self.identity
    }
}

fn run_jobs(seed: u64, jobs: usize) {
    let Some(volume) = Mounted::with(&[], MOUNT_OPTIONS[seed as usize % 2]) else { return };
    let (base, fresh, ordinary) = (volume.path("base"), volume.path("fresh"), volume.outside("ordinary"));
    let options: &[&str] = if seed % 4 < 2 { &[] } else { &["--limit", "1G"] };
    fs::create_dir(&base).unwrap();
    let (mut random, mut identities) = (Rng::with_seed(seed), Vec::new());
    for number in 0..jobs {
        change_base(&base, &mut random, if number == 0 { 300 } else { 20 });
        pandofs!("clone", "--replace", base, fresh).succeeds();
        let job = Job::start(&base, options);
        assert_eq!(describe(&job.copy), describe(&fresh), "seed {seed}, job {number}");
        assert_eq!(all_else(&job.copy), all_else(&fresh), "seed {seed}, job {number}");

        Command::new("rm").arg("-rf").arg(&ordinary).succeeds();
        Command::new("cp").arg("-a").args([&fresh, &ordinary]).succeeds();
        let mut workers = [&job.copy, &ordinary].map(Worker::new);
        for step in 0..random.u64(..200) {
            let (operation, bytes) = (Operation::random(&mut random), random.u64(..));
            let [got, expected] = workers.each_mut().map(|worker| worker.apply(&operation, bytes));
            assert_eq!(got, expected, "seed {seed}, job {number}, step {step}: {operation:?}");
        }
        drop(workers);
        assert_eq!(describe(&job.copy), describe(&ordinary), "seed {seed}, at the end of job {number}");
        identities.push(job.end());
    }
    // A process that another test is just starting may hold this one's files, and then the copy is not used again.
    identities.dedup();
    assert!(identities.len() <= jobs / 2, "seed {seed}: {} copies for {jobs} jobs", identities.len());
    volume.check();
}

fn change_base(base: &Path, random: &mut Rng, steps_max: u64) {
    let mut worker = Worker::new(base);
    for _ in 0..random.u64(..steps_max) {
        let _may_fail = worker.apply(&Operation::random(random), random.u64(..));
    }
    if random.u8(..3) == 0 {
        let [source, destination] = [(); 2].map(|()| base.join(random_path(random)));
        let _may_fail = pandofs!("clone", "--replace", source, destination).output().unwrap();
    }
}

/// What [`describe`] leaves out. Clones differ in the upper half of each inode number.
fn all_else(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(PathBuf::new(), None)]);
    while let Some((path, listed_number)) = pending.pop() {
        let stat = fs::symlink_metadata(root.join(&path)).unwrap();
        assert!(listed_number.is_none_or(|number| number == stat.ino()), "{path:?}");
        let times = (stat.accessed().ok(), stat.modified().ok(), stat.ctime(), stat.ctime_nsec(), stat.created().ok());
        for entry in stat.is_dir().then(|| fs::read_dir(root.join(&path)).unwrap()).into_iter().flatten().flatten() {
            pending.push((path.join(entry.file_name()), Some(entry.ino())));
        }
        found.insert(path, format!("{:?}", (stat.ino() as u32, stat.nlink(), stat.blocks(), stat.uid(), times)));
    }
    found
}
