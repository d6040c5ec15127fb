//! Where entries land, and which are refused.

use pandofs_archive::{Error, Import};
use pandofs_volume::Error as VolumeError;
use tar::EntryType;

use crate::common::*;

#[track_caller]
fn unpacks_as(entries: &[&str], expected: &[&str]) {
    let volume = volume();
    import(&archive(entries), &volume, "/tree").unwrap();
    assert_eq!(listing(&volume, "/tree"), expected);
    assert!(volume.check().unwrap().is_clean());
}

#[test]
fn names_may_be_untidy_and_parents_missing() {
    unpacks_as(&["./a=1", "/b/c=2", ".//d/./e//f=3"], &["a=1", "b/", "b/c=2", "d/", "d/e/", "d/e/f=3"]);
    unpacks_as(&[], &[]);
}

#[test]
fn the_last_of_a_repeated_name_wins() {
    unpacks_as(&["a=a long first text", "a=2"], &["a=2"]);
    unpacks_as(&["a=1", "a/", "a/b=2"], &["a/", "a/b=2"]);
    unpacks_as(&["a/", "a=1"], &["a=1"]);
    unpacks_as(&["a/b=1", "a/"], &["a/", "a/b=1"]);
    unpacks_as(&["t=1", "a -> t", "a=2"], &["a=2", "t=1"]);
    unpacks_as(&["t/", "a -> t", "a/", "a/b=1"], &["a/", "a/b=1", "t/"]);
}

#[test]
fn a_repeated_name_does_not_write_through_a_hard_link() {
    unpacks_as(&["a=1", "b => a", "a=2"], &["a=2", "b=1"]);
    unpacks_as(&["a=1", "./a => a", "b => /a", "b => a"], &["a=1", "b=1"]);
}

#[test]
fn a_symlink_that_stays_inside_is_followed() {
    unpacks_as(
        &["usr/lib/", "lib -> usr/lib", "usr/up -> ../lib/", "usr/up/a=1", "b => lib/a"],
        &["b=1", "lib -> usr/lib", "usr/", "usr/lib/", "usr/lib/a=1", "usr/up -> ../lib/"],
    );
}

#[test]
fn a_directory_keeps_its_time_whatever_the_order() {
    let volume = volume();
    import(&archive(&["a/x=1", "./", "a/", "b/", "a/y=2", "b/c/d=3"]), &volume, "/tree").unwrap();
    for directory in ["/tree", "/tree/a", "/tree/b"] {
        assert_eq!(volume.metadata(directory).unwrap().modified.seconds, 1_000_000_000);
    }
}

#[test]
fn nothing_lands_outside_or_reaches_what_is_there() {
    let volume = volume();
    volume.write_file("/secret", b"kept").unwrap();
    for entries in [
        &["../secret=x"][..],
        &["a/../../secret=x"],
        &["out -> /", "out/secret=x"],
        &["out -> ..", "out/secret=x"],
        &["a/out -> ../..", "b -> a/out", "b/secret=x"],
        &["link => ../secret"],
        &["link => /secret"],
        &["out -> /", "link => out/secret"],
        &["a -> b", "b -> a", "a/file=x"],
        &["a=1", "a/b=2"],
        &["a/b=1", "a=2"],
        &["a/", "link => a"],
        &["link => later", "later=1"],
        &[". -> /"],
        &["a -> "],
    ] {
        let error = import(&archive(entries), &volume, "/tree").unwrap_err();
        assert!(matches!(error, Error::Entry { .. }), "{entries:?}: {error}");
        assert_eq!(listing(&volume, "/"), ["secret=kept"]);
        assert_eq!(volume.metadata("/secret").unwrap().links, 1);
    }
}

#[test]
fn only_an_empty_directory_gives_way_without_replace() {
    let volume = volume();
    volume.create_directories("/tree").unwrap();
    import(&archive(&["a=1"]), &volume, "/tree").unwrap();
    let error = import(&archive(&["b=2"]), &volume, "/tree").unwrap_err();
    assert!(matches!(error, Error::Volume { source: VolumeError::Exists, .. }), "{error}");

    let mut settings = Import::default();
    (settings.replace, settings.read_only) = (true, true);
    import_with(settings, source(&archive(&["../cut"])), &volume, "/tree").unwrap_err();
    assert_eq!(listing(&volume, "/tree"), ["a=1"]);
    import_with(settings, source(&archive(&["b=2"])), &volume, "/tree").unwrap();
    assert_eq!(listing(&volume, "/tree"), ["b=2"]);
    let error = import(&archive(&[]), &volume, "/tree/new").unwrap_err();
    assert!(matches!(error, Error::Volume { source: VolumeError::Snapshot, .. }), "{error}");
}

#[test]
fn the_root_of_an_empty_volume_can_be_the_tree() {
    let volume = volume();
    import(&archive(&["a/b=1"]), &volume, "/").unwrap();
    assert_eq!(listing(&volume, "/"), ["a/", "a/b=1"]);
}

#[test]
fn a_new_owner_does_not_inherit_setuid() {
    let mut header = header(EntryType::Regular, "su", "", 0);
    header.set_mode(0o6755);
    header.set_cksum();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append(&header, &[][..]).unwrap();
    let (volume, mut settings) = (volume(), Import::default());
    settings.owner = Some((7, 8));
    import_with(settings, source(&builder.into_inner().unwrap()), &volume, "/tree").unwrap();
    let file = volume.metadata("/tree/su").unwrap();
    assert_eq!((file.uid, file.gid, file.mode), (7, 8, 0o755));
    assert_eq!(volume.metadata("/tree").unwrap().uid, 7);
}

#[test]
fn global_records_apply_and_foreign_attributes_are_reported() {
    let mut builder = tar::Builder::new(Vec::new());
    let records = b"10 uid=42\n17 comment=abcde\n";
    builder.append(&header(EntryType::XGlobalHeader, "global", "", records.len() as u64), &records[..]).unwrap();
    builder.append(&header(EntryType::Regular, "a", "", 0), &[][..]).unwrap();
    let records: [(_, &[u8]); 3] = [("uid", b"43"), ("SCHILY.xattr.com.apple.x", b"1"), ("SCHILY.xattr.user.y", b"\n")];
    builder.append_pax_extensions(records).unwrap();
    builder.append(&header(EntryType::Regular, "b", "", 0), &[][..]).unwrap();

    let volume = volume();
    let summary = import(&builder.into_inner().unwrap(), &volume, "/tree").unwrap();
    assert_eq!(listing(&volume, "/tree"), ["a=", "b="]);
    let tree = volume.view().tree("/tree").unwrap();
    let (a, b) = (tree.entry("a").unwrap(), tree.entry("b").unwrap());
    assert_eq!((a.attributes.uid, b.attributes.uid), (42, 43));
    assert_eq!(b.xattrs, [("user.y".into(), b"\n".to_vec())]);
    assert!(summary.warnings[0].contains("1 in all, the first at \"./b\""), "{:?}", summary.warnings);
}
