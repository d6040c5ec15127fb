//! All that an operation may touch.

use std::path::PathBuf;

use pandofs_fuse::{Frozen, Server, Session};
use pandofs_volume::{Held, NodeId, NodePath, Stale, View, Volume};

use super::data::{Incoming, Outgoing};
use super::guest::Guest;
use crate::expiry::Expiry;
use crate::failure::{About, Failure, Result};
use crate::place::Address;
use crate::progress::Progress;

pub(crate) struct Context<'a> {
    pub(crate) site: Site<'a>,
    pub(crate) input: Incoming,
    pub(crate) output: Outgoing,
    pub(crate) progress: &'a Progress,
}

/// The volume, and its mount if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    /// Its long calls fail once the command has gone.
    pub(crate) volume: &'a Volume,
    pub(crate) server: Option<&'a Server>,
    pub(crate) session: Option<&'a Session>,
    pub(crate) expiry: Option<&'a Expiry>,
    /// The caller, unless they may do everything.
    pub(crate) guest: Option<&'a Guest>,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

impl<'a> Site<'a> {
    pub(super) fn unmounted(volume: &'a Volume) -> Self {
        Self { volume, server: None, session: None, expiry: None, guest: None }
    }

    pub(crate) fn hold(&self, address: &Address) -> Result<Held<'a>> {
        self.hold_path(&address.path()).about(address)
    }

    pub(crate) fn hold_path(&self, path: &NodePath) -> Result<Held<'a>> {
        Ok(Held::adopt(self.volume, self.volume.resolve_at(path)?.node()))
    }

    /// The volume as it is now, and where each address leads from its root then. Those paths hold for that view alone.
    pub(crate) fn observe(&self, addresses: &[&Address]) -> Result<(View, Vec<PathBuf>)> {
        let paths: Vec<_> = addresses.iter().map(|address| address.path()).collect();
        self.volume.view_at(&paths).or_else(|error| {
            let Some(gone) = addresses.iter().find(|address| self.volume.path_of(address.path().node).is_err()) else {
                return Err(error.into());
            };
            self.require_in_sight(gone).and(Err(error).about(gone))
        })
    }

    pub(crate) fn require_in_sight(&self, address: &Address) -> Result<()> {
        if self.server.is_some_and(|server| server.is_thrown_away(address.path().node)) {
            let advice = "use ordinary programs, or start the job with --keep";
            return Err(Failure::new("lies in a job's copy that will be thrown away").advice(advice).about(address));
        }
        Ok(())
    }

    /// The same for one address.
    pub(crate) fn observe_one(&self, address: &Address) -> Result<(View, PathBuf)> {
        self.observe(&[address]).map(|(view, mut paths)| (view, paths.remove(0)))
    }

    /// The node that an address leads to now.
    pub(crate) fn node(&self, address: &Address) -> Result<NodeId> {
        Ok(self.volume.metadata_at(&address.path()).about(address)?.node())
    }

    /// Brings in what programs have stored through mappings of files in these trees.
    pub(crate) fn write_back(&self, trees: &[NodeId]) -> Result<()> {
        Ok(self.server.map_or(Ok(()), |server| server.write_back(trees))?)
    }

    /// Does that, and stops those programs until the result is dropped.
    pub(crate) fn freeze(&self, trees: &[NodeId]) -> Result<Option<Frozen>> {
        Ok(self.server.map(|server| server.freeze(trees)).transpose()?)
    }

    /// Makes a change to whole trees visible through the mount.
    pub(crate) fn invalidate(&self, stale: &Stale) -> Result<()> {
        Ok(self.server.map_or(Ok(()), |server| server.invalidate(stale))?)
    }

    /// Does that, and makes the change durable.
    pub(crate) fn commit(&self, stale: Stale) -> Result<()> {
        let invalidated = self.invalidate(&stale);
        self.volume.sync()?;
        invalidated
    }
}
