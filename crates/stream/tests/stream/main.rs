//! Streams between volumes on simulated devices.

mod cost;
mod describe;
mod failures;
mod golden;
mod random;

use std::path::Path;

use pandofs_stream::{ReceiveOptions, Result, Snapshot};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{CloneOptions, NodeId, NodePath, Options, Privileges, Volume};

use self::describe::describe;

fn volume() -> Volume {
    let volume = Volume::create_on(SimDevice::new(1 << 30, 0), Options::default()).unwrap();
    volume.create_directories("work").unwrap();
    volume
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn node(volume: &Volume, path: impl AsRef<Path>) -> NodeId {
    volume.resolve(path).unwrap().node()
}

fn write_at(volume: &Volume, path: &str, offset: u64, data: &[u8]) {
    volume.write(node(volume, path), offset, data, Privileges::Keep).unwrap();
}

fn snapshot(volume: &Volume, name: &str) {
    volume.clone_tree("work", name, CloneOptions::new().read_only(true)).unwrap();
}

fn send(volume: &Volume, name: &str, base: Option<&str>) -> Vec<u8> {
    let view = volume.view();
    let open = |name| Snapshot::open(&view, Path::new(name)).unwrap();
    let mut stream = Vec::new();
    let length_bytes = pandofs_stream::send(&open(name), base.map(open).as_ref(), &mut stream).unwrap();
    assert_eq!(length_bytes, stream.len() as u64);
    stream
}

fn receive(volume: &Volume, stream: &[u8], name: &str) -> Result<()> {
    pandofs_stream::receive(volume, stream, &NodePath::from_root(name), ReceiveOptions::default()).map(drop)
}

fn identity(volume: &Volume, name: &str) -> u128 {
    Snapshot::open(&volume.view(), Path::new(name)).unwrap().identity()
}

/// Sends a snapshot, checks that the copy is identical, and returns the length of the stream.
#[track_caller]
fn transfer(from: &Volume, to: &Volume, name: &str, base: Option<&str>) -> usize {
    let stream = send(from, name, base);
    receive(to, &stream, name).unwrap();
    let (copy, original) = (describe(to, name), describe(from, name));
    copy.iter().zip(&original).for_each(|(copy, original)| assert_eq!(copy, original, "in {name}"));
    assert_eq!((copy.len(), identity(to, name)), (original.len(), identity(from, name)));
    stream.len()
}
