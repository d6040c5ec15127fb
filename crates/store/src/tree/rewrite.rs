//! Changing nodes throughout the skeleton, without unsharing what is shared.

use std::collections::{HashMap, HashSet};

use super::policy::Chore;
use super::{Draft, Edge, Node, Reshaper, Summary, measure};

/// What a node is to become, in its own keys. `None` leaves it as it is.
pub(crate) type Change = Option<Vec<Draft>>;

struct Pass<'a, Enter, Apply> {
    reshaper: Reshaper<'a>,
    enter: Enter,
    apply: Apply,
    /// What each node became, if it changed.
    done: HashMap<u64, Option<Vec<Edge>>>,
}

impl<Enter: Fn(&Node) -> bool, Apply: FnMut(&Node) -> Change> Pass<'_, Enter, Apply> {
    fn edge(&mut self, edge: &Edge) -> Option<Vec<Edge>> {
        let node = &edge.node;
        if !(self.enter)(node) {
            return None;
        }
        if !self.done.contains_key(&node.id) {
            let outcome = self.node(node);
            self.done.insert(node.id, outcome);
        }
        let parts = self.done[&node.id].as_ref()?;
        Some(parts.iter().map(|part| part.rebased(0, edge.prefix())).collect())
    }

    fn node(&mut self, node: &Node) -> Option<Vec<Edge>> {
        let drafts = match (self.apply)(node) {
            Some(mut drafts) => {
                for draft in &mut drafts {
                    if let Some(edges) = self.children(&draft.edges) {
                        draft.edges = edges;
                    }
                }
                drafts
            }
            None => {
                let edges = self.children(&node.edges)?;
                vec![Draft { height: node.height, layers: node.layers.clone(), edges }]
            }
        };
        Some(drafts.into_iter().flat_map(|draft| self.reshaper.finish(draft)).collect())
    }

    fn children(&mut self, edges: &[Edge]) -> Option<Vec<Edge>> {
        let outcomes: Vec<_> = edges.iter().map(|edge| self.edge(edge)).collect();
        let changed = outcomes.iter().any(Option::is_some);
        let parts = edges.iter().zip(outcomes).flat_map(|(edge, parts)| parts.unwrap_or_else(|| vec![edge.clone()]));
        changed.then(|| parts.collect())
    }
}

impl Reshaper<'_> {
    /// Applies a change once to each node that `enter` leads to, parents first, and rebuilds what lies above.
    pub(crate) fn rewrite(
        self,
        root: &Edge,
        enter: impl Fn(&Node) -> bool,
        apply: impl FnMut(&Node) -> Change,
    ) -> Option<Edge> {
        let mut pass = Pass { reshaper: self, enter, apply, done: HashMap::new() };
        self.crown(pass.edge(root).unwrap_or_else(|| vec![root.clone()]))
    }

    fn rewrite_while(
        self,
        root: Option<Edge>,
        due: fn(&Summary) -> bool,
        apply: impl Fn(&Node) -> Change,
    ) -> Option<Edge> {
        let mut root = self.crown(root.into_iter().collect())?;
        while due(&root.node.summary) {
            root = self.rewrite(&root, |node| due(&node.summary), &apply)?;
        }
        Some(root)
    }

    /// Moves every range delete and GOTO to where it ends, so that all that is left is visible.
    pub(crate) fn settle(self, root: Option<Edge>) -> Option<Edge> {
        let flush = |node: &Node| node.holds_range_messages().then(|| vec![self.flush_range_messages(node.draft())]);
        self.rewrite_while(root, |summary| summary.has_range_messages, flush)
    }

    /// Does every chore but merging.
    pub(crate) fn do_chores(self, root: Option<Edge>) -> Option<Edge> {
        let reader = self.reader.expect("chores need a reader");
        let chore = |node: &Node| match node.chore? {
            Chore::Measure => Some(vec![Draft { layers: self.measure(node.layers.clone()), ..node.draft() }]),
            Chore::Flush if node.holds_range_messages() => Some(vec![self.flush_range_messages(node.draft())]),
            Chore::Flush => Some(vec![self.flush(node.draft())]),
            Chore::Split => {
                let leaves = measure::divide(node.slices().cloned().collect(), reader, self.shape);
                Some(leaves.into_iter().map(Draft::leaf).collect())
            }
            Chore::Merge { .. } => None,
        };
        self.rewrite_while(root, |summary| summary.needs_reshaping, chore)
    }
}

/// Each node that `enter` leads to from `tops`, once, and after all below it.
pub(crate) fn unique_nodes<'a>(
    tops: impl IntoIterator<Item = &'a Edge>,
    enter: impl Fn(&Node) -> bool,
) -> Vec<&'a Node> {
    fn visit<'a>(node: &'a Node, enter: &impl Fn(&Node) -> bool, seen: &mut HashSet<u64>, nodes: &mut Vec<&'a Node>) {
        if enter(node) && seen.insert(node.id) {
            node.targets().for_each(|edge| visit(&edge.node, enter, seen, nodes));
            nodes.push(node);
        }
    }
    let (mut seen, mut nodes) = (HashSet::new(), Vec::new());
    tops.into_iter().for_each(|top| visit(&top.node, &enter, &mut seen, &mut nodes));
    nodes
}
