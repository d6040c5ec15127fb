//! The one writer: it takes turns, and carries plans out.

use std::sync::Arc;

use pandofs_store::Batch;
use parking_lot::{Mutex, MutexGuard};

use super::plan::{Effects, Turn};
use super::{Chores, Plan, Serials, Stamp};
use crate::files::Files;
use crate::migration::{self, Reached, Remainder};
use crate::nodes::NodeTable;
use crate::schema::{HEADER_KEY, Header, Inode};
use crate::{BLOCK_BYTES, Error, NodeId, Result, Stale};

/// The space that is set aside for a block: itself, its key, and its share of an index and of parity.
pub(crate) const RESERVED_BLOCK_BYTES: u64 = BLOCK_BYTES + BLOCK_BYTES / 16;

/// How a change is to be made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) stamp: Stamp,
    /// See [`Plan::is_tight`].
    pub(crate) is_tight: bool,
    /// Whether it only removes whole trees, which is all that a volume takes before it has been migrated.
    pub(crate) removes_trees: bool,
}

/// Makes a plan. It yields a value, and may name a node of which the caller is to get a use.
pub(crate) type Planner<'a, T> = &'a mut dyn FnMut(&mut Plan) -> Result<(T, Option<NodeId>)>;

/// What a change has yielded.
pub(crate) struct Outcome<T> {
    pub(crate) value: T,
    pub(crate) stale: Stale,
    /// Whether there is something to erase now.
    pub(crate) has_abandoned: bool,
}

pub(crate) struct Writer {
    files: Arc<Files>,
    pub(crate) chores: Chores,
    /// With what is left of a migration.
    turn: Mutex<(Turn, Option<Remainder>)>,
}

impl Writer {
    pub(crate) fn new(files: Arc<Files>, header: Header, reserved_blocks: u64, remainder: Option<Remainder>) -> Writer {
        let turn = Turn { serials: Serials::new(header), gaps: Default::default(), reserved_blocks };
        Writer { files, chores: Chores::default(), turn: Mutex::new((turn, remainder)) }
    }

    pub(crate) fn files(&self) -> &Files {
        &self.files
    }

    /// Makes a change, wholly or not at all. `steps` may run twice.
    pub(crate) fn change<T>(&self, terms: Terms, steps: Planner<T>) -> Result<Outcome<T>> {
        let (store, mut guard, mut has_sealed) = (&self.files.store, self.turn.lock(), false);
        loop {
            let (turn, remainder) = &mut *guard;
            if let Some(remainder) = remainder.as_ref().filter(|_| !terms.removes_trees && store.is_writable()) {
                return Err(remainder.refusal(store));
            }
            let mut plan = Plan::new(&self.files, turn, terms.stamp, terms.is_tight);
            let (value, handed_out) = steps(&mut plan)?;
            let batch = std::mem::take(&mut plan.batch);
            if has_sealed || !store.must_seal(&batch)? {
                let (stale, has_abandoned) = self.carry_out(plan, batch, handed_out, remainder)?;
                return Ok(Outcome { value, stale, has_abandoned });
            }
            // A clone's source may have much in memory. Other writers go on while most of that is sealed.
            drop(plan);
            MutexGuard::unlocked_fair(&mut guard, || store.seal_sources(&batch))?;
            has_sealed = true;
        }
    }

