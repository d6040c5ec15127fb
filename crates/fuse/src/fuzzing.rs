//! The entry point of the fuzz target for the state that one server hands the next.

use std::path::Path;

use pandofs_volume::Opening;
use pandofs_volume::sim::{self, SimDevice};
use rustix::event::{EventfdFlags, eventfd};
use serde::Deserialize;

use crate::{Guard, Options, Paused, SavedMount};

const SAMPLE: &[u8] = include_bytes!("../tests/samples/handover-1.state");
/// As many as the sample names.
const DESCRIPTORS: usize = 6;

#[derive(Deserialize)]
struct Line {
    mount: SavedMount,
}

/// Valid inputs to start from.
pub fn samples() -> Vec<Vec<u8>> {
    vec![SAMPLE.to_vec()]
}

/// Takes `input` as a line of JSON and the nodes after it, and does with each what a new server does before it serves.
/// Errors are expected; a panic is a finding.
pub fn run(input: &[u8]) {
    let _ = accepts(input);
}

/// Whether the mount's state and the nodes are accepted. Each is tried by itself, so that a fault in one hides none in
/// the other.
fn accepts(input: &[u8]) -> [bool; 2] {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    [parts.next().is_some_and(accepts_mount), parts.next().is_some_and(accepts_nodes)]
}

fn volume_options() -> pandofs_volume::Options {
    pandofs_volume::Options::tiny().background(false)
}

fn accepts_mount(line: &[u8]) -> bool {
    let Ok(Line { mount }) = serde_json::from_slice(line) else { return false };
    let volume = sim::create(SimDevice::new(8 << 20, 0), volume_options()).expect("an empty volume");
    // Nothing is read from them, but they must be fit for `epoll`.
    let descriptors = (0..DESCRIPTORS).map(|_| eventfd(0, EventfdFlags::CLOEXEC).expect("a descriptor"));
    let paused = Paused::new(mount, descriptors.collect());
    paused.resume(volume, Path::new("/nowhere"), Options::default().inode32(true), Guard::idle(), |_, _| {}).is_ok()
}

fn accepts_nodes(nodes: &[u8]) -> bool {
    let device = SimDevice::new(8 << 20, 0);
    sim::create(device.clone(), volume_options()).and_then(|volume| volume.close()).expect("an empty volume");
    sim::open_with(device, volume_options(), Opening { progress: None, inherited: Some(nodes) }).is_ok()
}

#[test]
fn a_state_with_wrong_bytes_causes_no_panic() {
    assert_eq!(accepts(SAMPLE), [true; 2]);
    for seed in 0..300 {
        let (mut random, mut input) = (fastrand::Rng::with_seed(seed), SAMPLE.to_vec());
        for _ in 0..random.usize(1..8) {
            let byte = &mut input[random.usize(..SAMPLE.len())];
            // A digit stays one, so that the JSON often stays whole.
            *byte = if byte.is_ascii_digit() { random.u8(b'0'..=b'9') } else { random.u8(..) };
        }
        println!("seed {seed}");
        run(&input);
    }
}
