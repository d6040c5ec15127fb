//! The fuzz target `stream`: receives any bytes as a stream, or as a part of one whose checksums are right.

use std::path::Path;
use std::sync::LazyLock;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{
    self as volume, Caller, CloneOptions, Flags, LocalTime, New, NodePath, Options, Privileges, SetXattr, StoreError,
    Timestamp, Volume,
};

use crate::frame::{Frame, Frames};
use crate::{Error, ReceiveOptions, Result, Snapshot, receive, send};

// The first byte of an input says what the rest is. Any other stands for the contents of a stream's only frame.
const STREAM: u8 = 0;
const COMPRESSED_PAYLOAD: u8 = 1;
const CONTENTS_OF_SECOND_STREAM: u8 = 2;
const CONTENTS: u8 = 3;

/// A few clone records make a tree too large to walk.
const WALKED_ENTRIES_MAX: usize = 1000;

/// A volume with the snapshot `base`, the whole stream of that, and one that builds on it.
static SAMPLE: LazyLock<(SimDevice, [Vec<u8>; 2])> = LazyLock::new(|| {
    let device = SimDevice::new(8 << 20, 0);
    let volume = sim::create(device.clone(), options()).expect("an empty volume");
    make_history(&volume).expect("a sample volume");
    let streams = [stream_of(&volume, "base", None), stream_of(&volume, "next", Some("base"))];
    volume.remove_tree("next").and_then(|_| volume.close()).expect("a sample volume");
    (device, streams)
});

fn options() -> Options {
    Options::tiny().background(false)
}

fn make_history(volume: &Volume) -> volume::Result<()> {
    let node = |path| volume.resolve(path).map(|found| found.node());
    let snapshot = |source, name| {
        let taken = LocalTime { time: Timestamp::default(), utc_offset_seconds: 3600 };
        volume.take_snapshot(&NodePath::from_root(source), &NodePath::from_root(name), "host", taken).map(drop)
    };
    volume.create_directories("work/d")?;
    volume.write_file("work/d/f", b"outside")?;
    volume.link(node("work/d/f")?, node("work/d")?, "g")?;
    volume.clone_tree("work/d", "work/e", CloneOptions::default())?;
    snapshot("work/d", "work/s")?;
    for (name, new) in [("l", New::Symlink("d".as_ref())), ("c", New::CharDevice(1)), ("i", New::File)] {
        volume.make(node("work")?, name, new, 0o644, Caller::default())?;
    }
    volume.set_flags(node("work/i")?, Flags { immutable: true, append_only: true })?;
    snapshot("work", "base")?;

    volume.rename_path("work/e", "work/z")?;
    volume.write_file("work/z/f", b"other")?;
    volume.set_xattr(node("work/z")?, "user.a", b"b", SetXattr::Any, Privileges::Keep)?;
    volume.set_flags(node("work/i")?, Flags::default())?;
    snapshot("work", "next")
}

fn stream_of(volume: &Volume, name: &str, base: Option<&str>) -> Vec<u8> {
    let (view, mut stream) = (volume.view(), Vec::new());
    let open = |name| Snapshot::open(&view, Path::new(name)).expect("a snapshot");
    send(&open(name), base.map(open).as_ref(), &mut stream).expect("every snapshot can be sent");
    stream
}

fn receive_as(volume: &Volume, stream: &[u8], name: &str) -> Result<()> {
    receive(volume, stream, &NodePath::from_root(name), ReceiveOptions::default()).map(drop)
}

/// Inputs that are accepted.
pub fn samples() -> Vec<Vec<u8>> {
    let [whole, increment] = &SAMPLE.1;
    let contents = |stream: &[u8]| {
        let frame = Frames::new(stream).next_frame().ok().flatten();
        frame.and_then(|frame| frame.unpack().ok()).expect("a sound stream")
    };
    let samples = [
        (STREAM, whole.clone()),
        (CONTENTS, contents(whole)),
        (CONTENTS, contents(increment)),
        (CONTENTS_OF_SECOND_STREAM, contents(increment)),
    ];
    samples.map(|(form, bytes)| [vec![form], bytes].concat()).into()
}

/// Says whether the input was accepted. Nothing outside the destination may change, and what arrives can be sent on.
pub fn run(input: &[u8]) -> bool {
    let Some((&form, bytes)) = input.split_first() else { return false };
    let (device, [whole, _]) = &*SAMPLE;
    let framed = || Frame::pack(bytes, true, true).seal(&mut 0);
    let stream = match form {
        STREAM => bytes.to_vec(),
        COMPRESSED_PAYLOAD => Frame::forge(bytes, 4096).seal(&mut 0),
        CONTENTS_OF_SECOND_STREAM => [whole.clone(), framed()].concat(),
        _ => framed(),
    };
    let volume = sim::open(device.crash(), options()).expect("a sound sample");
    let walk = |path| volume.view().tree(path).expect("a tree").walk();
    let outside = || format!("{:?}", ["work", "base"].map(|path| Vec::from_iter(walk(path))));
    let before = outside();

    let is_accepted = receive_as(&volume, &stream, "new").is_ok();
    assert_eq!(volume.metadata("new").is_ok(), is_accepted);
    assert_eq!(outside(), before);
    assert_eq!(volume.read_file("base/d/f").expect("a file"), b"outside");
    if is_accepted {
        if walk("new").nth(WALKED_ENTRIES_MAX).is_some() {
            return true;
        }
        match receive_as(&volume, &stream_of(&volume, "new", None), "again") {
            Ok(()) | Err(Error::Volume { cause: volume::Error::Store(StoreError::Full), .. }) => {}
            Err(error) => panic!("what arrived cannot be sent on: {error}"),
        }
    }
    assert_eq!(volume.check().expect("a check").problems, []);
    is_accepted
}

#[test]
fn the_samples_are_accepted_and_no_changed_bit_causes_a_panic() {
    for sample in samples() {
        assert!(run(&sample) && sample.len() < 4096);
        for at in (0..sample.len()).step_by(5) {
            let mut changed = sample.clone();
            changed[at] ^= 1 << (at % 3);
            run(&changed);
        }
    }
}
