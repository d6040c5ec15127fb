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
    let cases =
        [("ro, fast", "-o fast: unknown"), ("compress=gzip", "zstd"), ("cache=much", "512M"), ("log", "log=FILE")];
    for (option, part) in cases {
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

/// Runs each command, which must end with its status and a message that holds its text.
#[track_caller]
fn assert_refusals(directory: impl AsRef<std::path::Path>, cases: &[(&str, i32, &str)]) {
    for (command, status, text) in cases {
        assert_mentions(&shell_command(&directory, &format!("pandofs {command}")).fails(*status), &[text]);
    }
}

#[test]
fn every_command_that_makes_a_tree_explains_a_name_that_will_not_do() {
    let image = Image::new();
    let script = "
        mkdir -p source/d; touch source/file; pandofs import source image:/a
        pandofs clone --read-only image:/a/file image:/one; pandofs send image:/one > stream";
    shell(image.outside(""), script);
    let (missing, root) = ("image:/no/b: its directory does not exist", "image:/: is the root of the volume");
    assert_refusals(
        image.outside(""),
        &[
            ("clone image:/a image:/no/b", 1, missing),
            ("import source image:/no/b", 1, missing),
            ("receive image:/no/b < stream", 1, missing),
            ("clone image:/a image:/one", 1, "--replace to discard"),
            ("import source image:/a", 1, "--replace to discard"),
            ("receive image:/a < stream", 1, "--replace to discard"),
            ("clone image:/one image:/a/", 1, "own name, such as image:/a/one, or"),
            ("clone --replace image:/one image:/", 1, root),
            ("clone --replace --read-only image:/a image:/", 1, root),
            ("receive image:/ < stream", 1, root),
            ("clone source image:/b", 1, "`pandofs import`"),
            ("clone image:/a b", 1, "`pandofs export`"),
            ("clone -r image:/a image:/b", 2, "unexpected argument"),
        ],
    );
    assert_eq!(shell(image.outside(""), "pandofs export image:/ - | tar -t"), "./\na/\na/d/\na/file\none\n");
}

#[test]
fn a_rollback_says_when_a_file_is_in_the_way_of_a_snapshot() {
    let Some(mount) = Mounted::new() else { return };
    let script = "
        mkdir tree; touch tree/name; pandofs clone --read-only tree tree/old
        rm tree/name; mkdir tree/name; pandofs clone --read-only tree tree/name/kept";
    shell(&mount.directory, script);
    let before = fingerprint(&mount.directory);
    assert_refusals(&mount.directory, &[("clone --replace tree/old tree", 1, "move that snapshot")]);
    assert_eq!(fingerprint(&mount.directory), before);
}

#[test]
fn an_image_and_a_path_inside_it_are_not_taken_for_each_other() {
    let image = Image::new();
    assert_refusals(
        image.outside(""),
        &[
            ("check image:/a", 2, "name only the image, image"),
            ("mount --create image:/a mount", 2, "name only the image, image"),
            ("mkfs image:/a", 2, "name only the image, image"),
            ("mkfs new/", 1, "new/: ends in a slash"),
            ("list image:a", 1, "write image:/a"),
            ("import image:/ image:/a", 2, "`pandofs clone`"),
            ("export image:/ image:/a", 2, "`pandofs clone`"),
            ("unmount image", 1, "image: is not the image of any mount"),
        ],
    );
    assert_eq!(shell(image.outside(""), "ls"), "image\n");
}

#[test]
fn refusals_on_a_mount_name_the_path_once_and_as_it_was_typed() {
    let Some(mount) = Mounted::new() else { return };
    let here = mount.outside("");
    assert_refusals(
        &here,
        &[
            ("clone mount image:/a", 1, "pandofs: image: is in use: it is mounted at"),
            ("mount --create second mount", 1, "/image is mounted there"),
        ],
    );
    assert!(!mount.outside("second").exists());
    mount.end_server(rustix::process::Signal::KILL);
    assert_refusals(&here, &[("info mount", 1, "pandofs: mount: the server of this mount is gone")]);
}

#[test]
fn what_a_user_may_not_do_is_explained() {
    let script = format!(
        "pandofs mount --create -o allow_other image mount; mkdir -m 700 private; chown 65534 private
        for command in 'mount -o suid image private' 'list mount' 'unmount mount'; do
            {AS_USER} pandofs $command 2>&1 || echo status $?
        done
        setpriv --bounding-set -all pandofs mkfs private/image 2>&1 || echo status $?
        pandofs unmount mount"
    );
    let Some(output) = isolated(&script) else { return };
    let parts =
        ["-o suid: only root", "pandofs: mount: not permitted", "who mounted it may unmount", "run as its owner"];
    assert_mentions(&output, &parts);
    assert_eq!(output.matches("status 1\n").count(), 4, "{output}");
}
