//! A B-tree of messages in memory whose pages are copied on write, so that a snapshot of it costs one count.

use std::ops;
use std::sync::Arc;

use bytes::Bytes;

use super::row::{Keyed, Row};
use crate::codec::head;
use crate::message::Kind;
use crate::range::{Cut, Direction, Range, RangeRef};

#[derive(Clone)]
pub(crate) struct Entry {
    /// The key and then the payload, most often within the batch that brought them.
    pub record: Bytes,
    key_len: u32,
    pub kind: Kind,
}

impl Entry {
    pub(crate) fn new(record: Bytes, key_len: usize, kind: Kind) -> Self {
        Self { record, key_len: key_len as u32, kind }
    }

    #[inline]
    pub(crate) fn key(&self) -> &[u8] {
        &self.record[..self.key_len as usize]
    }

    #[inline]
    pub(crate) fn payload(&self) -> &[u8] {
        &self.record[self.key_len as usize..]
    }

    pub(crate) fn shared_payload(&self) -> Bytes {
        self.record.slice(self.key_len as usize..)
    }
}

impl Keyed for Entry {
    #[inline]
    fn key(&self) -> &[u8] {
        self.key()
    }
}

/// A page with the keys from `start` on. That of a branch's first child is empty.
#[derive(Clone)]
struct Child {
    /// It is shared, so that copying a page allocates only the page.
    start: Arc<[u8]>,
    page: Arc<Page>,
}

impl Child {
    fn leaf(entries: Row<Entry>) -> Self {
        Self { start: entries[0].key().into(), page: Arc::new(Page::Leaf(entries)) }
    }

    fn branch(mut children: Row<Child>) -> Self {
        Self { start: take_first_start(&mut children), page: Arc::new(Page::Branch(children)) }
    }
}

fn take_first_start(children: &mut Row<Child>) -> Arc<[u8]> {
    let Child { start, page } = children[0].clone();
    children.remove(0..1);
    children.insert(0, Child { start: Arc::default(), page });
    start
}

impl Keyed for Child {
    #[inline]
    fn key(&self) -> &[u8] {
        &self.start
    }
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly all pages are of the larger kind")]
enum Page {
    Leaf(Row<Entry>),
    Branch(Row<Child>),
}

fn child_for_key(children: &Row<Child>, head: u64, key: &[u8]) -> usize {
    children.search(head, key).unwrap_or_else(|after| after.saturating_sub(1))
}

fn entries_in(entries: &Row<Entry>, range: RangeRef<'_>) -> ops::Range<usize> {
    entries.rank(range.start)..entries.rank(range.end)
}

/// The children that may have keys in `range`.
fn children_in(children: &Row<Child>, range: RangeRef<'_>) -> ops::RangeInclusive<usize> {
    children.rank(range.start).saturating_sub(1)..=children.rank(range.end).saturating_sub(1)
}

impl Page {
    /// Returns the page's new sibling, if it was divided.
    fn insert(&mut self, head: u64, entry: Entry, fold: impl FnOnce(&mut Entry, Entry)) -> Option<Child> {
        match self {
            Self::Leaf(entries) => match entries.search(head, entry.key()) {
                Ok(at) => fold(entries.get_mut(at), entry),
                Err(at) => entries.insert(at, entry),
            },
            Self::Branch(children) => {
                let at = child_for_key(children, head, entry.key());
                let sibling = Arc::make_mut(&mut children.get_mut(at).page).insert(head, entry, fold)?;
                children.insert(at + 1, sibling);
            }
        }
        let is_full = match self {
            Self::Leaf(entries) => entries.is_full(),
            Self::Branch(children) => children.is_full(),
        };
        is_full.then(|| self.divide())
    }

    #[cold]
    fn divide(&mut self) -> Child {
        match self {
            Self::Leaf(entries) => Child::leaf(entries.upper_half()),
            Self::Branch(children) => Child::branch(children.upper_half()),
        }
    }

    /// Returns whether anything is left. Pages are not joined, since a memtable does not live long.
    fn remove(&mut self, range: RangeRef<'_>) -> bool {
        match self {
            Self::Leaf(entries) => {
                entries.remove(entries_in(entries, range));
                !entries.is_empty()
            }
            Self::Branch(children) => {
                let (first, last) = children_in(children, range).into_inner();
                for at in (first..=last).rev() {
                    if (at != first && at != last) || !Arc::make_mut(&mut children.get_mut(at).page).remove(range) {
                        children.remove(at..at + 1);
                    }
                }
                if !children.is_empty() {
                    take_first_start(children);
                }
                !children.is_empty()
            }
        }
    }

