//! The commands for branches: clones that remember where they started.

pub(super) mod branch;
pub(super) mod merge;
pub(super) mod reset;

use std::cell::RefCell;
use std::path::Path;

use pandofs_volume::Error;

use super::destination::{busy_with_job, busy_with_mount};
use crate::call::Site;
use crate::failure::{Failure, Result};
use crate::place::Address;

/// Runs a change to `tree`, and gives it the check of whether a path there may be removed or replaced.
fn edit_in_place<T>(
    site: Site,
    (tree, subject): (&Path, &Address),
    edit: impl FnOnce(&dyn Fn(&Path) -> pandofs_volume::Result<()>) -> pandofs_volume::Result<T>,
) -> Result<T> {
    // The volume cannot be asked while it makes the change, so all that is in the way is listed first.
    let mut obstacles = Vec::new();
    if let Some(server) = site.server {
        for job in server.jobs_within(site.volume.metadata(tree)?.node()) {
            obstacles
                .extend(job.nodes().filter_map(|node| Some((site.volume.path_of(node).ok()?, busy_with_job(&job)))));
        }
        obstacles.extend(server.coverings().into_iter().map(|mount| (mount.path.clone(), busy_with_mount(&mount))));
    }
    let met = RefCell::new(None);
    let outcome = edit(&|path| match obstacles.iter().find(|(obstacle, _)| obstacle.starts_with(tree.join(path))) {
        Some((_, failure)) => {
            met.replace(Some(failure.clone()));
            Err(Error::Cancelled)
        }
        None => Ok(()),
    });
    outcome.map_err(|error| met.take().unwrap_or_else(|| Failure::from(error)).about(subject))
}
