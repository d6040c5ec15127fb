//! `check`, `scrub` and `salvage` on damaged images, and a device that fails under a mount.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::*;

const FILE_BYTES: usize = 6 << 20;

/// An unmounted volume with three large files, of which `b` has that many bytes zeroed near its middle.
fn damaged_volume(damage_bytes: usize) -> Option<Mounted> {
    let mount = Mounted::new()?;
    for (seed, name) in (0..).zip(["a", "b", "c"]) {
        fs::write(mount.path(name), random_bytes(seed, FILE_BYTES)).unwrap();
    }
    mount.unmount();
    // Incompressible data is stored as it is, so it can be found.
    let needle = &random_bytes(1, FILE_BYTES)[FILE_BYTES / 2 + 100..][..32];
    let offset = fs::read(&mount.image).unwrap().windows(needle.len()).position(|found| found == needle).unwrap();
    let image = File::options().write(true).open(&mount.image).unwrap();
    image.write_all_at(&vec![0; damage_bytes], offset as u64 / 4096 * 4096).unwrap();
    Some(mount)
}

fn paths(problems: &Value) -> Vec<&str> {
    let mut paths: Vec<_> = problems.as_array().unwrap().iter().filter_map(|it| it["path"].as_str()).collect();
    paths.dedup();
    paths
}

#[test]
fn one_bad_block_is_found_by_check_and_mended_by_scrub() {
    let Some(mount) = damaged_volume(4096) else { return };
    let before = fs::read(&mount.image).unwrap();
    assert_mentions(&pandofs!("check", mount.image).fails(1), &["no data is lost", "pandofs scrub"]);
    assert!(fs::read(&mount.image).unwrap() == before);
    mount.mount();
    let scrubbed = pandofs!("scrub", "--json", mount.directory).json_with_status(0);
    assert_eq!((&scrubbed["mended"], &scrubbed["clean"]), (&1.into(), &true.into()));
    assert!(fs::read(mount.path("b")).unwrap() == random_bytes(1, FILE_BYTES));
    mount.check();
}

#[test]
fn fsck_has_the_statuses_that_its_caller_expects() {
    let Some(mount) = damaged_volume(4096) else { return };
    let script = r#"
        ln -s "$(command -v pandofs)" fsck.pandofs
        for options in -a -n -y '' --nonsense; do ./fsck.pandofs $options image &> /dev/null || echo -n $?; echo; done
        ./fsck.pandofs -a absent 2> /dev/null || echo $?"#;
    assert_eq!(shell(mount.outside(""), script), "\n4\n1\n\n16\n8\n");
}

#[test]
fn wide_damage_is_named_and_the_rest_stays_usable() {
    let Some(mount) = damaged_volume(256 << 10) else { return };
    let checked = pandofs!("check", "--json", mount.image).json_with_status(1);
    assert_eq!((&checked["clean"], paths(&checked["problems"])), (&json!(false), vec!["/b"]));
    for problem in checked["problems"].as_array().unwrap() {
        let path = if problem["path"].is_null() { Value::Null } else { json!("string") };
        assert_form(problem, &json!({ "path": path, "what": "string" }));
    }
    assert!(String::from_utf8(pandofs!("check", mount.image).exits(1).stdout).unwrap().contains("/b: "));
    mount.mount();
    assert_eq!(paths(&pandofs!("scrub", "--json", mount.directory).json_with_status(1)["problems"]), ["/b"]);
    assert_eq!(fs::read(mount.path("b")).unwrap_err().raw_os_error(), Some(rustix::io::Errno::IO.raw_os_error()));
    assert!(fs::read(mount.path("c")).unwrap() == random_bytes(2, FILE_BYTES));
    fs::remove_file(mount.path("b")).unwrap();
    pandofs!("sync", "--reclaim", mount.directory).succeeds();
    mount.check();
}

