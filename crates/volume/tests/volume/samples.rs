//! Makes the sample images of format 1, which hold the same files in different shapes and states.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{
    Allocate, Caller, Compression, Metadata, New, NodeId, Publish, Rename, Result, SetAttributes, SetXattr, Stage,
    Timestamp, Volume,
};

use crate::golden::listing;
use crate::support::*;

pub(crate) const LISTING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1.txt");

pub(crate) struct Sample {
    pub(crate) name: &'static str,
    pub(crate) compression: Compression,
    /// Whether it has tiny nodes, in place of the default shape.
    pub(crate) is_deep: bool,
    /// If not, it has a log to replay and hidden places to erase.
    pub(crate) is_closed: bool,
}

pub(crate) const SAMPLES: [Sample; 3] = [
    Sample { name: "plain-crashed", compression: Compression::None, is_deep: false, is_closed: false },
    Sample { name: "lz4-deep-crashed", compression: Compression::Lz4, is_deep: true, is_closed: false },
    Sample { name: "zstd-deep-closed", compression: Compression::Zstd, is_deep: true, is_closed: true },
];

impl Sample {
    pub(crate) fn path(&self) -> String {
        format!("{}/tests/samples/format-1-{}.img.zst", env!("CARGO_MANIFEST_DIR"), self.name)
    }
}

#[test]
#[ignore = "makes the samples that are missing; those of a released format must never change"]
fn make_the_samples() -> Result<()> {
    for sample in SAMPLES.iter().filter(|sample| !fs::exists(sample.path()).unwrap()) {
        let (size_bytes, options) = if sample.is_deep { (16 * MIB, small(0)) } else { (64 * MIB, stepped()) };
        let device = SimDevice::new(size_bytes, 0);
        let volume = sim::create(device.clone(), options.compression(sample.compression))?;
        make_what_is_merged(&volume)?;
        make_what_is_pending(&volume)?;
        let _stage = make_what_is_logged(&volume)?;
        if sample.is_closed {
            volume.close()?;
        }
        fs::write(sample.path(), zstd::encode_all(&device.bytes()[..], 19).unwrap()).unwrap();
        if !fs::exists(LISTING).unwrap() {
            fs::write(LISTING, listing(&sim::open(device.crash(), stepped())?)).unwrap();
        }
    }
    Ok(())
}

/// Bytes that compress well, and in which no two blocks are alike.
pub(crate) fn text(word: &str, length_bytes: u64) -> Vec<u8> {
    let blocks = (0..).flat_map(|block| format!("{block} {}", word.repeat(4096)).into_bytes().into_iter().take(4096));
    blocks.take(length_bytes as usize).collect()
}

/// A file of every kind and shape, merged down to the leaves.
fn make_what_is_merged(volume: &Volume) -> Result<()> {
    let caller = Caller { uid: 1000, gid: u32::MAX - 1, umask: 0o027 };
    let make = |parent, name: &[u8], new| volume.make(parent, OsStr::from_bytes(name), new, 0o7777, caller);
    let work = make(NodeId::ROOT, b"work", New::Directory)?.node();
    let kinds = make(work, b"kinds", New::Directory)?.node();
    volume.set_xattr(kinds, "system.posix_acl_default", &acl(7, 7, 5, 7, 0), SetXattr::Any, KEEP)?;
    make(kinds, b"\x01 first", New::Symlink(OsStr::from_bytes(b"../\xfe")))?;
    make(kinds, b"block device", New::BlockDevice(1 << 44 | 2049))?;
    make(kinds, b"character device", New::CharDevice(259))?;
    make(kinds, b"fifo", New::Fifo)?;
    make(kinds, b"socket", New::Socket)?;
    let empty = make(kinds, &[0xff; 255], New::File)?.node();
    volume.set_xattr(empty, "user.empty", b"", SetXattr::Any, KEEP)?;
    volume.set_xattr(empty, "trusted.bytes", b"\0\xff", SetXattr::Any, KEEP)?;
    let [accessed, modified] =
        [i64::MAX, i64::MIN].map(|seconds| Some(Timestamp { seconds, nanoseconds: 999_999_999 }));
    volume.set_attributes(empty, &SetAttributes { accessed, modified, ..SetAttributes::default() })?;

    volume.create_directories("work/old/inner")?;
    volume.create_directories("doomed")?;
    volume.write_file("doomed/file", &text("doomed", 100 * KIB))?;
    volume.write_file("work/old/inner/noise", &noise(1, 1500))?;
    volume.write_file("work/large", &text("large", 1100 * KIB + 7))?;
    volume.write_file("work/sparse", &[&text("sparse", 20 * KIB)[..], &[0; 8192]].concat())?;
    patch(volume, "work/sparse", 1 << 40, b"far");
    let reserved = make(work, b"reserved", New::File)?.node();
    volume.allocate(reserved, 0, 12 * KIB, Allocate::Reserve { keep_size: true }, KEEP)?;
    volume.write(reserved, 5000, b"within", KEEP)?;
    volume.write_file("work/linked", b"three names")?;
    link(volume, "work/linked", "work/old/linked")?;
    link(volume, "work/linked", "linked")?;
    volume.clone_tree("work", "monday", SNAPSHOT)?;
    settle(volume);
    Ok(())
}

