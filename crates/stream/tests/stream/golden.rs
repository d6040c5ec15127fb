//! The samples of each format stay readable. A test beside the decoder checks that they use every feature.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Allocate, Caller, Flags, LocalTime, New, SetAttributes, SetXattr, Timestamp};

use super::describe::provenance;
use super::*;

/// Each with its base.
const SAMPLES: [(&str, Option<&str>); 3] = [("whole", None), ("incremental", Some("whole")), ("file", None)];

fn directory(version: u16) -> String {
    format!("{}/tests/samples/format-{version}", env!("CARGO_MANIFEST_DIR"))
}

fn listing(volume: &Volume, name: &str) -> String {
    let snapshot = Snapshot::open(&volume.view(), Path::new(name)).unwrap();
    let (identity, provenance) = (snapshot.identity(), provenance(snapshot.provenance()));
    format!("identity {identity:032x}{provenance}\n{}\n", describe(volume, name).join("\n"))
}

fn receive_the_samples(version: u16) {
    let stream = |name| fs::read(format!("{}/{name}.stream", directory(version))).unwrap();
    let expected = |name| fs::read_to_string(format!("{}/{name}.txt", directory(version))).unwrap();
    let there = volume();
    for (name, _) in SAMPLES {
        receive(&there, &stream(name), name).unwrap();
        assert_eq!(listing(&there, name), expected(name));
    }
    let at_once = volume();
    receive(&at_once, &[stream("whole"), stream("incremental")].concat(), "last").unwrap();
    assert_eq!(listing(&at_once, "last"), expected("incremental"));
}

#[test]
fn the_samples_of_format_1_are_received_in_full() {
    receive_the_samples(1);
}

#[test]
fn the_samples_of_format_2_are_received_in_full() {
    receive_the_samples(2);
}

#[test]
#[ignore = "makes this format's samples if they are missing; those of a released format must never change"]
fn make_the_samples() -> Result<(), Box<dyn std::error::Error>> {
    let directory = directory(2);
    if fs::exists(&directory)? {
        return Ok(());
    }
    let here = volume();
    here.clone_tree("/", "work/of the root", CloneOptions::default())?;
    make_one_of_everything(&here)?;
    add_flags_and_marks(&here)?;
    take_snapshot(&here, "work", "whole", 19_800)?;
    change_in_every_way(&here)?;
    change_flags_and_marks(&here)?;
    take_snapshot(&here, "work", "incremental", -28_800)?;
    here.write_file("noise", &noise(0, 300))?;
    here.clone_tree("noise", "file", CloneOptions::new().read_only(true))?;

    fs::create_dir_all(&directory)?;
    for (name, base) in SAMPLES {
        fs::write(format!("{directory}/{name}.stream"), send(&here, name, base))?;
        fs::write(format!("{directory}/{name}.txt"), listing(&here, name))?;
    }
    Ok(())
}

fn take_snapshot(here: &Volume, source: &str, name: &str, utc_offset_seconds: i32) -> pandofs_volume::Result<()> {
    let taken = LocalTime { time: Timestamp::now(), utc_offset_seconds };
    here.take_snapshot(&NodePath::from_root(source), &NodePath::from_root(name), "hôte", taken).map(drop)
}

fn add_flags_and_marks(here: &Volume) -> pandofs_volume::Result<()> {
    here.create_directories("work/flags")?;
    for (name, immutable, append_only) in [("immutable", true, false), ("log", false, true), ("both", true, true)] {
        let path = format!("work/flags/{name}");
        here.write_file(&path, name.as_bytes())?;
        here.set_flags(node(here, path), Flags { immutable, append_only })?;
    }
    here.set_flags(node(here, "work/flags"), Flags { immutable: false, append_only: true })?;

    here.create_directories("project")?;
    here.write_file("project/file", b"in a clone")?;
    here.clone_tree("project/file", "project/cloned file", CloneOptions::default())?;
    here.clone_tree("project", "work/snapshot", CloneOptions::new().read_only(true))?;
    take_snapshot(here, "project", "work/dated", 0)?;
    // What is received has no origin.
    receive(here, &send(here, "work/dated", None), "work/received").unwrap();
    Ok(())
}

