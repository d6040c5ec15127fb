//! The socket that containerd connects to.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::fs::Mode;

use crate::failure::{Failure, Result};

/// Removes the socket's name when it is dropped.
pub(super) struct Name<'a>(&'a Path);

impl Drop for Name<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0);
    }
}

/// Makes a socket for this user alone, in place of one that a killed process left. No other thread may be making files.
pub(super) fn listen(path: &Path) -> Result<(UnixListener, Name<'_>)> {
    if let Ok(found) = path.symlink_metadata() {
        if !found.file_type().is_socket() {
            return Err(Failure::new("exists, and is not a socket").advice("choose another path"));
        }
        match UnixStream::connect(path) {
            Ok(_) => {
                return Err(Failure::new("another process listens there").advice("stop it, or choose another path"));
            }
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error.into()),
        }
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Changing the mode afterwards would leave a moment in which others could connect.
    let usual = rustix::process::umask(Mode::from_raw_mode(0o177));
    let listener = UnixListener::bind(path);
    rustix::process::umask(usual);
    Ok((listener?, Name(path)))
}
