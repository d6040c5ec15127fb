//! Mistakes get a message that names the path, the cause and the next step, and they change nothing.

use std::fs;

use crate::common::*;

#[test]
fn a_file_that_is_not_a_volume_is_left_alone() {
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    let (file, contents) = (mount.outside("thesis"), random_bytes(1, 3 << 20));
    fs::write(&file, &contents).unwrap();
    let tree = format!("{}:/a", file.display());
    for mut command in [
        pandofs!("mount", file, mount.directory),
        pandofs!("mount", "--create", file, mount.outside("new/directory")),
        pandofs!("info", file),
        pandofs!("check", file),
        pandofs!("scrub", file),
        pandofs!("grow", file, "1G"),
        pandofs!("rm", tree),
        pandofs!("salvage", file, mount.outside("new")),
    ] {
        assert_mentions(&command.fails(1), &["thesis: not a pandofs", "mkfs"]);
    }
    assert_mentions(&pandofs!("mkfs", file).fails(1), &["thesis", "--force"]);
    assert!(fs::read(&file).unwrap() == contents);
    assert!(!mount.is_mounted() && !mount.outside("new").exists());

    pandofs!("mkfs", "--force", file).succeeds();
    pandofs!("check", file).succeeds();
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let image = Image::new();
    let mut bytes = fs::read(&image.path).unwrap();
    // Every version keeps its number just after the magic, in each copy of the superblock.
    bytes.chunks_mut(4096).filter(|block| block.starts_with(b"pandofs\0")).for_each(|block| block[8] = 9);
    fs::write(&image.path, &bytes).unwrap();
    for mut command in [
        pandofs!("mount", "--create", image.path, image.outside("mount")),
        pandofs!("check", image.path),
        pandofs!("clone", image.tree(""), image.tree("copy")),
    ] {
        assert_mentions(&command.fails(1), &["image: ", "format version 9", "newer"]);
    }
    assert!(fs::read(&image.path).unwrap() == bytes);
}

#[test]
fn an_image_in_use_is_refused_and_its_mount_is_named() {
    let Some(mount) = Mounted::new() else { return };
    fs::write(mount.path("file"), "kept").unwrap();
    let second = mount.outside("second");
    for mut command in [
        pandofs!("mount", "--create", mount.image, second),
        pandofs!("mount", "--create", "-o", "ro", mount.image, second),
        pandofs!("mkfs", "--force", mount.image),
        pandofs!("rm", mount.offline("file")),
    ] {
        assert_mentions(&command.fails(1), &["image: is in use", mount.directory.to_str().unwrap()]);
    }
    assert_mentions(&pandofs!("check", mount.image).fails(1), &["in use", "scrub"]);
    assert!(!second.exists());
    mount.remount();
    assert_eq!(fs::read_to_string(mount.path("file")).unwrap(), "kept");
}

#[test]
fn a_device_that_another_file_system_uses_is_never_overwritten() {
    let script = r#"
        truncate -s 128M disk; mkfs.ext4 -q disk; mkdir other; mount -o loop disk other; echo kept > other/file
        device=$(findmnt -no SOURCE other)
        pandofs mkfs --force "$device" 2>&1 || echo "status $?"
        cat other/file; umount other"#;
    let Some(output) = isolated(script) else { return };
    assert_mentions(&output, &["in use", "status 1\nkept\n"]);
}

#[test]
fn clone_names_the_path_that_is_wrong() {
    let Some(mount) = Mounted::new() else { return };
    let Some(other) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a b; echo a > a/file; echo b > b/file");
    let before = fingerprint(&mount.directory);
    let (a, long) = (mount.path("a"), "n".repeat(256));
    let cases = [
        (a.clone(), mount.path("b"), ["mount/b: ", "--replace"]),
        (a.clone(), mount.path("b/file"), ["mount/b/file: ", "--replace"]),
        (mount.path("absent"), mount.path("c"), ["mount/absent: ", "check the path"]),
        (a.clone(), mount.path("no/c"), ["mount/no/c: ", "make that directory"]),
        (a.clone(), mount.path("a/file/c"), ["mount/a/file/c: ", "Not a directory"]),
        (a.clone(), mount.path(&long), [&long, "too long"]),
        (a.clone(), other.path("c"), ["not in the same volume", "pandofs send"]),
        (a.clone(), mount.outside("c"), ["/c: is not in a pandofs mount", "IMAGE:/path"]),
        (mount.outside(""), mount.outside("c"), ["is not in a pandofs mount", "IMAGE:/path"]),
        ("absent.img:/a".into(), "absent.img:/b".into(), ["absent.img:/a: ", "no image absent.img"]),
    ];
    for (source, destination, parts) in cases {
        assert_mentions(&pandofs!("clone", source, destination).fails(1), &parts);
    }
    assert_eq!(fingerprint(&mount.directory), before);
    assert!(fingerprint(&other.directory).is_empty() && !mount.outside("c").exists());
}

