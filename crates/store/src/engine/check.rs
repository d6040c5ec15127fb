//! Checking all that a store holds on its device, and mending what can be.

use std::collections::{BTreeMap, HashSet};

use super::Engine;
use crate::error::{Damage, Error, Result};
use crate::range::{Range, union};
use crate::read::{Scan, View};
use crate::run::audit;
use crate::tree::{Edge, Layer, unique_nodes, verify};

/// Clones can give one damaged block more names than could ever be listed.
const MAX_PLACES: usize = 100_000;

/// What [`Store::check`](crate::Store::check) or [`Store::scrub`](crate::Store::scrub) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How much was read.
    pub checked_bytes: u64,
    /// How many structures had faults that lose nothing. A scrub has mended those that parity or a second copy covers.
    pub mendable: u64,
    /// What cannot be read, under every name that it has.
    pub lost: Vec<Damage>,
}

impl Report {
    fn note(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(Error::Damaged(damage)) => self.lost.push(damage),
            other => other?,
        }
        Ok(())
    }
}

/// `go_on` is asked before each run.
pub(crate) fn check(engine: &Engine, mend: bool, go_on: &dyn Fn() -> bool) -> Result<Report> {
    let (health, reader) = (&engine.health, &engine.context.reader);
    if mend {
        health.ensure_writable()?;
    }
    let view = engine.versions.view();
    let tree = &view.version.tree;
    let mut report = Report::default();
    report.note(engine.passed_over.clone().map_or(Ok(()), Err))?;
    report.note(verify(tree, engine.settings.shape))?;

    let targets: Vec<&Edge> = view.memtables().flat_map(|memtable| memtable.targets()).collect();
    let nodes = unique_nodes(tree.tops().chain(targets.iter().copied()), |_| true);
    let slices = nodes.iter().flat_map(|node| &node.layers).chain(&tree.inbox).filter_map(Layer::slice);
    // In the order of the device.
    let runs: BTreeMap<_, _> = slices.map(|slice| (slice.run.extents[0].offset, &slice.run)).collect();
    let mut search = Search::default();
    for run in runs.into_values() {
        if !go_on() {
            return Err(Error::Cancelled);
        }
        let look = || audit(reader, run, mend);
        let found = if mend { health.guard(look) } else { look() }?;
        report.checked_bytes += run.device_bytes();
        report.mendable += u64::from(found.mendable);
        if !found.lost.is_empty() {
            search.lost.insert(run.id, found.lost);
        }
    }
    if health.failure().is_none() {
        report.mendable += engine.committer.bad_copies();
        if mend && report.mendable > 0 {
            engine.committer.rewrite_copies()?;
        }
    }

    if !search.lost.is_empty() {
        reader.forget(|id| search.lost.contains_key(&id));
        for node in nodes {
            let leads_there = |edge: &Edge| search.affected.contains(&edge.node.id);
            if node.slices().any(|slice| search.lost.contains_key(&slice.run.id)) || node.targets().any(leads_there) {
                search.affected.insert(node.id);
            }
        }
        search.visit(&[], &tree.inbox, tree.tops().chain(targets));
        search.report(&view, &mut report)?;
    }
    Ok(report)
}

/// Finds the full keys of what is lost.
#[derive(Default)]
struct Search {
    /// By run id, in the run's own keys.
    lost: BTreeMap<u64, Vec<Range>>,
    /// The nodes that lead to those runs.
    affected: HashSet<u64>,
    places: Vec<Range>,
    visits: usize,
}

impl Search {
    fn visit<'a>(&mut self, prefix: &[u8], layers: &[Layer], edges: impl Iterator<Item = &'a Edge>) {
        for slice in layers.iter().filter_map(Layer::slice) {
            let visible = slice.range_in_run();
            let lost = self.lost.get(&slice.run.id).into_iter().flatten();
            let lost = lost.filter_map(|range| range.as_ref().intersect(visible.as_ref()));
            self.places.extend(lost.map(|range| slice.range_here(range).as_ref().rebased(0, prefix)));
        }
        for edge in edges {
            if self.affected.contains(&edge.node.id) && self.visits < MAX_PLACES {
                self.visits += 1;
                self.visit(&[prefix, edge.prefix()].concat(), &edge.node.layers, edge.node.targets());
            }
        }
    }

    /// Reports what a read of those places reports, so nothing that has been deleted since.
    fn report(self, view: &View, report: &mut Report) -> Result<()> {
        let lost_before = report.lost.len();
        for place in union(self.places) {
            let mut scan = Scan::new(view.clone(), place);
            while let Some(outcome) = scan.next_entry().transpose() {
                report.note(outcome.map(drop))?;
            }
        }
        if report.lost.len() == lost_before {
            report.mendable += self.lost.len() as u64;
        }
        Ok(())
    }
}
