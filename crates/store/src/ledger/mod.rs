//! Which keys hold which space, for thousands of prefixes at once.
//!
//! Keys hold whole nodes, and at their fringes pieces of runs. Work follows the skeleton, and reads only the blocks in
//! which a piece begins or ends.

mod added;
mod exclusive;
mod part;

use std::collections::HashMap;
use std::sync::Arc;

pub use added::Holding;

use crate::range::Range;
use crate::read::{Context, View};
use crate::tree::{Edge, unique_nodes};

/// The space of one view. What has not been sealed does not count. Any thread may use it.
pub struct Ledger {
    /// It has no range messages, so all that it refers to is visible.
    root: Option<Edge>,
    /// For each node, the latest origin of any run in or below it.
    latest_origins: HashMap<u64, u64>,
    context: Arc<Context>,
}

impl View {
    /// Prepares to tell which keys hold which space. This walks the skeleton.
    #[doc(hidden)]
    pub fn ledger(&self) -> Ledger {
        let (root, mut latest_origins) = (self.subgraph(&Range::prefix(&[])), HashMap::new());
        for node in unique_nodes(&root, |_| true) {
            let below = node.edges.iter().map(|edge| latest_origins[&edge.node.id]);
            let latest = node.slices().map(|slice| slice.run.origin).chain(below).max();
            latest_origins.insert(node.id, latest.unwrap_or(0));
        }
        Ledger { root, latest_origins, context: self.version.context.clone() }
    }
}
