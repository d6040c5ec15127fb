//! Deleting the bodies, back-references and parent pointers that lead to no tree.
//!
//! What is dead stays dead, so it is found with no lock held. A clone's scope starts with much that is dead, but as
//! long as that is the same as in its origin it costs nothing, and deleting it would. So a sweep looks only at where
//! the two differ, unless all of the scope is dead.

use std::ops::RangeInclusive;
use std::sync::Arc;

use pandofs_store::{Need, View};
use parking_lot::Mutex;

use super::change;
use crate::blocks::reserved_blocks;
use crate::change::{Chore, Plan, Writer};
use crate::error::unless_damaged;
use crate::links::{Graph, changed_bodies};
use crate::schema::{BackReference, Body, Family, Inode, Litter, Origin, Place, Scope, ScopeKey};
use crate::steps::orphans::orphan;
use crate::steps::payload::erase_data;
use crate::view::Cancel;
use crate::{Error, Result};

/// How many deletes go into one batch. A full volume has room for that, and other writers hardly notice it.
const BATCH_KEYS: usize = 256;
/// From this many dead bodies in a row, three range deletes cost less than their keys.
const RANGE_BODIES_MIN: u64 = 16;

pub(super) struct Sweeper {
    writer: Arc<Writer>,
    closing: Cancel,
    /// Held for a whole sweep, so that whoever needs its result waits for it.
    sweeping: Mutex<()>,
}

/// What one look at a scope has found.
#[derive(Default)]
struct Dead {
    /// Runs of bodies that have no other between them, each with how many it has.
    bodies: Vec<(RangeInclusive<u64>, u64)>,
    /// The keys of dead back-references of bodies that live.
    references: Vec<Vec<u8>>,
}

impl Sweeper {
    pub(super) fn new(writer: Arc<Writer>, closing: Cancel) -> Sweeper {
        Sweeper { writer, closing, sweeping: Mutex::new(()) }
    }

    fn view(&self) -> View {
        self.writer.files().view()
    }

    /// Sweeps for one of the two reasons, if it is due. Returns whether it deleted anything.
    pub(super) fn sweep(&self, reason: Chore) -> Result<bool> {
        let (_alone, chores) = (self.sweeping.lock(), &self.writer.chores);
        // Names that damage keeps a migration from seeing would look dead.
        if !chores.take(reason) || self.writer.migration_refusal().is_some_and(|refusal| refusal.is_damage()) {
            return Ok(false);
        }
        let mut pass = Pass { sweeper: self, has_deleted: false, is_finished: true };
        let swept = if reason == Chore::Litter { pass.sweep_litter() } else { pass.sweep_clones() };
        if swept.is_err() || !pass.is_finished {
            chores.raise(reason);
        }
        swept.map(|()| pass.has_deleted)
    }
}

struct Pass<'a> {
    sweeper: &'a Sweeper,
    has_deleted: bool,
    /// False once something has been left for want of room.
    is_finished: bool,
}

