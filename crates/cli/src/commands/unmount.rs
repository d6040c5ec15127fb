//! `pandofs unmount`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pandofs_fuse::Error;

use crate::call::wire;
use crate::failure::{About, Failure, Result};
use crate::mount_table;
use crate::output::{note, shown};
use crate::place::image_path;
use crate::progress::Meter;
use crate::server::FAREWELL;

const EXAMPLES: &str = "\
Examples:
  pandofs unmount work";

/// The kernel ends a server's connection within the last unmount, so a server that has not noticed by now never will.
const NOTICE_PATIENCE: Duration = Duration::from_secs(5);

/// Unmount a volume
///
/// Returns when everything is durable and the image is released. It also clears a mount whose server has died.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The mount point, or the image that is mounted there
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn run(Arguments { directory }: Arguments) -> Result<()> {
    let Some(image) = image_path::whole(&directory) else { return unmount(&directory) };
    let not_mounted = || Failure::new("is not the image of any mount").advice(how_to_list_mounts());
    let mount = mount_table::of_image_name(image).ok_or_else(not_mounted);
    unmount(&mount.and_then(mount_table::way_into).about(shown(&directory))?)
}

pub(crate) fn unmount(directory: &Path) -> Result<()> {
    let meter = Meter::waiting("Unmounting");
    let control = match pandofs_fuse::connect(directory) {
        Ok(control) => control,
        Err(Error::ServerGone(_)) => return detach(directory),
        Err(_) => return unmount_unheard(directory),
    };
    let mount = mount_table::of_path(directory);
    wire::send_request(&control, UnixStream::pair()?.0, FAREWELL, &()).about(shown(directory))?;
    let mut replies = BufReader::new(&control);
    // A volume that cannot be synced must still be unmounted, for that is how it gets mended.
    let synced = wire::receive_outcome::<()>(&mut replies, &meter).map_err(not_durable);
    detach(directory)?;

    control.set_read_timeout(Some(NOTICE_PATIENCE))?;
    let other_place = match mount.and_then(|mount| mount_table::survivor(&mount)) {
        Some(mount) => Some(format!("at {}", shown(mount.directory))),
        None => replies.fill_buf().is_err().then(|| "in another mount namespace".to_owned()),
    };
    if let Some(place) = other_place {
        drop(meter);
        note(format!("{}: unmounted, but the image stays in use while it is mounted {place}", shown(directory)));
        return synced.about(shown(directory));
    }
    control.set_read_timeout(None)?;
    wire::receive_outcome::<()>(&mut replies, &meter)
        .and_then(|()| wire::receive_outcome::<()>(&mut replies, &meter))
        .map_err(not_durable)
        .and(synced)
        .about(shown(directory))
}

fn detach(directory: &Path) -> Result<()> {
    pandofs_fuse::unmount(directory).map_err(|error| match error {
        Error::NotMounted(_) => Failure::from(error).advice(match mount_table::of_path(directory) {
            Some(mount) => format!("name the mount point, {}", shown(mount.directory)),
            None => how_to_list_mounts(),
        }),
        Error::Refused { .. } if is_anothers(directory) => {
            Failure::from(error).advice("only root and the user who mounted it may unmount it")
        }
        error => error.into(),
    })
}

fn is_anothers(directory: &Path) -> bool {
    let user = rustix::process::geteuid();
    !user.is_root() && mount_table::of_path(directory).is_none_or(|mount| mount.owner != Some(user.as_raw()))
}

fn how_to_list_mounts() -> String {
    format!("`findmnt -t {}` lists the mounts", pandofs_fuse::FILE_SYSTEM_TYPE)
}

fn not_durable(failure: Failure) -> Failure {
    Failure::new(format!("unmounted, but the last changes may not be durable: {}", failure.cause()))
        .advice("mend the cause, then run `pandofs check` on the image")
}

/// Without a line to the server, an `fsync` is the only way to make everything durable.
fn unmount_unheard(directory: &Path) -> Result<()> {
    let is_ours = mount_table::of_path(directory).is_some();
    let synced = File::open(directory).ok().filter(|_| is_ours).map_or(Ok(()), |root| root.sync_all());
    detach(directory)?;
    synced.map_err(|error| not_durable(error.into())).about(shown(directory))
}
