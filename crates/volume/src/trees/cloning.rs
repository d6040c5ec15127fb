//! The keys of a clone: two range operations, and then a visit to each entry that the index marks.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use pandofs_store::{Batch, MAX_BATCH_CLONES, Store, View};

use crate::live::{COPY_BYTES_MAX, Home, Observed, Parcel, Serials, Transaction, erase_tree};
use crate::schema::{CloneMark, Family, Inode, Mark, Number, Place, Record, links_below, marks_below};
use crate::{Error, NodeId, Result, Volume};

/// A tree may have very many hard-linked files, so only the smallest are copied rather than shared.
const LINKED_COPY_BYTES_MAX: u64 = 16 << 10;
/// Each hard-linked file may take one of a batch's clones. A tree with more is cloned out of sight, in several.
const LINKED_PER_BATCH: usize = MAX_BATCH_CLONES / 2;

/// What becomes of the clones that lie inside the source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nested {
    Keep,
    /// Those of the source itself are left out, or each snapshot kept inside its source would hold all before it.
    LeaveOutEarlier,
    /// They turn into plain, writable directories and files.
    Flatten,
}

/// Among the marks below a directory, its own clones and all snapshots, with their places relative to it. What lies
/// inside one of them does not count, since that goes or stays as a whole.
pub(super) fn outermost_clones<'a>(
    marks: &'a [(Place, Mark)],
    place: &Place,
    number: Number,
) -> Vec<(Place, &'a CloneMark)> {
    let (mut found, mut closed) = (Vec::new(), None::<&Place>);
    for (at, mark) in marks {
        let Mark::Clone(clone) = mark else { continue };
        if at == place || closed.is_some_and(|closed| closed.contains(at)) {
            continue;
        }
        if clone.is_clone_of(place, number) || clone.identity.is_some() {
            found.extend(at.relative_to(place).map(|relative| (relative, clone)));
            closed = Some(at);
        }
    }
    found
}

impl Volume {
    /// Whether a node can be cloned straight to a name. This also reads the index while that holds no one up.
    pub(super) fn clones_in_one_batch(&self, source: NodeId) -> Result<bool> {
        let Observed { view, place, .. } = self.shared.table.lock().observe(source, &self.shared.store)?;
        Ok(links_below(&view, &place).take(LINKED_PER_BATCH).count() < LINKED_PER_BATCH)
    }
}

impl Transaction<'_> {
    /// Clones a node to a free home, unmarked. It must be the first step of the transaction.
    pub(super) fn clone_node(&mut self, source: NodeId, home: Home, nested: Nested) -> Result<NodeId> {
        let location = self.table.locate(source)?;
        if location.removed {
            return Err(Error::NotFound);
        }
        let to = match &home {
            Home::Named(slot) => self.place_of(slot)?,
            Home::Hidden(hidden) => Place::hidden(*hidden),
            _ => unreachable!("a clone is made under a name or hidden"),
        };
        let (view, mut inode) = (self.store().view(), self.inode(source)?.clone());
        (inode.clone_root, inode.snapshot_root) = (false, false);
        let hidden = if let Home::Hidden(hidden) = home { Some(hidden) } else { None };
        let store = hidden.map(|_| self.store());
        // If this fails half way, or the process dies, its record is what gets the rest erased.
        if let Some(hidden) = hidden.filter(|_| inode.is_directory()) {
            self.batch.put(to.record_key(), inode.encode(Number::ZERO));
            self.abandon_on_failure = Some((hidden, inode.clone()));
        }
        let root = self.unlocked(|batch, serials| {
            let number = inode.number.for_clone(serials.take());
            if inode.is_directory() {
                let shift = number.minus(inode.number);
                let numbers = HashMap::from([(Place::default(), inode.number)]);
                let (from, edited) = (&location.place, BTreeMap::new());
                Cloning { view: &view, store, batch, serials, from, to: &to, shift, numbers, edited }
                    .run(&mut inode, nested)?;
            } else {
                Parcel::gather(&view, location.place, &inode, COPY_BYTES_MAX)?.copy_to(batch, &to);
                inode.links = 1;
            }
            inode.number = number;
            Ok::<Inode, Error>(inode)
        })?;
        let id = self.insert(root)?;
        if let Home::Named(slot) = &home {
            self.note_entering(slot.parent, id)?;
        }
        self.put_down(id, Parcel::empty(), home)?;
        Ok(id)
    }
}

