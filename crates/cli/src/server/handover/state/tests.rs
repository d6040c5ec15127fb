//! Version 1 is released, so its sample must go on meaning this. The values of `mount` are checked in `pandofs-fuse`.

use std::fs::File;
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Compression, Error, Kind, NodeId, Opening, Options, Take, Timestamp, Volume};

use super::*;
use crate::progress::Progress;
use crate::server::{RESTART, RestartOrder};
use crate::size::Size;

const SAMPLE: &[u8] = include_bytes!("../../../../../fuse/tests/samples/handover-1.state");

fn received(state: &[u8]) -> Result<(Setup, Paused, Vec<u8>)> {
    let ((old, new), file) = (UnixStream::pair()?, File::open("/dev/null")?);
    b"ilmmmmmm".iter().try_for_each(|kind| wire::send_with(&old, &[*kind], Some(file.as_fd())))?;
    (&old).write_all(&[b".", state].concat())?;
    old.shutdown(Shutdown::Write)?;
    receive(&new, Path::new("/mnt"))
}

/// A volume that has the entries which the sample is listing, and has taken up the sample's nodes.
fn volume_of_sample() -> Volume {
    let (device, options) = (SimDevice::new(8 << 20, 0), Options::tiny().background(false));
    let volume = sim::create(device.clone(), options.clone()).unwrap();
    volume.create_directories("base").unwrap();
    ["base/a", "base/b", "base/c"].iter().for_each(|path| volume.write_file(path, b"").unwrap());
    volume.close().unwrap();
    let (_, _, nodes) = received(SAMPLE).unwrap();
    sim::open_with(device, options, Opening { progress: None, inherited: Some(&nodes) }).unwrap()
}

#[test]
fn version_1_gives_the_setup() {
    let (setup, paused, _) = received(SAMPLE).unwrap();
    assert_eq!(setup.image.as_os_str().as_bytes(), b"/srv/\xff.img");
    assert_eq!((setup.pid_file, setup.in_background), (Some("/run/pid".into()), true));
    assert_eq!((setup.log.is_some(), paused.descriptors().len()), (true, 6));
    let options = MountOptions {
        read_only: true,
        allow_other: true,
        suid: true,
        dev: true,
        noexec: true,
        nosymfollow: true,
        inode32: true,
        discard: true,
        compression: Some(Compression::Zstd),
        cache: Some(Size(4097)),
        security_labels: vec![("context".into(), "u:r:t:s0:c1,c2".into())],
        for_libmount: vec!["_netdev".into()],
        ..MountOptions::default()
    };
    assert_eq!(setup.options, options);
}

#[test]
fn version_1_gives_the_nodes_their_records_and_uses() {
    let (volume, node) = (volume_of_sample(), NodeId(3));
    let file = volume.attributes(node).unwrap();
    assert_eq!((file.kind, file.mode, file.uid, file.gid, file.size_bytes), (Kind::File, 0o640, 1000, 100, 5000));
    assert_eq!((file.modified, file.read_only), (Timestamp { seconds: 1_767_225_600, nanoseconds: 5 }, false));
    assert_eq!(volume.xattr(node, "user.name").unwrap(), b"value");
    assert!(volume.attributes(NodeId(8)).unwrap().read_only);
    assert_eq!(volume.read_link(NodeId(8)).unwrap().as_os_str(), "base");
    // The third count is outdated, and this volume has none of that file's names.
    assert_eq!([4, 5, 6, 7].map(|node| volume.attributes(NodeId(node)).unwrap().links), [2, 3, 0, 0]);
    volume.forget(node, 299);
    assert!(volume.attributes(node).is_ok());
    volume.forget(node, 1);
    assert!(matches!(volume.attributes(node), Err(Error::UnknownNode)));
}

#[test]
fn version_1_gives_the_nodes_their_places_and_numbers() {
    let (volume, copy) = (volume_of_sample(), NodeId(9 << 32 | 2));
    let paths = [3, 4, 8].map(|node| volume.path_from_top(NodeId(node)));
    assert_eq!(paths, ["base/file", "base/one", "snapshot"].map(|path| (NodeId::ROOT, PathBuf::from(path))));
    for node in [NodeId(5), NodeId(7), copy] {
        assert!(matches!(volume.path_of(node), Err(Error::NotFound)), "{node:?}");
    }
    assert_eq!(volume.short_number(copy), 77 << 32 | 2);
}

#[test]
fn version_1_lets_a_listing_go_on() {
    let (volume, base, mut rest) = (volume_of_sample(), NodeId(2), Vec::new());
    let listed = volume.list(base, 8, |listed| {
        rest.push((listed.name.to_owned(), listed.offset));
        Take::Name
    });
    assert_eq!((listed.is_ok(), rest), (true, vec![("b".into(), 9), ("c".into(), 10)]));
    // Only a directory that has changed gives up its offsets.
    volume.end_listings(base).unwrap();
    assert!(volume.list(base, 8, |_| Take::Name).is_err());
}

#[test]
fn a_state_that_is_cut_short_or_claims_too_much_is_refused() {
    assert!((0..SAMPLE.len()).all(|length| received(&SAMPLE[..length]).is_err()));
    let line = SAMPLE.split(|&byte| byte == b'\n').next().unwrap();
    let mut state: serde_json::Value = serde_json::from_slice(line).unwrap();
    state["nodes_bytes"] = usize::MAX.into();
    assert!(received(format!("{state}\n").as_bytes()).is_err());
}

#[test]
fn a_restart_is_ordered_and_answered_as_in_version_1() {
    let (command, server) = UnixStream::pair().unwrap();
    wire::send_request(&command, UnixStream::pair().unwrap().0, RESTART, &RestartOrder { program: "/a".into() })
        .unwrap();
    command.shutdown(Shutdown::Write).unwrap();
    assert_eq!(io::read_to_string(server).unwrap(), "\x01restart\n{\"program\":{\"Unix\":[47,97]}}\n");

    let outcome = |line: &str| wire::receive_outcome::<()>(&mut format!("{line}\n").as_bytes(), &Progress::default());
    outcome(r#"{"Done":null}"#).unwrap();
    let failure = outcome(r#"{"Failed":{"subject":"a","cause":"b","advice":"c","status":1}}"#).unwrap_err();
    assert_eq!(failure.to_string(), "a: b; c");
}
