//! A B-tree of messages in memory whose pages are copied on write, so that a snapshot of it costs one count.

use std::cmp::Ordering;
use std::ops;
use std::sync::Arc;

use bytes::Bytes;

use crate::codec::head;
use crate::message::Kind;
use crate::range::{Cut, CutRef, Direction, Range, RangeRef};

const PAGE_ENTRIES: usize = 32;

#[derive(Clone)]
pub(crate) struct Entry {
    head: u64,
    /// The key and then the payload, most often within the batch that brought them.
    pub record: Bytes,
    key_len: u32,
    pub kind: Kind,
}

impl Entry {
    pub(crate) fn new(record: Bytes, key_len: usize, kind: Kind) -> Self {
        Self { head: head(&record[..key_len]), record, key_len: key_len as u32, kind }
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

/// A key and its head. It is shared, so that copying a page allocates only the page.
type Separator = (u64, Arc<[u8]>);

#[derive(Clone)]
enum Page {
    Leaf(Vec<Entry>),
    /// Child `n + 1` has the keys from separator `n` on.
    Branch {
        separators: Vec<Separator>,
        children: Vec<Arc<Page>>,
    },
}

#[inline]
fn order(head: u64, key: &[u8], other_head: u64, other: &[u8]) -> Ordering {
    head.cmp(&other_head).then_with(|| key.cmp(other))
}

fn child_for_key(separators: &[Separator], head: u64, key: &[u8]) -> usize {
    separators.partition_point(|(other_head, other)| order(*other_head, other, head, key).is_le())
}

fn search(entries: &[Entry], head: u64, key: &[u8]) -> Result<usize, usize> {
    entries.binary_search_by(|entry| entry.head.cmp(&head).then_with(|| entry.key().cmp(key)))
}

fn rank(entries: &[Entry], cut: CutRef<'_>) -> usize {
    entries.partition_point(|entry| Cut::before(entry.key()) < cut)
}

/// The children that may have keys in `range`.
fn children_in(separators: &[Separator], range: RangeRef<'_>) -> ops::RangeInclusive<usize> {
    let first = separators.partition_point(|(_, key)| Cut::before(&key[..]) <= range.start);
    first..=first + separators[first..].partition_point(|(_, key)| Cut::before(&key[..]) < range.end)
}

fn upper_half<T>(items: &mut Vec<T>, from: usize) -> Vec<T> {
    let mut upper = Vec::with_capacity(PAGE_ENTRIES + 1);
    upper.extend(items.drain(from..));
    upper
}

type Sibling = (Separator, Arc<Page>);

impl Page {
    fn insert(&mut self, entry: Entry, fold: impl FnOnce(&mut Entry, Entry)) -> Option<Sibling> {
        match self {
            Self::Leaf(entries) => {
                match search(entries, entry.head, entry.key()) {
                    Ok(at) => fold(&mut entries[at], entry),
                    Err(at) => entries.insert(at, entry),
                }
                let upper = (entries.len() >= PAGE_ENTRIES).then(|| upper_half(entries, PAGE_ENTRIES / 2))?;
                Some(((upper[0].head, upper[0].key().into()), Arc::new(Self::Leaf(upper))))
            }
            Self::Branch { separators, children } => {
                let at = child_for_key(separators, entry.head, entry.key());
                let (separator, sibling) = Arc::make_mut(&mut children[at]).insert(entry, fold)?;
                separators.insert(at, separator);
                children.insert(at + 1, sibling);
                let children = (children.len() >= PAGE_ENTRIES).then(|| upper_half(children, PAGE_ENTRIES / 2))?;
                let upper = Self::Branch { separators: upper_half(separators, PAGE_ENTRIES / 2), children };
                Some((separators.pop()?, Arc::new(upper)))
            }
        }
    }

    /// Returns whether anything is left. Pages are not joined, since a table does not live long.
    fn remove(&mut self, range: RangeRef<'_>) -> bool {
        match self {
            Self::Leaf(entries) => {
                entries.drain(rank(entries, range.start)..rank(entries, range.end));
                !entries.is_empty()
            }
            Self::Branch { separators, children } => {
                let (first, last) = children_in(separators, range).into_inner();
                for at in (first..=last).rev() {
                    if (at != first && at != last) || !Arc::make_mut(&mut children[at]).remove(range) {
                        children.remove(at);
                        if !separators.is_empty() {
                            separators.remove(at.saturating_sub(1));
                        }
                    }
                }
                !children.is_empty()
            }
        }
    }

    /// The first leaf in `direction` with entries in `range`, and which they are.
    fn seek(self: &Arc<Self>, range: RangeRef<'_>, direction: Direction) -> Option<(Arc<Self>, ops::Range<usize>)> {
        match &**self {
            Self::Leaf(entries) => {
                let inside = rank(entries, range.start)..rank(entries, range.end);
                (!inside.is_empty()).then(|| (self.clone(), inside))
            }
            Self::Branch { separators, children } => {
                let mut found =
                    children[children_in(separators, range)].iter().filter_map(|child| child.seek(range, direction));
                if direction == Direction::Forward { found.next() } else { found.next_back() }
            }
        }
    }

    fn for_each<E>(&self, visit: &mut impl FnMut(&Entry) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Leaf(entries) => entries.iter().try_for_each(visit),
            Self::Branch { children, .. } => children.iter().try_for_each(|child| child.for_each(visit)),
        }
    }
}

/// At most one message for each key.
#[derive(Clone, Default)]
pub(crate) struct Points(Option<Arc<Page>>);

impl Points {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<&Entry> {
        let (mut page, head) = (&**self.0.as_ref()?, head(key));
        loop {
            match page {
                Page::Leaf(entries) => return search(entries, head, key).ok().map(|at| &entries[at]),
                Page::Branch { separators, children } => page = &children[child_for_key(separators, head, key)],
            }
        }
    }

    /// If the key has a message already, `fold` gets that and the new one.
    pub(crate) fn insert(&mut self, entry: Entry, fold: impl FnOnce(&mut Entry, Entry)) {
        let root = self.0.get_or_insert_with(|| Arc::new(Page::Leaf(Vec::new())));
        if let Some((separator, sibling)) = Arc::make_mut(root).insert(entry, fold) {
            *root = Arc::new(Page::Branch { separators: vec![separator], children: vec![root.clone(), sibling] });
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

    pub(crate) fn for_each<E>(&self, mut visit: impl FnMut(&Entry) -> Result<(), E>) -> Result<(), E> {
        self.0.as_ref().map_or(Ok(()), |root| root.for_each(&mut visit))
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
