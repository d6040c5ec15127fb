//! What programs hold carries on through a restart of the server.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rustix::fs::{FlockOperation, Mode, OFlags};

use super::support::*;
use crate::common::*;

#[test]
fn open_removed_mapped_and_locked_files_carry_on() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir tree; echo inside > tree/file; ln tree/file tree/twin; pandofs clone tree clone");
    let empty_bytes = volume.used_bytes();
    let [named, removed, mapped] = ["named", "removed", "mapped"].map(|name| open_both_ways(volume.path(name)));
    let unnamed = File::from(rustix::fs::open(&volume.directory, OFlags::TMPFILE | OFlags::RDWR, Mode::RUSR).unwrap());
    let (in_removed_tree, removed_tree) =
        (open_both_ways(volume.path("tree/file")), File::open(volume.path("tree")).unwrap());
    let mut expected = random_bytes(1, 3 << 20);
    [&named, &removed, &mapped, &unnamed].iter().for_each(|file| file.write_all_at(&expected, 0).unwrap());
    let mapping = Mapping::new(&mapped, expected.len()).unwrap();
    rustix::fs::flock(&named, FlockOperation::LockExclusive).unwrap();
    rustix::fs::fcntl_lock(&mapped, FlockOperation::LockExclusive).unwrap();
    let inode = fresh_metadata(volume.path("clone/twin")).ino();
    shell(&volume.directory, "pandofs rm tree");
    fs::remove_file(volume.path("removed")).unwrap();

    for round in 0..3 {
        let offset = round * 1_000_001;
        expected[offset..offset + 5].copy_from_slice(b"fresh");
        mapping.store(offset, b"fresh");
        volume.restart();
        // A clone has the store only if the new server knows of the mapping.
        shell(&volume.directory, "pandofs clone --replace mapped copy");
        assert!(fs::read(volume.path("copy")).unwrap() == expected);
        for file in [&named, &removed, &unnamed] {
            file.write_all_at(b"fresh", offset as u64).unwrap();
            assert!(stored(file) == expected);
        }
    }
    assert_eq!(stored(&in_removed_tree), b"inside\n");
    assert!(rustix::fs::openat(&removed_tree, "twin", OFlags::RDONLY, Mode::empty()).is_ok());
    let twin = fresh_metadata(volume.path("clone/twin"));
    assert_eq!((twin.ino(), twin.nlink(), fresh_metadata(volume.path("clone/file")).ino()), (inode, 2, inode));
    shell_command(&volume.directory, "flock --nonblock named true").exits(1);
    let lock = "python3 -c 'import fcntl; fcntl.lockf(open(\"mapped\", \"r+\"), fcntl.LOCK_EX | fcntl.LOCK_NB)'";
    assert_mentions(&shell_command(&volume.directory, lock).fails(1), &["BlockingIOError"]);

    drop((mapping, named, removed, mapped, unnamed, in_removed_tree, removed_tree));
    shell(&volume.directory, "rm named mapped copy");
    // The kernel forgets a file a moment after its last close.
    assert!((0..200).any(|_| volume.used_bytes() < empty_bytes + (1 << 20)));
    volume.check();
}

#[test]
fn a_listing_goes_on_where_it_was() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir many; cd many; touch $(seq -f a-name-of-some-length-%05g 6000)");
    let all = names(volume.path("many"));
    volume.remount();
    let mut seen = Vec::new();
    for entry in fs::read_dir(volume.path("many")).unwrap().map(Result::unwrap) {
        fs::remove_file(entry.path()).unwrap();
        seen.push(entry.file_name().into_string().unwrap());
        if seen.len() % 1500 == 1 {
            volume.restart();
        }
    }
    assert!(seen == all);
}

#[test]
fn short_inode_numbers_stay_the_same_on_a_mount_that_cannot_store_them() {
    for options in ["ro", "inode32"] {
        let Some(volume) = Mounted::prepared(&[], &["-o", options]) else { return };
        shell(
            volume.outside(""),
            "mkdir tree; touch tree/{1..20}; pandofs import tree image:/a; pandofs clone image:/a image:/b",
        );
        volume.mount();
        let numbers = |order: &str| shell(&volume.directory, &format!("stat --cached=never -c '%n %i' {order} | sort"));
        let before = numbers("a/* b/*");
        volume.restart();
        assert_eq!(numbers("b/* a/*"), before);
        assert_eq!(pandofs!("info", "--json", volume.directory).json()["mount"]["read_only"], options == "ro");
    }
}

#[test]
fn programs_and_commands_at_work_see_no_error_and_lose_no_byte() {
    const LENGTH_BYTES: usize = 1 << 20;
    let Some(volume) = Mounted::new() else { return };
    let is_over = AtomicBool::new(false);
    let write_and_store = |seed: u64| {
        let (mut random, mut expected) = (fastrand::Rng::with_seed(seed), vec![0; LENGTH_BYTES]);
        let file = open_both_ways(volume.path(format!("file-{seed}")));
        file.set_len(LENGTH_BYTES as u64).unwrap();
        let mapping = Mapping::new(&file, LENGTH_BYTES).unwrap();
        while !is_over.load(Relaxed) {
            let (offset, bytes) =
                (random.usize(..LENGTH_BYTES - 9000), random_bytes(random.u64(..), random.usize(..9000)));
            expected[offset..][..bytes.len()].copy_from_slice(&bytes);
            if random.bool() {
                mapping.store(offset, &bytes)
            } else {
                file.write_all_at(&bytes, offset as u64).unwrap()
            }
            if random.u8(..100) == 0 {
                assert!(stored(&file) == expected, "seed {seed}");
            }
        }
        assert!(stored(&file) == expected, "seed {seed}");
    };
    let commands = "rm -rf a; mkdir -p a/b; seq 3000 > a/b/c; ln a/b/c a/d; pandofs clone a e; mv e/b e/f
        cmp a/d e/f/c; pandofs run a -- sh -ec 'cmp a/d e/d; rm -r a/b'; test -e a/b/c; pandofs rm e";
    thread::scope(|scope| {
        scope.spawn(|| write_and_store(1));
        scope.spawn(|| write_and_store(2));
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                shell(&volume.directory, commands);
            }
        });
        let _ = scope.spawn(|| (0..25).for_each(|_| volume.restart())).join().map(|()| is_over.store(true, Relaxed));
        assert!(is_over.swap(true, Relaxed), "a restart has failed");
    });
    volume.check();
}
