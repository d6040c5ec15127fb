//! Scripts that mount things of their own, kept apart from the machine in a mount namespace.

use std::os::unix::fs::PermissionsExt;

use super::{PROGRAM, Run, can_mount, is_root, shell_command, skip};

/// Put before a command, it runs it as a user who is not root.
pub(crate) const AS_USER: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

const PREAMBLE: &str = r#"
    # Copies of other tests' mounts would keep their servers alive.
    detach_all() {
        for directory in $(awk '$3 == "fuse.pandofs" { print $2 }' /proc/self/mounts | tac); do
            umount --internal-only --no-canonicalize --lazy "$(printf %b "$directory")" 2>/dev/null || true
        done
    }
    detach_all
    trap detach_all EXIT
    # Other users may be unable to reach the build directory.
    mkdir bin && cp "$PROGRAM" bin/ && PATH=$PWD/bin:$PATH
    # Gives this namespace a FUSE device with the given mode.
    fuse_device() {
        mkdir device && mount -t tmpfs -o dev none device
        mknod -m "$1" device/fuse c 10 229 && mount --bind device/fuse /dev/fuse
    }
"#;

/// Runs a strict bash script as root in an empty directory that all may write to, and returns its standard output.
/// It returns `None`, and says why, where that cannot be done.
#[track_caller]
pub(crate) fn isolated(script: &str) -> Option<String> {
    if !is_root() {
        skip("it needs root");
        return None;
    }
    let scratch = can_mount().then(|| tempfile::tempdir().unwrap())?;
    std::fs::set_permissions(&scratch, PermissionsExt::from_mode(0o777)).unwrap();
    let mut command = shell_command(&scratch, r#"unshare --mount bash -euxo pipefail -c "$SCRIPT""#);
    Some(command.env("PROGRAM", PROGRAM).env("SCRIPT", format!("{PREAMBLE}{script}")).succeeds())
}
