//! The samples of format 1 stay readable. A test beside the decoder checks that they use every feature.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Allocate, Caller, New, SetAttributes, SetXattr, Timestamp};

use super::*;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1");
/// Each with its base.
const SAMPLES: [(&str, Option<&str>); 3] = [("whole", None), ("incremental", Some("whole")), ("file", None)];

fn listing(volume: &Volume, name: &str) -> String {
    format!("identity {:032x}\n{}\n", identity(volume, name), describe(volume, name).join("\n"))
}

#[test]
fn the_samples_of_format_1_are_received_in_full() {
    let stream = |name| fs::read(format!("{DIRECTORY}/{name}.stream")).unwrap();
    let expected = |name| fs::read_to_string(format!("{DIRECTORY}/{name}.txt")).unwrap();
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
#[ignore = "makes the samples if they are missing; those of a released format must never change"]
fn make_the_samples() -> Result<(), Box<dyn std::error::Error>> {
    if fs::exists(DIRECTORY)? {
        return Ok(());
    }
    let here = volume();
    make_one_of_everything(&here)?;
    snapshot(&here, "whole");
    change_in_every_way(&here)?;
    snapshot(&here, "incremental");
    here.write_file("noise", &noise(0, 300))?;
    here.clone_tree("noise", "file", CloneOptions::new().read_only(true))?;

    fs::create_dir_all(DIRECTORY)?;
    for (name, base) in SAMPLES {
        fs::write(format!("{DIRECTORY}/{name}.stream"), send(&here, name, base))?;
        fs::write(format!("{DIRECTORY}/{name}.txt"), listing(&here, name))?;
    }
    Ok(())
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
