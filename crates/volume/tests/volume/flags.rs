//! Immutable and append-only files, and the whiteouts that overlayfs needs.

use pandofs_volume::{Allocate, Caller, Error, Flags, Kind, NodeId, Rename, Result, SetXattr, Volume};

use crate::support::*;

const IMMUTABLE: Flags = Flags { immutable: true, append_only: false };
const APPEND_ONLY: Flags = Flags { immutable: false, append_only: true };

fn protect(volume: &Volume, path: &str, flags: Flags) {
    with_node(volume, path, |node| volume.set_flags(node, flags)).unwrap();
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>) {
    assert!(matches!(result, Err(Error::Immutable)), "{result:?}");
}

#[test]
fn a_protected_file_keeps_its_bytes_its_mode_and_its_name() {
    for flags in [IMMUTABLE, APPEND_ONLY] {
        let (device, volume) = new_volume(64 * MIB);
        volume.write_file("file", b"kept").unwrap();
        volume.write_file("other", &noise(0, MIB)).unwrap();
        protect(&volume, "file", flags);
        let volume = reopen(&device, volume);
        let [file, other] = ["file", "other"].map(|path| volume.resolve(path).unwrap().node());

        refused(volume.write(file, 3, b"over", KEEP));
        refused(volume.write_file("file", b""));
        refused(volume.allocate(file, 0, 4, Allocate::Punch, KEEP));
        refused(volume.allocate(file, 0, 4, Allocate::Zero { keep_size: true }, KEEP));
        refused(volume.copy_range(other, 0, file, 0, MIB, KEEP));
        refused(chmod(&volume, "file", 0o777));
        refused(volume.set_xattr(file, "user.new", b"", SetXattr::Any, KEEP));
        refused(link(&volume, "file", "link"));
        refused(unlink(&volume, "file"));
        refused(volume.remove_tree("file"));
        refused(volume.rename_path("file", "moved"));
        refused(volume.rename_path("other", "file"));
        refused(volume.rename(NodeId::ROOT, "other", NodeId::ROOT, "file", Rename::Exchange));
        refused(volume.clone_tree("other", "file", REPLACE));
        assert_eq!(volume.read_file("file").unwrap(), b"kept");
        assert_eq!(volume.append(file, b"more", KEEP).is_ok(), flags == APPEND_ONLY);

        protect(&volume, "file", Flags::default());
        unlink(&volume, "file").unwrap();
    }
}

#[test]
fn a_protected_directory_loses_no_entry_and_an_immutable_one_gains_none() {
    for flags in [IMMUTABLE, APPEND_ONLY] {
        let (_, volume) = new_volume(64 * MIB);
        volume.create_directories("kept").unwrap();
        ["kept/file", "outside"].iter().for_each(|path| volume.write_file(path, b"").unwrap());
        protect(&volume, "kept", flags);
        refused(unlink(&volume, "kept/file"));
        refused(volume.rename_path("kept/file", "moved"));
        refused(volume.rename_path("outside", "kept/file"));
        refused(volume.remove_tree("kept"));
        let additions = [
            volume.write_file("kept/new", b""),
            link(&volume, "outside", "kept/link"),
            volume.clone_tree("outside", "kept/clone", CLONE).map(drop),
            volume.rename_path("outside", "kept/moved"),
        ];
        additions.into_iter().for_each(|added| if flags == IMMUTABLE { refused(added) } else { added.unwrap() });
        volume.write_file("kept/file", b"its files can change").unwrap();
    }
}

#[test]
fn a_protected_root_cannot_be_replaced() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("empty").unwrap();
    protect(&volume, "/", IMMUTABLE);
    refused(volume.clone_tree("empty", "/", REPLACE));
    assert_eq!(names(&volume, "/"), ["empty"]);
}

#[test]
fn a_clone_keeps_its_flags_and_can_be_removed_in_spite_of_them() {
    let (_, volume) = new_volume(64 * MIB);
    volume.create_directories("work").unwrap();
    volume.write_file("work/file", b"").unwrap();
    ["work/file", "work"].iter().for_each(|path| protect(&volume, path, IMMUTABLE));
    volume.clone_tree("work", "job", CLONE).unwrap();
    volume.clone_tree("work", "monday", SNAPSHOT).unwrap();
    refused(volume.write_file("job/file", b"new"));
    protect(&volume, "/", IMMUTABLE);
    ["job", "monday"].iter().for_each(|path| _ = volume.remove_tree(path).unwrap());
    assert_eq!(names(&volume, "/"), ["work"]);
}

#[test]
fn a_rename_leaves_a_whiteout_only_if_it_frees_the_name() {
    let (device, volume) = new_volume(64 * MIB);
    volume.create_directories("directory/inner").unwrap();
    ["file", "taken"].iter().for_each(|path| volume.write_file(path, path.as_bytes()).unwrap());
    let caller = Caller { uid: 7, gid: 8, umask: 0 };
    let rename = |from, to, how| volume.rename_with_whiteout((NodeId::ROOT, from), (NodeId::ROOT, to), how, caller);
    assert!(matches!(rename("file", "taken", Rename::NoReplace), Err(Error::Exists)));
    assert!(matches!(rename("file", "taken", Rename::Exchange), Err(Error::Invalid(_))));
    rename("file", "file", Rename::Replace).unwrap();
    assert_eq!(volume.metadata("file").unwrap().kind, Kind::File);
    rename("file", "taken", Rename::Replace).unwrap();
    rename("directory", "moved", Rename::NoReplace).unwrap();

    let volume = reopen(&device, volume);
    for path in ["file", "directory"] {
        let found = volume.metadata(path).unwrap();
        assert_eq!((found.kind, found.device, found.mode, found.uid, found.gid), (Kind::CharDevice, 0, 0, 7, 8));
    }
    assert_eq!((volume.read_file("taken").unwrap(), names(&volume, "moved")), (b"file".into(), vec!["inner".into()]));
    assert_eq!(links(&volume, "/"), 3);
    assert_clean(&volume);
}
