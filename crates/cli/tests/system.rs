//! pandofs as a part of the system: `mount`, fstab, the system log, man pages and completions.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::common::*;

/// Runs a script with pandofs installed where only its own mount namespace sees it.
#[track_caller]
fn installed(script: &str) -> Option<String> {
    let install = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/install");
    isolated(&format!(
        r#"'{install}' "$PROGRAM" root
        for helper in root/usr/sbin/*; do ln -sf "$PWD/root/usr/bin/pandofs" "$helper"; done
        mount -t overlay -o "lowerdir=$PWD/root/usr/sbin:$(realpath /sbin)" none /sbin
        {script}"#
    ))
}

#[test]
fn the_usual_programs_make_mount_unmount_and_check_a_volume() {
    let script = format!(
        r#"mkfs -t pandofs --size 256M image; mkdir mount
        mount -t pandofs -o noatime,nodev,compress=zstd image mount
        findmnt -no FSTYPE,VFS-OPTIONS mount | grep -E '^fuse.pandofs rw,nodev'
        echo text > mount/file; {AS_USER} cat mount/file
        # Only a server that has finished lets go of its lock.
        umount mount; flock --nonblock image true
        fsck -T -t pandofs "$PWD/image"
        mount -t pandofs -o ro image mount; cat mount/file; touch mount/new 2> /dev/null || echo refused; umount mount
        mount -t pandofs -o nonsense image mount 2>&1 || echo status $?
        mount -t pandofs absent mount 2>&1 || echo status $?"#
    );
    let Some(output) = installed(&script) else { return };
    let parts = ["\ntext\nChecked", "clean\ntext\nrefused\n", "unknown mount option", "status 1\n", "status 32\n"];
    assert_mentions(&output, &parts);
}

#[test]
fn an_fstab_line_mounts_once() {
    let script = r#"
        pandofs mkfs image; mkdir 'my mount'
        echo "$PWD/image $PWD/my\\040mount pandofs defaults,nofail,x-systemd.mount-timeout=60,cache=64m 0 0" > fstab
        mount --fstab fstab -a; mount --fstab fstab -a; grep -c fuse.pandofs /proc/self/mounts
        echo text > 'my mount/file'; exec 7< 'my mount/file'
        umount 'my mount' 2> /dev/null || echo status $?
        umount --lazy 'my mount'; cat <&7; exec 7<&-
        mount --fstab fstab 'my mount'; cat 'my mount/file'; umount "$PWD/image"; ls 'my mount'"#;
    let Some(output) = installed(script) else { return };
    assert_eq!(output, "1\nstatus 32\ntext\ntext\n");
}

#[test]
fn umount_by_any_path_waits_for_a_server_that_pandofs_mount_started() {
    let script = r#"
        mount -t tmpfs none /run
        for path in 'my mount' "$PWD/my mount" "$PWD/my mount/"; do
            pandofs mount --create image 'my mount'; head -c 8M /dev/urandom > 'my mount/file'
            umount "$path"; flock --nonblock image echo released
        done
        wc -c < /run/mount/utab"#;
    let Some(output) = installed(script) else { return };
    assert_eq!(output, "released\nreleased\nreleased\n0\n");
}

#[test]
fn forced_and_lazy_unmounts_do_not_wait_for_a_stopped_server() {
    let script = r#"
        for how in --force --lazy; do
            pandofs mount --create image m; echo "$how" > m/file; server=$(pandofs info m | grep -Po 'process \K\d+')
            kill -STOP "$server"; umount "$how" "$PWD/m" || echo failed; kill -CONT "$server"
            ls m; pandofs export image:/file - | tar -xO
        done"#;
    let Some(output) = installed(script) else { return };
    assert_eq!(output, "--force\n--lazy\n");
}

#[test]
fn a_mount_can_be_made_read_only_and_back_and_in_another_namespace() {
    let script = r#"
        pandofs mkfs image; mkdir m other; mount -t pandofs -o nosymfollow image m; mkdir m/tree; ln -s tree m/link
        ls m/link/ 2>&1 | grep -c 'levels of symbolic' || true
        mount -t pandofs image other 2>&1 | grep -c -e 'is in use' -e died || true
        mount -o remount,ro m; touch m/new 2> /dev/null || pandofs rm m/tree 2>&1 | grep -c read-only || true
        mount -o remount,rw m; touch m/new; umount m
        mount -t pandofs -o ro image m; mount -o remount,rw m 2>&1 | grep -c 'only for reading' || true; umount m
        coproc unshare --mount sh -c 'echo; read line'; read -ru "${COPROC[0]}"
        mount -N "$COPROC_PID" -t pandofs "$PWD/image" "$PWD/m"; ls m "/proc/$COPROC_PID/cwd/m" | grep -c tree
        umount -N "$COPROC_PID" "$PWD/m"; flock --nonblock image echo released; echo >&"${COPROC[1]}"; wait"#;
    let Some(output) = installed(script) else { return };
    assert_eq!(output, "1\n1\n1\n1\n1\nreleased\n");
}

#[test]
fn udev_is_told_the_uuid_and_the_label() {
    let image = Image::with(&["--label", "first"]);
    assert_eq!(pandofs!("label", image.path).succeeds(), "first\n");
    pandofs!("label", image.path, "my builds/é").succeeds();
    let uuid = format!("ID_FS_UUID_ENC={}\n", pandofs!("info", "--json", image.path).json()["uuid"].as_str().unwrap());
    let properties = pandofs!("label", "--udev", image.path).succeeds();
    assert_mentions(&properties, &["ID_FS_USAGE=filesystem\n", &uuid, "ID_FS_LABEL_ENC=my\\x20builds\\x2fé\n"]);
}

#[test]
fn a_server_with_no_descriptors_left_says_so() {
    let Some(volume) = Mounted::new() else { return };
    let script = format!(
        r#"server={}; open=$(ls /proc/$server/fd | wc -l)
        for spare in 0 1 2; do prlimit --pid $server --nofile=$((open + spare)):; pandofs du . 2>&1 || true; done
        prlimit --pid $server --nofile=$((open + 100)):"#,
        volume.server().as_raw_nonzero()
    );
    let output = shell(&volume.directory, &script);
    assert!(output.contains("Too many open files") && !output.contains("did not answer"), "{output}");
}

#[test]
fn a_server_in_the_background_writes_to_the_system_log() {
    let scratch = tempfile::tempdir().unwrap();
    let socket = scratch.path().join("log");
    let log = UnixDatagram::bind(&socket).unwrap();
    let script = format!(
        "mount -t tmpfs none /dev; mknod /dev/fuse c 10 229; mknod /dev/null c 1 3; ln -s {socket:?} /dev/log
        pandofs mount --create image mount; pandofs unmount mount"
    );
    let Some(_) = isolated(&script) else { return };
    log.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let mut buffer = [0; 1024];
    let messages = std::iter::from_fn(|| {
        let length = log.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    });
    // Priority 30 is information from a daemon.
    assert_mentions(&messages.collect::<String>(), &["<30>", "pandofs[", "image: mounted at", "image: unmounted"]);
}

#[test]
fn man_pages_and_completions_follow_the_commands() {
    let scratch = tempfile::tempdir().unwrap();
    let page = shell(&scratch, "pandofs manual .; test -s man8/fsck.pandofs.8; cat man1/pandofs-clone.1");
    assert_mentions(&page, &[".SH EXAMPLES", r"\-\-read\-only"]);
    let script = r#"
        source <(pandofs completions bash); set +u
        COMP_WORDS=(pandofs clone --rep); COMP_CWORD=2; _pandofs pandofs --rep clone; echo "${COMPREPLY[@]}""#;
    assert_eq!(shell(&scratch, script), "--replace\n");
}
