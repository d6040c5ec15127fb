//! The bytes and attributes of files.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

use rustix::fs::{AtFlags, CWD, FallocateFlags, FlockOperation, SeekFrom, Timespec, Timestamps, XattrFlags};

use super::support::{Mapping, errno, fresh_metadata, names, open_both_ways, stored};
use crate::common::{Mounted, Run, has_linux, pandofs, random_bytes, shell};

#[test]
fn a_removed_file_stays_usable_and_its_space_returns_at_close() {
    let Some(volume) = Mounted::new() else { return };
    let mut expected = random_bytes(1, 16 << 20);
    fs::create_dir(volume.path("parent")).unwrap();
    fs::write(volume.path("parent/file"), &expected).unwrap();
    let file = open_both_ways(volume.path("parent/file"));
    fs::remove_dir_all(volume.path("parent")).unwrap();
    let held_bytes = volume.used_bytes();
    file.write_all_at(b"patch", 5000).unwrap();
    expected[5000..5005].copy_from_slice(b"patch");
    assert!(stored(&file) == expected);
    assert_eq!((file.metadata().unwrap().nlink(), names(&volume.directory).len()), (0, 0));
    drop(file);
    // A process that another test is starting may hold the file for a moment.
    assert!((0..50).any(|_| volume.used_bytes() + (12 << 20) < held_bytes));
}

#[test]
fn an_unnamed_file_can_be_given_a_name() {
    let Some(volume) = Mounted::new() else { return };
    let mut file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(&volume.directory).unwrap();
    file.write_all(b"ready").unwrap();
    assert_eq!((file.metadata().unwrap().nlink(), names(&volume.directory).len()), (0, 0));
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    rustix::fs::linkat(CWD, handle, CWD, volume.path("named"), AtFlags::SYMLINK_FOLLOW).unwrap();
    assert_eq!(file.metadata().unwrap().nlink(), 1);
    drop(file);
    volume.remount();
    assert_eq!(fs::read(volume.path("named")).unwrap(), b"ready");
}

#[test]
fn holes_are_found_but_never_where_a_mapping_has_stored() {
    let Some(volume) = Mounted::new() else { return };
    let file = open_both_ways(volume.path("sparse"));
    let seek = |to| rustix::fs::seek(&file, to);
    file.set_len(1 << 20).unwrap();
    file.write_all_at(&[1; 4096], 65_536).unwrap();
    assert_eq!((seek(SeekFrom::Data(0)), seek(SeekFrom::Hole(65_536))), (Ok(65_536), Ok(69_632)));
    assert_eq!(errno(seek(SeekFrom::Data(69_632))), libc::ENXIO);
    assert_eq!(errno(seek(SeekFrom::Hole(1 << 20))), libc::ENXIO);

    let mapping = Mapping::new(&file, 1 << 20).unwrap();
    mapping.store(69_632, b"next to the data");
    assert!(seek(SeekFrom::Hole(65_536)).unwrap() >= 73_728);
    mapping.store(786_432, b"far from it");
    assert_eq!(seek(SeekFrom::Data(524_288)), Ok(786_432));
}

#[test]
fn a_file_of_many_terabytes_takes_only_what_is_written() {
    let Some(volume) = Mounted::new() else { return };
    let far = 100 << 40;
    open_both_ways(volume.path("huge")).write_all_at(b"end", far).unwrap();
    volume.remount();
    let (file, mut bytes) = (File::open(volume.path("huge")).unwrap(), [9; 5]);
    file.read_exact_at(&mut bytes, far - 2).unwrap();
    assert_eq!((&bytes, rustix::fs::seek(&file, SeekFrom::Data(0))), (b"\0\0end", Ok(far)));
    assert!((1..=64).contains(&file.metadata().unwrap().blocks()));
}

#[test]
fn zeroing_and_punching_change_only_their_range() {
    let Some(volume) = Mounted::new() else { return };
    let (file, mut expected) = (open_both_ways(volume.path("file")), random_bytes(2, 200_000));
    file.write_all_at(&expected, 0).unwrap();
    rustix::fs::fallocate(&file, FallocateFlags::ZERO_RANGE, 190_001, 20_000).unwrap();
    rustix::fs::fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 77, 100_000).unwrap();
    expected.truncate(190_001);
    expected.resize(210_001, 0);
    expected[77..100_077].fill(0);
    assert!(stored(&file) == expected);
    assert_eq!(errno(rustix::fs::fallocate(&file, FallocateFlags::COLLAPSE_RANGE, 0, 4096)), libc::EOPNOTSUPP);
}

