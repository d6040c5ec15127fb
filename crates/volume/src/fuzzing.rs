//! The entry point of the fuzz target: a volume whose checksums are right and whose keys and values are not.

use std::sync::LazyLock;

use pandofs_store::Batch;

use crate::sim::{self, SimDevice};
use crate::{
    Allocate, BranchTerms, CloneOptions, Flags, Kind, LocalTime, MergeOptions, NodeId, NodePath, Occupants, Options,
    Privileges, Result, Timestamp, Volume,
};

const DEVICE_BYTES: u64 = 8 << 20;

fn options() -> Options {
    Options::tiny().leaf_bytes(64 << 10).background(false)
}

/// A volume that has crashed, with one of each kind of key.
static SAMPLE: LazyLock<SimDevice> = LazyLock::new(|| {
    let device = SimDevice::new(DEVICE_BYTES, 0);
    let volume = sim::create(device.clone(), options()).expect("an empty volume");
    add_files(&volume).and_then(|()| add_trees(&volume)).and_then(|()| volume.sync()).expect("a sample volume");
    device.crash()
});

fn add_files(volume: &Volume) -> Result<()> {
    volume.create_directories("a/b")?;
    volume.write_file("a/b/dense", &[7; 5000])?;
    volume.write_file("a/sparse", b"start")?;
    let (directory, sparse) = (volume.resolve("a/b")?.node(), volume.resolve("a/sparse")?.node());
    volume.write(sparse, 1 << 20, b"end", Privileges::Keep)?;
    volume.set_xattr(sparse, "user.name", b"value", crate::SetXattr::Any, Privileges::Keep)?;
    volume.link(sparse, directory, "link")?;
    let symlink =
        volume.make(directory, "symlink", crate::New::Symlink("dense".as_ref()), 0, crate::Caller::default())?;
    volume.allocate(sparse, 8192, 8192, Allocate::Reserve { keep_size: true }, Privileges::Keep)?;
    volume.write_file("a/log", b"")?;
    volume.set_flags(volume.resolve("a/log")?.node(), Flags { immutable: false, append_only: true })?;
    volume.set_grant(directory, 1000, true)?;
    [(directory, 1), (sparse, 2), (symlink.node(), 1)].into_iter().for_each(|(node, uses)| volume.forget(node, uses));
    Ok(())
}

fn add_trees(volume: &Volume) -> Result<()> {
    let [source, snapshot, branch] = ["a", "snapshot", "branch"].map(NodePath::from_root);
    let time = Timestamp { seconds: 1 << 31, nanoseconds: 1 };
    volume.take_snapshot(&source, &snapshot, "host", LocalTime { time, utc_offset_seconds: -3600 })?;
    let identity = volume.view().tree("snapshot")?.clone_info()?.and_then(|clone| clone.identity);
    volume.note_push(&snapshot, identity.expect("a snapshot has an identity"), "https://store/bucket")?;

    let labels = [("key".into(), "value".into())].into();
    volume.branch(&[(source, branch)], &BranchTerms { limit_bytes: Some(1 << 20), expires: Some(time), labels })?;
    merge_branch(volume)?;
    volume.write_file("branch/added", b"added")?;
    volume.short_number(volume.resolve("branch")?.node());
    volume.note_scrub(&volume.check()?);
    // This leaves a scope to be swept.
    volume.clone_tree("a", "removed", CloneOptions::default())?;
    volume.remove_tree("removed").map(drop)
}

fn merge_branch(volume: &Volume) -> Result<()> {
    let trees = (volume.resolve("branch")?.node(), volume.resolve("a")?.node());
    volume.merge(trees, MergeOptions::default(), Occupants::NONE).map(drop)
}

/// Edits the stored pairs as `input` directs, and then uses the volume: as it is, and opened afresh, since some keys
/// are read only then. Errors are expected; a panic is a finding.
pub fn corrupt_and_use(input: &[u8]) {
    let device = SAMPLE.crash();
    let volume = sim::open(device.clone(), options()).expect("a sound sample");
    corrupt(&volume, input);
    let reopened = sim::open(device.crash(), options());
    exercise(&volume);
    reopened.iter().for_each(exercise);
}

