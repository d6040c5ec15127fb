//! The sorted items of one page.

use std::ops::{Deref, Range};

use arrayvec::ArrayVec;

use crate::codec::head;
use crate::range::{Cut, CutRef};

const ITEMS: usize = 32;

pub(super) trait Keyed {
    fn key(&self) -> &[u8];
}

/// The heads of the keys lie together and within the page, so a search waits for memory once and not at each step.
#[derive(Clone)]
pub(super) struct Row<T> {
    /// Those past the last item are as large as can be.
    heads: [u64; ITEMS],
    items: ArrayVec<T, ITEMS>,
}

impl<T> Default for Row<T> {
    fn default() -> Self {
        Self { heads: [u64::MAX; ITEMS], items: ArrayVec::new() }
    }
}

impl<T> Deref for Row<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T: Keyed> Row<T> {
    /// Puts sorted items, each with its head, in rows that are just short of full.
    pub(super) fn split(mut items: impl Iterator<Item = (u64, T)>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let mut row = Self::default();
            for (at, (head, item)) in items.by_ref().take(ITEMS - 1).enumerate() {
                row.heads[at] = head;
                row.items.push(item);
            }
            (!row.is_empty()).then_some(row)
        })
    }

    pub(super) fn is_full(&self) -> bool {
        self.items.is_full()
    }

    /// The item's key must stay as it is.
    pub(super) fn get_mut(&mut self, at: usize) -> &mut T {
        &mut self.items[at]
    }

    /// Where the item with `key` is, or else where it would be.
    #[inline]
    pub(super) fn search(&self, head: u64, key: &[u8]) -> Result<usize, usize> {
        let start = self.heads.iter().filter(|&&other| other < head).count();
        let alike = self.heads[start..self.len()].iter().take_while(|&&other| other == head).count();
        let found = self.items[start..start + alike].binary_search_by(|item| item.key().cmp(key));
        found.map(|at| start + at).map_err(|at| start + at)
    }

    /// How many keys lie before `cut`.
    pub(super) fn rank(&self, cut: CutRef<'_>) -> usize {
        if cut.after {
            self.partition_point(|item| Cut::before(item.key()) < cut)
        } else {
            self.search(head(cut.key), cut.key).unwrap_or_else(|at| at)
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, at: usize, item: T) {
        self.heads.copy_within(at..self.items.len(), at + 1);
        self.heads[at] = head(item.key());
        self.items.insert(at, item);
    }

    pub(super) fn remove(&mut self, places: Range<usize>) {
        self.heads.copy_within(places.end.., places.start);
        self.items.drain(places);
        self.heads[self.items.len()..].fill(u64::MAX);
    }

    pub(super) fn upper_half(&mut self) -> Self {
        let mut upper = Self { items: self.items.drain(ITEMS / 2..).collect(), ..Self::default() };
        upper.heads[..ITEMS / 2].swap_with_slice(&mut self.heads[ITEMS / 2..]);
        upper
    }
}
