//! Input that cannot be received is refused for its own reason, and leaves nothing behind.

use pandofs_stream::Error;
use pandofs_volume::{Error as VolumeError, StoreError};
use twox_hash::XxHash3_64;

use super::*;

/// A volume with the snapshots `one`, `two` and `three`, each a change from the one before.
fn history(size_bytes: usize) -> Volume {
    let here = volume();
    here.write_file("work/large", &noise(1, size_bytes)).unwrap();
    for name in ["one", "two", "three"] {
        here.write_file(format!("work/{name}"), name.as_bytes()).unwrap();
        snapshot(&here, name);
    }
    here
}

#[track_caller]
fn refusal(volume: &Volume, stream: &[u8]) -> Error {
    volume.reclaim().unwrap();
    let (before, used_bytes) = (describe(volume, ""), volume.space().used_bytes);
    let error = receive(volume, stream, "new").unwrap_err();
    volume.reclaim().unwrap();
    assert_eq!(describe(volume, ""), before);
    assert!(volume.space().used_bytes <= used_bytes + (2 << 20), "after {error}");
    assert!(volume.check().unwrap().is_clean());
    error
}

#[test]
fn a_cut_or_damaged_stream_is_refused() {
    let (stream, there) = (send(&history(24 << 20), "one", None), volume());
    assert!(matches!(refusal(&there, b""), Error::Empty));
    assert!(matches!(refusal(&there, b"not a stream at all"), Error::NotAStream));
    assert!(matches!(refusal(&there, &[&stream[..], b"\n"].concat()), Error::Damaged { .. }));
    for at in [20, stream.len() - (1 << 20), stream.len() - 1] {
        assert!(matches!(refusal(&there, &stream[..at]), Error::Cut { .. }));
        let mut damaged = stream.clone();
        damaged[at] ^= 1;
        assert!(matches!(refusal(&there, &damaged), Error::Damaged { .. }));
    }
}

#[test]
fn a_base_is_found_by_identity_and_not_by_name() {
    let (here, there) = (history(10), volume());
    let increment = send(&here, "two", Some("one"));
    snapshot(&there, "one");
    assert!(matches!(refusal(&there, &increment), Error::MissingBase { path, .. } if path == Path::new("one")));
    receive(&there, &send(&here, "one", None), "first").unwrap();
    there.rename_path("first", "work/moved").unwrap();
    transfer(&here, &there, "two", Some("one"));
}

#[test]
fn streams_in_a_row_must_follow_each_other() {
    let (here, there) = (history(10), volume());
    let [one, two, three] =
        [send(&here, "one", None), send(&here, "two", Some("one")), send(&here, "three", Some("two"))];
    assert!(matches!(refusal(&there, &[&one[..], &three].concat()), Error::WrongBase { .. }));
    receive(&there, &[&one[..], &two, &three].concat(), "three").unwrap();
    assert_eq!(describe(&there, "three"), describe(&here, "three"));
    assert_eq!(there.view().clones("").unwrap().len(), 1);

    let options = ReceiveOptions { identity: Some(identity(&here, "three")), ..ReceiveOptions::default() };
    let short = pandofs_stream::receive(&there, &[one, two].concat()[..], &NodePath::from_root("new"), options);
    assert!(matches!(short, Err(Error::WrongSnapshot { .. })));
}

#[test]
fn a_full_volume_stays_usable() {
    let there = Volume::create_on(SimDevice::new(64 << 20, 0), Options::default()).unwrap();
    let error = refusal(&there, &send(&history(70 << 20), "one", None));
    assert!(matches!(error, Error::Volume { cause: VolumeError::Store(StoreError::Full), .. }), "{error}");
    transfer(&history(10 << 20), &there, "one", None);
}

#[test]
fn a_power_cut_leaves_the_whole_snapshot_or_nothing() {
    let here = history(6 << 20);
    let stream = send(&here, "one", None);
    for operations in 0..12 {
        let device = SimDevice::new(128 << 20, operations);
        let there = Volume::create_on(device.clone(), Options::default()).unwrap();
        device.cut_power_after(operations);
        let confirmed = receive(&there, &stream, "one").is_ok() && there.sync().is_ok();
        let there = Volume::open_on(device.crash(), Options::default()).unwrap();
        there.reclaim().unwrap();
        if confirmed || there.metadata("one").is_ok() {
            assert_eq!(describe(&there, "one"), describe(&here, "one"));
        } else {
            assert!(there.space().used_bytes < 5 << 20);
        }
    }
}

#[test]
fn only_a_snapshot_is_sent_and_only_to_a_free_name() {
    let here = history(10);
    for path in ["work", "one/large"] {
        assert!(matches!(Snapshot::open(&here.view(), Path::new(path)), Err(Error::NotASnapshot(_))));
    }
    let stream = send(&here, "one", None);
    assert!(matches!(receive(&here, &stream, "two"), Err(Error::Volume { cause: VolumeError::Exists, .. })));
    assert!(matches!(receive(&here, &stream, "two/x"), Err(Error::Volume { cause: VolumeError::Snapshot, .. })));
}

/// A stream of one plain frame, built as `docs/format-stream.md` says.
fn by_the_book(records: &[u8]) -> Vec<u8> {
    let checked = |bytes: Vec<u8>| [&bytes[..], &XxHash3_64::oneshot(&bytes).to_le_bytes()[..4]].concat();
    let contents = [&[1; 16][..], &[0], records].concat();
    let lengths_and_flags = [contents.len() as u32, contents.len() as u32, 2].map(u32::to_le_bytes).concat();
    let header = checked([&lengths_and_flags[..], &XxHash3_64::oneshot(&contents).to_le_bytes()].concat());
    let digest = XxHash3_64::oneshot(&header).to_le_bytes().to_vec();
    [checked(b"pandostr\x01\0\0\0".to_vec()), header, contents, digest].concat()
}

#[test]
fn no_stream_reaches_outside_its_tree() {
    let there = volume();
    there.write_file("work/secret", b"secret").unwrap();
    let metadata = &[0; 8][..];
    let symlink = [b"\x01\0\x01s\x02l\x05/work", metadata].concat();
    let through_the_symlink: [&[&[u8]]; 5] = [
        &[b"\x01\0\x06secret\x02f", metadata],
        &[b"\x01\0\x06secret\x0a\0\x01x"],
        &[b"\x01\0\x06secret\x06"],
        &[b"\x01\x01\x01t\x05\x08s/secret"],
        &[b"\x01\x01\x01t\x04\x08s/secret"],
    ];
    for records in through_the_symlink {
        assert!(matches!(
            refusal(&there, &by_the_book(&[symlink.clone(), records.concat()].concat())),
            Error::Volume { .. }
        ));
    }
    assert!(matches!(refusal(&there, &by_the_book(b"\x01\0\x07../work\x06")), Error::Damaged { .. }));
    assert!(matches!(refusal(&there, &by_the_book(b"\x01\0\x01t\x03\x04work")), Error::Volume { .. }));
    receive(&there, &by_the_book(&symlink), "new").unwrap();
}
