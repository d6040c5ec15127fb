//! Reading through nodes.
//!
//! A reader takes a node's place and a view under the lock of the table, and reads with no lock. A change holds that
//! lock only while it makes a prepared batch visible and edits the nodes to match, so the two always agree, and
//! nobody waits for the device or for room while holding it.

mod listing;
mod lookup;
mod read;

use std::sync::Arc;

use pandofs_store::{Overlay, Store, View};
use parking_lot::{Mutex, RwLock};

pub use listing::{Listed, Take};
pub(crate) use listing::{Start, list};
pub(crate) use lookup::{attributes, find, find_in, follow};
pub(crate) use read::{extent_from, read};

use crate::links::Graph;
use crate::nodes::{Location, Moment, NodeTable};
use crate::schema::{Inode, Place};
use crate::{NodeId, Result};

pub(crate) struct Files {
    pub(crate) store: Store,
    pub(crate) nodes: Mutex<NodeTable>,
    /// What an unfinished migration would still change. It is replaced only under the lock of `nodes`.
    overlay: RwLock<Option<Overlay>>,
}

/// A file as it was at one moment, which can be read with no lock held.
pub(crate) struct Observed {
    pub(crate) view: View,
    /// Where the view has its data or its children.
    pub(crate) place: Place,
    pub(crate) inode: Inode,
    graph: Arc<Graph>,
    moment: Moment,
}

impl Files {
    pub(crate) fn new(store: Store, root: Inode, overlay: Option<Overlay>) -> Files {
        Files { store, nodes: Mutex::new(NodeTable::new(root)), overlay: RwLock::new(overlay) }
    }

    /// The volume as it is now, in the current format.
    pub(crate) fn view(&self) -> View {
        match &*self.overlay.read() {
            Some(overlay) => self.store.view().under(overlay),
            None => self.store.view(),
        }
    }

    /// Whether readers see the result of a migration that has not been stored yet.
    pub(crate) fn has_overlay(&self) -> bool {
        self.overlay.read().is_some()
    }

    /// Makes a change visible together with the overlay that goes with it.
    pub(crate) fn swap_overlay(&self, overlay: Option<Overlay>, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut current = self.overlay.write();
        change().map(|()| *current = overlay)
    }

    /// `nodes` is the locked table.
    pub(crate) fn observe(&self, nodes: &NodeTable, id: NodeId) -> Result<Observed> {
        let Location { place, pin, .. } = nodes.locate(id)?;
        let view = pin.map_or_else(|| self.view(), |pin| pin.view.clone());
        Ok(Observed { view, place, inode: nodes.file(id)?.inode.clone(), graph: nodes.graph(), moment: nodes.now() })
    }
}
