//! Images of format 1 stay readable and writable. The `samples` module tells what they hold.

use std::fmt::Write;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Attributes, Entry, Timestamp, Tree, Volume};
use twox_hash::XxHash3_64;

use crate::samples::{LISTING, SAMPLES, Sample};
use crate::support::*;

pub(crate) fn image(sample: &Sample) -> Vec<u8> {
    zstd::decode_all(fs::File::open(sample.path()).unwrap()).unwrap()
}

pub(crate) fn open(image: &[u8]) -> (SimDevice, Volume) {
    let device = SimDevice::from_bytes(image, 0);
    (device.clone(), sim::open(device, stepped()).unwrap())
}

/// All that can be known of a volume from outside, as text.
pub(crate) fn listing(volume: &Volume) -> String {
    let (root, mut text) = (volume.view().tree("/").unwrap(), String::new());
    root.walk().for_each(|entry| describe(&mut text, &root, &entry.unwrap()).unwrap());
    text
}

fn describe(out: &mut String, root: &Tree, entry: &Entry) -> std::fmt::Result {
    let escaped = |path: &Path| path.as_os_str().as_bytes().escape_ascii().to_string();
    let time = |time: Timestamp| format!("{}.{:09}", time.seconds, time.nanoseconds);
    let Attributes { kind, mode, uid, gid, inode, links, size_bytes, allocated_bytes, device, .. } = entry.attributes;
    let Attributes { modified, changed, created, accessed, read_only, .. } = entry.attributes;
    let [modified, changed, created, accessed] = [modified, changed, created, accessed].map(time);
    let read_only = if read_only { " read-only" } else { "" };

    writeln!(out, "/{}", escaped(&entry.path))?;
    write!(out, "  {kind:?} {mode:04o} {uid}:{gid} inode {inode:x} links {links} ")?;
    writeln!(out, "size {size_bytes} allocated {allocated_bytes} device {device}{read_only}")?;
    writeln!(out, "  modified {modified} changed {changed} created {created} accessed {accessed}")?;
    if let Some(target) = &entry.target {
        writeln!(out, "  target {}", escaped(target.as_ref()))?;
    }
    for (name, value) in &entry.xattrs {
        writeln!(out, "  xattr {} {}", escaped(name.as_ref()), value.escape_ascii())?;
    }
    if let Some(clone) = root.subtree(&entry.path).unwrap().clone_info().unwrap() {
        let what = clone.identity.map_or("clone".to_owned(), |identity| format!("snapshot {identity:x}"));
        writeln!(out, "  {what} of \"{}\" made {}", escaped(&clone.origin), time(clone.created))?;
    }
    for extent in root.extents(entry).unwrap() {
        let (mut contents, mut bytes) = (root.contents(entry, extent.clone()).unwrap(), Vec::new());
        while let Some((_, chunk)) = contents.next_chunk().unwrap() {
            bytes.extend_from_slice(chunk);
        }
        writeln!(out, "  data {extent:?} xxh3 {:016x}", XxHash3_64::oneshot(&bytes))?;
    }
    Ok(())
}

#[track_caller]
pub(crate) fn assert_as_listed(volume: &Volume, sample: &Sample) {
    assert_reads_as(volume, &listing(volume), LISTING, sample.name);
}

/// Compares what was `found` in a sample with the listing at a path, and checks the volume.
#[track_caller]
pub(crate) fn assert_reads_as(volume: &Volume, found: &str, listing: &str, name: &str) {
    let listed = fs::read_to_string(listing).unwrap();
    for (number, (found, listed)) in (1..).zip(found.lines().zip(listed.lines())) {
        assert_eq!(found, listed, "{name}, line {number}");
    }
    assert_eq!(found.len(), listed.len(), "{name}");
    let report = volume.check().unwrap();
    assert_eq!((report.problems, report.mendable), (vec![], 0), "{name}");
}

#[track_caller]
pub(crate) fn assert_can_be_changed_and_emptied(volume: &Volume) {
    let root = volume.view().tree("/").unwrap();
    let numbers: Vec<u32> = root.walk().map(|entry| entry.unwrap().attributes.inode as u32).collect();
    drop(root);
    volume.write_file("new", b"new").unwrap();
    assert!(!numbers.contains(&(volume.metadata("new").unwrap().inode as u32)), "a serial is used twice");
    assert_space_returns(volume, MIB);
}

#[test]
fn the_samples_of_format_1_are_read_in_full() {
    for sample in &SAMPLES {
        let device = SimDevice::from_bytes(image(sample), 0);
        let volume = sim::open(device.clone(), stepped().read_only(true)).unwrap();
        let info = volume.info();
        assert_eq!((info.format_version, info.compression), (1, sample.compression));
        assert!(info.height >= 2 || !sample.is_deep, "{info:?}");
        assert_as_listed(&volume, sample);
        assert_eq!(device.counts().writes, 0);
    }
}

#[test]
fn the_samples_of_format_1_can_be_merged_changed_and_emptied() {
    for sample in &SAMPLES {
        let (device, volume) = open(&image(sample));
        assert_eq!(volume.info().format_version, 2);
        assert_as_listed(&volume, sample);
        volume.reclaim().unwrap();
        let volume = reopen(&device, volume);
        assert_as_listed(&volume, sample);

        assert_can_be_changed_and_emptied(&volume);
    }
}

#[test]
fn the_samples_that_crashed_need_their_logs() {
    for sample in &SAMPLES {
        let mut image = image(sample);
        let log_bytes = if sample.is_deep { 256 * KIB } else { 8 * MIB };
        image[MIB as usize..][..log_bytes as usize].fill(0);
        assert_eq!(open(&image).1.metadata("logged").is_ok(), sample.is_closed, "{}", sample.name);
    }
}
