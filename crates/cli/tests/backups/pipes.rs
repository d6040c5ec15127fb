//! `send` and `receive`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use super::*;

#[test]
fn snapshots_travel_between_mounts_and_images() {
    let (Some(here), Some(there), between) = (Mounted::new(), Mounted::new(), Image::new()) else { return };
    let (image, target) = (between.path.display(), there.directory.display());
    shell(
        &here.directory,
        &format!(
            "mkdir -p work/old/deep && cd work
            seq 100000 > old/deep/numbers; ln old/deep/numbers linked; ln -s nowhere dangling; mkfifo fifo
            truncate -s 3M sparse; echo end >> sparse; chmod 4755 sparse; touch -d 1960-01-01 $'\\xff'
            cd .. && pandofs clone --read-only work one
            mv work/old work/new; rm work/fifo; echo more >> work/linked
            pandofs clone --read-only work two
            test ! -e {target}/two
            pandofs send one | pandofs receive {image}:/first
            pandofs send --base one two | pandofs receive {image}:/second
            pandofs send {image}:/first | pandofs receive {target}/one
            test $(pandofs send --base {image}:/first {image}:/second | wc -c) -lt 1000
            pandofs send --base {image}:/first {image}:/second | pandofs receive {target}/two
            test {target}/two/linked -ef {target}/two/new/deep/numbers"
        ),
    );
    for name in ["one", "two"] {
        assert_eq!(fingerprint(there.path(name)), fingerprint(here.path(name)));
    }
    assert!(fs::write(there.path("two/linked"), "a snapshot").is_err());
    shell(&here.directory, &format!("pandofs send one | pandofs receive --replace {target}/two"));
    assert_eq!(fingerprint(there.path("two")), fingerprint(here.path("one")));
    there.check();
}

#[test]
fn each_refusal_names_its_cause_and_leaves_nothing() {
    let (here, there) = (image_of(52 << 20), Image::with(&["--size", "48M"]));
    snapshot(&here, "two", |volume| overwrite(volume, 0, b"changed"));
    let whole = pandofs!("send", here.tree("one")).exits(0).stdout;
    let increment = pandofs!("send", "--base", here.tree("one"), here.tree("two")).exits(0).stdout;
    let mut damaged = whole[..8 << 20].to_vec();
    damaged[1 << 20] ^= 1;
    let cases: [(&[u8], &str); 6] = [
        (b"", "empty"),
        (b"some other file", "not a pandofs stream"),
        (&whole[..5 << 20], "cut short"),
        (&damaged, "damaged"),
        (&increment, "lacks the stream's base"),
        (&whole, "pandofs grow"),
    ];
    for (stream, cause) in cases {
        fs::write(there.outside("stream"), stream).unwrap();
        let message =
            pandofs!("receive", there.tree("new")).stdin(File::open(there.outside("stream")).unwrap()).fails(1);
        assert_mentions(&message, &[":/new", cause]);
        assert_empty(&there);
    }
    assert_mentions(&pandofs!("send", here.tree("work")).fails(1), &[":/work", "not a snapshot", "--read-only"]);
    assert_mentions(&pandofs!("receive", here.tree("one")).stdin(Stdio::null()).fails(1), &["--replace"]);
}

#[test]
fn a_killed_receive_leaves_nothing() {
    let here = image_of(48 << 20);
    let stream = pandofs!("send", here.tree("one")).exits(0).stdout;
    let kill_midway = |tree: &Path| {
        let mut receiver = pandofs!("receive", tree).stdin(Stdio::piped()).spawn().unwrap();
        receiver.stdin.as_mut().unwrap().write_all(&stream[..stream.len() - 1]).unwrap();
        receiver.kill().unwrap();
        receiver.wait().unwrap();
    };
    let image = Image::new();
    kill_midway(&image.tree("new"));
    // Opening the volume for writing is what frees the space.
    pandofs!("receive", image.tree("new")).stdin(Stdio::null()).fails(1);
    assert_empty(&image);

    let Some(mount) = Mounted::new() else { return };
    kill_midway(&mount.path("new"));
    mount.remount();
    assert_eq!(fs::read_dir(&mount.directory).unwrap().count(), 0);
    assert!(mount.used_bytes() < Image::new().used_bytes() + (2 << 20));
}

/// The peak memory of sending and of receiving `files` small files and one of `large_bytes`, in KiB.
fn peak_memory_kibibytes(files: u64, large_bytes: u64) -> [u64; 2] {
    let (here, there) = (Image::new(), Image::new());
    snapshot(&here, "one", |volume| {
        for file in 0..files {
            volume.create_directories(format!("work/{}", file / 100)).unwrap();
            volume.write_file(format!("work/{}/{file}", file / 100), &[7; 200]).unwrap();
        }
        volume.write_file("work/large", b"").unwrap();
        (0..large_bytes as usize).step_by(1 << 20).for_each(|offset| overwrite(volume, offset, &[7; 1 << 20]));
    });
    let mut send = pandofs!("send", here.tree("one")).stdout(Stdio::piped()).spawn().unwrap();
    let mut receive = pandofs!("receive", there.tree("one")).stdin(send.stdout.take().unwrap()).spawn().unwrap();
    let peak = |process: u32| -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok())
    };
    let mut peaks = [0; 2];
    while receive.try_wait().unwrap().is_none() {
        peaks = [(0, send.id()), (1, receive.id())].map(|(at, process)| peak(process).unwrap_or(peaks[at]));
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(send.wait().unwrap().success() && receive.wait().unwrap().success());
    peaks
}

#[test]
#[ignore = "moves 10 GiB"]
fn soak_memory_does_not_grow_with_the_stream() {
    let (small, large) = (peak_memory_kibibytes(600_000, 2 << 30), peak_memory_kibibytes(2_400_000, 8 << 30));
    println!("{small:?} KiB, and {large:?} KiB for four times as much");
    assert!((0..2).all(|side| large[side] < small[side] + small[side] / 2));
}
