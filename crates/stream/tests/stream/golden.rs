//! Streams of format 1, which use every kind of record, stay readable.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{Allocate, Caller, New, SetXattr};

use super::*;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

#[test]
fn the_sample_of_format_1_is_received_in_full() {
    let there = volume();
    receive(&there, &fs::read(format!("{DIRECTORY}/format-1.stream")).unwrap(), "two").unwrap();
    assert_eq!(describe(&there, "two").join("\n"), fs::read_to_string(format!("{DIRECTORY}/format-1.txt")).unwrap());
}

#[test]
#[ignore = "makes the sample, which must not change once a release has written its format"]
fn make_the_sample() {
    let (here, keep) = (volume(), Privileges::Keep);
    here.create_directories("work/directory").unwrap();
    here.write_file("work/directory/text", &b"text ".repeat(4000)).unwrap();
    here.write_file("work/sparse", &[1; 20_000]).unwrap();
    write_at(&here, "work/sparse", 1 << 40, b"far");
    let work = node(&here, "work");
    let kinds = [New::Symlink("target".as_ref()), New::Fifo, New::Socket, New::CharDevice(259), New::BlockDevice(2049)];
    for (index, new) in (0..).zip(kinds) {
        here.make(work, OsStr::from_bytes(&[0xf0 + index]), new, 0o640, Caller { uid: 1, gid: 2, umask: 0 }).unwrap();
    }
    here.link(node(&here, "work/sparse"), work, "linked").unwrap();
    here.clone_tree("work/directory", "work/twin", CloneOptions::default()).unwrap();
    snapshot(&here, "one");
    here.rename_path("work/directory", "work/renamed").unwrap();
    here.allocate(node(&here, "work/sparse"), 4096, 8192, Allocate::Punch, keep).unwrap();
    write_at(&here, "work/twin/text", 20_000, b"more");
    here.set_xattr(work, "user.note", b"value", SetXattr::Any, keep).unwrap();
    snapshot(&here, "two");

    fs::create_dir_all(DIRECTORY).unwrap();
    let streams = [send(&here, "one", None), send(&here, "two", Some("one"))];
    fs::write(format!("{DIRECTORY}/format-1.stream"), streams.concat()).unwrap();
    fs::write(format!("{DIRECTORY}/format-1.txt"), describe(&here, "two").join("\n")).unwrap();
}
