//! Checking that every data key belongs to a file and lies within it.

use std::collections::BTreeSet;
use std::ops::Range;

use pandofs_store::Scan;

use super::Audit;
use super::plan::{Relative, Stretch, lasting, stretches};
use crate::blocks::Extents;
use crate::error::unless_damaged;
use crate::schema::{DataKey, Family, Inode, Number, Place, Record, checked_block, decode_extent};
use crate::{BLOCK_BYTES, Error, FILE_BYTES_MAX, Kind, Result};

/// The file whose keys a scan is passing through.
struct Owner {
    place: Place,
    /// What all its keys start with.
    prefix: Vec<u8>,
    record: Option<Record>,
    extents: Vec<Range<u64>>,
    /// The end of the last stored byte.
    end_bytes: u64,
    is_misallocated: bool,
}

impl Audit {
    pub(super) fn check_data(&mut self, relatives: &[Relative]) -> Result<()> {
        for stretch in stretches(Family::Data, relatives) {
            match stretch {
                Stretch::Plain(keys) => self.check_data_in(self.view.range(keys))?,
                Stretch::Related(relative) => match unless_damaged(self.differing_files(relative))? {
                    Some(files) => {
                        files.iter().try_for_each(|file| self.check_data_in(self.view.prefix(file.own_data())))?;
                    }
                    None => self.check_data_in(self.view.prefix(relative.place.prefix(Family::Data)))?,
                },
            }
        }
        Ok(())
    }

    /// The places in a clone whose record or data is not the same as in its base, which is checked too.
    fn differing_files(&self, Relative { place, base }: &Relative) -> Result<BTreeSet<Place>> {
        let diff = |family| self.view.diff(base.prefix(family), place.prefix(family));
        let mut files = BTreeSet::from([place.clone()]);
        for difference in diff(Family::Data) {
            files.insert(place.join(&DataKey::owner(&difference?.suffix)?));
        }
        for difference in diff(Family::Metadata) {
            let suffix = difference?.suffix;
            // A scope has other keys after its records.
            if place.is_visible() || suffix.first() == Some(&0) {
                files.insert(Place::of_record_key(&[place.prefix(Family::Metadata), suffix].concat())?);
            }
        }
        Ok(files)
    }

    fn check_data_in(&mut self, scan: Scan) -> Result<()> {
        let mut current: Option<Owner> = None;
        self.scan(scan.whole(), |audit, key, value| {
            if let Some(finished) = current.take_if(|owner| !key.starts_with(&owner.prefix)) {
                audit.judge(finished)?;
            }
            match &mut current {
                Some(owner) => owner.visit(key, value),
                None => current.insert(audit.owner_of(key)?).visit(key, value),
            }
        })?;
        current.into_iter().try_for_each(|finished| self.judge(finished))
    }

    fn owner_of(&self, key: &[u8]) -> Result<Owner> {
        let place = DataKey::owner(&key[1..])?;
        if !Place::tree().contains(&place) && place.as_body().is_none() {
            return Err(Error::Corrupt("data lies outside every tree"));
        }
        let record = unless_damaged(Record::load(&self.view, &place, Number::ZERO))?.flatten();
        let prefix = place.own_data();
        Ok(Owner { place, prefix, record, extents: Vec::new(), end_bytes: 0, is_misallocated: false })
    }

    fn judge(&mut self, Owner { place, prefix, record, end_bytes, is_misallocated, .. }: Owner) -> Result<()> {
        match record {
            Some(Record::Inode(mut inode)) if inode.kind == Kind::File => {
                if is_misallocated || end_bytes > inode.size_bytes {
                    self.note(&place, "it has data outside its size or its extents");
                    inode.size_bytes = inode.size_bytes.max(end_bytes);
                    self.make_dense(&place, inode);
                }
            }
            _ if self.is_left_over(&place)? => self.stale.push(place.own_data_keys()),
            None if place != Place::tree() => {
                self.note(&place, "its data is there, but its attributes are lost");
                let mut inode = self.placeholder(Kind::File);
                inode.size_bytes = end_bytes;
                self.make_dense(&place, inode);
                self.partial.push(place);
            }
            _ => {
                self.note(&place, "it has data, but is not a regular file");
                self.repairs.delete_prefix(prefix);
            }
        }
        Ok(())
    }

