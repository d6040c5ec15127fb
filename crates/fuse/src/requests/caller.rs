//! Who made a request, for the few rules that the kernel leaves to the server.

use pandofs_volume::Privileges;

use crate::protocol::Request;

/// Where mounts may be id-mapped, only requests that create name a user. The others carry this.
const NO_USER: u32 = u32::MAX;

/// The caller's file system user; `None` if it runs in a process namespace that the server cannot see.
pub(super) fn user(request: &Request) -> Option<u32> {
    if request.uid != NO_USER {
        return Some(request.uid);
    }
    status_field(request, "Uid:", 3)
}

/// The process of the calling thread, if the server can see it.
pub(super) fn process(request: &Request) -> Option<u32> {
    status_field(request, "Tgid:", 0)
}

/// Whether the caller is known to be in the server's mount namespace.
pub(super) fn shares_mounts(request: &Request) -> bool {
    let theirs = std::fs::read_link(format!("/proc/{}/ns/mnt", request.pid));
    theirs.is_ok_and(|theirs| std::fs::read_link("/proc/self/ns/mnt").is_ok_and(|ours| ours == theirs))
}

fn status_field(request: &Request, name: &str, column: usize) -> Option<u32> {
    // The thread waits for the answer, so its number is still its own. Its name, in the first line, may be any bytes.
    let status = std::fs::read(format!("/proc/{}/status", request.pid)).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix(name))?
        .split_whitespace()
        .nth(column)?
        .parse()
        .ok()
}

pub(super) fn is_root(request: &Request) -> bool {
    user(request) == Some(0)
}

pub(super) fn privileges(drop: bool) -> Privileges {
    if drop { Privileges::Drop } else { Privileges::Keep }
}
