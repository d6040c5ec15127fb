//! What each of many holders alone holds.
//!
//! Holders nest, as directories do. Each node, and then each stretch of each run, goes to the innermost holder that
//! contains all who refer to it. So one pass over the skeleton serves them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Ledger;
use super::part::{Part, Piece, parts_in};
use crate::range::{Cut, CutRef, Range, RangeRef};
use crate::tree::unique_nodes;

/// The holder that contains all others.
const EVERYTHING: usize = 0;

/// The parent of each holder. Holders are numbered depth first.
#[derive(Clone, Copy)]
struct Nesting<'a>(&'a [usize]);

impl Nesting<'_> {
    /// The innermost holder that contains both.
    fn common(self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            (one, other) = (one.min(other), self.0[one.max(other)]);
        }
        one
    }
}

impl Ledger {
    /// For each holder, the device bytes that only it and the holders inside it refer to. The first gets no figure
    /// but zero.
    ///
    /// `parents` has the parent of each holder, depth first, and the first contains all others. A key belongs to the
    /// holders of the longest of `prefixes` that it starts with. A key that starts with none counts as deleted.
    pub fn exclusive_bytes(&self, parents: &[usize], mut prefixes: Vec<(Vec<u8>, usize)>) -> Vec<u64> {
        let nesting = Nesting(parents);
        prefixes.sort_unstable();
        prefixes.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 = nesting.common(kept.1, next.1)).is_some());
        let mut bytes = vec![0; parents.len()];
        for claims in self.claims_by_run(&borders(&prefixes), nesting).into_values() {
            divide(claims, nesting, |piece, holder| bytes[holder] += piece.device_bytes(&self.context.reader));
        }
        for holder in (1..parents.len()).rev().filter(|holder| parents[*holder] != EVERYTHING) {
            bytes[parents[holder]] += bytes[holder];
        }
        bytes
    }

    /// Whether a run has a message to this key that no other key refers to, however few bytes that takes.
    pub fn holds_alone(&self, key: &[u8]) -> bool {
        const KEY: usize = 1;
        let (alone, all) = (Range::inclusive(key, key), RangeRef::ALL);
        let borders = [
            (all.start, Some(EVERYTHING)),
            (alone.start.as_ref(), Some(KEY)),
            (alone.end.as_ref(), Some(EVERYTHING)),
            (all.end, None),
        ];
        let (nesting, mut is_alone) = (Nesting(&[EVERYTHING; 2]), false);
        for claims in self.claims_by_run(&borders, nesting).into_values() {
            divide(claims, nesting, |piece, _| is_alone |= piece.bytes(&self.context.reader) > 0);
        }
        is_alone
    }

    fn claims_by_run(&self, borders: &[Border<'_>], nesting: Nesting) -> HashMap<u64, Vec<(Piece<'_>, usize)>> {
        let (mut claims, mut holders) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let hold = |holders: &mut HashMap<u64, usize>, node, holder| {
            holders.entry(node).and_modify(|known| *known = nesting.common(*known, holder)).or_insert(holder);
        };
        for &[(start, holder), (end, _)] in borders.array_windows() {
            let Some(holder) = holder else { continue };
            parts_in(self.root.as_slice(), Range { start, end }, &mut |part| match part {
                Part::Node(node) => hold(&mut holders, node.id, holder),
                Part::Piece(piece) => claims.entry(piece.run.id).or_default().push((piece, holder)),
            });
        }
        // In this order, a node comes after all that lead to it.
        for node in unique_nodes(&self.root, |_| true).into_iter().rev() {
            let Some(&holder) = holders.get(&node.id) else { continue };
            node.edges.iter().for_each(|edge| hold(&mut holders, edge.node.id, holder));
            node.slices().for_each(|slice| claims.entry(slice.run.id).or_default().push((Piece::of(slice), holder)));
        }
        claims
    }
}

/// A place where the keys pass to another holder, or to none.
type Border<'a> = (CutRef<'a>, Option<usize>);

/// The prefixes must be sorted.
fn borders(prefixes: &[(Vec<u8>, usize)]) -> Vec<Border<'_>> {
    let (mut borders, mut open) = (Vec::new(), Vec::<&(Vec<u8>, usize)>::new());
    for next in prefixes.iter().map(Some).chain([None]) {
        while let Some((key, _)) = open.pop_if(|(outer, _)| !next.is_some_and(|(next, _)| next.starts_with(outer))) {
            borders.push((Cut { key: &key[..], after: true }, open.last().map(|(_, holder)| *holder)));
        }
        borders.extend(next.map(|(key, holder)| (Cut::before(&key[..]), Some(*holder))));
        open.extend(next);
    }
    borders
}

/// Cuts one run wherever a claim on it begins or ends, and awards each stretch that is not everyone's.
fn divide<'a>(claims: Vec<(Piece<'a>, usize)>, nesting: Nesting, mut award: impl FnMut(Piece<'a>, usize)) {
    // Clones make many equal claims.
    let mut distinct = HashMap::<RangeRef<'_>, (usize, Option<u64>)>::new();
    for (piece, holder) in &claims {
        let (common, size_bytes) = distinct.entry(piece.range.as_ref()).or_insert((*holder, None));
        (*common, *size_bytes) = (nesting.common(*common, *holder), size_bytes.or(piece.size_bytes));
    }
    let mut cuts = BTreeMap::<CutRef<'_>, Vec<(usize, usize)>>::new();
    for (number, (range, (holder, _))) in distinct.iter().enumerate() {
        [range.start, range.end].into_iter().for_each(|cut| cuts.entry(cut).or_default().push((*holder, number)));
    }
    let mut open = BTreeSet::new();
    for ((&start, changes), &end) in cuts.iter().zip(cuts.keys().skip(1)) {
        for claim in changes {
            if !open.remove(claim) {
                open.insert(*claim);
            }
        }
        // What contains the first and the last holder of a depth-first order contains all between them.
        let holder = open.first().zip(open.last()).map(|(first, last)| nesting.common(first.0, last.0));
        if let Some(holder) = holder.filter(|holder| *holder != EVERYTHING) {
            let range = Range { start, end };
            let size_bytes = distinct.get(&range).and_then(|(_, size_bytes)| *size_bytes);
            award(Piece { run: claims[0].0.run, range: range.to_owned(), size_bytes }, holder);
        }
    }
}
