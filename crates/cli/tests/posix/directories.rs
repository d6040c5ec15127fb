//! Names, listings and deep trees.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Dir, Mode, OFlags};

use super::support::{errno, fresh_metadata, names};
use crate::common::{Mounted, shell};

#[test]
fn a_name_is_any_bytes_up_to_255() {
    let Some(volume) = Mounted::new() else { return };
    let bytes = (1..=255).filter(|&byte| byte != b'/');
    let wanted: BTreeSet<Vec<u8>> = bytes.flat_map(|byte| [vec![b'x', byte], vec![byte; 255]]).collect();
    for name in &wanted {
        fs::write(volume.path(OsStr::from_bytes(name)), name).unwrap();
    }
    assert_eq!(errno(fs::write(volume.path("n".repeat(256)), "")), libc::ENAMETOOLONG);
    assert_eq!(errno(fs::metadata(volume.path("n".repeat(256)))), libc::ENAMETOOLONG);
    volume.remount();
    let entries = fs::read_dir(&volume.directory).unwrap().map(Result::unwrap);
    let found = entries.map(|entry| (entry.file_name().into_encoded_bytes(), fs::read(entry.path()).unwrap()));
    assert!(found.eq(wanted.iter().map(|name| (name.clone(), name.clone()))));
}

#[test]
fn a_tree_may_be_deeper_than_path_max() {
    let Some(volume) = Mounted::new() else { return };
    let name = "d".repeat(200);
    let descend = |top: &str, make: bool| {
        (0..60).fold(File::open(volume.path(top)).unwrap(), |parent, _| {
            if make {
                rustix::fs::mkdirat(&parent, &name, Mode::RWXU).unwrap();
            }
            rustix::fs::openat(&parent, &name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap().into()
        })
    };
    fs::create_dir(volume.path("top")).unwrap();
    rustix::fs::symlinkat("bottom", descend("top", true), "link").unwrap();
    shell(&volume.directory, "pandofs clone top clone; mv clone moved; rm -r top");
    volume.remount();
    assert_eq!(rustix::fs::readlinkat(descend("moved", false), "link", Vec::new()).unwrap().as_bytes(), b"bottom");
    volume.check();
}

#[test]
fn a_listing_gives_each_lasting_entry_once_while_the_directory_changes() {
    let Some(volume) = Mounted::new() else { return };
    let name = |number: usize| format!("{number:04}{}", "-".repeat(100));
    (0..1500).for_each(|number| fs::write(volume.path(name(number)), "").unwrap());
    // The first pass begins with a complete listing in the kernel's cache, and the second without.
    let mut expected = names(&volume.directory);
    for pass in ["+", "*"] {
        let mut seen = Vec::new();
        for entry in fs::read_dir(&volume.directory).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if !name.ends_with(pass) {
                fs::rename(volume.path(&name), volume.path(format!("{}{pass}", fastrand::u64(..)))).unwrap();
                seen.push(name);
            }
        }
        seen.sort();
        assert_eq!(seen, expected);
        expected = names(&volume.directory);
    }
}

#[test]
fn listed_inode_numbers_are_those_of_stat_even_after_a_move() {
    let Some(volume) = Mounted::new() else { return };
    shell(
        &volume.directory,
        "mkdir -p old/directory/child new; cd old/directory; touch file; mkfifo fifo; ln -s x link",
    );
    let verify = |path: &str| {
        let entries: Vec<_> = Dir::new(File::open(volume.path(path)).unwrap()).unwrap().map(Result::unwrap).collect();
        assert_eq!(entries.len(), 6);
        for entry in entries {
            let status = fresh_metadata(volume.path(path).join(entry.file_name().to_str().unwrap()));
            assert_eq!((entry.ino(), entry.file_type().as_raw_mode()), (status.ino(), status.mode() & libc::S_IFMT));
        }
    };
    verify("old/directory");
    fs::rename(volume.path("old/directory"), volume.path("new/directory")).unwrap();
    verify("new/directory");
}

#[test]
fn a_directory_is_modified_exactly_when_its_entries_change() {
    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir one two");
    for (command, moved) in [
        ("mkdir one/child", "one"),
        ("touch one/child/file", ""),
        ("ln one/child/file two/link", "two"),
        ("echo more >> two/link; ls -R >/dev/null", ""),
        ("mv two/link one", "one two"),
        ("pandofs clone one two/clone", "two"),
        ("pandofs rm one/child", "one"),
        ("rm one/link", "one"),
    ] {
        let script = format!("touch -d @5 one two; {command}; echo $(find one two -maxdepth 0 -newermt @6)");
        assert_eq!(shell(&volume.directory, &script).trim(), moved, "{command}");
    }
}

#[test]
fn a_removed_working_directory_is_empty_and_takes_no_names() {
    let Some(volume) = Mounted::new() else { return };
    let script = "mkdir gone; cd gone; rmdir ../gone; ls -A; stat -c %h .; touch file 2>&1 || true";
    assert_eq!(shell(&volume.directory, script), "0\ntouch: cannot touch 'file': No such file or directory\n");
}

#[test]
#[ignore = "long"]
fn soak_a_directory_holds_a_million_entries() {
    let Some(volume) = Mounted::new() else { return };
    let expected: Vec<_> = (0..1_000_000).map(|number| format!("{number:07}")).collect();
    (0..expected.len()).for_each(|index| drop(File::create(volume.path(&expected[index * 7919 % 1_000_000])).unwrap()));
    volume.remount();
    assert!(names(&volume.directory) == expected);
    let status = fs::read_to_string(format!("/proc/{}/status", volume.server().as_raw_nonzero())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    assert!(peak.unwrap().parse::<u64>().unwrap() < 1 << 20, "{status}");
    volume.check();
}
