//! What a snapshot in a bucket is made of: one whole stream, and a history of incremental ones.
//!
//! A manifest names every object that it needs and no other manifest, so removing one snapshot never breaks another.

mod bytes;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;

use pandofs_stream::Provenance;

use crate::layout::Object;

/// A request costs about as much time and money as moving this many bytes more.
const REQUEST_BYTES: u64 = 16 << 10;
/// A tiny snapshot is not pushed whole every time for the sake of a few requests.
const SLACK_BYTES: u64 = 64 << 10;
/// These bound the size of a manifest.
const INCREMENTS_AFTER_WHOLE_MAX: usize = 1000;
const INCREMENTS_BEFORE_WHOLE_MAX: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) identity: u128,
    pub(crate) provenance: Option<Provenance>,
    pub(crate) weight_bytes: u64,
    /// The stream of this snapshot or of an ancestor, and the weight of that.
    whole: Vec<Piece>,
    whole_weight_bytes: u64,
    /// Oldest first, each giving the base of the next. Those before `whole_at` serve only volumes that have their bases.
    pub(crate) history: Vec<Increment>,
    whole_at: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Increment {
    pub(crate) base: u128,
    pub(crate) pieces: Vec<Piece>,
}

/// A part of a stream: all of an object, unless that is a bundle of small streams.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Piece {
    pub(crate) object: Object,
    pub(crate) offset: u32,
    pub(crate) length_bytes: u32,
}

impl From<Object> for Piece {
    fn from(object: Object) -> Piece {
        Piece { object, offset: 0, length_bytes: object.size_bytes }
    }
}

/// Groups neighbouring pieces of one object, which one request fetches.
pub(crate) fn requests(pieces: &[Piece]) -> impl Iterator<Item = &[Piece]> {
    pieces.chunk_by(|first, second| first.object == second.object)
}

pub(crate) fn fetched_bytes(pieces: &[Piece]) -> u64 {
    requests(pieces).map(|request| u64::from(request[0].object.size_bytes)).sum()
}

fn cost_bytes(pieces: &[Piece]) -> u64 {
    fetched_bytes(pieces) + requests(pieces).count() as u64 * REQUEST_BYTES
}

fn pieces_of(increments: &[Increment]) -> impl Iterator<Item = Piece> {
    increments.iter().flat_map(|increment| increment.pieces.iter().copied())
}

impl Manifest {
    pub(crate) fn new(identity: u128, weight_bytes: u64, whole: Vec<Piece>) -> Manifest {
        Manifest {
            identity,
            provenance: None,
            weight_bytes,
            whole,
            whole_weight_bytes: weight_bytes,
            history: Vec::new(),
            whole_at: 0,
        }
    }

    /// Makes this the manifest of the snapshot that `pieces` make from it.
    pub(crate) fn extend(&mut self, identity: u128, weight_bytes: u64, pieces: Vec<Piece>) {
        self.history.push(Increment { base: self.identity, pieces });
        (self.identity, self.weight_bytes) = (identity, weight_bytes);
    }

    /// Whether a pull to an empty volume would cost a third more than one of a whole stream, going by the last of those.
    pub(crate) fn is_due_for_whole(&self) -> bool {
        let growth = self.weight_bytes as f64 / self.whole_weight_bytes.max(1) as f64;
        let bearable_bytes = cost_bytes(&self.whole) as f64 * growth * 4.0 / 3.0 + SLACK_BYTES as f64;
        cost_bytes(&self.route(|_| false)) as f64 > bearable_bytes
            || self.history.len() - self.whole_at > INCREMENTS_AFTER_WHOLE_MAX
    }

    /// Takes the whole stream of this very snapshot, and forgets the history that is no longer worth its space.
    pub(crate) fn set_whole(&mut self, whole: Vec<Piece>) {
        let mut room_bytes = fetched_bytes(&whole) / 2;
        let older = self.history.iter().rev().skip(1).take(INCREMENTS_BEFORE_WHOLE_MAX - 1);
        let affordable = older.map_while(|increment| {
            let length_bytes = increment.pieces.iter().map(|piece| u64::from(piece.length_bytes)).sum();
            room_bytes.checked_sub(length_bytes).map(|rest| room_bytes = rest)
        });
        let kept = affordable.count() + 1;
        self.history.drain(..self.history.len().saturating_sub(kept));
        (self.whole, self.whole_weight_bytes, self.whole_at) = (whole, self.weight_bytes, self.history.len());
    }

    /// The streams that make this snapshot in a volume, starting from the latest base that it has.
    pub(crate) fn route(&self, has: impl Fn(u128) -> bool) -> Vec<Piece> {
        match self.history.iter().rposition(|increment| has(increment.base)) {
            Some(start) => pieces_of(&self.history[start..]).collect(),
            None => self.whole.iter().copied().chain(pieces_of(&self.history[self.whole_at..])).collect(),
        }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> {
        self.whole.iter().copied().chain(pieces_of(&self.history)).map(|piece| piece.object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u32 = 1 << 20;

    fn stream(name: u8, size_bytes: u32) -> Vec<Piece> {
        vec![Object { digest: [name; 32], size_bytes }.into()]
    }

    /// Snapshot 0 is whole and weighs 30 MiB. Each day after it rewrites 1 MiB.
    pub(super) fn after_days(days: u8) -> Manifest {
        let mut manifest = Manifest::new(0, 30 << 20, stream(0, 30 * MIB));
        (1..=days).for_each(|day| manifest.extend(day.into(), 30 << 20, stream(day, MIB)));
        manifest
    }

    fn names(route: Vec<Piece>) -> Vec<u8> {
        route.iter().map(|piece| piece.object.digest[0]).collect()
    }

    #[test]
    fn a_route_starts_from_the_latest_base_in_the_volume() {
        let mut manifest = after_days(3);
        assert_eq!(names(manifest.route(|_| false)), [0, 1, 2, 3]);
        assert_eq!(names(manifest.route(|identity| identity <= 1)), [2, 3]);
        manifest.set_whole(stream(9, 30 * MIB));
        assert_eq!(names(manifest.route(|_| false)), [9]);
        assert_eq!(names(manifest.route(|identity| identity == 1)), [2, 3]);
    }

    #[test]
    fn rewriting_and_shrinking_call_for_a_whole_stream_and_growing_does_not() {
        assert!(!after_days(9).is_due_for_whole() && after_days(11).is_due_for_whole());
        let (mut grown, mut shrunk) = (after_days(0), after_days(0));
        grown.extend(1, 90 << 20, stream(1, 60 * MIB));
        shrunk.extend(1, 10 << 20, stream(1, 100));
        assert!(!grown.is_due_for_whole() && shrunk.is_due_for_whole());
    }
}
