//! One copy of a base, and the way in which the kernel sees it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pandofs_volume::{Held, NodeId, NodePath, Renewed, Stale};

use super::plain;
use crate::connection::Connection;
use crate::doors::Door;
use crate::{Options, usage};

/// Over many jobs a spare shares less and less with its base, and all that it does not share must be compared. Once that
/// takes this long, a new clone is the better buy.
const RENEWAL_MAX: Duration = Duration::from_secs(2);
/// Forgetting a million nodes takes less.
const FORGET_PATIENCE: Duration = Duration::from_secs(10);

/// Which jobs a copy can serve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Purpose {
    pub(super) base: NodeId,
    pub(super) user: u32,
    pub(super) limit_bytes: Option<u64>,
    pub(super) may_reuse: bool,
    pub(super) may_be_private: bool,
}

/// It keeps its root and its base in use until it is [discarded](Self::discard).
pub(super) struct Copy {
    pub(super) purpose: Purpose,
    pub(super) door: Door,
    connection: Arc<Connection>,
    is_worn: AtomicBool,
}

impl Copy {
    /// `connection` is the tree's own, or the one that shows the base.
    pub(super) fn new(purpose: Purpose, tree: NodeId, connection: Arc<Connection>) -> io::Result<Self> {
        let is_own = connection.private.as_ref().is_some_and(|private| private.tree == tree);
        let open = || {
            let hold = |node| {
                connection.volume.resolve_at(&NodePath::new(node, "")).map(|_| Held::adopt(&connection.volume, node))
            };
            let held = [hold(purpose.base).map_err(io::Error::other)?, hold(tree).map_err(io::Error::other)?];
            let door = connection.mount_point.doors.open(if is_own { NodeId::ROOT } else { purpose.base }, tree)?;
            std::mem::forget(held);
            Ok::<_, io::Error>(door)
        };
        let door = open().inspect_err(|_| _ = is_own.then(|| connection.close()))?;
        purpose.limit_bytes.inspect(|_| connection.limits.enable());
        Ok(Self { purpose, door, connection, is_worn: false.into() })
    }

    pub(super) fn private_connection(&self) -> Option<&Arc<Connection>> {
        Some(&self.connection)
            .filter(|connection| connection.private.as_ref().is_some_and(|it| it.tree == self.door.tree))
    }

    /// The base of a job within a job has no path either, and goes with the outer job.
    pub(super) fn has_base(&self) -> bool {
        self.connection.volume.path_of(self.purpose.base).is_ok()
    }

    pub(super) fn may_be_reused(&self) -> bool {
        self.purpose.may_reuse && !self.is_worn.load(Relaxed) && self.has_base()
    }

    /// Whether nothing of its job is left, and the kernel's pages are those of the volume.
    ///
    /// The job's own mount is known to be gone. This looks for what was reached through another, such as a bind mount.
    pub(super) fn is_left_alone(&self) -> bool {
        let (connection, tree) = (&self.connection, self.door.tree);
        connection.traffic.settle(&connection.channel);
        let Some(device) = connection.mount_point.device() else { return false };
        let is_inside = |node| connection.volume.path_from_top(node).0 == tree;
        let is_reached = if self.private_connection().is_some() {
            usage::held_nodes(device).next().is_some()
                || usage::is_mapped(device)
                || usage::is_mounted(device, |_| true)
        } else {
            connection.mappings.open_files.all().into_iter().chain(usage::held_nodes(device)).any(is_inside)
                || usage::is_mounted(device, |mount| mount.root.iter().any(|name| name == self.door.name.as_str()))
        };
        !is_reached && !connection.mappings.has_refused_any(tree)
    }

    /// Makes it the same as a new clone, in the volume and in the kernel. If it returns false, it must be discarded.
    pub(super) fn renew(&self, clone: NodeId, options: &Options) -> bool {
        let (start, volume) = (Instant::now(), &self.connection.volume);
        let renewed = volume.renew(self.door.tree, clone);
        let renewed = renewed.inspect_err(|error| tracing::debug!("cannot renew a spare tree: {error}"));
        let Ok(Some(Renewed { mut stale, rewritten, copied })) = renewed else { return false };
        self.is_worn.store(start.elapsed() > RENEWAL_MAX, Relaxed);
        let is_plain = || {
            let Ok([model]) = volume.trees_at([clone]) else { return false };
            rewritten.iter().all(|entry| plain::is_plain(entry, options))
                && copied.iter().all(|path| model.subtree(path).is_ok_and(|tree| plain::is_plain_tree(&tree, options)))
        };
        // A removed tree may be large, and is dropped before the next job starts all the same.
        stale.has_cached_tree = false;
        self.connection.limits.forget_totals_above(self.door.tree);
        (!self.connection.skips_open() || is_plain()) && self.connection.invalidate(&stale).is_ok()
    }

    pub(super) fn discard(&self) {
        let Self { connection, door, .. } = self;
        connection.mount_point.doors.close(door.tree);
        if self.private_connection().is_some() {
            connection.close();
        } else {
            let mut stale = Stale::default();
            stale.entries.push((door.directory, door.name.clone().into()));
            if let Err(error) = connection.invalidate(&stale) {
                tracing::warn!("a job's copy stays in the kernel's cache: {error}");
            }
            connection.settle_forgets(Instant::now() + FORGET_PATIENCE);
        }
        [door.tree, self.purpose.base].into_iter().for_each(|node| connection.volume.forget(node, 1));
    }
}
