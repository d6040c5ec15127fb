//! A full volume, a full host, and space that comes back.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::common::*;

const MIB: u64 = 1 << 20;
const PIECE_BYTES: usize = 128 << 10;

/// Writes incompressible files until there is no room, and returns the bytes accepted for each.
fn fill(directory: &Path) -> Vec<u64> {
    fs::create_dir(directory).unwrap();
    let mut accepted = Vec::new();
    let error = (0..).try_for_each(|number| {
        let mut file = File::create(directory.join(number.to_string()))?;
        accepted.push(0);
        for mut piece in contents(number).chunks(PIECE_BYTES) {
            while !piece.is_empty() {
                let written = file.write(piece)?;
                accepted[number] += written as u64;
                piece = &piece[written..];
            }
        }
        std::io::Result::Ok(())
    });
    assert_eq!(error.unwrap_err().kind(), ErrorKind::StorageFull);
    accepted
}

fn contents(number: usize) -> Vec<u8> {
    random_bytes(number as u64, 4 * MIB as usize)
}

#[track_caller]
fn assert_holds(directory: &Path, accepted: &[u64]) {
    for (number, &length_bytes) in accepted.iter().enumerate() {
        let found = fs::read(directory.join(number.to_string())).unwrap();
        assert!(found == contents(number)[..length_bytes as usize], "file {number} has {} bytes", found.len());
    }
}

#[test]
fn a_full_volume_keeps_what_it_accepted_and_stays_usable() {
    let Some(mount) = Mounted::with(&["--size", "128M"], &[]) else { return };
    shell(&mount.directory, "mkdir a; echo text > a/file; pandofs clone a b; pandofs clone --read-only a c");
    let accepted = fill(&mount.path("data"));
    assert!(rustix::fs::statvfs(&mount.directory).map(|space| space.f_bavail * space.f_frsize).unwrap() < 2 * MIB);
    mount.remount();
    assert_holds(&mount.path("data"), &accepted);
    shell(&mount.directory, "rm a/file; rmdir a; pandofs rm b c");

    pandofs!("grow", mount.directory, "192M").succeeds();
    let more = fill(&mount.path("more"));
    assert!(more.iter().sum::<u64>() > 48 * MIB, "{more:?}");
    mount.unmount();
    pandofs!("grow", mount.image, "224M").succeeds();
    mount.mount();
    fs::write(mount.path("last"), contents(0)).unwrap();
    assert_holds(&mount.path("more"), &more);
    assert!(fs::metadata(&mount.image).unwrap().len() <= 224 * MIB);
    mount.check();
}

#[test]
fn a_volume_takes_most_of_its_size_each_time_it_is_emptied() {
    fill_repeatedly(2);
}

#[test]
#[ignore = "writes 10 GiB"]
fn soak_a_volume_takes_most_of_its_size_each_time_it_is_emptied() {
    fill_repeatedly(10);
}

fn fill_repeatedly(rounds: u32) {
    let Some(mount) = Mounted::with(&["--size", "1G"], &[]) else { return };
    shell(
        &mount.directory,
        "mkdir a; head -c 1M /dev/urandom > a/file; pandofs clone a b; pandofs clone --read-only a c",
    );
    for round in 0..rounds {
        let accepted_bytes: u64 = fill(&mount.path("data")).iter().sum();
        let percent = accepted_bytes as f64 * 100.0 / (1024 * MIB) as f64;
        println!("round {round}: {percent:.1}% of the size");
        assert!(percent >= 88.0);
        shell(&mount.directory, if round % 2 == 0 { "pandofs rm data" } else { "rm -r data" });
    }
    mount.check();
}

#[test]
fn a_full_host_is_a_full_volume() {
    let script = r#"
        mkdir host; mount -t tmpfs -o size=96M none host; head -c 128M /dev/urandom > source
        pandofs mount --create host/image mount; echo text > mount/small; pandofs clone --read-only mount/small mount/snapshot
        head -c 16M /dev/zero > host/neighbour
        dd if=source of=mount/file bs=128k 2> report || grep -o 'No space left' report
        accepted=$(awk '/copied/ { print $1 }' report); test "$accepted" -gt $((32 << 20))
        # What the volume accepted must be safe even from a neighbour that takes all that is left.
        cat /dev/zero >> host/neighbour 2> /dev/null || true
        pandofs unmount mount; pandofs mount host/image mount
        head -c "$accepted" source | cmp - mount/file
        rm mount/file; pandofs rm mount/snapshot; pandofs sync --reclaim mount
        head -c 24M source > mount/again; head -c 24M source | cmp - mount/again
        pandofs unmount mount; pandofs check host/image > /dev/null"#;
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "No space left\n");
}

#[test]
fn an_image_gives_freed_space_back_to_its_host() {
    let Some(mount) = Mounted::new() else { return };
    let host_bytes = || fs::metadata(&mount.image).unwrap().blocks() * 512;
    let (empty_bytes, empty_host_bytes) = (mount.used_bytes(), host_bytes());
    shell(&mount.directory, "mkdir a; head -c 100M /dev/urandom > a/file; pandofs clone a b; pandofs rm a");
    let full_bytes = mount.used_bytes();
    assert!((100 * MIB..112 * MIB).contains(&(full_bytes - empty_bytes)), "{full_bytes}");
    assert!(host_bytes() >= 100 * MIB);

    let space = rustix::fs::statvfs(&mount.directory).unwrap();
    assert!(((space.f_blocks - space.f_bfree) * space.f_frsize).abs_diff(full_bytes) < MIB);

    pandofs!("rm", mount.path("b")).succeeds();
    let used_bytes = mount.used_bytes();
    assert!(used_bytes < empty_bytes + 8 * MIB, "{used_bytes}");
    // A mounted volume keeps a reserve on its host, so that removing and unmounting work when the host is full.
    assert!(host_bytes() < empty_host_bytes + 48 * MIB, "{} after {empty_host_bytes}", host_bytes());
}

#[test]
fn a_block_device_is_used_whole_and_can_grow() {
    let script = r#"
        truncate -s 128M disk; device=$(losetup --find --show disk); trap 'detach_all; losetup --detach $device' EXIT
        pandofs mkfs $device; pandofs mount --create $device mount; echo text > mount/file
        pandofs grow mount 256M 2> /dev/null || echo too large
        truncate -s 256M disk; losetup --set-capacity $device; pandofs grow $device 256M
        head -c 180M /dev/urandom > mount/big; pandofs unmount mount
        pandofs mount -o discard $device mount; rm mount/big; pandofs sync --reclaim mount; cat mount/file
        test "$(du -m disk | cut -f 1)" -lt 64
        pandofs unmount mount; pandofs check $device > /dev/null"#;
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "too large\ntext\n");
}
