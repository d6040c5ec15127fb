//! Random trees survive an export and an import.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fastrand::Rng;
use pandofs_archive::Target;
use pandofs_volume::{Metadata, New, Publish, Timestamp, Volume};

use crate::common::*;

fn name(random: &mut Rng) -> OsString {
    // The lengths gather around the 100 bytes that a header holds.
    let length_bytes = [1..10, 95..105, 250..256][random.usize(..3)].clone();
    let byte = |random: &mut Rng| *random.choice(b"ab =%\n\\\xc3\xa9\xff").unwrap();
    OsString::from_vec((0..random.usize(length_bytes)).map(|_| byte(random)).collect())
}

fn metadata(random: &mut Rng) -> Metadata {
    let time = |random: &mut Rng| Timestamp {
        seconds: random.i64(..) >> random.u32(20..64),
        nanoseconds: random.u32(..1_000_000_000) * random.u32(..2),
    };
    let mut xattr = OsString::from("trusted.");
    xattr.push(OsString::from_vec(name(random).into_vec().into_iter().take(200).collect()));
    Metadata {
        mode: random.u16(..0o10000),
        uid: random.u32(..) >> random.u32(..32),
        gid: random.u32(..) >> random.u32(..32),
        accessed: time(random),
        modified: time(random),
        xattrs: random.bool().then(|| (xattr, name(random).into_vec())).into_iter().collect(),
        ..Metadata::default()
    }
}

fn make_tree(volume: &Volume, tree: &str, random: &mut Rng) {
    let mut stage = volume.stage().unwrap();
    stage.set_metadata("", &metadata(random)).unwrap();
    let (mut directories, mut others) = (vec![PathBuf::new()], Vec::new());
    for _ in 0..60 {
        let path = random.choice(&directories).unwrap().join(name(random));
        if stage.kind(&path).unwrap().is_some() {
            continue;
        }
        let (metadata, target) = (metadata(random), name(random));
        match random.u32(..10) {
            0..=2 => {
                stage.put(&path, New::Directory, &metadata).unwrap();
                directories.push(path);
                continue;
            }
            3 if !others.is_empty() => stage.link(random.choice(&others).unwrap(), &path).unwrap(),
            4 => stage.put(&path, New::Symlink(&target), &Metadata { mode: 0o777, ..metadata }).unwrap(),
            5 => {
                let device = random.u32(..).into();
                let kinds = [New::Fifo, New::Socket, New::CharDevice(device), New::BlockDevice(device)];
                stage.put(&path, random.choice(kinds).unwrap(), &metadata).unwrap();
            }
            _ => {
                stage.put(&path, New::File, &metadata).unwrap();
                let mut end_bytes = 0;
                for _ in 0..random.u32(..4) {
                    let data = noise(random.u64(..), random.usize(..600_000) >> random.u32(..16));
                    let offset_bytes = end_bytes + (random.u64(..1 << 36) >> random.u32(..50));
                    stage.write(&path, offset_bytes, data.as_bytes()).unwrap();
                    end_bytes = offset_bytes + data.len() as u64;
                }
                stage.set_size(&path, end_bytes + random.u64(..100_000) * random.u64(..2)).unwrap();
            }
        }
        others.push(path);
    }
    stage.publish(tree, Publish::default()).unwrap();
}

/// Everything about a tree that an archive must keep, read without this crate.
fn portrait(volume: &Volume, tree: &str) -> Vec<(String, Vec<u8>)> {
    let tree = volume.view().tree(tree).unwrap();
    let mut portrait = vec![(format!("{:?}", tree.links().unwrap()), Vec::new())];
    for entry in tree.walk().map(Result::unwrap) {
        let (mut data, mut extents, about) = (Vec::new(), Vec::new(), entry.attributes);
        if about.kind == pandofs_volume::Kind::File {
            extents = tree.extents(&entry).unwrap();
            let mut contents = tree.contents(&entry, 0..u64::MAX).unwrap();
            while let Some((_, chunk)) = contents.next_chunk().unwrap() {
                data.extend_from_slice(chunk);
            }
        }
        let numbers = (about.mode, about.uid, about.gid, about.size_bytes, about.device, about.links);
        let rest = (about.kind, about.accessed, about.modified, entry.target, entry.xattrs, extents);
        portrait.push((format!("{:?} {numbers:?} {rest:?}", entry.path), data));
    }
    portrait
}

#[test]
fn random_trees_come_back_the_same() {
    for seed in 0..25 {
        let volume = volume();
        make_tree(&volume, "/before", &mut Rng::with_seed(seed));
        let archive = export(&volume, "/before");
        let summary = import(&archive, &volume, "/after").unwrap();
        assert!(summary.warnings.is_empty(), "seed {seed}: {:?}", summary.warnings);

        let (before, after) = (portrait(&volume, "/before"), portrait(&volume, "/after"));
        assert_eq!(before.len(), after.len(), "seed {seed}");
        for (before, after) in before.iter().zip(&after) {
            assert_eq!(before.0, after.0, "seed {seed}");
            assert!(before.1 == after.1, "seed {seed}: the data differs in {}", before.0);
        }
        assert!(export(&volume, "/after") == archive, "seed {seed}: equal trees gave different archives");
    }
}

#[test]
fn a_single_file_is_exported_under_its_name() {
    let volume = volume();
    volume.write_file("note", b"text").unwrap();
    import(&export(&volume, "note"), &volume, "/tree").unwrap();
    assert_eq!(listing(&volume, "/tree"), ["note=text"]);
}

#[test]
fn a_link_to_the_outside_is_exported_as_a_file() {
    let volume = volume();
    import(&archive(&["a=1", "d/b => a", "d/c => a"]), &volume, "/tree").unwrap();
    import(&export(&volume, "/tree/d"), &volume, "/part").unwrap();
    assert_eq!(listing(&volume, "/part"), ["b=1", "c=1"]);
    assert_eq!(volume.metadata("/part/b").unwrap().links, 2);
}

#[test]
fn an_attribute_that_a_directory_has_no_room_for_is_left_out_with_one_warning() {
    // Linux refuses this size on any file system, as ext4 does far smaller ones.
    let (mut builder, large) = (tar::Builder::new(Vec::new()), [7; 70_000]);
    for name in ["a", "b"] {
        builder.append_pax_extensions([("SCHILY.xattr.user.large", &large[..])]).unwrap();
        builder.append(&header(tar::EntryType::Regular, name, "", 4), &b"kept"[..]).unwrap();
    }
    let scratch = tempfile::tempdir().unwrap();
    let (stream, tree) = (scratch.path().join("stream"), scratch.path().join("tree"));
    fs::write(&stream, builder.into_inner().unwrap()).unwrap();

    let warnings = Target::directory(&tree).unwrap().receive(File::open(stream).unwrap()).unwrap();
    let about_room: Vec<_> = warnings.iter().filter(|warning| warning.contains("has no room")).collect();
    assert!(matches!(about_room[..], [only] if only.ends_with(r#"(2 in all, the first at "./a")"#)), "{warnings:?}");
    let file = fs::metadata(tree.join("b")).unwrap();
    assert_eq!(
        (fs::read(tree.join("b")).unwrap(), file.mode() & 0o777, file.mtime()),
        (b"kept".into(), 0o755, 1_000_000_000)
    );
}