fn change_flags_and_marks(here: &Volume) -> pandofs_volume::Result<()> {
    here.set_flags(node(here, "work/flags/immutable"), Flags::default())?;
    here.append(node(here, "work/flags/log"), b" and more", Privileges::Keep)?;
    here.set_flags(node(here, "work/odd"), Flags { immutable: true, append_only: false })?;
    here.rename_path("work/snapshot", "work/snapshot renamed")?;
    here.remove_tree("work/received")?;
    here.write_file("project/file", b"changed")?;
    here.remove_tree("work/dated")?;
    take_snapshot(here, "project", "work/dated", 3600)
}

fn make_one_of_everything(here: &Volume) -> pandofs_volume::Result<()> {
    let (work, keep) = (node(here, "work"), Privileges::Keep);
    here.create_directories("work/directory/empty")?;
    here.write_file("work/directory/text", &b"text ".repeat(4000))?;
    here.link(node(here, "work/directory/text"), node(here, "work/directory"), "text too")?;
    here.clone_tree("work/directory", "work/twin", CloneOptions::default())?;
    here.write_file("work/frames", &b"more than one frame ".repeat(250_000))?;
    here.write_file("work/sparse", &[1; 20_000])?;
    write_at(here, "work/sparse", 1 << 40, b"far");
    here.link(node(here, "work/sparse"), work, "linked")?;
    here.write_file("work/split", &b"two names ".repeat(50))?;
    here.link(node(here, "work/split"), work, "split too")?;
    let kinds = [New::Symlink("target".as_ref()), New::Fifo, New::Socket, New::CharDevice(259), New::BlockDevice(2049)];
    for (index, new) in (0..).zip(kinds) {
        here.make(work, OsStr::from_bytes(&[0xf0 + index]), new, 0o640, Caller { uid: 1, gid: 2, umask: 0 })?;
    }

    here.write_file("work/odd", b"")?;
    let odd = node(here, "work/odd");
    let rules: [(u16, u16, u32); 5] = [(1, 7, !0), (2, 4, 1234), (4, 5, !0), (16, 5, !0), (32, 0, !0)];
    let rules =
        rules.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    here.set_xattr(
        odd,
        "system.posix_acl_access",
        &[&[2, 0, 0, 0][..], &rules.concat()].concat(),
        SetXattr::Any,
        keep,
    )?;
    here.set_xattr(odd, "user.empty", b"", SetXattr::Any, keep)?;
    here.set_xattr(work, "user.dropped", b"\0\xff", SetXattr::Any, keep)?;
    let attributes = SetAttributes {
        mode: Some(0o7750),
        uid: Some(4_000_000_000),
        size_bytes: Some(9000),
        accessed: Some(Timestamp { seconds: -2, nanoseconds: 750_000_000 }),
        modified: Some(Timestamp { seconds: 1 << 40, nanoseconds: 999_999_999 }),
        ..SetAttributes::default()
    };
    here.set_attributes(odd, &attributes).map(drop)
}

fn change_in_every_way(here: &Volume) -> pandofs_volume::Result<()> {
    let (work, keep) = (node(here, "work"), Privileges::Keep);
    here.rename_path("work/directory", "work/renamed")?;
    here.allocate(node(here, "work/sparse"), 4000, 9000, Allocate::Punch, keep)?;
    here.allocate(node(here, "work/twin/text"), 16_384, 8192, Allocate::Punch, keep)?;
    here.set_attributes(node(here, "work/frames"), &SetAttributes { size_bytes: Some(5000), ..Default::default() })?;
    write_at(here, "work/odd", 5000, b"in a hole");
    here.clone_tree("work/split", "work/split too", CloneOptions::new().replace(true))?;
    here.remove_tree("work/twin/empty")?;
    here.write_file("work/twin/empty", b"a file now")?;
    here.remove_xattr(work, "user.dropped")?;
    here.set_xattr(work, "user.note", b"value", SetXattr::Any, keep)
}
