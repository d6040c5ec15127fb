//! What some keys hold that others do not, in time that follows what the two do not share.

use std::collections::{BTreeMap, HashMap};

use super::Ledger;
use super::part::{Part, Piece, parts_in};
use crate::range::{Range, RangeRef, overlapping, union};
use crate::tree::Node;

/// What some keys refer to.
#[derive(Default)]
pub struct Holding<'a> {
    nodes: Vec<&'a Node>,
    /// By the id of their run; sorted and disjoint.
    pieces: HashMap<u64, Vec<Piece<'a>>>,
}

impl Holding<'_> {
    /// The ranges of its pieces of one run that overlap a range.
    fn pieces_within<'a>(&'a self, run: u64, range: RangeRef<'a>) -> impl Iterator<Item = &'a Range> {
        let pieces = self.pieces.get(&run).map_or(&[][..], Vec::as_slice);
        let first = pieces.partition_point(|piece| piece.range.end.as_ref() <= range.start);
        pieces[first..].iter().map(|piece| &piece.range).take_while(move |other| other.start.as_ref() < range.end)
    }
}

/// The nodes that a descent has yet to open, by height and id.
type Frontier<'a> = BTreeMap<(usize, u64), &'a Node>;

impl Ledger {
    /// What the keys refer to that start with one of `prefixes` and with none of `exceptions`.
    pub fn holding(&self, prefixes: &[Vec<u8>], exceptions: &[Vec<u8>]) -> Holding<'_> {
        let [ranges, holes] =
            [prefixes, exceptions].map(|prefixes| union(prefixes.iter().map(|key| Range::prefix(key)).collect()));
        let mut holding = Holding::default();
        for range in ranges.iter().flat_map(|range| range.as_ref().without(&holes)) {
            parts_in(self.root.as_slice(), range, &mut |part| match part {
                Part::Node(node) => holding.nodes.push(node),
                Part::Piece(piece) => holding.pieces.entry(piece.run.id).or_default().push(piece),
            });
        }
        holding.pieces.values_mut().for_each(join);
        holding
    }

    /// The device bytes that `tree` holds and none of `bases` does, as far as they were written since an
    /// [epoch](crate::Store::epoch).
    pub fn added_bytes<'a>(&'a self, tree: &Holding<'a>, bases: &[&Holding<'a>], epoch: u64) -> u64 {
        let base_tops = Vec::from_iter(bases.iter().flat_map(|base| base.nodes.iter().copied()));
        let [own_nodes, base_nodes] = self.unshared([&tree.nodes, &base_tops], epoch);
        let mut own = tree.pieces.clone();
        own.retain(|_, pieces| pieces[0].run.origin >= epoch);
        for slice in own_nodes.into_iter().flat_map(Node::slices).filter(|slice| slice.run.origin >= epoch) {
            own.entry(slice.run.id).or_default().push(Piece::of(slice));
        }
        let mut held = HashMap::<u64, Vec<Range>>::new();
        for slice in base_nodes.into_iter().flat_map(Node::slices).filter(|slice| own.contains_key(&slice.run.id)) {
            held.entry(slice.run.id).or_default().push(slice.range_in_run());
        }

        let mut bytes = 0;
        for (run, mut pieces) in own {
            join(&mut pieces);
            let in_nodes = union(held.remove(&run).unwrap_or_default());
            for piece in pieces {
                let whole = piece.range.as_ref();
                let at_fringes = bases.iter().flat_map(|base| base.pieces_within(run, whole));
                let holes = union(at_fringes.chain(overlapping(&in_nodes, whole)).cloned().collect());
                for rest in whole.without(&holes) {
                    let size_bytes = piece.size_bytes.filter(|_| rest == whole);
                    bytes +=
                        Piece { run: piece.run, range: rest.to_owned(), size_bytes }.device_bytes(&self.context.reader);
                }
            }
        }
        bytes
    }

    /// For each side, the nodes at and below its own that the other side lacks and that have a run of the epoch below
    /// them. The highest are opened first, so both sides reach a node that they share before either opens it.
    fn unshared<'a>(&self, tops: [&[&'a Node]; 2], epoch: u64) -> [Vec<&'a Node>; 2] {
        let entry = |node: &'a Node| (self.latest_origins[&node.id] >= epoch).then_some(((node.height, node.id), node));
        let mut frontiers: [Frontier; 2] = tops.map(|nodes| nodes.iter().copied().filter_map(entry).collect());
        let mut unshared = [Vec::new(), Vec::new()];
        while let Some(&highest) = frontiers.iter().filter_map(|frontier| frontier.keys().next_back()).max() {
            let (side, node) = match frontiers.each_mut().map(|frontier| frontier.remove(&highest)) {
                [Some(node), None] => (0, node),
                [None, Some(node)] => (1, node),
                _ => continue,
            };
            frontiers[side].extend(node.edges.iter().filter_map(|edge| entry(&edge.node)));
            unshared[side].push(node);
        }
        unshared
    }
}

/// Sorts the pieces of one run, and makes one of those that overlap.
fn join(pieces: &mut Vec<Piece<'_>>) {
    pieces.sort_by(|one, other| one.range.start.cmp(&other.range.start));
    pieces.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps && next.range.end > kept.range.end {
            (kept.range.end, kept.size_bytes) = (next.range.end.clone(), None);
        }
        overlaps
    });
}
