//! Layers: what a node buffers.

use std::sync::Arc;

use super::Edge;
use crate::range::{Range, RangeRef, Translation, overlapping};
use crate::run::{Run, Size};

/// What is known of the contents of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SliceState {
    /// It was cut without a look at the run. Its size is an upper bound, and it may hold nothing.
    Unmeasured,
    /// Its range runs from its first key to its last.
    Measured,
    /// It could not be read. Merges go around it, so it keeps hiding what it may have replaced, and reads still try it.
    Damaged,
}

/// The part of a run that lies in a range.
#[derive(Clone)]
pub(crate) struct Slice {
    pub run: Arc<Run>,
    pub range: Range,
    pub translation: Translation,
    pub size: Size,
    pub state: SliceState,
}

impl PartialEq for Slice {
    fn eq(&self, other: &Self) -> bool {
        self.run.id == other.run.id && self.range == other.range && self.translation == other.translation
    }
}

impl Slice {
    /// All of a run whose keys span `range`, under its own names.
    pub(crate) fn whole(run: Arc<Run>, range: Range) -> Self {
        Self { size: run.size, run, range, translation: Translation::default(), state: SliceState::Measured }
    }

    /// `piece` lies within the slice.
    pub(crate) fn narrowed(&self, piece: RangeRef<'_>) -> Self {
        let unchanged = piece == self.range.as_ref() || self.state == SliceState::Damaged;
        Self {
            run: self.run.clone(),
            range: piece.to_owned(),
            translation: self.translation.clone(),
            size: self.size,
            state: if unchanged { self.state } else { SliceState::Unmeasured },
        }
    }

    pub(crate) fn range_in_run(&self) -> Range {
        self.translation.to_run(self.range.as_ref())
    }

    /// The name here of a range of the run that lies within the slice.
    pub(crate) fn range_here(&self, in_run: RangeRef<'_>) -> Range {
        in_run.rebased(self.translation.prefix.len(), &self.range.start.key[..self.translation.strip])
    }

    /// The slice as the part of it in `damaged` and the parts around that.
    pub(crate) fn isolate(&self, damaged: &Range) -> Vec<Self> {
        let range = self.range.as_ref();
        let around = range.without(std::slice::from_ref(damaged)).into_iter().map(|piece| self.narrowed(piece));
        let inside = range.intersect(damaged.as_ref()).map(|piece| self.narrowed(piece));
        around.chain(inside.map(|slice| Self { state: SliceState::Damaged, ..slice })).collect()
    }
}

#[derive(Clone)]
pub(crate) enum Layer {
    Slice(Slice),
    /// Range deletes: sorted, disjoint, and at least one.
    Erase(Vec<Range>),
    /// Sends the keys in an edge's range to its node, which is lower than the node that holds this.
    Goto(Edge),
}

impl Layer {
    pub(crate) fn range(&self) -> RangeRef<'_> {
        match self {
            Self::Slice(slice) => slice.range.as_ref(),
            Self::Erase(ranges) => ranges[0].as_ref().hull(ranges[ranges.len() - 1].as_ref()),
            Self::Goto(edge) => edge.range.as_ref(),
        }
    }

    pub(crate) fn slice(&self) -> Option<&Slice> {
        if let Self::Slice(slice) = self { Some(slice) } else { None }
    }

    pub(crate) fn goto(&self) -> Option<&Edge> {
        if let Self::Goto(edge) = self { Some(edge) } else { None }
    }

    /// Those of `ranges` that lie in `within`, as a layer.
    pub(crate) fn erase(ranges: &[Range], within: RangeRef<'_>) -> Option<Self> {
        let inside = overlapping(ranges, within).iter().filter_map(|range| range.as_ref().intersect(within));
        let ranges: Vec<_> = inside.map(RangeRef::to_owned).collect();
        (!ranges.is_empty()).then_some(Self::Erase(ranges))
    }

    /// The same layer for keys whose first `strip` bytes are replaced by `prefix`. Lifting is this with no prefix.
    pub(crate) fn rebased(&self, strip: usize, prefix: &[u8]) -> Self {
        match self {
            Self::Slice(slice) => {
                let old = &slice.translation;
                // Stripped bytes that the run's keys do have must now come from the translation.
                let lifted = slice.range.start.key.get(old.strip..strip).unwrap_or_default();
                let translation = Translation {
                    strip: old.strip.saturating_sub(strip) + prefix.len(),
                    prefix: [&old.prefix, lifted].concat(),
                };
                let range = slice.range.as_ref().rebased(strip, prefix);
                Self::Slice(Slice { run: slice.run.clone(), range, translation, ..*slice })
            }
            Self::Erase(ranges) => {
                Self::Erase(ranges.iter().map(|range| range.as_ref().rebased(strip, prefix)).collect())
            }
            Self::Goto(edge) => Self::Goto(edge.rebased(strip, prefix)),
        }
    }
}
