//! The mount's line in libmount's own table.
//!
//! Given an absolute path that has no line there, umount(8) takes the type from `statfs`. That says only `fuse`, so it
//! would not run the helper that waits for the server.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

const DIRECTORY: &str = "/run/mount";
/// Followed by the id of the server's process, it ends each of our lines.
const TAG: &str = "x-pandofs.server=";

/// Removes the line when it is dropped.
pub(super) struct Line(());

impl Line {
    /// Only root may. mount(8) adds no line beside this one, so it carries the `options` that mount would record.
    pub(super) fn add(image: &Path, directory: &Path, options: &[String]) -> io::Result<Line> {
        let [image, directory] = [image, directory].map(|path| escaped(path.as_os_str().as_bytes()));
        let options: String = options.iter().map(|option| escaped(option.as_bytes()) + ",").collect();
        rewrite(&format!("SRC={image} TARGET={directory} ROOT=/ OPTS={options}{TAG}{}\n", std::process::id()))?;
        Ok(Line(()))
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        // The next server removes a line that stays.
        let _ = rewrite("");
    }
}

/// Replaces the lines of this server, and of those that have died, with `line`.
fn rewrite(line: &str) -> io::Result<()> {
    fs::create_dir_all(DIRECTORY)?;
    let [table, lock, draft] = ["utab", "utab.lock", "utab.pandofs"].map(|name| Path::new(DIRECTORY).join(name));
    let lock = File::options().append(true).create(true).mode(0o600).open(lock)?;
    lock.lock()?;
    let old = match fs::read(&table) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        old => old?,
    };
    let is_outdated = |server: u32| server == std::process::id() || !Path::new(&format!("/proc/{server}")).exists();
    let kept = old.split_inclusive(|&byte| byte == b'\n').filter(|line| !server_of(line).is_some_and(is_outdated));
    fs::write(&draft, kept.chain([line.as_bytes()]).collect::<Vec<_>>().concat())?;
    fs::set_permissions(&draft, PermissionsExt::from_mode(0o644))?;
    fs::rename(draft, table)
}

fn server_of(line: &[u8]) -> Option<u32> {
    String::from_utf8_lossy(line).rsplit_once(TAG)?.1.split([',', ' ', '\n']).next()?.parse().ok()
}

fn escaped(text: &[u8]) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'\\';
    text.iter().map(|&byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") }).collect()
}