#[test]
fn a_synchronous_write_survives_a_kill() {
    let Some(volume) = Mounted::new() else { return };
    for (name, flags) in [("data", libc::O_DSYNC), ("all", libc::O_SYNC)] {
        let opened = File::options().write(true).create_new(true).custom_flags(flags).open(volume.path(name));
        opened.unwrap().write_all(b"kept").unwrap();
        volume.kill();
        volume.mount();
        assert_eq!(fs::read(volume.path(name)).unwrap(), b"kept");
    }
}

#[test]
fn times_reach_from_before_1970_to_after_2038() {
    let Some(volume) = Mounted::new() else { return };
    let path = volume.path("file");
    fs::write(&path, "").unwrap();
    let born = has_linux(6, 6).then(|| fs::metadata(&path).unwrap().created().unwrap());
    let last_access = Timespec { tv_sec: -2_000_000_000, tv_nsec: 1 };
    let last_modification = Timespec { tv_sec: 1 << 35, tv_nsec: 999_999_999 };
    rustix::fs::utimensat(CWD, &path, &Timestamps { last_access, last_modification }, AtFlags::empty()).unwrap();
    volume.remount();
    let file = fs::metadata(&path).unwrap();
    assert_eq!((file.atime(), file.atime_nsec()), (-2_000_000_000, 1));
    assert_eq!((file.mtime(), file.mtime_nsec(), file.created().ok()), (1 << 35, 999_999_999, born));
}

#[test]
fn a_lock_follows_the_file_and_not_its_clone() {
    let Some(volume) = Mounted::new() else { return };
    let lock = |name| {
        let file = open_both_ways(volume.path(name));
        rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive).map(|()| file)
    };
    let _held = lock("file").unwrap();
    fs::hard_link(volume.path("file"), volume.path("link")).unwrap();
    fs::rename(volume.path("file"), volume.path("moved")).unwrap();
    pandofs!("clone", volume.path("moved"), volume.path("clone")).succeeds();
    assert_eq!((errno(lock("link")), errno(lock("moved"))), (libc::EWOULDBLOCK, libc::EWOULDBLOCK));
    lock("clone").unwrap();
}

#[test]
fn xattrs_report_their_size_and_refuse_unknown_namespaces() {
    let Some(volume) = Mounted::new() else { return };
    let (path, value) = (volume.path("file"), random_bytes(3, 3000));
    fs::write(&path, "").unwrap();
    rustix::fs::setxattr(&path, "user.key", &value, XattrFlags::CREATE).unwrap();
    assert_eq!(shell(&volume.directory, "getfattr --only-values -n user.key file | wc -c"), "3000\n");
    assert_eq!(errno(rustix::fs::getxattr(&path, "user.key", &mut [0; 2999])), libc::ERANGE);
    assert_eq!(errno(rustix::fs::listxattr(&path, &mut [0; 3])), libc::ERANGE);
    for name in ["other.key", "system.key"] {
        assert_eq!(errno(rustix::fs::setxattr(&path, name, b"", XattrFlags::empty())), libc::EOPNOTSUPP);
    }
}

#[test]
fn a_symlink_has_the_size_of_its_target() {
    let Some(volume) = Mounted::new() else { return };
    let target = "t".repeat(4095);
    std::os::unix::fs::symlink(&target, volume.path("link")).unwrap();
    assert_eq!(fresh_metadata(volume.path("link")).len(), 4095);
    volume.remount();
    assert_eq!(fs::read_link(volume.path("link")).unwrap().as_os_str(), &*target);
}

#[test]
fn a_program_runs_from_the_mount_while_it_is_replaced() {
    let Some(volume) = Mounted::new() else { return };
    let script = "cp /bin/bash shell; ./shell -c 'cp /bin/false new; mv new shell; echo alive'; ./shell || echo new";
    assert_eq!(shell(&volume.directory, script), "alive\nnew\n");
}
