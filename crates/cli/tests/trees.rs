//! `clone` and `rm`, and the ways to name a tree.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use crate::common::*;

const PROJECT: &str = "
    mkdir -p project/src/deep
    echo one > project/src/one; head -c 300000 /dev/urandom > project/big
    ln project/src/one project/twin; ln -s src/one project/link; mkfifo project/pipe
    chmod 640 project/big; touch -d '2001-02-03 04:05:06.789' project/src/deep";

#[test]
fn a_clone_outlives_its_origin() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, PROJECT);
    let original = fingerprint(mount.path("project"));
    assert_eq!(pandofs!("clone", mount.path("project"), mount.path("copy")).succeeds(), "");
    shell(&mount.directory, "echo changed > project/src/one; pandofs rm project; test ! -e project");
    assert_eq!(fingerprint(mount.path("copy")), original);
    mount.remount();
    assert_eq!(fingerprint(mount.path("copy")), original);
    assert_eq!(fs::metadata(mount.path("copy/twin")).unwrap().nlink(), 2);
    mount.check();
}

#[test]
fn clone_and_rm_are_durable_when_they_return() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a b; echo text > a/file; pandofs clone a c");
    mount.kill();
    mount.mount();
    assert_eq!(shell(&mount.directory, "cat c/file; pandofs rm a b"), "text\n");
    mount.kill();
    mount.mount();
    assert_eq!(shell(&mount.directory, "ls"), "c\n");
}

