//! Rules of POSIX and Linux that the model leaves out.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use pandofs_volume::{
    Caller, Error, FILE_BYTES_MAX, New, NodeId, Privileges, Publish, Rename, SetAttributes, SetXattr, Take, Timestamp,
    Volume,
};

use crate::support::*;

const ROOT: NodeId = NodeId::ROOT;
const CALLER: Caller = Caller { uid: 10, gid: 20, umask: 0o022 };

fn make(volume: &Volume, parent: NodeId, name: impl AsRef<OsStr>, new: New, mode: u16) -> NodeId {
    volume.make(parent, name, new, mode, CALLER).unwrap().node()
}

fn mode(volume: &Volume, node: NodeId) -> u16 {
    volume.attributes(node).unwrap().mode
}

#[test]
fn refusals_have_their_usual_reasons() {
    let (_, volume) = new_volume(64 * MIB);
    let (directory, file) = (make(&volume, ROOT, "d", New::Directory, 0o777), make(&volume, ROOT, "f", New::File, 0));
    make(&volume, directory, "inner", New::Directory, 0o777);
    volume.clone_tree("f", "snapshot", SNAPSHOT).unwrap();
    let snapshot = volume.resolve("snapshot").unwrap().node();
    let refusals = [
        (volume.unlink(ROOT, "d"), Error::IsDirectory),
        (volume.unlink(ROOT, "snapshot"), Error::Snapshot),
        (volume.remove_directory(ROOT, "d"), Error::NotEmpty),
        (volume.remove_directory(ROOT, "f"), Error::NotDirectory),
        (volume.rename(ROOT, "f", ROOT, "d", Rename::Replace), Error::IsDirectory),
        (volume.rename(ROOT, "d", ROOT, "f", Rename::Replace), Error::NotDirectory),
        (volume.rename(ROOT, "d", ROOT, "f", Rename::NoReplace), Error::Exists),
        (volume.rename(ROOT, "d", ROOT, "g", Rename::Exchange), Error::NotFound),
        (volume.rename(ROOT, "d", directory, "g", Rename::Replace), Error::Invalid("")),
        (volume.link(directory, ROOT, "g").map(drop), Error::LinkToDirectory),
        (volume.link(snapshot, ROOT, "g").map(drop), Error::CrossesSnapshot),
        (volume.lookup(file, "g").map(drop), Error::NotDirectory),
        (volume.lookup(ROOT, "n".repeat(256)).map(drop), Error::NameTooLong),
        (volume.write(file, FILE_BYTES_MAX, b"x", KEEP), Error::FileTooLarge),
        (volume.set_xattr(file, "user.x", &[0; 65537], SetXattr::Any, KEEP), Error::XattrTooLarge),
        (volume.set_xattr(file, "user.x", b"", SetXattr::Replace, KEEP), Error::NoXattr),
        (volume.attributes(NodeId(12345)).map(drop), Error::UnknownNode),
    ];
    for (at, (result, expected)) in refusals.into_iter().enumerate() {
        assert_eq!(result.unwrap_err().errno(), expected.errno(), "refusal {at}");
    }
    volume.remove_tree("d").unwrap();
    assert!(matches!(volume.make(directory, "late", New::File, 0, CALLER), Err(Error::NotFound)));
    assert_eq!(volume.lookup(directory, "inner").unwrap().links, 2);
}

