//! What the tests share.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{
    CloneOptions, Entry, Error, Kind, NodeId, Options, Privileges, Result, SetAttributes, StoreError, Tree, Volume,
};

pub(crate) const KIB: u64 = 1 << 10;
pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const KEEP: Privileges = Privileges::Keep;
pub(crate) const CLONE: CloneOptions = CloneOptions::new();
pub(crate) const SNAPSHOT: CloneOptions = CloneOptions::new().read_only(true);
pub(crate) const REPLACE: CloneOptions = CloneOptions::new().replace(true);

/// The default shape, without threads.
pub(crate) fn stepped() -> Options {
    Options::default().background(false)
}

/// A shape in which a few files make a deep tree.
pub(crate) fn small(seed: u64) -> Options {
    let leaf_bytes = [16 << 10, 64 << 10, 256 << 10][seed as usize % 3];
    stepped().leaf_bytes(leaf_bytes).fanout(4).block_bytes(1024).table_bytes(4 * leaf_bytes).cache_bytes(4 * MIB)
}

pub(crate) fn new_volume(size_bytes: u64) -> (SimDevice, Volume) {
    let device = SimDevice::new(size_bytes, 0);
    (device.clone(), sim::create(device, stepped()).unwrap())
}

pub(crate) fn reopen(device: &SimDevice, volume: Volume) -> Volume {
    volume.close().unwrap();
    drop(volume);
    sim::open(device.clone(), stepped()).unwrap()
}

pub(crate) fn settle(volume: &Volume) {
    volume.sync().unwrap();
    while volume.step().unwrap() {}
}

/// Bytes that do not compress.
pub(crate) fn noise(seed: u64, length_bytes: u64) -> Vec<u8> {
    let mut bytes = vec![0; length_bytes as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// An ACL with one named user.
pub(crate) fn acl(owner: u8, user: u8, group: u8, mask: u8, others: u8) -> Vec<u8> {
    let rules = [(1, owner), (2, user), (4, group), (0x10, mask), (0x20, others)];
    [2, 0, 0, 0].into_iter().chain(rules.into_iter().flat_map(|(tag, bits)| [tag, 0, bits, 0, 9, 0, 0, 0])).collect()
}

/// Calls `work` with the node of a path.
pub(crate) fn with_node<T>(volume: &Volume, path: &str, work: impl FnOnce(NodeId) -> Result<T>) -> Result<T> {
    let node = volume.resolve(path)?.node();
    let result = work(node);
    volume.forget(node, 1);
    result
}

pub(crate) fn patch(volume: &Volume, path: &str, offset: u64, bytes: &[u8]) {
    with_node(volume, path, |node| volume.write(node, offset, bytes, KEEP)).unwrap();
}

/// The directory of a path, and the last name in it.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub(crate) fn link(volume: &Volume, existing: &str, path: &str) -> Result<()> {
    let (parent, name) = split(path);
    with_node(volume, existing, |node| {
        with_node(volume, parent, |parent| volume.link(node, parent, name)).map(|_| volume.forget(node, 1))
    })
}

pub(crate) fn unlink(volume: &Volume, path: &str) -> Result<()> {
    let (parent, name) = split(path);
    with_node(volume, parent, |parent| volume.unlink(parent, name))
}

pub(crate) fn names(volume: &Volume, path: &str) -> Vec<String> {
    volume.read_directory(path).unwrap().into_iter().map(|(name, _)| name.into_string().unwrap()).collect()
}

/// The bytes of a file in a view, with zeros for its holes.
pub(crate) fn contents(tree: &Tree, entry: &Entry) -> Result<Vec<u8>> {
    let mut bytes = vec![0; entry.attributes.size_bytes as usize];
    let mut contents = tree.contents(entry, 0..u64::MAX)?;
    while let Some((offset, chunk)) = contents.next_chunk()? {
        bytes[offset as usize..][..chunk.len()].copy_from_slice(chunk);
    }
    Ok(bytes)
}

/// The bytes of every regular file below a path.
pub(crate) fn all_files(volume: &Volume, path: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let tree = volume.view().tree(path).unwrap();
    let files = tree.walk().map(Result::unwrap).filter(|entry| entry.attributes.kind == Kind::File);
    files.map(|entry| (entry.path.clone(), contents(&tree, &entry).unwrap())).collect()
}

#[track_caller]
pub(crate) fn assert_clean(volume: &Volume) {
    assert_eq!(volume.check().unwrap().problems, []);
}

/// Removes everything, and checks that no more than `slack_bytes` stay in use.
#[track_caller]
pub(crate) fn assert_space_returns(volume: &Volume, slack_bytes: u64) {
    for name in names(volume, "/") {
        volume.remove_tree(name).unwrap();
    }
    volume.reclaim().unwrap();
    assert_eq!(volume.live_nodes(), 1);
    assert!(volume.space().used_bytes <= slack_bytes, "{:?} {:?}", volume.space(), volume.info());
    assert_clean(volume);
}

/// Runs `test` for the seeds in `PANDOFS_SEEDS`, such as `7..8`, or else for `usual`. A failure names its seed.
pub(crate) fn for_seeds(usual: Range<u64>, test: impl Fn(u64)) {
    let given = std::env::var("PANDOFS_SEEDS").ok().map(|seeds| {
        let (start, end) = seeds.split_once("..").expect("PANDOFS_SEEDS looks like 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    for seed in given.unwrap_or(usual) {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "replay with PANDOFS_SEEDS={seed}..{}", seed + 1);
    }
}

/// Appends to a file, making it if need be, until not even a few bytes fit.
pub(crate) fn cram(volume: &Volume, path: &str) {
    if volume.metadata(path).is_err() {
        volume.write_file(path, b"").unwrap();
    }
    let (file, mut seed) = (volume.resolve(path).unwrap().node(), 0);
    for length_bytes in [MIB, 64 * KIB, 4 * KIB, 100] {
        while fits(volume.append(file, &noise(seed, length_bytes), KEEP)) {
            seed += 1;
        }
    }
    volume.forget(file, 1);
}

/// Whether a call found room. It must not fail for another reason.
#[track_caller]
pub(crate) fn fits<T>(result: Result<T>) -> bool {
    match result {
        Ok(_) => true,
        Err(Error::Store(StoreError::Full)) => false,
        Err(error) => panic!("{error:?}"),
    }
}

pub(crate) fn chmod(volume: &Volume, path: &str, mode: u16) -> Result<()> {
    let set = SetAttributes { mode: Some(mode), ..SetAttributes::default() };
    with_node(volume, path, |node| volume.set_attributes(node, &set)).map(drop)
}

pub(crate) fn links(volume: &Volume, path: &str) -> u32 {
    volume.metadata(path).unwrap().links
}
