//! The nodes and the pieces of runs that a range of keys refers to.

use std::sync::Arc;

use crate::range::{Range, RangeRef};
use crate::run::{Reader, Run};
use crate::tree::{Edge, Node, Slice, SliceState, bytes_in};

pub(super) enum Part<'a> {
    /// With all that lies below it.
    Node(&'a Node),
    Piece(Piece<'a>),
}

/// A range of a run, in the run's own keys.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pub run: &'a Arc<Run>,
    pub range: Range,
    /// Its share of the run's size, if that is known without a read.
    pub size_bytes: Option<u64>,
}

impl<'a> Piece<'a> {
    pub(super) fn of(slice: &'a Slice) -> Self {
        let size_bytes = (slice.state != SliceState::Unmeasured).then_some(slice.size.bytes);
        Self { run: &slice.run, range: slice.range_in_run(), size_bytes }
    }

    /// Its share of the run's size. That is zero only if it has no message.
    pub(super) fn bytes(self, reader: &Reader) -> u64 {
        self.size_bytes.unwrap_or_else(|| bytes_in(self.run, self.range, reader))
    }

    /// Its share of what the run takes on the device.
    pub(super) fn device_bytes(self, reader: &Reader) -> u64 {
        let run = self.run;
        run.share(run.device_bytes(), self.bytes(reader))
    }
}

/// Tells `found` of all that `range` refers to below some sorted, disjoint edges.
pub(super) fn parts_in<'a>(edges: &'a [Edge], range: RangeRef<'_>, found: &mut impl FnMut(Part<'a>)) {
    for edge in &edges[edges.partition_point(|edge| edge.range.end.as_ref() <= range.start)..] {
        let Some(inside) = range.intersect(edge.range.as_ref()) else { return };
        if inside == edge.range.as_ref() {
            found(Part::Node(&edge.node));
            continue;
        }
        let lifted = inside.rebased(edge.prefix().len(), &[]);
        for slice in edge.node.slices() {
            match slice.range.as_ref().intersect(lifted.as_ref()) {
                Some(all) if all == slice.range.as_ref() => found(Part::Piece(Piece::of(slice))),
                Some(some) => {
                    let range = slice.translation.to_run(some);
                    found(Part::Piece(Piece { run: &slice.run, range, size_bytes: None }));
                }
                None => {}
            }
        }
        parts_in(&edge.node.edges, lifted.as_ref(), found);
    }
}
