//! One copy of a base, and the way in which the kernel sees it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use pandofs_volume::{Held, NodeId, Renewed, Stale};

use super::plain;
use crate::connection::{Common, Connection};
use crate::doors::Door;
use crate::handover::{Descriptors, SavedCopy, ShownBy};
use crate::mount_point::MountPoint;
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
pub(crate) struct Copy {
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
            let hold = |node| Held::again(&connection.volume, node).map_err(io::Error::other);
            let held = [hold(purpose.base)?, hold(tree)?];
            let door = connection.mount_point.doors.open(if is_own { NodeId::ROOT } else { purpose.base }, tree)?;
            std::mem::forget(held);
            Ok::<_, io::Error>(door)
        };
        let door = open().inspect_err(|_| _ = is_own.then(|| connection.close()))?;
        purpose.limit_bytes.inspect(|_| connection.limits.enable());
        Ok(Self { purpose, door, connection, is_worn: false.into() })
    }

    /// Call it when no request is being served. The copy is of no use afterwards.
    pub(super) fn save(&self, descriptors: &mut Descriptors) -> SavedCopy {
        let Purpose { base, user, limit_bytes, may_be_private, .. } = self.purpose;
        let may_reuse = self.purpose.may_reuse && !self.door.is_spoilt.load(SeqCst);
        let shown_by = match self.private_connection().and_then(|own| own.mount_point.let_go()) {
            Some(mount) => {
                ShownBy::Own { connection: Box::new(self.connection.save(descriptors)), mount: descriptors.add(mount) }
            }
            None => ShownBy::Device(self.connection.mount_point.device().unwrap_or_default()),
        };
        let (tree, door) = (self.door.tree.0, self.door.name.clone());
        SavedCopy { base: base.0, tree, door, user, limit_bytes, may_reuse, may_be_private, shown_by }
    }

    /// `find` gives the connection that has a device number.
    pub(super) fn restore(
        common: &Common,
        saved: &SavedCopy,
        descriptors: &Descriptors,
        find: impl FnOnce(u64) -> Arc<Connection>,
    ) -> io::Result<Self> {
        let SavedCopy { user, limit_bytes, may_reuse, may_be_private, .. } = *saved;
        let (base, tree) = (NodeId(saved.base), NodeId(saved.tree));
        let (connection, directory) = match &saved.shown_by {
            ShownBy::Own { connection, mount } => {
                let mount_point = MountPoint::holding(descriptors.get(*mount)?);
                (Arc::new(Connection::restore(common, connection, mount_point, Some(tree), descriptors)?), NodeId::ROOT)
            }
            ShownBy::Device(device) => (find(*device), base),
        };
        let door = connection.mount_point.doors.reopen(directory, saved.door.clone(), tree);
        let purpose = Purpose { base, user, limit_bytes, may_reuse, may_be_private };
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
                || connection.mount_point.has_been_remounted()
        } else {
            connection.mappings.open_files.all().into_iter().chain(usage::held_nodes(device)).any(is_inside)
                || usage::is_mounted(device, |mount| mount.root.iter().any(|name| name == self.door.name.as_str()))
        };
        !is_reached && !self.door.is_spoilt.load(SeqCst)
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
        let is_fit = (!self.connection.skips_open() || is_plain()) && self.connection.invalidate(&stale).is_ok();
        // Where `opendir` is skipped, nothing else tells that no listing is under way. Most of these are files.
        stale.nodes.iter().for_each(|node| _ = volume.end_listings(*node));
        is_fit
    }

    pub(super) fn discard(&self) {
        let Self { connection, door, .. } = self;
        connection.mount_point.doors.close(door.tree);
        connection.mappings.refusals.forget_those_in(door.tree);
        if self.private_connection().is_some() {
            connection.close();
        } else {
            let mut stale = Stale::default();
            stale.entries.push((door.directory, door.name.clone().into()));
            if let Err(error) = connection.invalidate(&stale)
                && !connection.pool.ending.has_come()
            {
                tracing::warn!("a job's copy stays in the kernel's cache: {error}");
            }
            connection.settle_forgets(Instant::now() + FORGET_PATIENCE);
        }
        connection.volume.throw_away(door.tree);
        connection.volume.forget(self.purpose.base, 1);
    }
}
