//! A real server is killed under load, again and again. What was promised must be there each time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::common::*;

const RECORD_BYTES: usize = 700;
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS: u64 = 64;

#[test]
fn what_was_synced_survives_kill() {
    kill_repeatedly(0..10, Duration::from_millis(250));
}

#[test]
#[ignore = "takes minutes"]
fn soak_what_was_synced_survives_kill() {
    kill_repeatedly(100..300, Duration::from_millis(1500));
}

/// How much of each kind of work was finished, and how much of it an `fsync` or a command has vouched for.
#[derive(Default)]
struct Promises {
    files_made: AtomicU64,
    files: AtomicU64,
    records: AtomicU64,
    clones: AtomicU64,
}

fn kill_repeatedly(seeds: std::ops::Range<u64>, longest_life: Duration) {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir base; for n in {1..20}; do head -c ${n}000 /dev/urandom > base/$n; done; sync base");
    let base = fingerprint(mount.path("base"));
    let mut records_promised = 0;
    for seed in seeds {
        let round = mount.path(seed.to_string());
        fs::create_dir_all(round.join("files")).unwrap();
        fs::create_dir(round.join("clones")).unwrap();
        let (journal, bulk) = (File::create(round.join("journal")).unwrap(), File::create(round.join("bulk")).unwrap());
        journal.sync_all().unwrap();
        let promises = Promises::default();
        thread::scope(|scope| {
            scope.spawn(|| append_and_sync(journal, &promises));
            scope.spawn(|| make_files(&round.join("files"), &promises));
            scope.spawn(|| make_clones(&mount.path("base"), &round.join("clones"), &promises));
            scope.spawn(|| overwrite(bulk));
            thread::sleep(longest_life.mul_f64(fastrand::Rng::with_seed(seed).f64()));
            mount.end_server(Signal::KILL);
        });
        mount.check();
        mount.mount();

        let journal = fs::read(round.join("journal")).unwrap();
        let records = (journal.len() / RECORD_BYTES) as u64;
        assert!(records >= promises.records.load(SeqCst), "seed {seed}: synced records are lost");
        records_promised += promises.records.load(SeqCst);
        verify_journal(&journal, seed);
        verify_files(&round.join("files"), promises.files.load(SeqCst), seed);
        verify_bulk(&fs::read(round.join("bulk")).unwrap(), seed);
        let clones = fs::read_dir(round.join("clones")).unwrap().count() as u64;
        assert!(clones >= promises.clones.load(SeqCst), "seed {seed}: clones are lost");
        for number in 0..clones {
            assert_eq!(fingerprint(round.join(format!("clones/{number}"))), base, "seed {seed}");
        }
        // Some rounds stay, so that the volume grows older.
        if seed % 8 != 0 {
            pandofs!("rm", round).succeeds();
        }
    }
    assert!(records_promised > 0, "the server was never killed with a promise to keep");
    mount.check();
}

fn append_and_sync(mut journal: File, promises: &Promises) -> io::Result<()> {
    for number in 0.. {
        journal.write_all(&random_bytes(number, RECORD_BYTES))?;
        // An fsync of anything vouches for everything before it.
        let files_made = promises.files_made.load(SeqCst);
        journal.sync_data()?;
        promises.records.store(number + 1, SeqCst);
        promises.files.store(files_made, SeqCst);
        // Pauses leave work unsynced, so that there is something to lose.
        thread::sleep(Duration::from_millis(number % 16));
    }
    Ok(())
}

fn verify_journal(journal: &[u8], seed: u64) {
    for (record, number) in journal.chunks(RECORD_BYTES).zip(0..) {
        assert!(random_bytes(number, RECORD_BYTES).starts_with(record), "seed {seed}: record {number} is wrong");
    }
}

fn file_contents(number: u64) -> Vec<u8> {
    random_bytes(number, number as usize * 997 % 20_000)
}

fn make_files(directory: &Path, promises: &Promises) -> io::Result<()> {
    for number in 0.. {
        fs::write(directory.join("unfinished"), file_contents(number))?;
        fs::rename(directory.join("unfinished"), directory.join(number.to_string()))?;
        promises.files_made.store(number + 1, SeqCst);
    }
    Ok(())
}

/// The volume must be at a prefix of the operations, so the files have no gaps, and each is whole.
fn verify_files(directory: &Path, promised: u64, seed: u64) {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let files = names.filter(|name| name != "unfinished").count() as u64;
    assert!(files >= promised, "seed {seed}: {files} files of {promised} that came before an fsync");
    for number in 0..files {
        let contents = fs::read(directory.join(number.to_string())).unwrap();
        assert!(contents == file_contents(number), "seed {seed}: file {number} is wrong");
    }
}

fn make_clones(base: &Path, directory: &Path, promises: &Promises) {
    let succeeds =
        |number: &u64| pandofs!("clone", base, directory.join(number.to_string())).output().unwrap().status.success();
    for number in (0..).take_while(succeeds) {
        promises.clones.store(number + 1, SeqCst);
        thread::sleep(Duration::from_millis(30));
    }
}

/// Each page tells which write it came from.
fn chunk(number: u64) -> Vec<u8> {
    let mut bytes = random_bytes(number, CHUNK_BYTES);
    bytes.chunks_mut(4096).for_each(|page| page[..8].copy_from_slice(&number.to_le_bytes()));
    bytes
}

/// Keeps merging and reclaiming busy.
fn overwrite(bulk: File) -> io::Result<()> {
    (0..).try_for_each(|number| bulk.write_all_at(&chunk(number), number % CHUNKS * CHUNK_BYTES as u64))
}

/// The file is written round and round, so a prefix of the writes leaves only the last lap.
fn verify_bulk(bulk: &[u8], seed: u64) {
    let number_of = |page: &[u8]| u64::from_le_bytes(page[..8].try_into().unwrap());
    let newest = bulk.chunks(4096).map(number_of).max().unwrap_or(0);
    let mut expected = (u64::MAX, Vec::new());
    for (page, offset) in bulk.chunks(4096).zip((0..).step_by(4096)) {
        let number = number_of(page);
        assert!(number + CHUNKS >= newest, "seed {seed}: write {newest} is there, but {number} was not overwritten");
        if expected.0 != number {
            expected = (number, chunk(number));
        }
        assert!(expected.1[offset % CHUNK_BYTES..].starts_with(page), "seed {seed}: wrong bytes at {offset}");
    }
}
