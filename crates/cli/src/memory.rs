//! How much memory this process may use, and how that is shared out.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The cache, the writes in memory and the files that the kernel caches each take about one share. The rest is for
/// buffers, for commands, and for the kernel's own memory, which a control group counts too.
const SHARES: u64 = 8;
const CACHE_BYTES_MAX: u64 = 256 << 20;

pub(crate) fn default_cache_bytes() -> u64 {
    share_bytes().min(CACHE_BYTES_MAX)
}

/// The allocator keeps freed memory for a second, which after bursts of large buffers comes to a hundred megabytes. Where
/// there is no room for that, this makes it give memory back at once.
pub(crate) fn adapt_allocator() {
    /// `mi_option_purge_delay`, which the crate does not name.
    const PURGE_DELAY: libc::c_int = 15;
    unsafe extern "C" {
        safe fn mi_option_set(option: libc::c_int, value: libc::c_long);
    }
    if share_bytes() < CACHE_BYTES_MAX / 2 {
        mi_option_set(PURGE_DELAY, 0);
    }
}

pub(crate) fn share_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| usable_bytes() / SHARES);
    *BYTES
}

fn usable_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let machine_bytes = system.totalram as u64 * u64::from(system.mem_unit);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit_bytes(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(u64::MAX).min(machine_bytes)
}

/// The lowest limit of the process's control group and those above it, in either version of the interface.
fn group_limit_bytes(groups: &str, root: &Path) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let files: &[&str] = match controllers {
            "" => &["memory.max", "memory.high"],
            "memory" => &["memory.limit_in_bytes"],
            _ => return None,
        };
        let directories = Path::new(group).ancestors().map(|group| root.join(controllers).join(group));
        let files = directories.flat_map(|directory| files.iter().map(move |file| directory.join(file)));
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_further_up_counts() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("slice/service")).unwrap();
        fs::write(root.path().join("slice/service/memory.max"), "max\n").unwrap();
        assert_eq!(group_limit_bytes("0::/slice/service\n", root.path()), None);
        fs::write(root.path().join("slice/memory.max"), "4096\n").unwrap();
        assert_eq!(group_limit_bytes("1:cpu:/\n0::/slice/service\n", root.path()), Some(4096));
    }
}
