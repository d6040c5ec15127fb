//! The running store: how batches become tables, tables runs, and runs a tidy tree that is durable.
//!
//! Each kind of background work is a method that does one step under a lock of its own. Threads call these, and so
//! does whoever needs the result now, so a store without threads runs the same code. Locks are taken in the order of
//! their fields in [`Engine`].
//!
//! | Path | Modules, in order |
//! |---|---|
//! | a write | [`mod@write`], [`clones`], [`room`], then [`pile`] or [`apply`] |
//! | into the tree | [`seal`] or [`load`], through [`emit`] |
//! | to durability | [`unlogged`], [`commit`] |
//! | upkeep | [`workers`] at a [`pace`]: [`maintain`] and [`tidy`], which [`merge`] and [`compact`] |

mod apply;
mod check;
mod clones;
mod commit;
mod compact;
mod create;
mod emit;
mod load;
mod maintain;
mod merge;
mod open;
mod pace;
mod pile;
mod room;
mod seal;
mod tidy;
mod unlogged;
mod workers;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, RwLock};

use crate::batch::Contents;
use crate::bell::Bell;
use crate::device::Disk;
use crate::durable::skeleton::Declared;
use crate::error::{Error, Result};
use crate::options::{Compression, Shape};
use crate::read::{Context, Version, View};
use crate::space::Allocator;
use crate::table::{Arena, Table};
use crate::tree::{Reshaper, Tree};
pub use check::Report;
pub(crate) use tidy::Effort;
pub(crate) use workers::Workers;

pub(crate) struct Engine {
    pub id: u128,
    pub shape: Shape,
    pub compression: Compression,
    table_bytes: u64,
    is_writable: bool,
    pub has_threads: bool,
    cores: usize,
    pub context: Arc<Context>,
    pub allocator: Arc<Allocator>,
    /// What a salvaging open had to pass over.
    passed_over: Option<Error>,

    /// Orders writers.
    gate: Mutex<()>,
    committer: Mutex<commit::Committer>,
    /// It holds the activity at the last seal.
    sealer: Mutex<pace::Activity>,
    maintainer: Mutex<maintain::Maintainer>,
    pub state: RwLock<State>,

    /// Why the store takes no more writes. The first reason sticks.
    pub failure: OnceLock<String>,
    is_closed: AtomicBool,
    /// See [`pace::Pace::Flood`].
    is_flooded: AtomicBool,
    durable_sequence: AtomicU64,
    next_origin: AtomicU64,
    /// What the tables hold that is not in runs yet. Writers wait on `sealed` while this is too much.
    pub unsealed_bytes: AtomicU64,
    sealed: (Mutex<()>, Condvar),
    pub accepted_bytes: AtomicU64,
    pub merges: AtomicU64,
    bells: Bells,
}

#[derive(Default)]
struct Bells {
    seal: Bell,
    maintain: Bell,
    commit: Arc<Bell>,
    /// Asks the maintainer to tidy when it has nothing else to do.
    tidy_wanted: AtomicBool,
}

/// What changes with every write. Its lock is never held while waiting for the device.
pub(crate) struct State {
    pub active: Table,
    pub version: Arc<Version>,
    /// The number of the last batch.
    sequence: u64,
    intake: Intake,
    arena: Arena,
    unlogged: unlogged::Unlogged,
    declared: Declared,
}

/// What the active table has taken.
#[derive(Default)]
struct Intake {
    charged_bytes: u64,
    promised_bytes: u64,
    /// Whether sealing it would let space be freed.
    has_removals: bool,
    /// The merge functions whose names its batches have logged.
    declared: std::collections::BTreeSet<u8>,
    /// Its batches. The table points into them anyway, and can be made again from them.
    batches: Vec<bytes::Bytes>,
    /// Until this is set, the table is empty and its batches are a [`pile`] with these contents.
    is_sorted: bool,
    piled: Contents,
    piled_operations: usize,
}

impl State {
    fn view(&self) -> View {
        View { active: self.active.clone(), version: self.version.clone() }
    }
}

impl Engine {
    pub(crate) fn disk(&self) -> &Disk {
        &self.context.reader.disk
    }

    pub(crate) fn tree(&self) -> Arc<Tree> {
        self.state.read().version.tree.clone()
    }

    fn reshaper(&self) -> Reshaper<'_> {
        Reshaper { shape: self.shape, reader: Some(&self.context.reader) }
    }

    /// Publishes a new version. What only the old one held is freed after the lock is released.
    fn publish(&self, change: impl FnOnce(&mut Version)) {
        let mut state = self.state.write();
        let old = state.version.clone();
        change(Arc::make_mut(&mut state.version));
        drop(state);
        drop(old);
        self.bells.commit.ring();
    }

    pub(crate) fn ensure_writable(&self) -> Result<()> {
        let reason = match self.failure.get() {
            Some(reason) => reason,
            None if !self.is_writable => "opened for reading only",
            None if self.is_closed.load(Relaxed) => "closed",
            None => return Ok(()),
        };
        Err(Error::ReadOnly(reason.into()))
    }

    /// Runs work that changes the store. If it fails or panics, what the device holds is no longer known, so nothing
    /// is written again.
    fn guarded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.ensure_writable()?;
        let reason = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(refusal @ Error::ReadOnly(_))) => return Err(refusal),
            Ok(Err(Error::Io(error))) => format!("a write or flush failed: {error}"),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                format!("an internal error: {}", text.unwrap_or("a panic"))
            }
        };
        let reason = self.failure.get_or_init(|| {
            tracing::error!("the store is now read-only: {reason}");
            reason
        });
        self.wake_writers();
        Err(Error::ReadOnly(reason.clone()))
    }

    fn wake_writers(&self) {
        let _ordered = self.sealed.0.lock();
        self.sealed.1.notify_all();
    }
}
