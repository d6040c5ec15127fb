//! The operations on headers that everything else is made of: cut, flush and balance. None writes a run.

use super::{Draft, Edge, Layer, Slice, policy};
use crate::options::Shape;
use crate::range::{Range, RangeRef, overlapping, union};
use crate::run::Reader;

#[derive(Clone, Copy)]
pub(crate) struct Reshaper<'a> {
    pub shape: Shape,
    /// With a reader, slices are measured as they are handed down. Without one, nothing waits for the device.
    pub reader: Option<&'a Reader>,
}

impl Reshaper<'_> {
    pub(crate) fn blind(shape: Shape) -> Self {
        Self { shape, reader: None }
    }

    /// The part of `edge` that lies in `range`, at the same height. Both fringes are cut down to the leaves, so it
    /// refers to nothing outside, and all between them is shared.
    pub(crate) fn cut(self, edge: &Edge, range: RangeRef<'_>) -> Option<Edge> {
        if range.covers(edge.range.as_ref()) {
            return Some(edge.clone());
        }
        if !range.overlaps(edge.range.as_ref()) {
            return None;
        }
        let draft = edge.open();
        let edges = self.balance(draft.edges.iter().filter_map(|edge| self.cut(edge, range)));
        Draft { height: draft.height, layers: self.cut_layers(&draft.layers, range), edges }.close(self.shape)
    }

    pub(crate) fn cut_layers(self, layers: &[Layer], range: RangeRef<'_>) -> Vec<Layer> {
        let cut = |layer: &Layer| match layer {
            Layer::Slice(slice) => Some(Layer::Slice(slice.narrowed(slice.range.as_ref().intersect(range)?))),
            Layer::Erase(ranges) => Layer::erase(ranges, range),
            Layer::Goto(edge) => self.cut(edge, range).map(Layer::Goto),
        };
        layers.iter().filter_map(cut).collect()
    }

    pub(super) fn measure(self, layers: Vec<Layer>) -> Vec<Layer> {
        let Some(reader) = self.reader else { return layers };
        let measured = |layer| match layer {
            Layer::Slice(slice) => slice.measured(reader).into_iter().map(Layer::Slice).collect(),
            other => vec![other],
        };
        layers.into_iter().flat_map(measured).collect()
    }

    /// Puts `layers` over `below`, in a node that is high enough for their GOTOs.
    pub(crate) fn cover(self, layers: Vec<Layer>, below: Option<Edge>) -> Option<Edge> {
        if layers.is_empty() {
            return below;
        }
        let height = layers.iter().filter_map(Layer::goto).map(|target| target.node.height + 1).max().unwrap_or(0);
        let mut draft = below.map_or(Draft::empty(height), |edge| edge.open());
        while draft.height < height {
            let parent = Draft::empty(draft.height + 1);
            draft = Draft { edges: draft.close(self.shape).into_iter().collect(), ..parent };
        }
        draft.beneath(layers).close(self.shape)
    }

    /// Empties an interior node's buffer into its children. A GOTO to a node of their height becomes one of them.
    pub(crate) fn flush(self, draft: Draft) -> Draft {
        let Draft { height, mut layers, mut edges } = draft;
        let arrives = |layer: &Layer| layer.goto().is_some_and(|target| target.node.height + 1 == height);
        while let Some(oldest) = layers.iter().rposition(arrives) {
            edges = self.hand_down(&layers.split_off(oldest + 1), edges, height - 1);
            if let Some(Layer::Goto(target)) = layers.pop() {
                edges = self.graft(target, &edges);
            }
        }
        Draft { height, edges: self.hand_down(&layers, edges, height - 1), layers: Vec::new() }
    }

    /// Flushes the range deletes and GOTOs alone. They cut holes in the slices that they pass, and those stay high,
    /// where small changes to many leaves share a run.
    pub(super) fn flush_range_messages(self, mut draft: Draft) -> Draft {
        let (mut staying, mut hidden) = (Vec::new(), Vec::new());
        for layer in std::mem::take(&mut draft.layers) {
            match &layer {
                Layer::Slice(slice) => {
                    hidden = union(hidden);
                    staying.extend(self.without(slice, &hidden).into_iter().map(Layer::Slice));
                    continue;
                }
                Layer::Erase(ranges) => hidden.extend_from_slice(ranges),
                Layer::Goto(target) => hidden.push(target.range.clone()),
            }
            draft.layers.push(layer);
        }
        self.flush(draft).beneath(self.measure(staying))
    }

    /// What is left of a slice around sorted, disjoint holes. With a reader, a hole that hits no key cuts nothing.
    fn without(self, slice: &Slice, holes: &[Range]) -> Vec<Slice> {
        let range = slice.range.as_ref();
        let hits = |hole: &&Range| match (self.reader, hole.as_ref().intersect(range)) {
            (Some(reader), Some(inside)) => !slice.narrowed(inside).measured(reader).is_empty(),
            _ => true,
        };
        let holes: Vec<Range> = overlapping(holes, range).iter().filter(hits).cloned().collect();
        range.without(&holes).into_iter().map(|piece| slice.narrowed(piece)).collect()
    }

    fn graft(self, target: Edge, edges: &[Edge]) -> Vec<Edge> {
        let within = |side: RangeRef<'_>| edges.iter().filter_map(|edge| self.cut(edge, side)).collect::<Vec<_>>();
        let before = within(RangeRef { end: target.range.start.as_ref(), ..RangeRef::ALL });
        let after = within(RangeRef { start: target.range.end.as_ref(), ..RangeRef::ALL });
        before.into_iter().chain([target]).chain(after).collect()
    }

    /// Gives each child its share of `layers`: the keys from its start to the next child's.
    fn hand_down(self, layers: &[Layer], edges: Vec<Edge>, height: usize) -> Vec<Edge> {
        if layers.is_empty() {
            return edges;
        }
        if edges.is_empty() {
            return self.receive(layers.to_vec(), None, height).into_iter().collect();
        }
        let start = |at: usize| edges[at].range.start.as_ref();
        let share = |at: usize| RangeRef {
            start: if at == 0 { RangeRef::ALL.start } else { start(at) },
            end: if at + 1 == edges.len() { RangeRef::ALL.end } else { start(at + 1) },
        };
        (0..edges.len())
            .filter_map(|at| self.receive(self.cut_layers(layers, share(at)), Some(&edges[at]), height))
            .collect()
    }

    fn receive(self, layers: Vec<Layer>, child: Option<&Edge>, height: usize) -> Option<Edge> {
        let mut layers = self.measure(layers);
        // A child that is erased whole is dropped without a visit, which makes removing a tree quick.
        let erases_all = |layer: &Layer, child: RangeRef<'_>| match layer {
            Layer::Erase(ranges) => {
                overlapping(ranges, child).first().is_some_and(|range| range.as_ref().covers(child))
            }
            _ => false,
        };
        let child = child.filter(|child| !layers.iter().any(|layer| erases_all(layer, child.range.as_ref())));
        // A range delete with nothing beneath it has arrived.
        for at in (0..layers.len()).rev() {
            let (newer, older) = layers.split_at_mut(at + 1);
            let Layer::Erase(ranges) = &mut newer[at] else { continue };
            let beneath = || child.map(|child| child.range.as_ref()).into_iter().chain(older.iter().map(Layer::range));
            ranges.retain(|range| beneath().any(|other| other.overlaps(range.as_ref())));
            if ranges.is_empty() {
                layers.remove(at);
            }
        }
        if layers.is_empty() {
            return child.cloned();
        }
        child.map_or(Draft::empty(height), Edge::open).beneath(layers).close(self.shape)
    }

    /// Joins undersized siblings to their neighbours, which keeps the height logarithmic in what is visible.
    pub(super) fn balance(self, edges: impl IntoIterator<Item = Edge>) -> Vec<Edge> {
        let mut balanced: Vec<Edge> = Vec::new();
        for edge in edges {
            let mut parts = vec![edge];
            while let [right] = &parts[..]
                && let Some(left) = balanced.pop_if(|left| policy::should_join(&left.node, &right.node, self.shape))
            {
                let (mut joined, right) = (left.open(), right.open());
                joined.layers.extend(right.layers);
                joined.edges.extend(right.edges);
                parts = self.finish(joined);
            }
            balanced.extend(parts);
        }
        balanced
    }

    /// Balances a draft's children, and makes it as many nodes as they need.
    pub(super) fn finish(self, mut draft: Draft) -> Vec<Edge> {
        draft.edges = self.balance(draft.edges);
        let (edges, count) = (&draft.edges, draft.edges.len().div_ceil(self.shape.fanout));
        if count <= 1 {
            return draft.close(self.shape).into_iter().collect();
        }
        let part = |number: usize| {
            let (first, end) = (number * edges.len() / count, (number + 1) * edges.len() / count);
            let range = RangeRef {
                start: if first == 0 { RangeRef::ALL.start } else { edges[first].range.start.as_ref() },
                end: edges.get(end).map_or(RangeRef::ALL.end, |next| next.range.start.as_ref()),
            };
            let layers = self.cut_layers(&draft.layers, range);
            Draft { height: draft.height, layers, edges: edges[first..end].to_vec() }.close(self.shape)
        };
        (0..count).filter_map(part).collect()
    }

    /// One edge for some siblings, as low as it can be.
    pub(super) fn crown(self, mut edges: Vec<Edge>) -> Option<Edge> {
        loop {
            edges = match &edges[..] {
                [only] if only.node.height > 0 && only.node.edges.len() <= 1 => {
                    self.balance(self.flush(only.open()).edges)
                }
                [] | [_] => return edges.pop(),
                [first, ..] => self.finish(Draft { height: first.node.height + 1, layers: Vec::new(), edges }),
            };
        }
    }
}
