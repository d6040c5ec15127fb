//! While one caller waits for the device, lookups and reads of what is cached go on.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pandofs_volume::Volume;
use pandofs_volume::sim::{Fault, Gate};

use crate::support::*;

/// This only turns a deadlock into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

fn read_what_is_cached(volume: &Volume) {
    assert_eq!(names(volume, "warm"), ["file", "link"]);
    assert_eq!(links(volume, "warm/link"), 2);
    assert!(volume.metadata("warm/missing").is_err());
    assert!(volume.read_file("warm/file").unwrap() == noise(1, 3000));
    assert!(volume.space().used_bytes > 0);
}

/// Keeps `work` waiting for a request of one kind, and reads meanwhile.
fn read_during(kind: Fault, work: impl Fn(&Volume) + Sync) {
    let (device, volume) = new_volume(128 * MIB);
    ["warm", "cold"].iter().for_each(|path| volume.create_directories(path).unwrap());
    volume.write_file("warm/file", &noise(1, 3000)).unwrap();
    link(&volume, "warm/file", "warm/link").unwrap();
    volume.write_file("cold/large", &noise(2, 16 * MIB)).unwrap();
    volume.write_file("cold/small", &noise(3, 64 * KIB)).unwrap();
    volume.close().unwrap();

    let gate = Gate::default();
    let volume = Volume::open_on(gate.before(device), stepped()).unwrap();
    volume.metadata("cold/small").unwrap();
    read_what_is_cached(&volume);
    gate.close(kind);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| work(&volume));
        gate.wait_for_request();
        let ((finish, finished), volume) = (mpsc::channel(), &volume);
        scope.spawn(move || {
            read_what_is_cached(volume);
            finish.send(())
        });
        let (outcome, has_waited) = (finished.recv_timeout(PATIENCE), !waiter.is_finished());
        gate.open();
        assert_eq!((outcome, has_waited), (Ok(()), true));
    });
    assert_clean(&volume);
}

#[test]
fn during_a_read() {
    read_during(Fault::Read, |volume| assert!(volume.read_file("cold/large").unwrap() == noise(2, 16 * MIB)));
}

/// Moving a small file copies its blocks, and reads them with the writer's turn.
#[test]
fn during_a_read_for_a_change() {
    read_during(Fault::Read, |volume| volume.rename_path("cold/small", "moved").unwrap());
}

#[test]
fn during_a_write() {
    read_during(Fault::Write, |volume| volume.write_file("cold/new", &noise(4, 40 * MIB)).unwrap());
}

#[test]
fn during_a_flush() {
    read_during(Fault::Flush, |volume| volume.write_file("cold/new", b"new").and_then(|()| volume.sync()).unwrap());
}

/// The first flush is that of the checkpoint which frees space for a write.
#[test]
fn during_a_wait_for_room() {
    read_during(Fault::Flush, |volume| cram(volume, "cold/filler"));
}