#[test]
fn new_files_inherit_the_group_and_the_default_acl() {
    let (_, volume) = new_volume(64 * MIB);
    let shared = make(&volume, ROOT, "shared", New::Directory, 0o777);
    assert_eq!(mode(&volume, shared), 0o755);
    volume.set_attributes(shared, &SetAttributes { mode: Some(0o2775), gid: Some(5), ..Default::default() }).unwrap();
    volume.set_xattr(shared, "system.posix_acl_default", &acl(7, 7, 5, 7, 0), SetXattr::Any, KEEP).unwrap();

    let inner = make(&volume, shared, "inner", New::Directory, 0o777);
    let file = make(&volume, inner, "file", New::File, 0o666);
    assert_eq!((mode(&volume, inner), mode(&volume, file), volume.attributes(file).unwrap().gid), (0o2770, 0o660, 5));
    assert_eq!(volume.xattr(file, "system.posix_acl_access").unwrap(), acl(6, 7, 5, 6, 0));
    volume.set_attributes(file, &SetAttributes { mode: Some(0o741), ..Default::default() }).unwrap();
    assert_eq!(volume.xattr(file, "system.posix_acl_access").unwrap(), acl(7, 7, 5, 4, 1));
    volume.set_xattr(file, "system.posix_acl_access", &acl(4, 0, 0, 2, 4), SetXattr::Any, KEEP).unwrap();
    assert_eq!(mode(&volume, file), 0o424);
    let malformed = volume.set_xattr(file, "system.posix_acl_access", &acl(8, 0, 0, 0, 0), SetXattr::Any, KEEP);
    assert!(matches!(malformed, Err(Error::Invalid(_))));
}

#[test]
fn a_changed_program_loses_its_privileges() {
    let (_, volume) = new_volume(64 * MIB);
    let [first, second, third] = [("a", 0o6755), ("b", 0o6745), ("c", 0o6755)].map(|(name, mode)| {
        let file = make(&volume, ROOT, name, New::File, mode);
        volume.set_xattr(file, "security.capability", b"x", SetXattr::Any, KEEP).unwrap();
        file
    });
    volume.write(first, 0, b"x", KEEP).unwrap();
    volume.write(second, 0, b"x", Privileges::Drop).unwrap();
    volume.set_attributes(third, &SetAttributes { uid: Some(1), ..Default::default() }).unwrap();
    assert_eq!([first, second, third].map(|file| mode(&volume, file)), [0o6755, 0o2745, 0o755]);
    assert!([first, second, third].iter().all(|file| volume.xattr_names(*file).unwrap().is_empty()));
}

#[test]
fn a_directory_is_modified_exactly_when_its_entries_change() {
    let (device, volume) = new_volume(64 * MIB);
    let directory = make(&volume, ROOT, "d", New::Directory, 0o777);
    let old = Timestamp { seconds: -1 << 40, nanoseconds: 999_999_999 };
    let modifies = |action: &dyn Fn()| {
        volume.set_attributes(directory, &SetAttributes { modified: Some(old), ..Default::default() }).unwrap();
        action();
        volume.attributes(directory).unwrap().modified != old
    };
    assert!(modifies(&|| volume.write_file("d/f", b"1").unwrap()));
    assert!(!modifies(&|| volume.write_file("d/f", b"2").unwrap()));
    assert!(!modifies(&|| link(&volume, "d/f", "outside").unwrap()));
    assert!(modifies(&|| volume.rename_path("d/f", "d/g").unwrap()));
    assert!(modifies(&|| _ = volume.clone_tree("outside", "d/h", CLONE).unwrap()));
    assert!(!modifies(&|| unlink(&volume, "outside").unwrap()));
    assert_eq!(reopen(&device, volume).metadata("d").unwrap().modified, old);
}

#[test]
fn a_listing_neither_skips_nor_repeats_while_the_directory_changes() {
    let (_, volume) = new_volume(64 * MIB);
    let original: BTreeSet<OsString> = (0..1000).map(|name| name.to_string().into()).collect();
    original.iter().for_each(|name| volume.write_file(name, b"").unwrap());
    let (mut listed, mut offset) = (Vec::new(), 0);
    for turn in 0.. {
        let mut page = Vec::new();
        let receive = |entry: pandofs_volume::Listed| {
            page.push((entry.name.to_owned(), entry.offset));
            if page.len() > 70 { Take::Stop } else { Take::Name }
        };
        volume.list(ROOT, offset, receive).unwrap();
        // The kernel may pass on only part of what it was given.
        page.truncate(40);
        let Some((last, next)) = page.last().cloned() else { break };
        listed.extend(page.into_iter().map(|(name, _)| name));
        volume.unlink(ROOT, last).unwrap();
        volume.write_file(format!("!{turn}"), b"").unwrap();
        offset = next;
    }
    assert_eq!(listed, Vec::from_iter(original));
}