impl Pass<'_> {
    fn sweep_litter(&mut self) -> Result<()> {
        self.has_deleted |= super::branches::drop_dead(&self.sweeper.writer)?;
        let litter: Vec<_> = self.sweeper.view().prefix(Litter::KEYS).collect();
        for pair in litter {
            let Some((key, serial)) = unless_damaged(pair)? else { continue };
            let scopes = match Litter::decode(&key) {
                Ok(Litter::In(scope)) => vec![scope],
                _ => Scope::all(&self.sweeper.view())?,
            };
            let was_finished = std::mem::replace(&mut self.is_finished, true);
            scopes.into_iter().try_for_each(|scope| unless_damaged(self.sweep_scope(scope, true)).map(drop))?;
            if self.is_finished {
                self.delete(Need::CloneRemoval, &mut |plan| {
                    if plan.view().get(&key)?.is_some_and(|now| now == serial) {
                        plan.batch.delete(&key);
                    }
                    Ok(())
                })?;
            }
            self.is_finished &= was_finished;
        }
        Ok(())
    }

    /// What this deletes makes it due again, for the clones of these clones.
    fn sweep_clones(&mut self) -> Result<()> {
        let clones: Vec<_> = Origin::all(&self.sweeper.view()).collect();
        let sweep =
            |clone: Result<(Scope, Scope)>| unless_damaged(clone.and_then(|(scope, _)| self.sweep_scope(scope, false)));
        clones.into_iter().map(sweep).try_for_each(|swept| swept.map(drop))
    }

    fn sweep_scope(&mut self, scope: Scope, has_lost_names: bool) -> Result<()> {
        let (view, graph, closing) = (self.sweeper.view(), Graph::default(), &self.sweeper.closing);
        let origin = Origin::load(&view, scope)?;
        let shared_with = match origin {
            Some(origin) if origin.exists(&view)? && (!has_lost_names || has_names(&view, &graph, scope)?) => {
                Some(origin)
            }
            _ => None,
        };
        let dead = find_dead(&view, &graph, scope, shared_with, closing)?;
        drop(view);

        let (runs, singles): (Vec<_>, Vec<_>) =
            dead.bodies.into_iter().partition(|(_, count)| *count >= RANGE_BODIES_MIN);
        for (ids, _) in &runs {
            let need = if runs.len() == 1 { Need::CloneRemoval } else { Need::Removal };
            self.delete(need, &mut |plan| delete_run(plan, scope, ids))?;
        }
        for few in singles.chunks(BATCH_KEYS / RANGE_BODIES_MIN as usize) {
            self.delete(Need::Removal, &mut |plan| few.iter().try_for_each(|(ids, _)| delete_each(plan, scope, ids)))?;
        }
        for keys in dead.references.chunks(BATCH_KEYS) {
            self.delete_keys(Need::SharedRemoval, keys)?;
        }
        if shared_with.is_none() && self.is_finished {
            self.sweep_pointers(scope)?;
            if origin.is_some() {
                self.delete_keys(Need::CloneRemoval, &[Origin::key(scope)])?;
            }
        }
        Ok(())
    }

    /// A directory may get its pointer at any time, so the ranges are found with the writer's turn.
    fn sweep_pointers(&mut self, scope: Scope) -> Result<()> {
        let mut rest = Some(scope.pointers());
        while let Some(keys) = rest.take() {
            self.delete(Need::Removal, &mut |plan| {
                let (view, graph) = (plan.view(), plan.files().nodes.lock().graph());
                let mut pointers = Vec::new();
                for pair in view.range(keys.clone()).take(BATCH_KEYS) {
                    let (key, _) = pair?;
                    let ScopeKey::Pointer(directory) = ScopeKey::decode(&key)? else { continue };
                    pointers.push((graph.is_dead(&view, directory)?, key));
                }
                rest = pointers.get(BATCH_KEYS - 1).map(|(_, last)| [&last[..], &[0]].concat()..keys.end.clone());
                for run in pointers.chunk_by(|one, next| one.0 == next.0).filter(|run| run[0].0) {
                    plan.batch.delete_range(run[0].1.clone()..=run[run.len() - 1].1.clone());
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn delete_keys(&mut self, need: Need, keys: &[Vec<u8>]) -> Result<()> {
        self.delete(need, &mut |plan| {
            keys.iter().for_each(|key| _ = plan.batch.delete(key));
            Ok(())
        })
    }

    fn delete(&mut self, need: Need, steps: &mut dyn FnMut(&mut Plan) -> Result<()>) -> Result<()> {
        self.sweeper.closing.check()?;
        let mut is_empty = true;
        let deleted = change(&self.sweeper.writer, &mut |plan| {
            plan.batch.allow(need);
            steps(plan).map(|()| is_empty = plan.batch.is_empty())
        });
        self.has_deleted |= deleted.is_ok() && !is_empty;
        self.is_finished &= deleted.is_ok();
        deleted.or_else(|error| if error.is_full() { Ok(()) } else { Err(error) })
    }
}

/// Whether any body of a scope has a name.
fn has_names(view: &View, graph: &Graph, scope: Scope) -> Result<bool> {
    let mut references = view.range(scope.back_references(&(0..=u64::MAX)));
    while let Some((key, _)) = references.next_entry()? {
        if !graph.is_dead(view, BackReference::decode(key)?.directory)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn find_dead(view: &View, graph: &Graph, scope: Scope, shared_with: Option<Scope>, closing: &Cancel) -> Result<Dead> {
    let ids: Box<dyn Iterator<Item = Result<u64>>> = match shared_with {
        Some(origin) => Box::new(changed_bodies(view, origin, scope)?.into_iter().map(Ok)),
        None => Box::new(view.range(scope.records(&(0..=u64::MAX))).map(|pair| id_of(&pair?.0))),
    };
    let (mut dead, mut follows_dead) = (Dead::default(), false);
    for id in ids {
        closing.check()?;
        let (body, mut is_named, known) = (Body { scope, id: id? }, false, dead.references.len());
        for pair in view.prefix(body.back_references()) {
            let (key, _) = pair?;
            let reference = BackReference::decode(&key)?;
            if !graph.is_dead(view, reference.directory)? {
                is_named = true;
            } else if shared_with.map_or(Ok(None), |origin| view.get(reference.in_scope(origin).key()))?.is_none() {
                dead.references.push(key);
            }
        }
        if !is_named {
            dead.references.truncate(known);
            match dead.bodies.last_mut().filter(|_| follows_dead) {
                Some((ids, count)) => (*ids, *count) = (*ids.start()..=body.id, *count + 1),
                None => dead.bodies.push((body.id..=body.id, 1)),
            }
        }
        follows_dead = !is_named && shared_with.is_none();
    }
    Ok(dead)
}

fn id_of(record_key: &[u8]) -> Result<u64> {
    match ScopeKey::decode(record_key)? {
        ScopeKey::Record(body) => Ok(body.id),
        _ => Err(Error::Corrupt("a key lies among the records of a scope")),
    }
}

/// A body that is still in use, through a name that it has since lost, becomes a removed file like any other.
fn let_go(plan: &mut Plan, scope: Scope, ids: &RangeInclusive<u64>) -> Result<()> {
    let in_use = Vec::from_iter(plan.files().nodes.lock().linked_in(scope, ids));
    let reservations = scope.keys(Family::Reservations, ids);
    let mut blocks =
        if plan.has_reservations() { reserved_blocks(plan.view().range(reservations.clone()))? } else { 0 };
    if blocks > 0 {
        plan.batch.delete_range(reservations);
    }
    for id in in_use {
        // Its last use may have ended since.
        if plan.file(id).is_ok_and(|file| file.body().is_some()) {
            orphan(plan, id)?;
            blocks = blocks.saturating_sub(plan.locate(id)?.pin.map_or(0, |pin| pin.reserved_blocks));
        }
    }
    plan.effects.released_blocks += blocks;
    Ok(())
}

fn delete_run(plan: &mut Plan, scope: Scope, ids: &RangeInclusive<u64>) -> Result<()> {
    plan.batch.delete_range(scope.records(ids)).delete_range(scope.back_references(ids));
    plan.batch.delete_range(scope.keys(Family::Data, ids));
    plan.effects.chores.push(Chore::Drift);
    let_go(plan, scope, ids)
}

fn delete_each(plan: &mut Plan, scope: Scope, ids: &RangeInclusive<u64>) -> Result<()> {
    let view = plan.view();
    for pair in view.range(scope.records(ids)) {
        let (key, _) = pair?;
        let body = Body { scope, id: id_of(&key)? };
        erase_data(plan.batch.delete(key), &Place::body(body), &Inode::load_body(&view, body)?, false);
        plan.effects.chores.push(Chore::Drift);
    }
    view.range(scope.back_references(ids)).try_for_each(|pair| pair.map(|(key, _)| _ = plan.batch.delete(key)))?;
    let_go(plan, scope, ids)
}
