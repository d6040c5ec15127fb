//! Bringing a stage into sight.

use std::path::Path;

use super::Stage;
use crate::api::held::Target;
use crate::change::Terms;
use crate::schema::Mark;
use crate::steps::names::pick_up;
use crate::steps::trees::{Arrival, Displace, arrive};
use crate::{NodePath, Provenance, Result, Stale};

/// How to publish a [`Stage`](crate::Stage). By default the tree is writable, and its destination must not exist.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Publish {
    read_only: bool,
    replace: bool,
    identity: Option<u128>,
}

impl Publish {
    /// The default.
    pub const fn new() -> Publish {
        Publish { read_only: false, replace: false, identity: None }
    }

    /// Whether to make a snapshot, which nothing can change.
    pub const fn read_only(self, read_only: bool) -> Publish {
        Publish { read_only, ..self }
    }

    /// Whether to swap out the destination if it exists.
    pub const fn replace(self, replace: bool) -> Publish {
        Publish { replace, ..self }
    }

    /// The snapshot's identity, in place of a random one. The caller vouches that the contents are that snapshot's.
    #[doc(hidden)]
    pub const fn identity(self, identity: u128) -> Publish {
        Publish { identity: Some(identity), ..self }
    }
}

impl Stage {
    /// Makes the tree visible at a path of the volume, atomically.
    ///
    /// # Errors
    /// [`Error::Exists`](crate::Error::Exists) if the destination does and is not to be replaced, or
    /// [`Error::Invalid`](crate::Error::Invalid) if the root would become a snapshot. The stage is then discarded.
    pub fn publish(self, destination: impl AsRef<Path>, publish: Publish) -> Result<Stale> {
        self.publish_over(&NodePath::from_root(destination), Displace::Nothing, publish, None)
    }

    /// [`publish`](Stage::publish) for a path that starts at a node. The copy of a snapshot keeps its provenance.
    #[doc(hidden)]
    pub fn publish_copy(
        self,
        destination: &NodePath,
        publish: Publish,
        provenance: Option<Provenance>,
    ) -> Result<Stale> {
        self.publish_over(destination, Displace::Nothing, publish, provenance.map(Provenance::checked).transpose()?)
    }

    /// The same, but it takes the place of an empty, writable directory even without `replace`.
    #[doc(hidden)]
    pub fn publish_if_vacant(self, destination: &NodePath, publish: Publish) -> Result<Stale> {
        self.publish_over(destination, Displace::EmptyDirectory, publish, None)
    }

    fn publish_over(
        mut self,
        destination: &NodePath,
        at_least: Displace,
        publish: Publish,
        provenance: Option<Provenance>,
    ) -> Result<Stale> {
        self.forget_recent();
        let (volume, id) = (&self.volume, self.root);
        let target = Target::find(volume, destination)?;
        volume.change_tree(Terms::default(), |plan| {
            let slot = target.slot(plan)?;
            let mark = publish.read_only.then(|| volume.new_mark(plan, true, publish.identity)).transpose()?;
            let mark = mark.map(|mark| Mark { provenance: provenance.clone(), ..mark });
            let payload = pick_up(plan, id)?;
            let displace = if publish.replace { Displace::Anything } else { at_least };
            arrive(plan, Arrival { id, payload, mark }, slot.as_ref(), displace)
        })
    }
}