#[test]
fn commands_refuse_directories_of_other_file_systems() {
    let image = Image::new();
    let plain = image.outside("plain");
    fs::create_dir(&plain).unwrap();
    for command in ["rm", "sync", "list", "du", "info", "stats", "scrub", "unmount"] {
        assert_mentions(&pandofs!(command, plain).fails(1), &["plain", "pandofs mount"]);
    }
    assert!(plain.exists());
    assert_mentions(&pandofs!("mkfs", "--force", plain).fails(1), &["plain: is a directory"]);
    assert_mentions(&pandofs!("stats", image.path).fails(1), &["not mounted"]);
}

#[test]
fn mount_names_what_is_missing() {
    let image = Image::new();
    let (absent, here) = (image.outside("absent"), image.outside(""));
    assert_mentions(&pandofs!("mount", absent, here).fails(1), &["absent: ", "--create"]);
    assert_mentions(&pandofs!("mount", image.path, absent).fails(1), &["absent: ", "--create"]);
    assert_mentions(&pandofs!("mount", here, image.path).fails(1), &["image: is not a directory"]);
    assert!(!absent.exists());
}

#[test]
fn sizes_that_cannot_work_leave_nothing_behind() {
    let image = Image::with(&["--size", "256M"]);
    let new = image.outside("new");
    assert_mentions(&pandofs!("mkfs", "--size", "4k", new).fails(1), &["new: ", "at least"]);
    assert!(!new.exists());
    let space = pandofs!("info", "--json", image.path).json()["space"].clone();
    assert_mentions(&pandofs!("grow", image.path, "128M").fails(1), &["image: "]);
    assert_eq!(pandofs!("info", "--json", image.path).json()["space"], space);
}

#[test]
fn mkfs_on_a_full_host_leaves_nothing_behind() {
    let script = "mkdir host; mount -t tmpfs -o size=1M none host; pandofs mkfs host/image 2>&1 || ls -a host";
    let Some(output) = isolated(script) else { return };
    assert_mentions(&output, &["host/image: ", "space", "room"]);
    assert!(output.ends_with("\n.\n..\n"), "{output}");
}

#[test]
fn wrong_usage_has_status_two() {
    let image = Image::new();
    let new = image.outside("new");
    pandofs!("clone", "only-one").fails(2);
    pandofs!("frobnicate").fails(2);
    assert_mentions(&pandofs!("mkfs", "--size", "1,5G", new).fails(2), &["1,5G", "1.5GiB"]);
    for (option, part) in [("ro,fast", "-o fast: unknown"), ("compress=gzip", "zstd"), ("cache=much", "512M")] {
        assert_mentions(&pandofs!("mount", "--create", "-o", option, new, image.outside("mount")).fails(2), &[part]);
    }
    assert!(!new.exists());
}

#[test]
fn a_user_without_access_to_fuse_is_told_so() {
    let script = format!("fuse_device 600; {AS_USER} pandofs mount --create image mount 2>&1 || echo status $?; ls");
    let Some(output) = isolated(&script) else { return };
    assert_mentions(&output, &["/dev/fuse", "status 1\nbin\ndevice\n"]);
    assert!(output.ends_with("device\n"), "{output}");
}

#[test]
fn a_user_without_fusermount_is_told_so() {
    let script = format!(
        "fuse_device 666; {AS_USER} env PATH=$PWD/bin pandofs mount --create image mount 2>&1 || echo status $?; ls"
    );
    let Some(output) = isolated(&script) else { return };
    assert_mentions(&output, &["fusermount3", "fuse3"]);
    assert!(output.ends_with("status 1\nbin\ndevice\n"), "{output}");
}