    /// Whether data that has no file shows only beneath damage, which must then have taken its deletes.
    fn is_left_over(&self, place: &Place) -> Result<bool> {
        Ok(self.is_certain(&place.record_key())? && self.strict.range(place.own_data_keys()).all(|pair| pair.is_err()))
    }

    fn make_dense(&mut self, place: &Place, mut inode: Inode) {
        (inode.blocks, inode.mapped) = (inode.size_bytes.div_ceil(BLOCK_BYTES), false);
        self.repairs.delete_range(place.own_data()..place.data_key(DataKey::Block(0)));
        self.repairs.put(place.record_key(), inode.encode(Number::ZERO));
    }

    /// Space that is reserved for no file would never be free again.
    pub(super) fn check_reservations(&mut self) -> Result<()> {
        self.scan(self.view.range(lasting(Family::Reservations)), |audit, key, value| {
            let place = DataKey::owner(&key[1..])?;
            decode_extent(&key[place.prefix_bytes()..], value)?;
            match unless_damaged(Record::load(&audit.view, &place, Number::ZERO))? {
                Some(Some(Record::Inode(Inode { reserved: true, .. }))) | None => Ok(()),
                Some(_) => Err(Error::Corrupt("space is reserved for no file")),
            }
        })
    }

    /// Checks a file's extents against its inode, and returns whether all its data can be read.
    pub(super) fn check_file(&mut self, place: &Place, inode: &Inode) -> Result<bool> {
        let extents = Extents::allocated(|| self.strict.clone(), place, inode, 0).up_to(u64::MAX);
        let extents = unless_damaged(extents)?.filter(|extents| {
            let are_apart = extents.windows(2).all(|pair| pair[0].end < pair[1].start);
            are_apart && extents.iter().map(|extent| extent.end - extent.start).sum::<u64>() == inode.blocks
        });
        let Some(extents) = extents else {
            self.make_dense(place, inode.clone());
            return Ok(false);
        };
        if self.damage.is_empty() || !self.is_damaged(&place.own_data(), &place.keys(Family::Data).end) {
            return Ok(true);
        }
        let end = inode.size_bytes.div_ceil(BLOCK_BYTES);
        let stored = Vec::from_iter(extents.iter().map(|extent| extent.start.min(end)..extent.end.min(end)));
        for block in stored.iter().cloned().flatten() {
            if !self.is_certain(&place.data_key(DataKey::Block(block)))? {
                return Ok(false);
            }
        }
        self.find_stale_data(place, inode, &stored);
        Ok(true)
    }

    /// Notes the keys outside the blocks of a file that is whole. The deletes of those have been lost.
    fn find_stale_data(&mut self, place: &Place, inode: &Inode, stored: &[Range<u64>]) {
        let starts = [0].into_iter().chain(stored.iter().map(|blocks| blocks.end));
        let ends = stored.iter().map(|blocks| blocks.start).chain([u64::MAX]);
        let gaps = starts.zip(ends).map(|(start, end)| place.block_keys(start..end));
        let extents = (!inode.mapped).then(|| place.own_data()..place.data_key(DataKey::Block(0)));
        let has_any = |keys: &Range<Vec<u8>>| self.view.range(keys.clone()).next().is_some_and(|pair| pair.is_ok());
        self.stale.extend(gaps.chain(extents).filter(has_any));
    }
}

impl Owner {
    fn visit(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let suffix = &key[self.place.prefix_bytes()..];
        let inode = if let Some(Record::Inode(inode)) = &self.record { Some(inode) } else { None };
        let is_mapped = inode.is_some_and(|inode| inode.mapped);
        let DataKey::Block(block) = DataKey::decode(suffix)? else {
            self.extents.push(decode_extent(suffix, value)?);
            self.is_misallocated |= !is_mapped;
            return Ok(());
        };
        // An empty value is a block of zeros, of which the file holds at least one byte.
        let end_bytes = block * BLOCK_BYTES + checked_block(value)?.len().max(1) as u64;
        if end_bytes > FILE_BYTES_MAX {
            return Err(Error::Corrupt("a block lies past the largest size"));
        }
        self.end_bytes = end_bytes;
        let next = self.extents.get(self.extents.partition_point(|extent| extent.end <= block));
        let is_allocated = match inode {
            Some(inode) if !is_mapped => block < inode.blocks,
            _ => next.is_some_and(|extent| extent.contains(&block)),
        };
        self.is_misallocated |= !is_allocated;
        Ok(())
    }
}
