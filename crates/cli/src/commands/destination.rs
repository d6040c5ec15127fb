//! What must hold of a tree that a command makes, replaces or removes.

use std::io::{self, Read};
use std::path::PathBuf;

use pandofs_fuse::{Covering, Job, NoNewJobs};
use pandofs_volume::{Attributes, Error, Kind, NodeId, NodePath, Stale};

use crate::call::Site;
use crate::failure::{Failure, Result};
use crate::output::shown;
use crate::place::Address;

/// Refuses a new tree whose directory is missing.
pub(super) fn require_directory(site: Site, address: &Address) -> Result<()> {
    // In a mount the command holds the directory open, so only `IMAGE:/path` can name one that is missing.
    let NodePath { node, below } = address.path();
    let parent = below.parent().map(|parent| site.volume.metadata_at(&NodePath::new(node, parent)));
    if matches!(parent, Some(Err(Error::NotFound))) {
        let advice = "check the path, or make that directory first";
        return Err(Failure::new("its directory does not exist").advice(advice).about(address));
    }
    Ok(())
}

/// The same, for a snapshot.
pub(super) fn require_place_for_snapshot(site: Site, address: &Address) -> Result<()> {
    if address.is_root() {
        return Err(root("cannot be a snapshot").about(address));
    }
    require_directory(site, address)
}

/// A tree that a command is about to take away.
pub(super) struct Doomed<'a> {
    pub(super) address: &'a Address,
    /// Absent if damage keeps it from being looked up. It can be removed all the same.
    pub(super) node: Option<NodeId>,
    /// From the volume's root.
    pub(super) path: PathBuf,
}

/// Refuses to take away trees that a job uses, or that have something mounted in them, which the kernel would detach.
/// Keep the result until the change has been invalidated.
pub(super) fn require_unused<'a>(site: Site<'a>, trees: &[Doomed]) -> Result<Option<NoNewJobs<'a>>> {
    let Some(server) = site.server.filter(|_| !trees.is_empty()) else { return Ok(None) };
    let no_new_jobs = server.hold_job_starts();
    let coverings = server.coverings(&Vec::from_iter(trees.iter().filter_map(|tree| tree.node)));
    for Doomed { address, node, path } in trees {
        let mount = || coverings.iter().find(|mount| mount.path.starts_with(path)).map(busy_with_mount);
        let job = node.and_then(|node| server.jobs_within(node).first().map(|job| busy_with_job(job)));
        if let Some(failure) = job.or_else(mount) {
            return Err(failure.about(address));
        }
    }
    Ok(Some(no_new_jobs))
}

/// The same for what lies at the places of new trees. Even without `replace`, one takes the place of an empty directory.
pub(super) fn require_replaceable<'a>(
    site: Site<'a>,
    places: &[&Address],
    replace: bool,
) -> Result<Option<NoNewJobs<'a>>> {
    let may_go = |found: &Attributes| replace || (found.kind == Kind::Directory && found.links == 2);
    let mut trees = Vec::new();
    for &address in places {
        if let Some(found) = site.volume.metadata_at(&address.path()).ok().filter(may_go) {
            trees.push(Doomed { address, node: Some(found.node()), path: site.observe_one(address)?.1 });
        }
    }
    require_unused(site, &trees)
}

pub(super) fn busy_with_job(job: &Job) -> Failure {
    Failure::new(format!("is busy: the job of `pandofs run` in process {} uses it", job.process))
        .advice("wait for the job, or end it")
}

pub(super) fn busy_with_mount(mount: &Covering) -> Failure {
    let namespace = mount.process.map(|process| format!(", as process {process} sees it")).unwrap_or_default();
    Failure::new(format!("is busy: something is mounted at {}{namespace}", shown(&mount.directory)))
        .advice("unmount that first")
}

/// Runs `consume`, which reads its input to the end and then makes `tree`, and commits that. Whatever the tree takes the
/// place of must be unused, both at the start and at the end of the input.
pub(super) fn fill<T>(
    site: Site,
    (tree, replace): (&Address, bool),
    input: &mut impl Read,
    consume: impl FnOnce(&mut dyn Read) -> Result<(T, Stale)>,
) -> Result<T> {
    site.require_in_sight(tree)?;
    let check = || require_replaceable(site, &[tree], replace);
    // Jobs may start while the input comes, which can take hours.
    drop(check()?);
    let mut end = CheckAtEnd { check, outcome: None };
    let consumed = consume(&mut input.chain(&mut end));
    let _no_new_jobs = end.outcome.transpose()?;
    let (value, stale) = consumed?;
    site.commit(stale).map(|()| value)
}

/// An empty input, which fails if the check does.
struct CheckAtEnd<F, T> {
    check: F,
    outcome: Option<Result<T>>,
}

impl<F: Fn() -> Result<T>, T> Read for CheckAtEnd<F, T> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match self.outcome.get_or_insert_with(&self.check) {
            Ok(_) => Ok(0),
            Err(refusal) => Err(io::Error::other(refusal.to_string())),
        }
    }
}

/// Refuses the root of the volume, for a `reason` that follows "which".
pub(super) fn root(reason: &str) -> Failure {
    Failure::new(format!("is the root of the volume, which {reason}")).advice("name a path in it")
}

pub(super) fn taken() -> Failure {
    Failure::from(Error::Exists).advice("choose another name, or pass --replace to discard what is there")
}
