//! What the last clone into its own source left out, so that the next one need not look at each of those again.

use std::collections::{BTreeSet, HashMap};

use crate::nodes::Name;
use crate::schema::{Number, Place};

/// More directories than this are seldom given snapshots in turn. Forgetting costs one scan for each.
const DIRECTORIES_MAX: usize = 256;
/// A gap with more unknown entries than this is no quicker to confirm than to find again.
const NEWCOMERS_MAX: usize = 256;

/// Adjacent entries of one directory.
#[derive(Clone)]
pub(crate) struct Gap {
    pub(crate) first: Name,
    pub(crate) last: Name,
    /// How many of them are known to be clones of the source.
    pub(crate) clones: u32,
    /// The others, which have come since.
    pub(crate) newcomers: BTreeSet<Name>,
}

impl Gap {
    fn spans(&self, name: &[u8]) -> bool {
        (&*self.first..=&*self.last).contains(&name)
    }
}

/// A source is told by its place and its number.
pub(crate) type Source = (Place, Number);

/// By the number of their directory.
#[derive(Default)]
pub(crate) struct KnownGaps(HashMap<Number, Vec<(Source, Gap)>>);

impl KnownGaps {
    pub(super) fn watches(&self, directory: Number) -> bool {
        !self.0.is_empty() && self.0.contains_key(&directory)
    }

    /// Takes out the gap in which a name lies.
    pub(crate) fn take(&mut self, directory: Number, source: &Source, name: &[u8]) -> Option<Gap> {
        let gaps = self.0.get_mut(&directory)?;
        Some(gaps.swap_remove(gaps.iter().position(|(of, gap)| of == source && gap.spans(name))?).1)
    }

    pub(crate) fn remember(&mut self, directory: Number, source: &Source, gap: Gap) {
        if self.0.len() >= DIRECTORIES_MAX {
            self.0.clear();
        }
        let gaps = self.0.entry(directory).or_default();
        // A rollback gives the source another number, and a rename another place.
        gaps.retain(|(of, _)| (of.0 == source.0) == (of.1 == source.1));
        gaps.retain(|(of, other)| of != source || other.last < gap.first || gap.last < other.first);
        gaps.push((source.clone(), gap));
    }

    /// Follows a name that has come or gone.
    pub(super) fn note(&mut self, directory: Number, name: &Name, has_entered: bool) {
        let Some(gaps) = self.0.get_mut(&directory) else { return };
        for (_, gap) in gaps.iter_mut().filter(|(_, gap)| gap.spans(name)) {
            if has_entered {
                gap.newcomers.insert(name.clone());
            } else if !gap.newcomers.remove(name) {
                gap.clones = gap.clones.saturating_sub(1);
            }
        }
        gaps.retain(|(_, gap)| gap.newcomers.len() <= NEWCOMERS_MAX && (gap.clones > 0 || !gap.newcomers.is_empty()));
    }
}
