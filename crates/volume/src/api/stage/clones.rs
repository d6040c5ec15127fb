//! Cloning within a stage and between stages.

use std::path::Path;

use super::{Stage, clone_root};
use crate::api::held::Held;
use crate::schema::{Mark, Place, names_in};
use crate::steps::trees::{Arrival, Displace, Nested, arrive, clone_node, mark};
use crate::{Attributes, Error, Kind, NodeId, Provenance, Result, Timestamp};

impl Stage {
    /// Starts another stage with a clone of this one.
    #[doc(hidden)]
    pub fn fork(&self) -> Result<Stage> {
        Ok(Stage::new(&self.volume, self.volume.change_for_node(None, |plan| clone_root(plan, self.root))?))
    }

    /// Clones a path of this stage to `path`, in place of whatever is there.
    #[doc(hidden)]
    pub fn clone_within(&mut self, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        self.graft(self.root, source.as_ref(), path.as_ref())
    }

    /// Clones a path of another stage of the same volume to `path`, in place of whatever is there.
    #[doc(hidden)]
    pub fn clone_from_stage(&mut self, other: &Stage, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        if !self.volume.is_same(&other.volume) {
            return Err(Error::Invalid("the two stages belong to different volumes"));
        }
        self.graft(other.root, source.as_ref(), path.as_ref())
    }

    fn graft(&mut self, source_root: NodeId, source: &Path, path: &Path) -> Result<()> {
        let volume = self.volume.clone();
        let source = Held::path(&volume, source_root, source)?;
        let Some((_parent, slot)) = Held::parent(&volume, self.root, path)? else {
            self.set_root(volume.change_for_node(None, |plan| clone_root(plan, source.id))?);
            return Ok(());
        };
        volume.change(None, |plan| {
            let to = if plan.child(&slot)?.is_none() { plan.place_of(&slot)? } else { Place::hidden(plan.serial()) };
            let (id, payload) = clone_node(plan, source.id, Nested::Flatten, &to)?;
            arrive(plan, Arrival { id, payload, mark: None }, Some(&slot), Displace::Anything)
        })
    }

    /// Makes an entry below the root a clone of what lay at `origin`, and with an identity a snapshot. Nothing in a
    /// snapshot can be changed or marked after that, so mark last, and the deepest first.
    #[doc(hidden)]
    pub fn mark_clone(
        &mut self,
        path: &Path,
        origin: &Path,
        created: Timestamp,
        identity: Option<u128>,
        provenance: Option<Provenance>,
    ) -> Result<()> {
        self.forget_recent();
        let names = names_in(origin)?;
        let start = if origin.as_os_str().is_empty() { Place::default() } else { Place::tree() };
        let origin = names.into_iter().fold(start, |place, name| place.child(name));
        let (epoch, provenance) =
            (Some(self.volume.files().store.epoch()), provenance.map(Provenance::checked).transpose()?);
        let new = Mark { created: created.checked()?, origin, identity, epoch, provenance, ..Mark::default() };
        let entry = self.hold(path)?;
        let Attributes { kind, links, .. } = self.volume.attributes(entry.id)?;
        self.volume.change(None, |plan| {
            let file = plan.file(entry.id)?;
            if file.read_only {
                return Err(Error::Snapshot);
            } else if entry.id == self.root || (links > 1 && kind != Kind::Directory) {
                return Err(Error::Invalid("a clone can be neither the root of a stage nor a hard link"));
            }
            match file.body() {
                // Its other names were left behind, or have been removed.
                Some(_) => {
                    let slot = plan.files().nodes.lock().aliases(entry.id).next().cloned().ok_or(Error::NotFound)?;
                    let to = Place::hidden(plan.serial());
                    let (id, payload) = clone_node(plan, entry.id, Nested::Flatten, &to)?;
                    arrive(plan, Arrival { id, payload, mark: Some(new.clone()) }, Some(&slot), Displace::Anything)
                }
                None => mark(plan, entry.id, &new),
            }
        })
    }
}