    /// The first leaf in `direction` with entries in `range`, and which they are.
    fn seek(self: &Arc<Self>, range: RangeRef<'_>, direction: Direction) -> Option<(Arc<Self>, ops::Range<usize>)> {
        match &**self {
            Self::Leaf(entries) => {
                let inside = entries_in(entries, range);
                (!inside.is_empty()).then(|| (self.clone(), inside))
            }
            Self::Branch(children) => {
                let children = children.get(children_in(children, range))?;
                let mut found = children.iter().filter_map(|child| child.page.seek(range, direction));
                if direction == Direction::Forward { found.next() } else { found.next_back() }
            }
        }
    }

    fn gather_leaves<'a>(&'a self, leaves: &mut Vec<&'a [Entry]>) {
        match self {
            Self::Leaf(entries) => leaves.push(entries),
            Self::Branch(children) => children.iter().for_each(|child| child.page.gather_leaves(leaves)),
        }
    }
}

/// At most one message for each key.
#[derive(Clone, Default)]
pub(crate) struct Points(Option<Arc<Page>>);

impl Points {
    /// Each entry comes with the head of its key.
    pub(super) fn of_sorted(entries: Vec<(u64, Entry)>) -> Self {
        let mut level: Vec<Child> = Row::split(entries.into_iter()).map(Child::leaf).collect();
        while level.len() > 1 {
            level = Row::split(level.into_iter().map(|child| (head(&child.start), child))).map(Child::branch).collect();
        }
        Self(level.pop().map(|root| root.page))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<&Entry> {
        let (mut page, head) = (&**self.0.as_ref()?, head(key));
        loop {
            match page {
                Page::Leaf(entries) => return entries.search(head, key).ok().map(|at| &entries[at]),
                Page::Branch(children) => page = &children[child_for_key(children, head, key)].page,
            }
        }
    }

    /// If the key has a message already, `fold` gets that and the new one.
    pub(crate) fn insert(&mut self, entry: Entry, fold: impl FnOnce(&mut Entry, Entry)) {
        let root = self.0.get_or_insert_with(|| Arc::new(Page::Leaf(Row::default())));
        if let Some(sibling) = Arc::make_mut(root).insert(head(entry.key()), entry, fold) {
            let mut children = Row::default();
            children.insert(0, Child { start: Arc::default(), page: root.clone() });
            children.insert(1, sibling);
            *root = Arc::new(Page::Branch(children));
        }
    }

    pub(crate) fn remove(&mut self, range: RangeRef<'_>) {
        if let Some(root) = &mut self.0
            && root.seek(range, Direction::Forward).is_some()
            && !Arc::make_mut(root).remove(range)
        {
            self.0 = None;
        }
    }

    /// All entries in order, a page at a time.
    pub(crate) fn leaves(&self) -> Vec<&[Entry]> {
        let mut leaves = Vec::new();
        self.0.iter().for_each(|root| root.gather_leaves(&mut leaves));
        leaves
    }

    /// A cursor before the first entry of `range`, if there is one.
    pub(crate) fn cursor(&self, range: RangeRef<'_>, direction: Direction) -> Option<PointCursor> {
        let root = self.0.as_ref()?;
        let (leaf, pending) = root.seek(range, direction)?;
        Some(PointCursor { root: root.clone(), range: range.to_owned(), direction, leaf, pending, current: 0 })
    }
}

pub(crate) struct PointCursor {
    root: Arc<Page>,
    range: Range,
    direction: Direction,
    leaf: Arc<Page>,
    pending: ops::Range<usize>,
    current: usize,
}

impl PointCursor {
    #[inline]
    pub(crate) fn entry(&self) -> &Entry {
        let Page::Leaf(entries) = &*self.leaf else { unreachable!("a cursor rests only on leaves") };
        &entries[self.current]
    }

    /// Moves to the next entry, or returns false.
    pub(crate) fn advance(&mut self) -> bool {
        if self.pending.is_empty() {
            match self.direction {
                Direction::Forward => self.range.start = Cut::past(self.entry().key()),
                Direction::Backward => self.range.end = Cut::before(self.entry().key().to_vec()),
            }
            let Some(next) = self.root.seek(self.range.as_ref(), self.direction) else { return false };
            (self.leaf, self.pending) = next;
        }
        self.direction.step(&mut self.pending).map(|at| self.current = at).is_some()
    }
}
