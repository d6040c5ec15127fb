//! The copies of jobs that throw their work away.
//!
//! A new clone costs the volume nothing, but the kernel has to learn each of its names and pages. So a copy that a job
//! has left is kept as a *spare*, and the next job on that base gets it, made the same as a new clone in place.

mod copy;
mod plain;
mod shelf;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pandofs_volume::{BranchTerms, Held, NodeId};
use parking_lot::Mutex;

pub(crate) use self::copy::Copy;
use self::copy::Purpose;
use self::shelf::{Place, Rested, Shelf};
use crate::attach;
use crate::connection::{Common, Connection};
use crate::handover::{Descriptors, SavedCopy};

/// A spare keeps what its last job wrote for this long, since a job that follows at once renews it anyway.
const FIRST_REST: Duration = Duration::from_millis(500);
/// After this long without a job it goes, and with it the old data of its base that it holds.
const LAST_REST: Duration = Duration::from_secs(60 * 60);

/// What a job asks of the copy of one base.
#[derive(Clone, Debug)]
pub struct Wishes {
    /// Whose job it is. No user gets the spare of another.
    pub user: u32,
    /// The most that the job may add. It is the same for all its bases.
    pub limit_bytes: Option<u64>,
    /// Whether it may be a spare, become one, and have a private connection.
    pub may_reuse: bool,
    /// The [options](crate::MountEntry::options) of the mount in which the job sees the base. Its copy gets the same.
    pub mount_options: String,
}

/// A copy that a job has. Dropping it throws it away.
pub struct JobCopy {
    copies: Arc<Copies>,
    copy: Arc<Copy>,
    fate: Fate,
}

#[derive(PartialEq, Eq)]
enum Fate {
    ThrownAway,
    Spare,
    /// The next server of the mount has it.
    Saved,
}

impl JobCopy {
    /// Its root.
    pub fn node(&self) -> NodeId {
        self.copy.door.tree
    }

    /// The name under which it can be opened: in the root of [its own mount](Self::own_mount), or else in its base.
    pub fn door(&self) -> &str {
        &self.copy.door.name
    }

    /// A new mount that is attached nowhere, if the copy has a private connection.
    pub fn own_mount(&self) -> io::Result<Option<OwnedFd>> {
        self.copy.private_connection().map(|connection| connection.new_mount(&self.copies.common.options)).transpose()
    }

    /// Lets it become a spare. Call it if all the job's processes have gone, and its mount could be unmounted.
    pub(crate) fn leave_as_spare(mut self) {
        self.fate = Fate::Spare;
    }

    pub(crate) fn save(mut self, descriptors: &mut Descriptors) -> SavedCopy {
        self.fate = Fate::Saved;
        self.copy.save(descriptors)
    }
}

impl Drop for JobCopy {
    fn drop(&mut self) {
        let (copies, copy) = (self.copies.clone(), self.copy.clone());
        copies.in_use.lock().retain(|other| !Arc::ptr_eq(other, &copy));
        if self.fate != Fate::Saved {
            let is_wanted = self.fate == Fate::Spare && copy.may_be_reused();
            if self.copies.shelf.put(self.copy.clone(), is_wanted, move |place| copies.tend(&copy, place)).is_err() {
                self.copies.discard(&self.copy);
            }
        }
    }
}

pub(crate) struct Copies {
    common: Common,
    main: Arc<Connection>,
    /// Those that jobs have, oldest first.
    in_use: Mutex<Vec<Arc<Copy>>>,
    shelf: Arc<Shelf>,
}

impl Copies {
    pub(crate) fn new(common: Common, main: Arc<Connection>) -> Self {
        Self { common, main, in_use: Mutex::default(), shelf: Arc::default() }
    }

    pub(crate) fn private_connections(&self) -> Vec<Arc<Connection>> {
        self.in_use.lock().iter().filter_map(|copy| copy.private_connection().cloned()).collect()
    }

