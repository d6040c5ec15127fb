//! Telling a process in a container from the user whose id it has.

use std::fs;

const CAP_SYS_ADMIN: u32 = 21;

/// Whether a process has a process namespace below this one's, and not the privilege to leave its container.
///
/// One that has gone counts as contained, since it may have left its socket to another.
pub(super) fn is_contained(process: u32) -> bool {
    let read = |process: &str, file: &str| fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    // The name of a process may be any bytes.
    let [ours, theirs] =
        ["self", &process.to_string()].map(|it| String::from_utf8_lossy(&read(it, "status")).into_owned());
    let depth = |status| field(status, "NSpid:").split_whitespace().count();
    let is_privileged = || {
        u64::from_str_radix(field(&theirs, "CapEff:").trim(), 16).is_ok_and(|held| held & 1 << CAP_SYS_ADMIN != 0)
            && read(&process.to_string(), "uid_map") == read("self", "uid_map")
    };
    let has_gone = theirs.is_empty() && !ours.is_empty();
    has_gone || (depth(&theirs) > depth(&ours) && !is_privileged())
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default()
}