fn corrupt(volume: &Volume, mut input: &[u8]) {
    let pairs: Vec<_> = volume.files().store.view().prefix([]).map(|pair| pair.expect("a readable pair")).collect();
    let mut batch = Batch::new();
    while let Some((&[action, which, at, length], rest)) = input.split_first_chunk() {
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(usize::from(length % 32)));
        let (key, value) = &pairs[usize::from(which) % pairs.len()];
        let splice = |old: &[u8], cut: usize| {
            let (head, tail) = old.split_at(usize::from(at) % (old.len() + 1));
            [head, bytes, &tail[cut.min(tail.len())..]].concat()
        };
        match action % 6 {
            0 => batch.delete(key),
            1 => batch.put(key, splice(value, bytes.len())),
            2 => batch.put(key, splice(value, 1)),
            3 => batch.put(splice(key, bytes.len()), value),
            4 => batch.put(key, &pairs[usize::from(at) % pairs.len()].1),
            _ => batch.upsert(key, 1 + at % 3, bytes),
        };
    }
    volume.files().store.write_durable(batch).expect("room for the edits");
}

fn exercise(volume: &Volume) {
    volume.check().expect("a check reports problems and does not fail");
    let new = sim::create(SimDevice::new(DEVICE_BYTES, 0), options()).expect("an empty volume");
    if volume.salvage_into(&new).is_ok() {
        assert_eq!(new.check().expect("a check of the copy").problems, []);
    }
    let _ = (read_all(volume), volume.branches(), volume.last_scrub(), volume.view().clones("/"));
    let _ = volume.resolve("a/b").and_then(|directory| volume.granted_directory(directory.node(), 1000));
    let _ = merge_branch(volume);
    let _ = volume.resolve("branch").and_then(|branch| volume.reset(branch.node(), None, Occupants::NONE));
    let _ = volume.clone_tree("a", "a/b/clone", CloneOptions::default());
    for path in ["a/b/dense", "a/sparse"] {
        if let Ok(file) = volume.resolve(path) {
            let _ = volume.read(file.node(), 4000, &mut [0; 9000]);
            let _ = volume.write(file.node(), 8000, b"more", Privileges::Drop);
            let _ = volume.allocate(file.node(), 1, 1 << 30, Allocate::Punch, Privileges::Keep);
            let _ = volume.rename_path(path, "moved");
        }
    }
    for (name, _) in volume.entries(NodeId::ROOT).unwrap_or_default() {
        let _ = volume.remove_tree(name);
    }
    let _ = volume.reclaim();
}

fn read_all(volume: &Volume) -> Result<()> {
    let view = volume.view();
    let root = view.tree("/")?;
    for entry in root.walk().flatten().filter(|entry| entry.attributes.kind == Kind::File) {
        if let Ok(mut contents) = root.contents(&entry, 0..2 << 20) {
            while let Ok(Some(_)) = contents.next_chunk() {}
        }
    }
    view.tree("a")?.diff(&view.tree("snapshot")?)?.try_for_each(|change| change.map(drop))
}

#[test]
fn the_sample_has_every_kind_of_key_and_one_byte_can_name_each_pair() {
    let volume = sim::open(SAMPLE.crash(), options()).unwrap();
    let mut kinds: Vec<_> = volume.files().store.view().prefix([]).map(|pair| pair.unwrap().0[0]).collect();
    assert!(kinds.len() <= 256, "{}", kinds.len());
    kinds.dedup();
    assert_eq!(str::from_utf8(&kinds), Ok("ABDHIMNOQRS"));
}

#[test]
fn wrong_contents_behind_right_checksums_cause_no_panic() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = Vec::new();
        for _ in 0..random.usize(1..4) {
            let length = random.u8(..3) * random.u8(1..5);
            input.extend([random.u8(..), random.u8(..), random.u8(..), length]);
            input.extend((0..length).map(|_| [0, 1, 0xff, random.u8(..)][random.usize(..4)]));
        }
        println!("seed {seed}");
        corrupt_and_use(&input);
    }
}