/// Upserts, deletes, range deletes and GOTOs that a checkpoint holds above the leaves.
fn make_what_is_pending(volume: &Volume) -> Result<()> {
    volume.clone_tree("work", "job", CLONE)?;
    volume.clone_tree("work/large", "large snapshot", SNAPSHOT)?;
    patch(volume, "job/large", 5000, b"pending");
    patch(volume, "job/large", 5100, b"twice");
    with_node(volume, "job/sparse", |file| volume.allocate(file, 5000, 10_000, Allocate::Punch, KEEP))?;
    volume.rename_path("work/old", "work/a longer name")?;
    unlink(volume, "job/kinds/fifo")?;
    volume.remove_tree("doomed")?;

    let mut stage = volume.stage()?;
    stage.put("file", New::File, &Metadata { mode: 0o444, uid: 7, ..Metadata::default() })?;
    stage.write("file", 0, b"staged")?;
    stage.publish("received", Publish::new().read_only(true).identity(u128::MAX / 7))?;

    // These commits bring a small log to where a later record runs across the end of the ring.
    for _ in 0..61 {
        patch(volume, "work/reserved", 0, b"again");
        volume.sync()?;
    }
    // A commit of this size is a checkpoint.
    volume.write_file("orphan", &text("orphan", MIB + 4 * KIB))?;
    volume.clone_tree("job/kinds", "job/twin", CLONE)?;
    volume.sync()
}

/// Every operation of the log, and every kind of hidden place. The stage and the nodes stay in use.
fn make_what_is_logged(volume: &Volume) -> Result<Stage> {
    volume.create_directories("logged/removed")?;
    volume.write_file("logged/file", &text("logged", 9000))?;
    patch(volume, "work/large", 4090, b"across two blocks");
    volume.sync()?;

    volume.clone_tree("monday/old", "logged/clone", CLONE)?;
    volume.rename(NodeId::ROOT, "job", NodeId::ROOT, "linked", Rename::Exchange)?;
    let (from, to) = (volume.resolve("work/large")?.node(), volume.resolve("logged/file")?.node());
    volume.copy_range(from, 64 * KIB, to, 64 * KIB, 256 * KIB, KEEP)?;
    volume.set_attributes(from, &SetAttributes { size_bytes: Some(500_000), ..SetAttributes::default() })?;
    volume.sync()?;

    volume.resolve("orphan")?;
    unlink(volume, "orphan")?;
    volume.write(volume.make_unnamed(NodeId::ROOT, 0o600, Caller::default())?.node(), 0, b"unnamed", KEEP)?;
    // This file ends with one visible name and two hidden ones.
    volume.write_file("logged/removed/one", b"survivor")?;
    link(volume, "logged/removed/one", "logged/removed/two")?;
    let survivor = volume.resolve("logged/removed/one")?.node();
    volume.remove_tree("logged/removed")?;
    volume.link(survivor, NodeId::ROOT, "survivor")?;
    let stage = volume.stage_from("work")?;
    volume.sync()?;
    Ok(stage)
}
