//! Where clones meet the kernel's caches.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, Mode, OFlags, RenameFlags, XattrFlags};

use super::serving::requests;
use super::support::{Mapping, errno, names, open_both_ways};
use crate::common::{Mounted, Run, fingerprint, pandofs, random_bytes, shell};

#[test]
fn a_clone_holds_what_was_stored_through_a_mapping() {
    let Some(volume) = Mounted::new() else { return };
    fs::create_dir(volume.path("tree")).unwrap();
    let file = open_both_ways(volume.path("tree/file"));
    file.set_len(2 << 20).unwrap();
    let mapping = Mapping::new(&file, 2 << 20).unwrap();
    drop(file);
    for round in 0..3 {
        mapping.store(0, &random_bytes(round, 2 << 20));
        pandofs!("clone", volume.path("tree"), volume.path(round.to_string())).succeeds();
    }
    mapping.store(0, b"later");
    for round in 0..3 {
        assert!(fs::read(volume.path(format!("{round}/file"))).unwrap() == random_bytes(round, 2 << 20));
    }
}

#[test]
fn no_call_changes_a_snapshot() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir -p tree/empty; echo one > tree/file; ln tree/file outside; echo two > other");
    let writer = open_both_ways(volume.path("tree/file"));
    pandofs!("clone", "--read-only", volume.path("tree"), volume.path("snapshot")).succeeds();
    let before = fingerprint(volume.path("snapshot"));
    let [file, empty, new, other, out] =
        ["snapshot/file", "snapshot/empty", "snapshot/new", "other", "out"].map(|name| volume.path(name));

    for flags in [OFlags::WRONLY, OFlags::RDWR, OFlags::TRUNC, OFlags::WRONLY | OFlags::APPEND] {
        assert_eq!(errno(rustix::fs::open(&file, flags, Mode::empty())), libc::EROFS, "{flags:?}");
    }
    let reader = File::open(&file).unwrap();
    let refusals = [
        errno(File::create(&new)),
        errno(rustix::fs::open(&empty, OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU)),
        errno(fs::create_dir(&new)),
        errno(std::os::unix::fs::symlink("target", &new)),
        errno(fs::remove_file(&file)),
        errno(fs::remove_dir(&empty)),
        errno(fs::rename(&file, &new)),
        errno(rustix::fs::chmod(&file, Mode::RWXU)),
        errno(reader.set_modified(std::time::UNIX_EPOCH)),
        errno(rustix::fs::setxattr(&file, "user.key", b"", XattrFlags::empty())),
    ];
    assert_eq!(refusals, [libc::EROFS; 10]);
    let crossings = [
        errno(fs::hard_link(&file, &out)),
        errno(fs::hard_link(&other, &new)),
        errno(fs::rename(&file, &out)),
        errno(fs::rename(&other, &file)),
        errno(rustix::fs::renameat_with(CWD, &other, CWD, &file, RenameFlags::EXCHANGE)),
    ];
    assert!(crossings.iter().all(|errno| [libc::EXDEV, libc::EROFS].contains(errno)), "{crossings:?}");
    assert_eq!(errno(Mapping::new(&reader, 4).map(drop)), libc::EACCES);

    writer.write_all_at(b"1", 0).unwrap();
    Mapping::new(&writer, 4).unwrap().store(1, b"2");
    fs::write(volume.path("outside"), "3").unwrap();
    assert_eq!(fingerprint(volume.path("snapshot")), before);
    drop((reader, writer));
    volume.remount();
    assert_eq!(fingerprint(volume.path("snapshot")), before);
}

#[test]
fn a_reader_sees_a_replaced_tree_all_old_or_all_new() {
    let Some(volume) = Mounted::new() else { return };
    let prepare = "mkdir -p next/deep; echo $round | tee next/one > next/deep/two; pandofs clone --replace next live";
    shell(&volume.directory, &format!("round=0; {prepare}"));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let tree = File::open(volume.path("live")).unwrap();
                let [one, two] = ["one", "deep/two"].map(|name| {
                    let file = rustix::fs::openat(&tree, name, OFlags::CLOEXEC, Mode::empty()).unwrap();
                    std::io::read_to_string(File::from(file)).unwrap()
                });
                assert_eq!(one, two);
            }
        });
        // A listing under way may carry the old tree into the kernel's cache.
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                File::open(&volume.directory).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
                assert!(names(&volume.directory).contains(&"live".into()));
            }
        });
        let script = format!("for round in $(seq 40); do {prepare}; [[ $(< live/deep/two) == $round ]]; done");
        let status = crate::common::shell_command(&volume.directory, &script).status();
        done.store(true, Ordering::Relaxed);
        assert!(status.unwrap().success());
    });
}

#[test]
fn removing_a_tree_updates_the_link_count_of_a_file_outside() {
    let Some(volume) = Mounted::new() else { return };
    let script = "mkdir tree; touch file; ln file tree/link; stat -c %h file; pandofs rm tree; stat -c %h file";
    assert_eq!(shell(&volume.directory, script), "2\n1\n");
}

#[test]
fn git_status_in_a_fresh_clone_opens_no_tracked_file() {
    let Some(volume) = Mounted::new() else { return };
    let git = "git -c user.name=test -c user.email=test@example.invalid";
    let files = "for n in $(seq 300); do echo $n > $n; done; touch -d yesterday *";
    shell(&volume.directory, &format!("mkdir work; cd work; git init -q; {files}; git add .; {git} commit -qm first"));
    pandofs!("clone", volume.path("work"), volume.path("clone")).succeeds();
    let before = requests(&volume, "open");
    assert_eq!(shell(volume.path("clone"), "git status --porcelain"), "");
    let opened = requests(&volume, "open") - before;
    assert!(opened < 50, "git opened {opened} files");
}

#[test]
fn copying_a_large_file_shares_its_blocks() {
    let Some(volume) = Mounted::new() else { return };
    let bytes = random_bytes(4, 32 << 20);
    fs::write(volume.path("original"), &bytes).unwrap();
    let used_bytes = volume.used_bytes();
    fs::copy(volume.path("original"), volume.path("copy")).unwrap();
    assert!(volume.used_bytes() < used_bytes + (2 << 20));
    assert!(fs::read(volume.path("copy")).unwrap() == bytes);
}
