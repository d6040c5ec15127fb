//! How a server starts and ends.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal};

use crate::common::*;

#[test]
fn create_makes_what_is_missing_and_keeps_what_is_there() {
    let script = "
        pandofs mount --create --size 200m 'a b/image' deep/er/mount/; echo kept > deep/er/mount/file
        pandofs unmount deep/er/mount/; ln -s 'a b/image' link
        pandofs mount --create link deep/er/mount; cat deep/er/mount/file; pandofs unmount link; ls deep/er/mount";
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "kept\n");
}

#[test]
fn an_image_can_be_named_in_any_way_that_leads_to_it() {
    let script = r#"
        pandofs mkfs --size 100m 'a b:c'; ln -s 'a b:c' link; mkdir mount
        for name in 'a b:c' link ./link/ link: 'a b:c:/'; do
            for command in check scrub info ls 'sync --reclaim'; do pandofs $command "$name" > /dev/null; done
            pandofs salvage --force "$name" copy > /dev/null
            pandofs mount "$name" mount; pandofs grow "$name" 200M; pandofs info "$name" | grep -c 'served by'
            pandofs unmount "$name"
        done"#;
    let Some(output) = isolated(script) else { return };
    assert_eq!(output, "1\n".repeat(5));
}

#[test]
fn naming_an_image_never_leads_to_another_volume() {
    let script = "
        pandofs mount --create one first; pandofs mount --create two second; mount --bind second first
        pandofs info one 2>&1 || pandofs unmount one 2>&1 || umount first
        mv two moved; pandofs mkfs two; pandofs info two | grep State
        pandofs unmount first; pandofs unmount second";
    let Some(output) = isolated(script) else { return };
    assert_eq!(output.matches("another mount covers that").count(), 2, "{output}");
    assert!(output.ends_with(" not mounted\n"), "{output}");
}

#[test]
fn the_image_is_released_when_unmount_returns() {
    let Some(mount) = Mounted::new() else { return };
    for round in 0..10 {
        fs::write(mount.path("file"), random_bytes(round, 1 << 20)).unwrap();
        mount.unmount();
        let image = File::open(&mount.image).unwrap();
        image.try_lock().unwrap();
        image.unlock().unwrap();
        mount.mount();
        assert!(fs::read(mount.path("file")).unwrap() == random_bytes(round, 1 << 20));
    }
}

#[test]
fn a_server_keeps_none_of_its_callers_descriptors() {
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    shell(mount.outside(""), "(flock 9; pandofs mount image mount) 9> lock; flock --wait 10 lock true");
    assert!(mount.is_mounted());
}

#[test]
fn a_busy_mount_stays() {
    let Some(mount) = Mounted::new() else { return };
    let mut file = File::create(mount.path("file")).unwrap();
    assert_mentions(&pandofs!("unmount", mount.directory).fails(1), &[mount.directory.to_str().unwrap()]);
    file.write_all(b"still here").unwrap();
    drop(file);
    fs::create_dir(mount.path("below")).unwrap();
    assert_mentions(&pandofs!("unmount", mount.path("below")).fails(1), &["name the mount point"]);
    mount.remount();
    assert_eq!(fs::read(mount.path("file")).unwrap(), b"still here");
}

#[test]
fn unmount_clears_a_dead_mount() {
    let Some(mount) = Mounted::new() else { return };
    mount.end_server(Signal::KILL);
    assert!(mount.is_mounted());
    for mut command in [pandofs!("info", mount.directory), pandofs!("mount", mount.image, mount.directory)] {
        assert_mentions(&command.fails(1), &["pandofs unmount"]);
    }
    pandofs!("check", mount.image).succeeds();
    pandofs!("unmount", mount.directory).succeeds();
    assert!(!mount.is_mounted());
    mount.mount();
    mount.check();
}

#[test]
fn sigterm_unmounts_and_loses_nothing_even_with_files_open() {
    let Some(mount) = Mounted::new() else { return };
    let mut file = File::create(mount.path("file")).unwrap();
    file.write_all(b"never synced").unwrap();
    mount.end_server(Signal::TERM);
    assert!(!mount.is_mounted());
    assert_mentions(&mount.log(), &["mounted at", "signal 15", "unmounted"]);
    mount.check();
    mount.mount();
    assert_eq!(fs::read(mount.path("file")).unwrap(), b"never synced");
}

#[test]
fn a_foreground_server_logs_to_standard_error_and_ends_on_interrupt() {
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    let mut command = pandofs!("mount", "--foreground", mount.image, mount.directory);
    let mut server = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("mounted at")));
    assert_eq!(mount.server(), Pid::from_child(&server));
    rustix::process::kill_process(mount.server(), Signal::INT).unwrap();
    assert!(server.wait().unwrap().success());
    assert!(log.last().unwrap().ends_with("unmounted") && !mount.is_mounted());
}

#[test]
fn a_read_only_mount_writes_nothing() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a; echo text > a/file");
    mount.unmount();
    let before = fs::read(&mount.image).unwrap();
    pandofs!("mount", "-o", "ro", mount.image, mount.directory).succeeds();
    assert_eq!(fs::write(mount.path("new"), "").unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    assert_mentions(&pandofs!("clone", mount.path("a"), mount.path("b")).fails(1), &["read-only"]);
    assert_mentions(&pandofs!("rm", mount.path("a")).fails(1), &["read-only"]);
    assert_mentions(
        &shell(&mount.directory, "pandofs sync .; pandofs scrub .; pandofs info ."),
        &["mounted read-only"],
    );
    assert_eq!(shell(&mount.directory, "cat a/file"), "text\n");
    mount.unmount();
    assert!(fs::read(&mount.image).unwrap() == before);
}

#[test]
fn a_user_who_is_not_root_can_mount_clone_and_unmount() {
    let script = format!(
        "fuse_device 666; {AS_USER} bash -euc '
            pandofs mount --create image mount; mkdir mount/a; echo text > mount/a/file
            pandofs clone mount/a mount/b; pandofs rm mount/a; pandofs unmount mount; pandofs check image > /dev/null
            pandofs mount image mount; cat mount/b/file; pandofs unmount mount; ls mount'"
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "text\n");
}

#[test]
fn other_users_of_a_shared_mount_cannot_run_tree_commands() {
    let script = format!(
        "pandofs mount --create -o allow_other image mount; cd mount; mkdir -m 777 open; mkdir -m 700 open/secret
        for command in 'clone open open/copy' 'rm open' 'diff . open' 'du open' 'list .' 'grow . 1T' 'unmount .'; do
            {AS_USER} pandofs $command 2> /dev/null || echo -n $?
        done
        ls open; cd ..; pandofs unmount mount"
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "1121111secret\n");
}
