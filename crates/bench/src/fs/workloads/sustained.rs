//! Writes that never let up, with readers and clones alongside. This is where stalls show.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use rustix::fs::{Mode, OFlags};

use super::{Subject, Trial, noise};
use crate::fs::trial::Unit;
use crate::system;

const FILES: u64 = 256;
const FILE_BYTES: usize = 4 << 20;
const WRITE_BYTES: usize = 64 << 10;
/// Without a sync, a kernel file system would take the whole run into memory.
const WRITES_BETWEEN_SYNCS: usize = 16;
const READERS: u64 = 2;
const READ_BYTES: usize = 4096;
const READ_PAUSE: Duration = Duration::from_millis(5);
const CLONE_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Latencies(Vec<Duration>);

impl Latencies {
    fn time<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = call();
        self.0.push(start.elapsed());
        result
    }

    fn note(mut self, call: &str, trial: &mut Trial<'_>) {
        self.0.sort_unstable();
        for (name, percent) in [("p50", 50), ("p99", 99), ("worst", 100)] {
            if let Some(latency) = self.0.get((self.0.len() * percent).div_ceil(100).saturating_sub(1)) {
                trial.note(&format!("sustained-{call}-{name}"), latency.as_secs_f64() * 1e3, Unit::Milliseconds);
            }
        }
    }
}

fn goes_on(end: Instant) -> bool {
    Instant::now() < end && system::check_interrupt().is_ok()
}

pub(super) fn run(trial: &mut Trial<'_>) -> Result<()> {
    let (tree, files, duration) = (trial.subject.make_tree("tree")?, trial.scaled(FILES), trial.sustain);
    let written: Vec<_> = (0..files).map(|number| tree.join(format!("written-{number}"))).collect();
    (0..).zip(&written).try_for_each(|(seed, path)| fs::write(path, noise(seed, FILE_BYTES)))?;
    let (read, contents) = (tree.join("read"), noise(files, files as usize * FILE_BYTES / 4));
    fs::write(&read, &contents)?;

    let ([writes, syncs], reads, clones) = trial.cold("sustained-writes", |subject| {
        let (end, read, contents) = (Instant::now() + duration, &read, &contents);
        thread::scope(|scope| {
            let readers: Vec<_> =
                (0..READERS).map(|seed| scope.spawn(move || keep_reading(read, contents, seed, end))).collect();
            let cloner = scope.spawn(|| keep_cloning(subject, &tree, CLONE_PAUSE.min(duration / 4), end));
            let (written, mut reads) = (keep_writing(&written, end)?, Latencies::default());
            for reader in readers {
                reads.0.extend(reader.join().expect("reading does not panic")?.0);
            }
            Ok((written, reads, cloner.join().expect("cloning does not panic")?))
        })
    })?;
    trial.restate_as_rate(writes.0.len() as u64);
    for (call, latencies) in [("write", writes), ("fsync", syncs), ("read", reads), ("clone", clones)] {
        latencies.note(call, trial);
    }
    Ok(())
}

/// Overwrites a file at random places, syncs it, and picks another. Returns the latencies of writes and of syncs.
fn keep_writing(paths: &[PathBuf], end: Instant) -> Result<[Latencies; 2]> {
    let (mut writes, mut syncs) = (Latencies::default(), Latencies::default());
    let (mut random, mut bytes) = (Rng::with_seed(1), vec![0; WRITE_BYTES]);
    while goes_on(end) {
        let file = File::options().write(true).open(&paths[random.usize(..paths.len())])?;
        for _ in 0..WRITES_BETWEEN_SYNCS {
            let offset = random.usize(..FILE_BYTES / WRITE_BYTES) * WRITE_BYTES;
            random.fill(&mut bytes);
            writes.time(|| file.write_all_at(&bytes, offset as u64))?;
        }
        syncs.time(|| file.sync_all())?;
    }
    Ok([writes, syncs])
}

/// Direct I/O needs an aligned buffer.
#[repr(align(4096))]
struct Block([u8; READ_BYTES]);

/// The reads are direct, or the page cache would soon answer them all and hide any stall.
fn keep_reading(path: &Path, contents: &[u8], seed: u64, end: Instant) -> Result<Latencies> {
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC, Mode::empty())?);
    let (mut random, mut block, mut reads) = (Rng::with_seed(seed), Block([0; READ_BYTES]), Latencies::default());
    while goes_on(end) {
        let offset = random.usize(..contents.len() / READ_BYTES) * READ_BYTES;
        reads.time(|| file.read_exact_at(&mut block.0, offset as u64))?;
        ensure!(contents[offset..].starts_with(&block.0), "the read at {offset} gave the wrong bytes");
        thread::sleep(READ_PAUSE);
    }
    Ok(reads)
}

/// Keeps one clone of the tree that is being written, and replaces it after each pause.
fn keep_cloning(subject: &Subject<'_>, tree: &Path, pause: Duration, end: Instant) -> Result<Latencies> {
    let (clone, mut clones) = (subject.root.join("clone"), Latencies::default());
    while goes_on(end - pause) {
        thread::sleep(pause);
        if !clones.0.is_empty() {
            subject.drop_tree(&clone)?;
        }
        clones.time(|| subject.clone_tree(tree, &clone))?;
    }
    Ok(clones)
}
