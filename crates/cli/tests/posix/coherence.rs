//! Descriptors and mappings of one file agree, though writes on some descriptors bypass the page cache.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;

use super::support::{Mapping, open_both_ways, stored};
use crate::common::Mounted;

fn open_write_only(path: &Path) -> File {
    File::options().write(true).create(true).truncate(false).open(path).unwrap()
}

/// Opens a file for writing only and with `other`, in the order given.
fn open_in_order(path: &Path, writer_is_first: bool, other: fn(&Path) -> File) -> (File, File) {
    if writer_is_first {
        (open_write_only(path), other(path))
    } else {
        let other = other(path);
        (open_write_only(path), other)
    }
}

#[test]
fn appends_from_many_writers_are_whole_and_a_follower_sees_them_all() {
    let Some(volume) = Mounted::new() else { return };
    let path = volume.path("log");
    let line = |writer: usize, number: usize| format!("{writer} {number:03} {}\n", "-".repeat(number % 70));
    let mut expected: Vec<_> = (0..1200).map(|index| line(index / 300, index % 300)).collect();
    fs::write(&path, "").unwrap();
    let mut followed = String::new();
    thread::scope(|scope| {
        let append = |writer| {
            let mut log = File::options().append(true).open(&path).unwrap();
            (0..300).for_each(|number| log.write_all(line(writer, number).as_bytes()).unwrap());
        };
        let writers: Vec<_> = (0..4).map(|writer| scope.spawn(move || append(writer))).collect();
        let mut follower = File::open(&path).unwrap();
        while !writers.iter().all(|writer| writer.is_finished()) {
            follower.read_to_string(&mut followed).unwrap();
        }
        follower.read_to_string(&mut followed).unwrap();
    });
    assert!(followed.as_bytes() == stored(&File::open(&path).unwrap()), "the follower saw other bytes");
    let mut lines: Vec<_> = followed.split_inclusive('\n').collect();
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);
}

#[test]
fn cached_reads_see_direct_and_write_only_writes() {
    let Some(volume) = Mounted::new() else { return };
    let path = volume.path("file");
    fs::write(&path, [0; 8192]).unwrap();
    let (cached, mut seen) = (open_both_ways(&path), [0; 8192]);
    for (flags, byte) in [(libc::O_DIRECT, 1), (0, 2), (libc::O_SYNC, 3)] {
        let writer = File::options().write(true).custom_flags(flags).open(&path).unwrap();
        cached.read_exact_at(&mut seen, 0).unwrap();
        writer.write_all_at(&[byte; 4096], 4096).unwrap();
        cached.read_exact_at(&mut seen, 0).unwrap();
        assert!(seen[..4096] == [0; 4096] && seen[4096..] == [byte; 4096]);
    }
}

#[test]
fn reads_see_stores_to_a_mapping_whichever_was_opened_first() {
    let Some(volume) = Mounted::new() else { return };
    for writer_is_first in [true, false] {
        let path = volume.path(writer_is_first.to_string());
        let (writer, mapped) = open_in_order(&path, writer_is_first, |path| open_both_ways(path));
        writer.write_all_at(b"written", 0).unwrap();
        let (mapping, mut seen) = (Mapping::new(&mapped, 4096).unwrap(), [0; 7]);
        for (reader, store) in [(&mapped, b"own"), (&File::open(&path).unwrap(), b"new")] {
            mapping.store(0, store);
            reader.read_exact_at(&mut seen, 0).unwrap();
            assert_eq!(seen[..], [&store[..], b"tten"].concat(), "{path:?}");
        }
    }
}

#[test]
fn followers_never_see_the_size_of_a_write_before_its_bytes() {
    const WRITES: usize = 3000;
    let Some(volume) = Mounted::new() else { return };
    let openers: [fn(&Path) -> File; 2] = [|path| File::open(path).unwrap(), |path| open_both_ways(path)];
    for (case, opener) in openers.into_iter().enumerate() {
        for writer_is_first in [true, false] {
            let path = volume.path(format!("log-{case}-{writer_is_first}"));
            fs::write(&path, "").unwrap();
            let (mut writer, follower) = open_in_order(&path, writer_is_first, opener);
            let follow = |mut follower: File| {
                let mut seen = Vec::new();
                while seen.len() < WRITES {
                    follower.read_to_end(&mut seen).unwrap();
                }
                assert_eq!(seen.iter().filter(|&&byte| byte != b'x').count(), 0, "wrong bytes in {path:?}");
            };
            thread::scope(|scope| {
                for follower in [follower, opener(&path), opener(&path)] {
                    scope.spawn(move || follow(follower));
                }
                (0..WRITES).for_each(|_| writer.write_all(b"x").unwrap());
            });
        }
    }
}

/// Writes a page's first bytes one by one, while another thread keeps storing to the next through a mapping.
fn write_beside_stores(path: &Path, writer_is_first: bool, writes: usize) {
    let (writer, mapped) = open_in_order(path, writer_is_first, |path| open_both_ways(path));
    writer.set_len(4096).unwrap();
    let mapping = Mapping::new(&mapped, 4096).unwrap();
    let mut stores = 0u64;
    thread::scope(|scope| {
        let writing = scope.spawn(|| (0..writes).for_each(|at| writer.write_all_at(b"x", at as u64).unwrap()));
        while !writing.is_finished() {
            stores += 1;
            mapping.store(writes, &stores.to_le_bytes());
            thread::yield_now();
        }
    });
    drop(mapping);
    let bytes = stored(&mapped);
    assert_eq!(bytes[..writes].iter().filter(|&&byte| byte != b'x').count(), 0, "lost writes in {path:?}");
    assert_eq!(bytes[writes..][..8], stores.to_le_bytes());
}

#[test]
fn writes_and_stores_to_one_page_do_not_undo_each_other() {
    let Some(volume) = Mounted::new() else { return };
    write_beside_stores(&volume.path("written-first"), true, 2048);
    write_beside_stores(&volume.path("mapped-first"), false, 2048);
}

#[test]
fn more_files_than_there_are_serving_threads_can_be_written_and_stored_to_at_once() {
    let Some(volume) = Mounted::new() else { return };
    let paths: Vec<_> = (0..100).map(|number| volume.path(number.to_string())).collect();
    thread::scope(|scope| {
        for path in &paths {
            scope.spawn(|| write_beside_stores(path, true, 16));
        }
    });
}