    pub(crate) fn clone_bases(
        &self,
        bases: &[NodeId],
        limit_bytes: Option<u64>,
    ) -> pandofs_volume::Result<Vec<Held<'_>>> {
        let terms = limit_bytes.map(|_| BranchTerms { limit_bytes, ..BranchTerms::default() });
        let clones = self.common.volume.clone_out_of_sight(bases, terms.as_ref())?;
        Ok(clones.into_iter().map(|clone| Held::adopt(&self.common.volume, clone)).collect())
    }

    /// Gives a job a spare that is made the same as `clone`, or else that clone itself.
    pub(crate) fn provide(self: &Arc<Self>, base: NodeId, clone: Held, wishes: &Wishes) -> io::Result<JobCopy> {
        let Wishes { user, limit_bytes, may_reuse, .. } = *wishes;
        let options = &self.common.options;
        // A job can lift the restrictions of a mount that it is handed. Those that would matter then rule that out.
        let may_be_private = may_reuse
            && options.exec
            && options.follow_symlinks
            && wishes.mount_options == attach::options_of_mount_nowhere(options);
        let purpose = Purpose { base, user, limit_bytes, may_reuse, may_be_private };
        let hand_out = |copy: Arc<Copy>| {
            self.in_use.lock().push(copy.clone());
            self.hand_out(copy)
        };
        let spare = self.shelf.take(&purpose).map(hand_out);
        if let Some(spare) = spare.filter(|spare| spare.copy.renew(clone.id, options)) {
            return Ok(spare);
        }
        let own = may_be_private.then(|| self.connect(clone.id)).flatten();
        let connection = own.unwrap_or_else(|| self.connection_where(|connection| connection.may_show(base)));
        Copy::new(purpose, clone.id, connection).map(Arc::new).map(hand_out)
    }

    pub(crate) fn hand_out(self: &Arc<Self>, copy: Arc<Copy>) -> JobCopy {
        JobCopy { copies: self.clone(), copy, fate: Fate::ThrownAway }
    }

    /// Takes up the copy of a job that an earlier server kept.
    pub(crate) fn restore(&self, saved: &SavedCopy, descriptors: &Descriptors) -> io::Result<Arc<Copy>> {
        // A job within a job may have outlived the connection that showed it, and then only waits to be discarded.
        let find = |device| self.connection_where(|connection| connection.mount_point.device() == Some(device));
        let copy = Arc::new(Copy::restore(&self.common, saved, descriptors, find)?);
        self.in_use.lock().push(copy.clone());
        Ok(copy)
    }

    /// Such a private connection, or else the mount's.
    fn connection_where(&self, is_it: impl Fn(&Arc<Connection>) -> bool) -> Arc<Connection> {
        self.private_connections().into_iter().find(is_it).unwrap_or_else(|| self.main.clone())
    }

    /// A private connection for a tree, if the server may make one and the tree needs no `open`.
    fn connect(&self, tree: NodeId) -> Option<Arc<Connection>> {
        let connection = Connection::private(&self.common, tree);
        let connection =
            connection.inspect_err(|error| tracing::debug!("a job gets no connection of its own: {error}")).ok()?;
        if self.is_plain(tree) && connection.new_mount(&self.common.options).is_ok() {
            return Some(Arc::new(connection));
        }
        connection.close();
        None
    }

    pub(crate) fn is_plain(&self, tree: NodeId) -> bool {
        self.common.volume.trees_at([tree]).is_ok_and(|[tree]| plain::is_plain_tree(&tree, &self.common.options))
    }

    /// Looks after a copy from the end of its job until the next one takes it, or it goes.
    fn tend(&self, copy: &Copy, place: &Place) {
        let renew = || {
            let clones = self.clone_bases(&[copy.purpose.base], copy.purpose.limit_bytes);
            clones.is_ok_and(|clones| copy.renew(clones[0].id, &self.common.options))
        };
        let mut rested =
            if place.is_wanted() && copy.is_left_alone() { place.rest(FIRST_REST) } else { Rested::Unwanted };
        if rested == Rested::Enough && renew() {
            rested = place.rest(LAST_REST);
        }
        if rested != Rested::Taken {
            place.give_up();
            self.discard(copy);
        }
    }

    fn discard(&self, copy: &Copy) {
        copy.discard();
        self.common.housekeeping.note_removals();
    }

    /// Lets the spares go whose bases have been removed.
    pub(crate) fn drop_orphans(&self) {
        self.shelf.dismiss(|copy| !copy.has_base());
    }

    /// Returns when it has gone, and whether there was one.
    pub(crate) fn drop_oldest_spare(&self) -> bool {
        self.shelf.dismiss_oldest()
    }

    pub(crate) fn drop_spares(&self, deadline: Instant) {
        self.shelf.clear(Some(deadline));
    }

    /// Call it when the last job has ended.
    pub(crate) fn close(&self) {
        self.shelf.clear(None);
        self.shelf.join();
    }
}
