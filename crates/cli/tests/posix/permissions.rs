//! Modes, ACLs and privileges on a mount that several users share.

use super::support::shared_mount;
use crate::common::shell;

/// Runs a script in which `as UID COMMAND` acts as another user, and `refused COMMAND` asserts a failure.
#[track_caller]
fn expect(script: &str, output: &str) {
    let Some(volume) = shared_mount() else { return };
    let preamble = r#"
        as() { setpriv --reuid "$1" --regid "$1" --groups 500 sh -c "$2"; }
        refused() { if "$@" 2>/dev/null; then echo "not refused: $*"; fi; }
        umask 022
    "#;
    assert_eq!(shell(&volume.directory, &format!("{preamble}{script}")), output);
}

#[test]
fn modes_hold_for_every_user_and_change_at_once() {
    let script = r#"
        mkdir directory; echo secret > directory/file
        as 1001 'cat directory/file'
        refused as 1001 'echo >> directory/file'
        refused as 1001 'touch directory/other'
        chmod 700 directory
        refused as 1001 'cat directory/file'
        pandofs clone directory clone
        refused as 1001 'cat clone/file'
    "#;
    expect(script, "secret\n");
}

#[test]
fn sticky_and_setgid_directories_keep_their_rules() {
    let script = r#"
        mkdir -m 1777 sticky; mkdir -m 2775 team; chgrp 500 team
        as 1001 'touch sticky/mine; mkdir team/child; touch team/child/file'
        refused as 1002 'rm -f sticky/mine'
        refused as 1002 'mv sticky/mine sticky/theirs'
        stat -c '%u:%g %a' team/child team/child/file
    "#;
    expect(script, "1001:500 2755\n1001:500 644\n");
}

#[test]
fn acls_grant_are_inherited_and_follow_the_mode() {
    let script = r#"
        mkdir -m 700 directory; setfacl -m u:1001:rx -m d:u:1001:rw directory
        (umask 077; echo shared > directory/file)
        as 1001 'echo more >> directory/file'
        refused as 1002 'cat directory/file'
        stat -c %a directory directory/file
        pandofs clone directory clone
        chmod g-w directory/file
        refused as 1001 'echo again >> directory/file'
        as 1001 'echo again >> clone/file; wc -l < clone/file'
        setfacl -b clone/file
        refused as 1001 'cat clone/file'
    "#;
    expect(script, "750\n660\n3\n");
}

#[test]
fn a_program_changed_by_a_user_stops_running_as_root_at_once() {
    let script = r#"
        echo > source
        for change in 'echo >> id' 'echo | dd of=id bs=1M seek=1 conv=notrunc status=none' 'truncate -s +1 id' \
                'fallocate -l 1M id' 'cat /usr/bin/id 1<> id'; do
            install -m 4777 /usr/bin/id id
            as 1001 "./id -u; $change; ./id -u" | xargs
        done
        install -m 4777 /usr/bin/id id; echo >> id; stat -c %a id
    "#;
    expect(script, &format!("{}4777\n", "0 1001\n".repeat(5)));
}

#[test]
fn a_stranger_cannot_strip_a_setuid_bit() {
    expect("install -m 4755 /usr/bin/id id; as 1001 'chown : id 2>/dev/null || true'; stat -c %a id", "4755\n");
}

#[test]
fn trusted_xattrs_are_hidden_from_users() {
    let script = r#"
        touch file; setfattr -n trusted.key file; setfattr -n user.key file
        as 1001 'getfattr -m - file' | xargs
        refused as 1001 'setfattr -n user.other file'
    "#;
    expect(script, "# file: file user.key\n");
}

#[test]
fn device_files_keep_their_numbers_and_work() {
    let script = r#"
        mknod zero c 1 5; mknod -m 0 large b 4095 1048575
        head -c 3 zero | od -An -tx1; stat -c '%t %T' large; stat -c '%t %T %W' large | cut -d' ' -f1,2
    "#;
    expect(script, " 00 00 00\nfff fffff\nfff fffff\n");
}
