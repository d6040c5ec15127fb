//! Pruning the snapshots that are entries of one directory.

use std::path::Path;

use pandofs_volume::{Access, CloneInfo, Error, Kind, NodePath, Stale, View};
use serde::{Deserialize, Serialize};

use super::rules::Rules;
use super::verdict::{Candidate, Pruned, Reason, Verdict, judge};
use crate::call::{Claim, Context, Operation, Site};
use crate::failure::{About, Failure, Result};
use crate::output::shown;
use crate::place::{Address, Place};
use crate::progress::Meter;

pub(super) fn prune(directory: &Path, rules: Rules, dry_run: bool) -> Result<Pruned> {
    let place = Place::followed(directory)?;
    let (place, access) = if dry_run { (place, Access::Read) } else { (place.writable()?, Access::Write) };
    let (connection, prune) = (place.connect(access)?, Prune { directory: place.address(), rules, dry_run });
    let pruned = connection.watch(&prune, &Meter::count("Pruning", "snapshots"))?;
    if !dry_run {
        connection.close()?;
    }
    Ok(pruned)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Prune {
    directory: Address,
    rules: Rules,
    dry_run: bool,
}

impl Operation for Prune {
    const NAME: &str = "prune";
    type Report = Pruned;

    fn claims(&self) -> Option<Vec<Claim<'_>>> {
        Some(vec![Claim::ChangeEntries(&self.directory)])
    }

    fn run(self, context: &mut Context) -> Result<Pruned> {
        self.rules.require_any()?;
        if self.dry_run {
            context.volume.seal()?;
        }
        let (view, path) = context.observe_one(&self.directory)?;
        let mut verdicts = judge(candidates(&view, &path).about(&self.directory)?, &self.rules);
        spare_those_in_use(context.site, &path, &mut verdicts);
        let doomed = Vec::from_iter(verdicts.iter().filter(|verdict| !verdict.keeps()));
        let paths = || Vec::from_iter(doomed.iter().map(|verdict| path.join(&verdict.name)));
        let freed_bytes = self.dry_run.then(|| view.joint_bytes(&paths())).transpose()?;
        // It would keep the space that is about to be freed.
        drop(view);
        if !self.dry_run {
            self.remove(context, &doomed)?;
        }
        Ok(Pruned { verdicts, freed_bytes, failure: None })
    }
}

impl Prune {
    fn remove(&self, context: &Context, doomed: &[&Verdict]) -> Result<()> {
        let (NodePath { node, below }, mut stale) = (self.directory.path(), Stale::default());
        context.progress.set_total(doomed.len() as u64);
        let removed = doomed.iter().try_for_each(|Verdict { name, identity, .. }| {
            match context.volume.remove_snapshot(&NodePath::new(node, below.join(name)), *identity) {
                // Someone has removed, moved or replaced it since.
                Err(Error::NotFound) => {}
                outcome => stale.add(outcome.about(format!("{}/{}", self.directory, shown(name)))?),
            }
            context.progress.add(1);
            Ok(())
        });
        removed.and(context.commit(stale))
    }
}

/// Snapshots further down belong to whatever lies between, which may be a clone that must stay as it is.
fn candidates(view: &View, directory: &Path) -> Result<Vec<Candidate>> {
    let attributes = view.tree(directory)?.root().attributes;
    if attributes.read_only {
        return Err(
            Failure::new("is a snapshot, or a part of one").advice("name the directory that holds the snapshots")
        );
    } else if attributes.kind != Kind::Directory {
        return Err(Error::NotDirectory.into());
    } else if attributes.flags.immutable || attributes.flags.append_only {
        // The volume lets a clone go whatever protects it, but here nobody has asked for that by name.
        return Err(Error::Immutable.into());
    }
    let entries = view.clones(directory)?.into_iter().filter(|clone| clone.path.parent() == Some(directory));
    let candidates = entries.filter_map(|CloneInfo { path, identity, provenance, pushed_to, .. }| {
        Some(Candidate { name: path.file_name()?.into(), identity: identity?, provenance: provenance?, pushed_to })
    });
    Ok(candidates.collect())
}

/// Someone may be restoring files from an old snapshot when the timer comes round.
fn spare_those_in_use(site: Site, directory: &Path, verdicts: &mut [Verdict]) {
    let Some(server) = site.server else { return };
    let has_job = |path: &Path| site.volume.metadata(path).is_ok_and(|it| !server.jobs_within(it.node()).is_empty());
    let is_in_use = |path: &Path| has_job(path) || server.is_in_use(path);
    // Each answer takes a look at every process, so the directory as a whole comes first.
    if is_in_use(directory) {
        for verdict in verdicts.iter_mut().filter(|verdict| !verdict.keeps()) {
            verdict.reasons.extend(is_in_use(&directory.join(&verdict.name)).then_some(Reason::InUse));
        }
    }
}
