//! What need not reach the device.

use pandofs_volume::SetXattr;

use crate::support::*;

#[test]
fn data_that_is_removed_while_in_memory_is_never_written() {
    for size_bytes in [300 * KIB, 2 * MIB, 20 * MIB] {
        let (device, volume) = new_volume(256 * MIB);
        let before = device.counts();
        volume.write_file("scratch", &noise(0, size_bytes)).unwrap();
        // A kernel still uses a file while it removes it.
        with_node(&volume, "scratch", |_| unlink(&volume, "scratch")).unwrap();
        volume.write_file("replaced", &noise(0, size_bytes / 2)).unwrap();
        volume.write_file("new", b"new").unwrap();
        volume.rename_path("new", "replaced").unwrap();
        settle(&volume);
        let written_bytes = device.counts().written_bytes - before.written_bytes;
        assert!(written_bytes < 128 * KIB, "{written_bytes} bytes for a file of {size_bytes}");
    }
}

#[test]
fn an_append_does_not_store_the_extended_attributes_again() {
    let (device, volume) = new_volume(64 * MIB);
    volume.write_file("log", b"").unwrap();
    let (log, value) = (volume.resolve("log").unwrap().node(), noise(0, 60 * KIB));
    volume.set_xattr(log, "user.large", &value, SetXattr::Any, KEEP).unwrap();
    volume.reclaim().unwrap();

    let before = device.counts();
    for _ in 0..200 {
        volume.append(log, b"line\n", KEEP).unwrap();
        volume.sync().unwrap();
    }
    assert!(device.counts().written_bytes - before.written_bytes <= 200 * 4 * KIB, "{:?}", device.counts());
    let volume = pandofs_volume::sim::open(device.crash(), stepped()).unwrap();
    assert_eq!(volume.read_file("log").unwrap(), b"line\n".repeat(200));
    assert!(with_node(&volume, "log", |log| volume.xattr(log, "user.large")).unwrap() == value);
}