#[test]
fn the_kernel_never_shows_what_a_command_replaced() {
    let Some(mount) = Mounted::new() else { return };
    let script = "
        mkdir old new; echo old > old/file; echo old > old/gone; echo newer > new/file; echo new > new/added
        cat old/* > /dev/null; test ! -e old/added; test ! -e fresh; ls > /dev/null
        pandofs clone --replace new old; pandofs clone new fresh
        ls . old; cat old/file fresh/added; test ! -e old/gone";
    assert_eq!(shell(&mount.directory, script), ".:\nfresh\nnew\nold\n\nold:\nadded\nfile\nnewer\nnew\n");
}

#[test]
fn a_snapshot_is_unwritable_and_goes_only_whole() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, &format!("{PROJECT}; pandofs clone --read-only project snapshot"));
    assert_eq!(fs::write(mount.path("snapshot/big"), "").unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    let message = pandofs!("rm", mount.path("project"), mount.path("snapshot/src")).fails(1);
    assert_mentions(&message, &["snapshot/src", "remove the whole snapshot"]);
    assert_mentions(&pandofs!("clone", mount.path("project"), mount.path("snapshot/x")).fails(1), &["snapshot/x"]);
    assert_eq!(
        shell(&mount.directory, "ls; pandofs rm snapshot/src project snapshot project; ls"),
        "project\nsnapshot\n"
    );
}

#[test]
fn the_root_can_be_snapshotted_and_rolled_back() {
    let Some(mount) = Mounted::new() else { return };
    let script = "
        echo kept > file; pandofs clone --read-only . first; pandofs clone --read-only . second; ls second
        echo spoilt > file; pandofs clone --replace second .; cat file";
    assert_eq!(shell(&mount.directory, script), "file\nkept\n");
    assert_eq!(shell(&mount.directory, "ls"), "file\nfirst\nsecond\n");
    assert_mentions(&pandofs!("rm", mount.directory).fails(1), &["root of the volume"]);
    mount.check();
}

#[test]
fn paths_work_as_people_type_them() {
    let Some(mount) = Mounted::new() else { return };
    let script = r#"
        mkdir -p 'my tree/sub'; echo text > 'my tree/sub/file'; touch a; mkdir a:
        pandofs clone 'my tree/' slashes//
        (cd 'my tree/sub' && pandofs clone .. ../../dots && pandofs clone file ./single && pandofs rm single)
        pandofs clone 'my tree' a:/colon; pandofs clone 'my tree' 2025-01-01T10:00
        pandofs clone -- 'my tree' -dash
        ln -s 'my tree' inside; pandofs clone inside link; pandofs clone inside/ followed
        ln -s "$PWD/my tree" ../outside; pandofs clone ../outside entered
        test -L link; test ! -L followed; test ! -L entered
        pandofs rm inside/
        cat -- {slashes,dots,a:/colon,2025-01-01T10:00,-dash,followed,entered,'my tree'}/sub/file"#;
    assert_eq!(shell(&mount.directory, script), "text\n".repeat(8));

    let odd = mount.path(OsStr::from_bytes(b"line\nand \xff"));
    pandofs!("clone", mount.path("dots"), odd).succeeds();
    assert!(odd.join("sub/file").exists());
    pandofs!("rm", odd).succeeds();
    assert!(!odd.exists());
}

#[test]
fn trees_are_reached_through_a_bind_mount() {
    let script = "
        pandofs mount --create image mount; mkdir -p mount/a/b bound; echo text > mount/a/b/file
        mount --bind mount/a bound
        pandofs clone bound/b bound/c; pandofs clone bound mount/d; cat mount/a/c/file mount/d/c/file
        pandofs unmount mount 2>&1; cat bound/c/file; pandofs unmount bound; pandofs check image > /dev/null";
    let Some(output) = isolated(script) else { return };
    assert_mentions(&output, &["text\ntext\npandofs: mount: unmounted, but", "/bound\ntext\n"]);
}

#[test]
fn trees_are_reached_without_a_mount() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, PROJECT);
    let original = fingerprint(mount.path("project"));
    mount.unmount();
    let script = "
        ln -s image 'my:link'
        pandofs clone image:/project ./my:link:/project/../copy/
        pandofs clone --read-only image: image:/all
        pandofs diff image:/project image:/all/copy
        pandofs rm image:/project";
    shell(mount.outside(""), script);
    mount.mount();
    assert_eq!(shell(&mount.directory, "ls"), "all\ncopy\n");
    assert_eq!(fingerprint(mount.path("copy")), original);
}

#[test]
fn clones_of_a_new_volume_come_and_go_without_fuse() {
    let image = Image::new();
    let empty_bytes = image.used_bytes();
    pandofs!("clone", image.tree(""), image.tree("one")).succeeds();
    pandofs!("clone", image.tree("one"), image.tree("one/two")).succeeds();
    assert_mentions(&pandofs!("list", image.path).succeeds(), &["image:/one ", "image:/one/two "]);
    pandofs!("rm", image.tree("one")).succeeds();
    assert!(image.used_bytes() < empty_bytes + (1 << 20));
    image.check();
}

#[test]
fn rm_removes_nothing_unless_it_can_remove_all() {
    let Some(mount) = Mounted::new() else { return };
    shell(&mount.directory, "mkdir a b");
    let message = pandofs!("rm", mount.path("a"), mount.path("missing"), mount.path("b")).fails(1);
    assert_mentions(&message, &["missing"]);
    for dots in [".", "./", "../a/.", ".."] {
        assert_mentions(&pandofs!("rm", dots).current_dir(mount.path("a")).fails(1), &["never removed"]);
    }
    assert_eq!(
        shell(&mount.directory, "ls; touch b/file; pandofs rm -rf a missing missing/below b/file/below; ls"),
        "a\nb\nb\n"
    );
}

#[test]
fn rm_takes_more_trees_than_a_process_may_open_at_first() {
    let Some(mount) = Mounted::new() else { return };
    assert_eq!(shell(&mount.directory, "mkdir {1..200}; ulimit -Sn 64; pandofs rm *; ls"), "");
}

#[test]
fn rm_removes_the_tree_that_was_named_while_its_parent_is_renamed() {
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::fs::{CWD, RenameFlags};

    let Some(volume) = Mounted::new() else { return };
    shell(&volume.directory, "mkdir -p a/mine b/job");
    let (mine, done) = (std::fs::File::open(volume.path("a")).unwrap(), AtomicBool::new(false));
    let mine = format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&mine));
    let removed = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                rustix::fs::renameat_with(CWD, volume.path("a"), CWD, volume.path("b"), RenameFlags::EXCHANGE).unwrap();
            }
        });
        let removed = shell_command(mine, "for round in {1..60}; do mkdir job; pandofs rm job; done").status();
        done.store(true, Ordering::Relaxed);
        removed.unwrap().success()
    });
    assert!(removed);
    assert_eq!(shell(&volume.directory, "find a b -mindepth 1 -printf '%P\\n' | sort"), "job\nmine\n");
}