#[test]
fn salvage_copies_what_is_readable_and_lists_the_rest() {
    let Some(mount) = damaged_volume(256 << 10) else { return };
    let (before, new) = (fs::read(&mount.image).unwrap(), mount.outside("new"));
    assert_mentions(&pandofs!("salvage", "--force", mount.image, mount.image).fails(1), &["itself"]);
    let salvaged = pandofs!("salvage", "--json", mount.image, new).json_with_status(1);
    let lost = json!([{ "path": "string", "what": "string" }]);
    let expected = json!({ "files": "integer", "directories": "integer", "copied_bytes": "integer", "lost": lost });
    assert_form(&salvaged, &expected);
    assert_eq!(paths(&salvaged["lost"]), ["/b"]);
    assert_mentions(&pandofs!("salvage", mount.image, new).fails(1), &["new: ", "--force"]);
    assert!(fs::read(&mount.image).unwrap() == before);
    fs::rename(new, &mount.image).unwrap();
    mount.check();
    mount.mount();
    assert!(fs::read(mount.path("a")).unwrap() == random_bytes(0, FILE_BYTES));
    assert!(fs::read(mount.path("c")).unwrap() == random_bytes(2, FILE_BYTES));
}

#[test]
fn salvage_reads_an_image_that_is_cut_short() {
    let Some(mount) = Mounted::new() else { return };
    fs::write(mount.path("early"), random_bytes(0, FILE_BYTES)).unwrap();
    mount.remount();
    fs::write(mount.path("late"), random_bytes(1, 8 * FILE_BYTES)).unwrap();
    mount.unmount();
    let image = File::options().write(true).open(&mount.image).unwrap();
    image.set_len(6 * FILE_BYTES as u64).unwrap();
    assert_mentions(&pandofs!("check", mount.image).fails(1), &["salvage"]);
    let new = mount.outside("new");
    assert_ne!(pandofs!("salvage", "--json", mount.image, new).json_with_status(1)["lost"], Value::Array(Vec::new()));
    fs::rename(new, &mount.image).unwrap();
    mount.mount();
    // A file whose attributes were in the part that is gone comes back under a name that says so.
    let early = fs::read(mount.path("early")).or_else(|_| fs::read(mount.path("early.damaged")));
    assert!(early.unwrap() == random_bytes(0, FILE_BYTES));
    assert!(!mount.path("late").exists());
    mount.check();
}

#[test]
fn what_lost_its_owner_belongs_to_the_user_who_salvages_it() {
    let script = format!(
        r#"fuse_device 666
        {AS_USER} bash -ec '
            pandofs mount --create image work; head -c 6M /dev/urandom > work/early
            head -c 48M /dev/urandom > work/late; pandofs unmount work
            truncate -s 36M image
            pandofs salvage image new >&2 || pandofs mount new work
            stat -c "%u %a" work/early.damaged; pandofs unmount work'"#
    );
    let Some(output) = isolated(&script) else { return };
    assert_eq!(output, "65534 600\n");
}

#[test]
fn after_a_failed_write_the_volume_is_read_only_and_says_why() {
    // The image lies in another mount, whose death makes every request to it fail.
    let Some(host) = Mounted::new() else { return };
    let Some(mount) = Mounted::prepared(&[], &[]) else { return };
    let log = format!("log={}", mount.outside("server.log").display());
    pandofs!("mount", "--create", "-o", log, host.path("image"), mount.directory).succeeds();
    shell(&mount.directory, "echo kept > kept; sync kept");
    host.end_server(Signal::KILL);

    let doomed = File::create(mount.path("doomed"));
    assert!(doomed.and_then(|file| file.write_all_at(b"text", 0).and_then(|()| file.sync_all())).is_err());
    assert_eq!(fs::create_dir(mount.path("later")).unwrap_err().kind(), ErrorKind::ReadOnlyFilesystem);
    assert_eq!(fs::read(mount.path("kept")).unwrap(), b"kept\n");
    let info = pandofs!("info", "--json", mount.directory).json();
    let failure = info["failure"].as_str().unwrap();
    assert_eq!(info["mount"]["read_only"], true);
    assert_mentions(&pandofs!("info", mount.directory).succeeds(), &["read-only after a failure", failure]);
    assert_mentions(&mount.log(), &["error: ", failure]);
    assert_mentions(&pandofs!("unmount", mount.directory).fails(1), &["may not be durable"]);
    assert!(!mount.is_mounted());

    host.remount();
    pandofs!("mount", host.path("image"), mount.directory).succeeds();
    assert_eq!(shell(&mount.directory, "cat kept; mkdir later"), "kept\n");
    mount.unmount();
}
