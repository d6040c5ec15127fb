//! A failure says why, and leaves everything as it was.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::common::*;

const SLACK_BYTES: u64 = 1 << 20;

/// A tar of one file that does not compress.
fn large_tar(scratch: &Path, size_bytes: usize) -> Vec<u8> {
    fs::write(scratch.join("large"), random_bytes(1, size_bytes)).unwrap();
    shell(scratch, "tar -cf large.tar large");
    fs::read(scratch.join("large.tar")).unwrap()
}

/// An import that has taken in far more than the pipes on its way can hold, and waits for the rest.
fn stalled_import(scratch: &Path, tree: &Path) -> Child {
    let mut child = pandofs!("import", "-", tree).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&large_tar(scratch, 41 << 20)[..40 << 20]).unwrap();
    child
}

#[test]
fn killing_the_command_on_an_image_loses_no_space() {
    let image = Image::new();
    let before_bytes = image.used_bytes();
    let mut child = stalled_import(&image.outside(""), &image.tree("tree"));
    // Long enough for the staged data to be committed.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    child.kill().unwrap();
    child.wait().unwrap();
    image.check();
    pandofs!("export", image.tree("tree"), "-").fails(1);
    assert!(image.used_bytes() < before_bytes + SLACK_BYTES);
}

#[test]
fn killing_either_side_on_a_mount_loses_no_space() {
    let Some(mount) = Mounted::new() else { return };
    let before_bytes = mount.used_bytes();
    for kills_server in [false, true] {
        let mut child = stalled_import(&mount.outside(""), &mount.path("tree"));
        assert_eq!(shell(&mount.directory, "pandofs sync .; ls -A"), "");
        assert!(mount.used_bytes() > before_bytes + (16 << 20));
        if kills_server {
            mount.end_server(rustix::process::Signal::KILL);
        } else {
            child.kill().unwrap();
        }
        assert!(!child.wait().unwrap().success());
        if kills_server {
            mount.unmount();
            mount.mount();
        }
        // The server learns of the command's death in its own time.
        let is_back = |_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            mount.used_bytes() < before_bytes + SLACK_BYTES
        };
        assert!((0..300).any(is_back), "{} bytes are in use", mount.used_bytes());
        assert_eq!(shell(&mount.directory, "ls -A"), "");
    }
    mount.check();
}

#[test]
fn a_full_mount_refuses_the_import_and_goes_on_working() {
    let Some(mount) = Mounted::with(&["--size", "64M"], &[]) else { return };
    let before_bytes = mount.used_bytes();
    large_tar(&mount.outside(""), 70 << 20);
    let message = pandofs!("import", mount.outside("large.tar"), mount.path("tree")).fails(1);
    assert!(message.contains("pandofs grow"), "{message}");
    assert!(mount.used_bytes() < before_bytes + SLACK_BYTES);
    assert_eq!(shell(&mount.directory, "echo text > file; ls -A"), "file\n");
    mount.check();
}

#[test]
fn each_mistake_is_named_with_a_next_step() {
    let image = Image::new();
    let scratch = image.outside("");
    shell(
        &scratch,
        "mkdir source empty; seq 99999 > source/file; : > nothing; tar -cf whole.tar source; tar -czf whole.tgz source
        head -c 9000 whole.tar > cut.tar; head -c 9000 whole.tgz > cut.tgz; tar -Pcf up.tar source/../source/file
        pandofs import source image:/tree",
    );
    let before = shell(&scratch, "ls -A . source empty; pandofs export image:/ - | cksum; cksum whole.tar");
    for (command, status, expected) in [
        ("import missing image:/new", 1, "missing: No such file or directory; check the path"),
        ("import source/file image:/new", 1, "source/file: not a tar archive"),
        ("import nothing image:/new", 1, "nothing: not a tar archive"),
        ("import cut.tar image:/new", 1, "cut.tar: the archive is cut short after 9000 bytes; nothing was changed"),
        ("import - image:/new < cut.tgz", 1, "standard input: the compressed archive is cut short; nothing was"),
        ("import --replace cut.tar image:/tree", 1, "cut short"),
        ("import up.tar image:/new", 1, "up.tar: the entry \"source/../source/file\" is refused"),
        ("import whole.tar image:/tree", 1, "pass --replace"),
        ("import whole.tar image:/no/parent", 1, "image:/no/parent: "),
        ("import whole.tar new", 1, "pandofs mount"),
        ("import oci:source:latest image:/new", 1, "oci:source:latest: not an OCI layout"),
        ("export image:/missing new.tar", 1, "image:/missing: "),
        ("export image:/missing new", 1, "image:/missing: "),
        ("export image:/tree whole.tar", 1, "whole.tar: it already exists; choose another name, or pass --replace"),
        ("export --replace image:/missing whole.tar", 1, "image:/missing: "),
        ("export --replace --format=tar image:/tree image", 2, "image: it is the volume's own image"),
        ("export image:/tree source", 1, "source: it exists and is not empty; name a new directory"),
        ("export image:/tree nothing", 1, "nothing: it exists and is not a directory"),
        ("export image:/tree no/parent", 1, "no/parent: No such file or directory"),
        ("export image:/tree new.tar.bz2", 2, "pass --format"),
        ("export --json image:/tree -", 2, "cannot share standard output"),
        ("export image:/tree - > /dev/full", 1, "standard output: No space left on device"),
    ] {
        let message = shell_command(&scratch, &format!("pandofs {command}")).fails(status);
        assert!(message.contains(expected), "{command}: {message}");
    }
    assert_eq!(shell(&scratch, "ls -A . source empty; pandofs export image:/ - | cksum; cksum whole.tar"), before);

    shell(&scratch, "pandofs export image:/tree empty/; cmp {source,empty}/file");
    assert_eq!(shell(&scratch, "pandofs export --replace image:/tree whole.tar; tar -tf whole.tar"), "./\nfile\n");
}

/// The peak memory of an import of `files` small files and a file of `large_bytes`, in KiB.
fn peak_memory_kibibytes(files: u64, large_bytes: u64) -> u64 {
    let image = Image::new();
    let mut child = pandofs!("import", "-", image.tree("tree")).stdin(Stdio::piped()).spawn().unwrap();
    let mut builder = tar::Builder::new(std::io::BufWriter::new(child.stdin.take().unwrap()));
    let mut append = |name: String, size_bytes| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size_bytes);
        builder.append_data(&mut header, name, std::io::Read::take(std::io::repeat(7), size_bytes)).unwrap();
    };
    (0..files).for_each(|index| append(format!("{:05}/{:03}", index / 100, index % 100), 200));
    append("large".into(), large_bytes);
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    drop(builder);
    assert!(child.wait().unwrap().success());
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

#[test]
#[ignore = "moves 20 GiB"]
fn soak_memory_does_not_grow_with_the_archive() {
    let (small, large) = (peak_memory_kibibytes(1_000_000, 4 << 30), peak_memory_kibibytes(4_000_000, 16 << 30));
    println!("{small} KiB, and {large} KiB for four times as much");
    assert!(large < small + small / 2);
}
