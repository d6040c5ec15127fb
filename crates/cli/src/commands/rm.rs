//! `pandofs rm`.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pandofs_volume::{Access, Error, Flags, Stale, View};
use serde::{Deserialize, Serialize};

use super::destination::{self, Doomed};
use crate::call::{Claim, Context, Operation, Site};
use crate::failure::{About, Failure, Result};
use crate::output::shown;
use crate::place::{Address, Place, outermost};

const EXAMPLES: &str = "\
Examples:
  pandofs rm work/experiment
  pandofs rm work/snapshots/2025-*
  pandofs rm work.img:/experiment";

/// Remove whole trees at once, snapshots too
///
/// Clones and their origins can go in any order. If one PATH cannot be removed, none is. The space comes back in the
/// background; `pandofs sync --reclaim` waits for it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Pass over paths that do not exist, and kill the jobs of `pandofs run` that use the others
    #[arg(short, long)]
    force: bool,
    /// Accepted for those used to rm(1); removal is always recursive
    #[arg(short, long, short_alias = 'R', hide = true)]
    recursive: bool,
    /// Files or directories, all in one volume; a symlink is removed, not followed
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let mut places = Vec::new();
    for path in &arguments.paths {
        refuse_dots(path)?;
        match Place::target(path) {
            Err(_) if arguments.force && is_missing(path) => {}
            place => places.push(place?),
        }
    }
    let Some(first) = places.first() else { return Ok(()) };
    let trees = first.addresses_of(&places)?;
    let connection = first.connect(Access::Write)?;
    connection.call(&Remove { trees, force: arguments.force })?;
    connection.close()
}

fn is_missing(path: &Path) -> bool {
    path.metadata().is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// As rm(1) does, because a pattern such as `.*` can match them.
fn refuse_dots(path: &Path) -> Result<()> {
    match path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()) {
        Some(b"." | b"..") => {
            Err(Failure::new("`.` and `..` are never removed").advice("give the directory's name").about(shown(path)))
        }
        _ => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Remove {
    trees: Vec<Address>,
    force: bool,
}

impl Remove {
    pub(super) fn of(tree: Address) -> Self {
        Self { trees: vec![tree], force: false }
    }

    /// The trees to remove, without those that lie in others. It fails if the volume would refuse any.
    fn find(&self, site: Site) -> Result<Vec<Doomed<'_>>> {
        let (view, paths) = site.observe(&Vec::from_iter(&self.trees))?;
        let mut existing = Vec::new();
        for (path, address) in paths.into_iter().zip(&self.trees) {
            match view.tree(&path) {
                Err(Error::NotFound | Error::NotDirectory) if self.force => {}
                found => existing.push((found.and(Ok(path)).about(address)?, address)),
            }
        }
        let mut trees = Vec::new();
        for (path, address) in outermost(existing) {
            require_removable(&view, &path).about(address)?;
            trees.push(Doomed { address, node: site.node(address).ok(), path });
        }
        Ok(trees)
    }
}

impl Operation for Remove {
    const NAME: &str = "rm";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(self.trees.iter().map(Claim::Change).collect())
    }

    fn run(self, context: &mut Context) -> Result<()> {
        let trees = self.find(context.site)?;
        if let Some(server) = context.server.filter(|_| self.force) {
            trees
                .iter()
                .filter_map(|tree| tree.node)
                .flat_map(|node| server.jobs_within(node))
                .for_each(|job| _ = job.end());
        }
        let _no_new_jobs = destination::require_unused(context.site, &trees)?;
        let mut stale = Stale::default();
        let removed = trees.iter().try_for_each(|Doomed { address, .. }| {
            stale.add(context.volume.remove_tree_at(&address.path()).about(address)?);
            Ok(())
        });
        removed.and(context.commit(stale))
    }
}

fn require_removable(view: &View, path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else {
        return Err(Failure::new("is the root of the volume").advice("name the trees in it"));
    };
    let (parent, tree) = (view.tree(parent)?.root().attributes, view.tree(path)?);
    if parent.read_only {
        return Err(Failure::new("is part of a snapshot, which cannot change").advice("remove the whole snapshot"));
    }
    if [parent.flags, tree.root().attributes.flags] != [Flags::default(); 2] && tree.clone_info()?.is_none() {
        return Err(Error::Immutable.into());
    }
    Ok(())
}