    fn carry_out(
        &self,
        mut plan: Plan,
        mut batch: Batch,
        handed_out: Option<NodeId>,
        remainder: &mut Option<Remainder>,
    ) -> Result<(Stale, bool)> {
        let (store, mut effects) = (&self.files.store, std::mem::take(&mut plan.effects));
        let header = plan.turn.serials.renewal().filter(|_| !batch.is_empty());
        header.inspect(|header| _ = batch.put(HEADER_KEY, header.encode()));
        batch.draw(effects.drawn_blocks * RESERVED_BLOCK_BYTES);
        let next = remainder.as_ref().filter(|_| !batch.is_empty()).map(|_| {
            migration::begin(store, plan.turn.serials.stored)?;
            migration::imagine(&store.view().with(batch.clone())?, plan.turn.serials.stored)
        });
        let next = next.transpose()?;

        let set_aside = SetAside::new(&self.files, effects.reserved_blocks)?;
        let mut prepared = (!batch.is_empty()).then(|| store.prepare(batch)).transpose()?;
        let mut apply = || Ok(prepared.as_mut().map_or(Ok(()), |prepared| prepared.apply())?);

        let mut nodes = self.files.nodes.lock();
        match next {
            Some((overlay, next)) => self.files.swap_overlay(Some(overlay), apply).map(|()| *remainder = Some(next))?,
            None => apply()?,
        }
        effects.stale.nodes.extend(nodes.apply(std::mem::take(&mut plan.edits)));
        handed_out.into_iter().chain(effects.handed_out.drain(..)).try_for_each(|id| nodes.acquire(id))?;
        nodes.is_closed |= effects.closes;
        plan.held.drain(..).for_each(|id| _ = nodes.release(id, 1));
        let has_abandoned = !nodes.abandoned.is_empty();
        drop(nodes);

        std::mem::forget(set_aside);
        plan.turn.serials.stored = header.unwrap_or(plan.turn.serials.stored);
        Ok((self.settle(plan.turn, effects), has_abandoned))
    }

    fn settle(&self, turn: &mut Turn, effects: Effects) -> Stale {
        let Effects { reserved_blocks, drawn_blocks, released_blocks, .. } = effects;
        turn.reserved_blocks = (turn.reserved_blocks + reserved_blocks).saturating_sub(drawn_blocks + released_blocks);
        if released_blocks > 0 {
            self.files.store.stop_setting_aside(released_blocks.saturating_mul(RESERVED_BLOCK_BYTES));
        }
        effects.crossings.iter().for_each(|(directory, name, entered)| turn.gaps.note(*directory, name, *entered));
        effects.chores.into_iter().for_each(|chore| self.chores.raise(chore));
        effects.stale
    }

    /// Why changes are refused, if the volume waits to be migrated.
    pub(crate) fn migration_refusal(&self) -> Option<Error> {
        self.turn.lock().1.as_ref().map(|remainder| remainder.refusal(&self.files.store))
    }

    /// Goes on with a migration, if there is one and it has room now.
    pub(crate) fn migrate(&self, progress: &dyn Fn(u64, u64)) -> Result<()> {
        let (turn, remainder) = &mut *self.turn.lock();
        let Some(due) = remainder.as_ref().filter(|_| self.files.store.is_writable()) else { return Ok(()) };
        let (store, header) = (&self.files.store, turn.serials.stored);
        let (overlay, left) = match migration::finish(store, due, header, progress)? {
            Reached::Nowhere => return Ok(()),
            Reached::Midway => Some(migration::imagine(&store.view(), header)?).unzip(),
            Reached::End(finished) => {
                turn.serials.stored = finished;
                self.chores.raise(super::Chore::Litter);
                (None, None)
            }
        };
        let _nodes = self.files.nodes.lock();
        self.files.swap_overlay(overlay, || Ok(())).map(|()| *remainder = left)
    }

    /// Lets `fill` write a whole volume into a store that is not in use, and takes up what it has left.
    pub(crate) fn replace_all<T>(&self, fill: impl FnOnce() -> Result<(T, Header, Inode)>) -> Result<T> {
        let (turn, _) = &mut *self.turn.lock();
        let (value, header, root) = fill()?;
        turn.serials = Serials::new(header);
        *self.files.nodes.lock() = NodeTable::new(root);
        Ok(value)
    }
}

/// Space for new reservations, which goes back unless their batch is written.
struct SetAside<'a>(&'a Files, u64);

impl SetAside<'_> {
    fn new(files: &Files, blocks: u64) -> Result<Option<SetAside<'_>>> {
        let bytes = blocks.saturating_mul(RESERVED_BLOCK_BYTES);
        Ok((blocks > 0).then(|| files.store.set_aside(bytes, false).map(|()| SetAside(files, bytes))).transpose()?)
    }
}

impl Drop for SetAside<'_> {
    fn drop(&mut self) {
        self.0.store.stop_setting_aside(self.1);
    }
}