#[test]
fn extreme_names_depths_and_offsets_work() {
    let (device, volume) = new_volume(256 * MIB);
    let name = OsStr::from_bytes(&[0xfe; 255]);
    let deepest = (0..100).fold(ROOT, |parent, _| make(&volume, parent, name, New::Directory, 0o777));
    let file = make(&volume, deepest, "\n", New::File, 0o666);
    make(&volume, deepest, "null", New::CharDevice(u64::MAX), 0o666);
    volume.write(file, FILE_BYTES_MAX - 3, b"end", KEEP).unwrap();
    let path = volume.path_of(file).unwrap();

    let volume = reopen(&device, volume);
    let (file, mut bytes) = (volume.resolve(&path).unwrap(), [1; 9]);
    assert_eq!((file.size_bytes, file.allocated_bytes), (FILE_BYTES_MAX, 4096));
    assert_eq!(volume.read(file.node(), FILE_BYTES_MAX - 5, &mut bytes).unwrap(), 5);
    assert_eq!(&bytes[..5], b"\0\0end");
    assert_eq!(volume.seek_data(file.node(), 0).unwrap(), FILE_BYTES_MAX - 4095);
    assert_eq!(volume.metadata(path.with_file_name("null")).unwrap().device, u64::MAX);
    assert_clean(&volume);
}

#[test]
fn a_file_whose_second_name_goes_is_plain_again() {
    let (_, volume) = new_volume(64 * MIB);
    volume.write_file("temporary", b"object").unwrap();
    let file = volume.resolve("temporary").unwrap();
    volume.link(file.node(), ROOT, "final").unwrap();
    volume.unlink(ROOT, "temporary").unwrap();
    let entry = volume.view().tree("final").unwrap().root();
    assert_eq!((entry.link, entry.attributes.inode), (None, file.inode));
}

#[test]
fn what_closing_discards_is_neither_read_as_zeros_nor_brought_into_sight() {
    let (_, volume) = new_volume(64 * MIB);
    let unnamed = volume.make_unnamed(ROOT, 0o600, CALLER).unwrap().node();
    volume.write(unnamed, 0, b"data", KEEP).unwrap();
    volume.write_file("file", b"data").unwrap();
    let stage = volume.stage_from("/").unwrap();
    volume.close().unwrap();

    // The store would refuse the changes too, but only from a moment after the erasure.
    let replace = Publish::new().replace(true);
    assert!(matches!(volume.read(unnamed, 0, &mut [0; 4]), Err(Error::Closed)));
    assert!(matches!(volume.link(unnamed, ROOT, "named"), Err(Error::Closed)));
    assert!(matches!(stage.tree(), Err(Error::Closed)));
    assert!(matches!(stage.publish("file", replace), Err(Error::Closed)));
    assert_eq!(volume.read_file("file").unwrap(), b"data");
}

#[test]
fn a_cache_is_offered_files_by_name_and_bare_directories_by_node() {
    let (_, volume) = new_volume(64 * MIB);
    let outer = make(&volume, ROOT, "outer", New::Directory, 0o755);
    let inner = make(&volume, outer, "inner", New::Directory, 0o755);
    let file = make(&volume, outer, "file", New::File, 0o644);
    let surplus = volume.surplus_nodes(&mut 0, 10);
    assert_eq!((surplus.entries, surplus.nodes), (vec![(outer, "file".into())], vec![inner]));

    [inner, file].into_iter().for_each(|node| volume.forget(node, 1));
    let surplus = volume.surplus_nodes(&mut 0, 10);
    assert_eq!((surplus.entries, surplus.nodes), (vec![], vec![outer]));
}
