//! `pandofs restart` as an operator meets it. What programs see is tested in `posix` and `jobs`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal};

use crate::common::*;

/// A script beside the image, to be named as the new server.
fn program(volume: &Mounted, script: &str) -> PathBuf {
    // Another test's child could hold a file that this process had written, and so keep it from being run.
    shell_command(volume.outside(""), r#"printf '#!/bin/sh\n%s\n' "$SCRIPT" > program"#)
        .env("SCRIPT", script)
        .succeeds();
    fs::set_permissions(volume.outside("program"), PermissionsExt::from_mode(0o755)).unwrap();
    volume.outside("program")
}

/// A file that is open and has no name, so that only a server which knows of it can read it.
fn removed_file(volume: &Mounted) -> impl Fn() + use<> {
    let (path, bytes) = (volume.path("removed"), random_bytes(1, 100_000));
    fs::write(&path, &bytes).unwrap();
    let file = File::open(&path).unwrap();
    fs::remove_file(path).unwrap();
    move || {
        let mut read = vec![0; bytes.len()];
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        file.read_exact_at(&mut read, 0).unwrap();
        assert!(read == bytes);
    }
}

#[test]
fn the_new_server_has_the_options_the_log_and_the_lock_of_the_old() {
    let Some(volume) = Mounted::with(&[], &["-o", "compress=zstd", "--cache", "9M"]) else { return };
    volume.restart();
    let info = pandofs!("info", "--json", volume.directory).json();
    assert_eq!(
        (&info["compression"], &info["mount"]["server_version"]),
        (&"zstd".into(), &env!("CARGO_PKG_VERSION").into())
    );
    assert_mentions(&pandofs!("check", volume.image).fails(1), &["in use"]);
    volume.check();
    assert_mentions(&volume.log(), &["handed to process", "unmounted"]);
    assert_mentions(&pandofs!("restart", volume.image).fails(1), &["mount"]);
}

#[test]
fn the_old_server_goes_on_if_the_new_one_cannot_take_over() {
    let Some(volume) = Mounted::new() else { return };
    let (server, reads_removed_file) = (volume.server(), removed_file(&volume));
    let refusal = |program: PathBuf| pandofs!("restart", "--program", program, volume.directory).fails(1);
    for (script, cause) in [
        ("echo no such library >&2; exit 127", "no such library"),
        ("kill -9 $$", "SIGKILL"),
        ("printf x >&0; exec sleep 100", "wrong answer"),
        ("printf h >&0; head -c 1 > /dev/null; exit 3", "exit status: 3"),
        (&format!(r#"exec {PROGRAM} "$1" 999 "$3""#), "cannot read version 999"),
        (&format!(r#"{PROGRAM} "$@"; exit"#), "exec"),
    ] {
        assert_mentions(&refusal(program(&volume, script)), &["could not take over", cause]);
        reads_removed_file();
    }
    assert_mentions(&refusal(volume.outside("absent")), &["absent", "No such file"]);
    shell(&volume.directory, "cp /bin/true inside");
    assert_mentions(&refusal(volume.path("inside")), &["lies in the mount"]);
    assert_eq!(volume.server(), server);
    volume.restart();
    reads_removed_file();
    drop(reads_removed_file);
    volume.check();
}

#[test]
fn a_new_server_that_fails_at_any_step_leaves_files_and_jobs_as_they_were() {
    let Some(volume) = Mounted::new() else { return };
    let reads_removed_file = removed_file(&volume);
    fs::create_dir(volume.path("base")).unwrap();
    let mut job =
        shell_command(&volume.directory, "pandofs run base -- sh -c 'echo job > base/file; echo; cat; cat base/file'");
    let mut job = job.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    // Each descriptor that it may have lets it get one step further.
    let succeeds_with = |descriptors: &u32| {
        let program = program(&volume, &format!(r#"ulimit -n {descriptors}; exec {PROGRAM} "$@""#));
        let output = pandofs!("restart", "--program", program, volume.directory).output().unwrap();
        reads_removed_file();
        fs::write(volume.path(descriptors.to_string()), "written").unwrap();
        output.status.success()
    };
    let enough = (4..100).find(succeeds_with).unwrap();
    assert!(enough > 12, "{enough}");
    assert_eq!(job.wait_with_output().unwrap().stdout, b"job\n");
    drop(reads_removed_file);
    volume.remount();
    assert!((4..=enough).all(|name| fs::read(volume.path(name.to_string())).unwrap() == b"written"));
    volume.check();
}

#[test]
fn a_full_volume_with_a_removed_file_loses_nothing() {
    let Some(volume) = Mounted::with(&["--size", "64M"], &[]) else { return };
    fs::write(volume.path("kept"), "kept").unwrap();
    shell(&volume.directory, "head -c 4M /dev/urandom > first; ! cat /dev/urandom > filler");
    let (file, bytes) = (File::open(volume.path("first")).unwrap(), fs::read(volume.path("first")).unwrap());
    fs::remove_file(volume.path("first")).unwrap();
    volume.restart();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    let mut read = Vec::new();
    { file }.read_to_end(&mut read).unwrap();
    assert!(read == bytes);
    assert_eq!(shell(&volume.directory, "rm filler; cat kept; head -c 8M /dev/urandom > more"), "kept");
    volume.check();
}

#[test]
fn a_read_only_mount_is_restarted_and_stays_so() {
    let Some(volume) = Mounted::new() else { return };
    fs::write(volume.path("file"), "text").unwrap();
    volume.unmount();
    pandofs!("mount", "-oro", volume.image, volume.directory).succeeds();
    volume.restart();
    assert_eq!(shell(&volume.directory, "cat file; ! pandofs clone file copy 2> /dev/null"), "text");
    pandofs!("check", volume.image).succeeds();
}

#[test]
fn a_restart_waits_for_a_command_that_is_at_work() {
    let Some(volume) = Mounted::new() else { return };
    let archive = shell_command(volume.outside(""), "head -c 8M /dev/urandom > file; tar -c file").exits(0).stdout;
    let mut import = pandofs!("import", "-", volume.path("tree")).stdin(Stdio::piped()).spawn().unwrap();
    let (server, (most, rest)) = (volume.server(), archive.split_at(7 << 20));
    import.stdin.as_ref().unwrap().write_all(most).unwrap();
    let mut restart = pandofs!("restart", volume.directory).spawn().unwrap();
    assert_eq!(volume.server(), server);
    import.stdin.take().unwrap().write_all(rest).unwrap();
    assert!(import.wait().unwrap().success() && restart.wait().unwrap().success());
    assert_ne!(volume.server(), server);
    shell(volume.outside(""), "cmp file mount/tree/file");
}

#[test]
fn a_server_in_the_foreground_stands_in_for_those_after_it() {
    let Some(volume) = Mounted::prepared(&[], &[]) else { return };
    let pid_file = volume.outside("server.pid");
    let mut first = pandofs!("mount", "--foreground", "--pid-file", pid_file, volume.image, volume.directory);
    let mut first = first.stderr(Stdio::piped()).spawn().unwrap();
    first.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    for _ in 0..3 {
        volume.restart();
        assert_eq!(fs::read_to_string(&pid_file).unwrap(), format!("{}\n", volume.server().as_raw_nonzero()));
    }
    assert!(first.try_wait().unwrap().is_none());
    rustix::process::kill_process(Pid::from_child(&first), Signal::TERM).unwrap();
    let output = first.wait_with_output().unwrap();
    assert!(output.status.success() && !volume.is_mounted() && !pid_file.exists());
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["unmounted"]);
    volume.check();
}

#[test]
fn a_user_restarts_their_own_mount_and_no_other() {
    let script = format!(
        r#"fuse_device 666; pandofs mount --create -o allow_other shared.img shared; mkdir shared/home; pandofs allow nobody shared/home
        {AS_USER} pandofs restart shared/home 2> refusal && exit 1; grep -q root refusal; pandofs unmount shared
        {AS_USER} sh -ec 'pandofs mount --create own.img own; echo text > own/file; exec 3< own/file; rm own/file
            pandofs restart own; cat <&3; exec 3<&-; pandofs unmount own'"#
    );
    isolated(&script).inspect(|output| assert_eq!(output, "text\n"));
}

#[test]
fn a_server_that_is_short_of_descriptors_keeps_its_jobs_whether_or_not_it_restarts() {
    let Some(volume) = Mounted::prepared(&[], &[]) else { return };
    let script = r#"
        (ulimit -n 100; pandofs mount image mount); mkdir mount/base; mkfifo go; exec 3<> go; jobs=()
        for number in {1..30}; do
            pandofs run mount/base -- sh -c 'echo job > mount/base/file; touch "$0"; read _; cat mount/base/file' $number <&3 2> /dev/null &
            until [[ -e $number ]]; do kill -0 $! 2> /dev/null || break 2; sleep 0.01; done; jobs+=($!)
            pandofs restart mount 2> /dev/null || pandofs sync mount 2> /dev/null || break
        done
        printf '\n%.0s' "${jobs[@]}" >&3; for job in "${jobs[@]}"; do wait "$job"; done; echo "${#jobs[@]}""#;
    let output = shell(volume.outside(""), script);
    let jobs: usize = output.lines().last().unwrap().parse().unwrap();
    assert!(jobs > 8 && output.matches("job\n").count() == jobs, "{output}");
    volume.check();
}

#[test]
fn a_restart_that_waits_gives_way_to_an_interruption_and_to_a_signal() {
    let Some(volume) = Mounted::new() else { return };
    let script = r#"
        eventually() { for _ in {1..600}; do eval "$1" && return; sleep 0.05; done; return 1; }
        server=$(pandofs info mount | grep -Po 'process \K\d+'); is_waiting="pgrep -P $server -f -- --take-over > /dev/null"
        head -c 16M /dev/urandom > mount/file; mkfifo archive; pandofs export mount - > archive 2> /dev/null &
        exec 3< archive; head -c 1 <&3 > /dev/null
        pandofs restart mount & eventually "$is_waiting"; kill $!; eventually 'grep -q interrupted server.log'
        pandofs restart mount 2>&1 & eventually "$is_waiting"; kill "$server"; eventually 'grep -q ": unmounted" server.log'
        exec 3<&-; wait"#;
    assert_mentions(&shell(volume.outside(""), script), &["being unmounted"]);
    assert!(!volume.log().contains("handed to"));
}

#[test]
fn umount_is_told_where_a_mount_has_been_moved() {
    let script = r#"
        mkdir top; mount -t tmpfs none top; mount --make-private top; mkdir top/new
        pandofs mount --create image top/old; mount --move top/old top/new; pandofs restart top/new
        grep -Po "TARGET=$PWD/\K\S+" /run/mount/utab; pandofs unmount top/new"#;
    isolated(script).inspect(|output| assert_eq!(output, "top/new\n"));
}
