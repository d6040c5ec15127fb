//! `lxc-pandofs`, the template that `lxc-create` runs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Parser;

use crate::commands::clone;
use crate::failure::{About, Failure, Result};
use crate::output::shown;

const COMMON_CONFIGURATION: &str = "/usr/share/lxc/config/common.conf";

/// Make an LXC container whose root is a clone
///
/// The container and TREE must be in one pandofs mount, mounted with -o allow_other,suid,dev.
#[derive(Parser)]
#[command(name = "lxc-pandofs", version, args_override_self = true)]
#[command(override_usage = "lxc-create -P DIRECTORY -n NAME -t pandofs -- --from TREE")]
pub(super) struct LxcTemplate {
    /// The root to clone
    #[arg(long, value_name = "TREE")]
    from: PathBuf,
    /// The container's name, which lxc-create gives
    #[arg(long)]
    name: OsString,
    /// The container's directory, which lxc-create gives
    #[arg(long, value_name = "DIR")]
    path: PathBuf,
    /// The empty directory that is to be its root, which lxc-create gives
    #[arg(long, value_name = "DIR")]
    rootfs: Option<PathBuf>,
    #[arg(long, hide = true)]
    mapped_uid: Option<String>,
    #[arg(long, hide = true)]
    mapped_gid: Option<String>,
}

impl LxcTemplate {
    pub(super) fn run(self) -> Result<()> {
        if self.mapped_uid.or(self.mapped_gid).is_some() {
            return Err(Failure::new("a clone keeps its owners, so it cannot serve a container with an id map"));
        }
        let root = self.rootfs.unwrap_or_else(|| self.path.join("rootfs"));
        // The closing slash follows a symlink, and refuses a file. A sync would promise nothing, since LXC marks the
        // container as whole only afterwards, with no sync of its own.
        clone::without_sync(self.from.join(""), root.clone())?;
        let (name_line, configuration) = ([self.name.as_bytes(), b"\n"].concat(), self.path.join("config"));
        write_host_name(&root.join("etc"), &name_line).about(shown(root.join("etc/hostname")))?;
        configure(&configuration, &name_line).about(shown(&configuration))
    }
}

/// It writes through no symlink or device of the image, since those would lead to the host.
fn write_host_name(etc: &Path, name_line: &[u8]) -> io::Result<()> {
    let (path, kind) = (etc.join("hostname"), |path: &Path| match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(|found| Some(found.file_type())),
    });
    if !kind(etc)?.is_some_and(|kind| kind.is_dir()) {
        return Ok(());
    }
    match kind(&path)? {
        Some(kind) if kind.is_symlink() => fs::remove_file(&path)?,
        Some(kind) if !kind.is_file() => return Ok(()),
        _ => {}
    }
    fs::write(path, name_line)
}

fn configure(configuration: &Path, name_line: &[u8]) -> io::Result<()> {
    let common = Path::new(COMMON_CONFIGURATION).exists().then(|| format!("lxc.include = {COMMON_CONFIGURATION}\n"));
    let lines = [common.unwrap_or_default().as_bytes(), b"lxc.uts.name = ", name_line].concat();
    File::options().append(true).create(true).open(configuration)?.write_all(&lines)
}
