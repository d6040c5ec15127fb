//! The commands for branches: clones that remember where they started.

pub(super) mod branch;
pub(super) mod merge;
pub(super) mod reset;

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;

use pandofs_fuse::Server;
use pandofs_volume::{Error, NodeId, Occupants, Stale};

use super::destination::{busy_with_job, busy_with_mount};
use crate::call::Site;
use crate::failure::{Failure, Result};

/// Makes a change to `tree`, with the `involved` trees frozen, and commits it.
fn edit_in_place(
    site: Site,
    (tree, subject): (&Path, impl Display),
    involved: &[NodeId],
    edit: impl FnOnce(Occupants) -> pandofs_volume::Result<Stale>,
) -> Result<()> {
    let _no_new_jobs = site.server.map(Server::hold_job_starts);
    // The volume cannot be asked while it makes the change, so all that is in the way is listed first.
    let mut obstacles = Vec::new();
    if let Some(server) = site.server {
        for job in server.jobs_within(site.volume.metadata(tree)?.node()) {
            obstacles
                .extend(job.nodes().filter_map(|node| Some((site.volume.path_of(node).ok()?, busy_with_job(&job)))));
        }
        obstacles
            .extend(server.coverings(involved).into_iter().map(|mount| (mount.path.clone(), busy_with_mount(&mount))));
    }
    let met = RefCell::new(None);
    let may_displace = |path: &Path| {
        let obstacle = obstacles.iter().find(|(obstacle, _)| obstacle.starts_with(tree.join(path)));
        met.replace(obstacle.map(|(_, failure)| failure.clone()));
        obstacle.map_or(Ok(()), |_| Err(Error::Cancelled))
    };
    let is_only_read = |file| site.server.is_some_and(|server| server.is_only_read(file));
    let change = || {
        // Dirty pages would else be written over the result.
        let _frozen = site.freeze(involved)?;
        edit(Occupants { may_displace: &may_displace, is_only_read: &is_only_read })
            .map_err(|error| met.take().unwrap_or_else(|| Failure::from(error)).about(subject))
    };
    match site.server {
        Some(server) => server.rewrite(change)?,
        None => _ = change()?,
    }
    Ok(site.volume.sync()?)
}