/// The clone of one directory. Places are relative to its root.
struct Cloning<'a> {
    view: &'a View,
    /// Present if the clone is hidden, and so may be written in several batches.
    store: Option<&'a Store>,
    batch: &'a mut Batch,
    serials: &'a mut Serials,
    from: &'a Place,
    to: &'a Place,
    /// What the clone adds to every inode number.
    shift: Number,
    /// The numbers of the source's directories, as far as they were needed.
    numbers: HashMap<Place, Number>,
    /// Records that differ from the source's, with their numbers left relative.
    edited: BTreeMap<Place, Inode>,
}

impl Cloning<'_> {
    fn run(mut self, root: &mut Inode, nested: Nested) -> Result<()> {
        for family in [Family::Metadata, Family::Data] {
            self.batch.clone_prefix(self.from.prefix(family), self.to.prefix(family));
        }
        let marks = marks_below(self.view, self.from).collect::<Result<Vec<_>>>()?;
        let mut left_out = Vec::new();
        if nested == Nested::LeaveOutEarlier {
            let clones = outermost_clones(&marks, self.from, root.number).into_iter();
            left_out
                .extend(clones.filter(|(_, mark)| mark.is_clone_of(self.from, root.number)).map(|(place, _)| place));
        }
        left_out.iter().try_for_each(|place| self.leave_out(place, root))?;

        let mut links: BTreeMap<u64, Vec<Place>> = BTreeMap::new();
        for (place, mark) in marks {
            let Some(place) = place.relative_to(self.from).filter(|place| !place.is_empty()) else { continue };
            let before = &left_out[..left_out.partition_point(|other| *other <= place)];
            match mark {
                _ if before.last().is_some_and(|other| other.contains(&place)) => {}
                Mark::Link(link) => links.entry(link).or_default().push(place),
                Mark::Clone(_) if nested == Nested::Flatten => {
                    let inode = self.edit(place)?;
                    (inode.clone_root, inode.snapshot_root) = (false, false);
                }
                Mark::Clone(_) => _ = self.batch.put(self.to.join(&place).prefix(Family::Index), mark.encode()),
            }
        }
        for (done, (link, names)) in links.into_iter().enumerate() {
            if let Some(store) = self.store.filter(|_| (done + 1) % LINKED_PER_BATCH == 0) {
                self.serials.write(store, std::mem::take(self.batch))?;
            }
            self.clone_linked(link, &names)?;
        }
        for (place, inode) in &self.edited {
            self.batch.put(self.to.join(place).record_key(), inode.encode(Number::ZERO));
        }
        Ok(())
    }

    fn edit(&mut self, place: Place) -> Result<&mut Inode> {
        Ok(match self.edited.entry(place) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let inode = Inode::load(self.view, &self.from.join(entry.key()), Number::ZERO)?;
                entry.insert(inode)
            }
        })
    }

    /// Only a directory can hold the destination, so its clones are directories too.
    fn leave_out(&mut self, place: &Place, root: &mut Inode) -> Result<()> {
        let copy = self.to.join(place);
        self.batch.delete(copy.record_key());
        erase_tree(self.batch, &copy);
        let parent = if place.parent().is_empty() { root } else { self.edit(place.parent())? };
        parent.links = parent.links.saturating_sub(1).max(2);
        Ok(())
    }

    /// Gives the names that a hard-linked file has in the clone a file of their own.
    fn clone_linked(&mut self, link: u64, names: &[Place]) -> Result<()> {
        let mut inode = Inode::load_linked(self.view, link)?;
        inode.links = names.len() as u32;
        let (place, base) = if let [only] = names {
            (self.to.join(only), self.number_of(only.parent())?)
        } else {
            let new_link = self.serials.take();
            for name in names.iter().map(|name| self.to.join(name)) {
                self.batch.put(name.record_key(), Record::encode_link(new_link));
                self.batch.put(name.prefix(Family::Index), Mark::Link(new_link).encode());
            }
            inode.number = inode.number.plus(self.shift);
            (Place::linked(new_link), Number::ZERO)
        };
        self.batch.put(place.record_key(), inode.encode(base));
        Parcel::gather(self.view, Place::linked(link), &inode, LINKED_COPY_BYTES_MAX)?.copy_to(self.batch, &place);
        Ok(())
    }

    /// The number of a directory in the source.
    fn number_of(&mut self, directory: Place) -> Result<Number> {
        let (mut unknown, mut place) = (Vec::new(), directory);
        while !self.numbers.contains_key(&place) {
            let parent = place.parent();
            unknown.push(std::mem::replace(&mut place, parent));
        }
        let mut number = self.numbers[&place];
        for place in unknown.into_iter().rev() {
            number = Inode::load(self.view, &self.from.join(&place), number)?.number;
            self.numbers.insert(place, number);
        }
        Ok(number)
    }
}
