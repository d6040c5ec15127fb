//! The commands that move snapshots as streams, through a pipe or an S3 bucket.

pub(super) mod bucket;
pub(super) mod pull;
pub(super) mod push;
pub(super) mod receive;
pub(super) mod send;
pub(super) mod store;
mod verify;

use std::path::Path;

use pandofs_stream::{Error as StreamError, Snapshot};
use pandofs_volume::View;

use crate::failure::{Failure, Result};
use crate::output::shown;
use crate::place::{Address, Place};

/// A snapshot to send and its base, which must be in one volume.
fn snapshot_and_base(snapshot: &Path, base: Option<&Path>) -> Result<(Place, Option<Place>)> {
    let (snapshot, base) = (Place::followed(snapshot)?, base.map(Place::followed).transpose()?);
    base.iter().try_for_each(|base| snapshot.require_same_volume(base))?;
    Ok((snapshot, base))
}

/// Opens the snapshot at `path`, which the user knows as `address`.
fn open_snapshot(view: &View, path: &Path, address: &Address) -> Result<Snapshot> {
    Snapshot::open(view, path).map_err(|error| stream_failure(error, path, address))
}

/// Names paths as the user did, who knows the tree at `root` as `address`.
fn stream_failure(error: StreamError, root: &Path, address: &Address) -> Failure {
    match error {
        StreamError::Volume { path, cause } => match path.strip_prefix(root).map(shown) {
            Ok(below) if !below.is_empty() => Failure::from(cause).about(format!("{address}/{below}")),
            _ => Failure::from(cause).about(address),
        },
        StreamError::NotASnapshot(_) => {
            Failure::new("not a snapshot").advice("make one with `pandofs clone --read-only`").about(address)
        }
        other => Failure::from(other).about(address),
    }
}
