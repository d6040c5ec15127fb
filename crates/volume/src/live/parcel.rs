//! Moving, copying and erasing the keys below a place.

use pandofs_store::{Batch, Bytes, View};

use super::{Home, Observed, Slot, Transaction};
use crate::error::unless_damaged;
use crate::schema::{DataKey, Family, Inode, Place};
use crate::{BLOCK_BYTES, NodeId, Result, Volume};

/// Up to this much, copying keys is cheaper than the seam that a range operation leaves in the store.
pub(crate) const COPY_BYTES_MAX: u64 = 128 << 10;
/// Up to this many keys, point deletes are cheaper than a range delete.
pub(crate) const POINT_DELETES_MAX: u64 = 8;

/// Everything below a place, on its way to another.
pub(crate) struct Parcel {
    from: Place,
    /// Keys that travel one by one, without the prefix of their place.
    keys: Vec<(Family, Vec<u8>, Bytes)>,
    /// Families that travel as one range operation.
    ranges: Vec<Family>,
}

impl Parcel {
    pub(crate) fn empty() -> Parcel {
        Parcel { from: Place::default(), keys: Vec::new(), ranges: Vec::new() }
    }

    /// Gathers what an inode has below its place, as keys where that comes to `copy_bytes_max` or less.
    pub(crate) fn gather(view: &View, from: Place, inode: &Inode, copy_bytes_max: u64) -> Result<Parcel> {
        let mut parcel = Parcel { from, ..Parcel::empty() };
        if inode.is_directory() {
            parcel.ranges = vec![Family::Metadata, Family::Data];
        } else if inode.blocks > copy_bytes_max / BLOCK_BYTES {
            parcel.ranges = vec![Family::Data];
        } else if inode.blocks > 0 {
            parcel.add(view, Family::Data, u64::MAX)?;
        }
        if inode.is_directory() || inode.clone_root {
            parcel.add(view, Family::Index, copy_bytes_max / 8)?;
        }
        Ok(parcel)
    }

    /// Adds a family as keys, unless they are too many or some are damaged: a range operation carries damage along.
    fn add(&mut self, view: &View, family: Family, mut room_bytes: u64) -> Result<()> {
        let first = self.keys.len();
        for pair in view.prefix(self.from.prefix(family)).whole() {
            let fitting = unless_damaged(pair)?.filter(|(key, value)| (key.len() + value.len()) as u64 <= room_bytes);
            let Some((mut key, value)) = fitting else {
                self.keys.truncate(first);
                self.ranges.push(family);
                break;
            };
            room_bytes -= (key.len() + value.len()) as u64;
            key.drain(..self.from.prefix_bytes());
            self.keys.push((family, key, value));
        }
        Ok(())
    }

    /// All of a file's data as keys, which is the only way that it can come from an old view.
    pub(super) fn copy_of_data(view: &View, from: Place) -> Result<Parcel> {
        let pairs = view.prefix(from.prefix(Family::Data)).whole();
        let keys =
            pairs.map(|pair| pair.map(|(key, value)| (Family::Data, key[from.prefix_bytes()..].to_vec(), value)));
        Ok(Parcel { keys: keys.collect::<std::result::Result<_, _>>()?, from, ranges: Vec::new() })
    }

    fn delete_keys(&self, batch: &mut Batch) {
        for (family, suffix, _) in &self.keys {
            batch.delete([&self.from.prefix(*family)[..], suffix].concat());
        }
    }

    fn put_keys(&self, batch: &mut Batch, to: &Place) {
        for (family, suffix, value) in &self.keys {
            batch.put([&to.prefix(*family)[..], suffix].concat(), value);
        }
    }

    /// Moves the ranges alone, which frees the old place for something else.
    pub(super) fn move_ranges(&mut self, batch: &mut Batch, to: Place) {
        for family in &self.ranges {
            batch.rename_prefix(self.from.prefix(*family), to.prefix(*family));
        }
        self.from = to;
    }

    pub(crate) fn copy_to(&self, batch: &mut Batch, to: &Place) {
        self.put_keys(batch, to);
        for family in &self.ranges {
            batch.clone_prefix(self.from.prefix(*family), to.prefix(*family));
        }
    }
}

/// Erases the records and data below a place, reading nothing. The index is left to the caller.
pub(crate) fn erase(batch: &mut Batch, place: &Place, inode: &Inode) {
    if inode.is_directory() {
        erase_tree(batch, place);
    } else if inode.mapped || inode.blocks > POINT_DELETES_MAX {
        batch.delete_prefix(place.prefix(Family::Data));
    } else {
        (0..inode.blocks).for_each(|block| _ = batch.delete(place.data_key(DataKey::Block(block))));
    }
}

/// Does what [`erase`] does, for a directory or for something of unknown kind.
pub(crate) fn erase_tree(batch: &mut Batch, place: &Place) {
    batch.delete_prefix(place.prefix(Family::Metadata)).delete_prefix(place.prefix(Family::Data));
}

impl Volume {
    /// Reads what moving a node will need, so that the wait for the device holds no one else up.
    pub(super) fn prefetch_parcel(&self, id: NodeId) -> Result<()> {
        let table = self.shared.table.lock();
        if table.node(id)?.written {
            return Ok(());
        }
        let Observed { view, place, inode } = table.observe(id, &self.shared.store)?;
        drop(table);
        Parcel::gather(&view, place, &inode, COPY_BYTES_MAX).map(drop)
    }
}

impl Transaction<'_> {
    /// Takes a node, its record and all below it from where they are. [`put_down`](Self::put_down) must follow.
    pub(crate) fn pick_up(&mut self, id: NodeId) -> Result<Parcel> {
        let place = self.table.locate(id)?.place;
        self.batch.delete(place.record_key());
        let parcel = Parcel::gather(&self.store().view(), place, self.inode(id)?, COPY_BYTES_MAX)?;
        parcel.delete_keys(&mut self.batch);
        self.vacate(id)?;
        Ok(parcel)
    }

    /// Leaves a node without a home, and changes no key.
    pub(super) fn vacate(&mut self, id: NodeId) -> Result<()> {
        match self.table.node(id)?.home.clone() {
            Home::Named(slot) => self.unbind(&slot)?,
            Home::Linked(_) => {
                let aliases: Vec<Slot> = self.table.aliases(id).cloned().collect();
                aliases.iter().try_for_each(|slot| self.unbind(slot))?;
            }
            _ => {}
        }
        self.set_home(id, Home::Gone(None))
    }

    /// Gives a node a home, and puts its record and its parcel there.
    pub(crate) fn put_down(&mut self, id: NodeId, mut parcel: Parcel, home: Home) -> Result<()> {
        self.set_home(id, home.clone())?;
        if let Home::Named(slot) = home {
            self.bind(slot, id)?;
        }
        let location = self.table.locate(id)?;
        self.batch.put(location.place.record_key(), self.table.node(id)?.inode.encode(location.base));
        parcel.put_keys(&mut self.batch, &location.place);
        parcel.move_ranges(&mut self.batch, location.place);
        Ok(())
    }
}
