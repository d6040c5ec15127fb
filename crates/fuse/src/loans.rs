//! The uses of nodes that the kernel holds through one connection. It gives none back when that connection ends.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use pandofs_volume::{NodeId, Volume};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Loans(Mutex<HashMap<NodeId, u64>>);

impl Loans {
    pub(crate) fn lend(&self, node: NodeId) {
        *self.0.lock().entry(node).or_default() += 1;
    }

    /// Returns whether those were the node's last.
    pub(crate) fn take_back(&self, node: NodeId, uses: u64) -> bool {
        let mut loans = self.0.lock();
        let Entry::Occupied(mut lent) = loans.entry(node) else { return true };
        *lent.get_mut() = lent.get().saturating_sub(uses);
        *lent.get() == 0 && lent.remove() == 0
    }

    pub(crate) fn has(&self, node: NodeId) -> bool {
        self.0.lock().contains_key(&node)
    }

    pub(crate) fn save(&self) -> Vec<(u64, u64)> {
        self.0.lock().iter().map(|(node, uses)| (node.0, *uses)).collect()
    }

    pub(crate) fn restore(&self, saved: &[(u64, u64)]) {
        self.0.lock().extend(saved.iter().map(|&(node, uses)| (NodeId(node), uses)));
    }

    /// Call it once no request is served any more.
    pub(crate) fn write_off(&self, volume: &Volume) {
        let loans = std::mem::take(&mut *self.0.lock());
        loans.into_iter().for_each(|(node, uses)| volume.forget(node, uses));
    }
}
