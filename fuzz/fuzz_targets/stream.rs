//! Receives any bytes as a stream, and as the records of a frame whose checksums are right.

#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use pandofs_stream::{ReceiveOptions, Snapshot, receive};
use pandofs_volume::sim::SimDevice;
use pandofs_volume::{CloneOptions, Options, Volume};
use twox_hash::XxHash3_64;

const COMPRESSED: u32 = 1;
const LAST: u32 = 2;

fn stream_of(payload: &[u8], contents_bytes: usize, flags: u32) -> Vec<u8> {
    let checked = |bytes: Vec<u8>| [&bytes[..], &XxHash3_64::oneshot(&bytes).to_le_bytes()[..4]].concat();
    let fields = [payload.len() as u32, contents_bytes as u32, flags].map(u32::to_le_bytes).concat();
    let header = checked([&fields[..], &XxHash3_64::oneshot(payload).to_le_bytes()].concat());
    let digest = XxHash3_64::oneshot(&header).to_le_bytes().to_vec();
    [checked(b"pandostr\x01\0\0\0".to_vec()), header, payload.to_vec(), digest].concat()
}

fuzz_target!(|input: &[u8]| {
    let Some((&mode, bytes)) = input.split_first() else { return };
    let volume = Volume::create_on(SimDevice::new(4 << 20, 0), Options::tiny().background(false)).unwrap();
    volume.create_directories("work/d").unwrap();
    volume.write_file("work/d/f", b"outside").unwrap();
    volume.clone_tree("work", "base", CloneOptions::new().read_only(true)).unwrap();
    let entries = |path| volume.view().tree(path).unwrap().walk().collect::<Vec<_>>();
    let outside = || format!("{:?}", [entries("work"), entries("base")]);
    let before = outside();

    let base = Snapshot::open(&volume.view(), Path::new("base")).unwrap().identity();
    let contents = [&[0; 16][..], &[1], &base.to_le_bytes(), &[0], bytes].concat();
    let stream = match mode {
        0 => bytes.to_vec(),
        1 => stream_of(bytes, bytes.len(), LAST),
        2 => stream_of(bytes, 4096, COMPRESSED | LAST),
        _ => stream_of(&contents, contents.len(), LAST),
    };
    let received =
        receive(&volume, &stream[..], &pandofs_volume::NodePath::from_root("new"), ReceiveOptions::default());

    assert_eq!(volume.metadata("new").is_ok(), received.is_ok());
    assert_eq!(outside(), before);
    assert_eq!(volume.read_file("base/d/f").unwrap(), b"outside");
    let report = volume.check().unwrap();
    assert!(report.is_clean(), "{}", report.problems[0]);
});
