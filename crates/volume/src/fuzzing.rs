//! The entry point of the fuzz target: a volume whose checksums are right and whose keys and values are not.

use pandofs_store::Batch;

use crate::sim::{self, SimDevice};
use crate::{CloneOptions, Kind, NodeId, Options, Privileges, Result, Volume};

fn new_volume() -> Volume {
    sim::create(SimDevice::new(8 << 20, 0), Options::tiny().leaf_bytes(64 << 10).background(false))
        .expect("an empty volume")
}

/// A volume with one of each kind of key.
fn sample() -> Result<Volume> {
    let volume = new_volume();
    volume.create_directories("a/b")?;
    volume.write_file("a/b/dense", &[7; 5000])?;
    volume.write_file("a/sparse", b"start")?;
    let (directory, sparse) = (volume.resolve("a/b")?.node(), volume.resolve("a/sparse")?.node());
    volume.write(sparse, 1 << 20, b"end", Privileges::Keep)?;
    volume.set_xattr(sparse, "user.name", b"value", crate::SetXattr::Any, Privileges::Keep)?;
    volume.link(sparse, directory, "link")?;
    let symlink =
        volume.make(directory, "symlink", crate::New::Symlink("dense".as_ref()), 0, crate::Caller::default())?;
    [(directory, 1), (sparse, 2), (symlink.node(), 1)].into_iter().for_each(|(node, uses)| volume.forget(node, uses));
    volume.clone_tree("a", "snapshot", CloneOptions::new().read_only(true))?;
    Ok(volume)
}

/// Edits the stored pairs as `input` directs, and then uses the volume. Errors are expected; a panic is a finding.
pub fn corrupt_and_use(mut input: &[u8]) {
    let volume = sample().expect("a sample volume");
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
    volume.files().store.write(batch).expect("room for the edits");

    volume.check().expect("a check reports problems and does not fail");
    let new = new_volume();
    if volume.salvage_into(&new).is_ok() {
        assert_eq!(new.check().expect("a check of the copy").problems, []);
    }
    let _ = read_all(&volume);
    let _ = volume.clone_tree("a", "a/b/clone", CloneOptions::default());
    for path in ["a/b/dense", "a/sparse"] {
        if let Ok(file) = volume.resolve(path) {
            let _ = volume.read(file.node(), 4000, &mut [0; 9000]);
            let _ = volume.write(file.node(), 8000, b"more", Privileges::Drop);
            let _ = volume.allocate(file.node(), 1, 1 << 30, crate::Allocate::Punch, Privileges::Keep);
            let _ = volume.rename_path(path, "moved");
        }
    }
    for (name, _) in volume.entries(NodeId::ROOT).unwrap_or_default() {
        let _ = volume.remove_tree(name);
    }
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
