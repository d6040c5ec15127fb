//! What tidying knows of the tree: what is shared, and what may be worth a look. Keeping it costs what changed.

use super::worklist::Worklist;
use crate::tree::{Census, Edge, Event};

#[derive(Default)]
pub(super) struct Survey {
    pub census: Census,
    /// Runs to compact, runs to pack, interior nodes to flush, and leaves to rewrite, by id.
    pub runs: Worklist,
    pub tiny_runs: Worklist,
    pub buffers: Worklist,
    pub leaves: Worklist,
}

impl Survey {
    pub(super) fn of(root: Option<&Edge>) -> Self {
        let mut survey = Self::default();
        survey.follow(root);
        survey
    }

    pub(super) fn follow(&mut self, root: Option<&Edge>) {
        let Self { census, runs, tiny_runs, buffers, leaves } = self;
        census.follow(root, |event| match event {
            Event::NodeChanged(node) if node.height == 0 => leaves.mark(node.id),
            Event::NodeChanged(node) => buffers.mark(node.id),
            Event::NodeGone(node) if node.height == 0 => leaves.forget(node.id),
            Event::NodeGone(node) => buffers.forget(node.id),
            Event::RunChanged(id) => [&mut *runs, tiny_runs].into_iter().for_each(|list| list.mark(id)),
            Event::RunGone(id) => [&mut *runs, tiny_runs].into_iter().for_each(|list| list.forget(id)),
        });
    }
}
