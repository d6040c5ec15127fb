//! Checking that the records form a tree, and that link counts and the index agree with it.

use std::collections::BTreeMap;

use super::links::LinkCheck;
use super::plan::{lasting, tree_records};
use super::{Audit, Doubtful};
use crate::error::unless_damaged;
use crate::schema::{Family, Inode, Mark, Number, Place, Record};
use crate::time::random_identity;
use crate::{Caller, Error, Kind, Result, Timestamp};

const OUTSIDE: Error = Error::Corrupt("a record lies outside every tree");

/// What the records seen so far lead one to expect of the rest.
#[derive(Default)]
struct Expected {
    /// The directory whose records the scan is in.
    current: Option<Place>,
    /// Directories whose records have not all been seen, each with its subdirectories so far.
    directories: BTreeMap<Place, (Inode, u32)>,
    /// The clones that the index should list, each with whether it is a snapshot.
    clones: BTreeMap<Place, bool>,
    links: LinkCheck,
    has_root: bool,
}

impl Audit {
    pub(super) fn check_records(&mut self) -> Result<()> {
        let mut expected = Expected::default();
        for keys in tree_records() {
            self.scan(self.view.range(keys).whole(), |audit, key, value| {
                audit.check_record(&mut expected, Place::of_record_key(key)?, value)
            })?;
        }
        while let Some((place, (inode, subdirectories))) = expected.directories.pop_first() {
            self.check_directory(&place, inode, subdirectories);
        }
        if !expected.has_root {
            self.restore_directory(&mut expected.links, &Place::tree())?;
        }
        expected.links.finish(self)?;
        self.check_reservations()?;
        self.check_index(expected.clones)
    }

    fn check_record(&mut self, expected: &mut Expected, place: Place, value: &[u8]) -> Result<()> {
        let (parent, record) = (place.parent(), Record::decode(value, Number::ZERO)?);
        if parent.is_empty() {
            return self.check_top(expected, place, record);
        }
        if expected.current.as_ref() != Some(&parent) {
            while let Some(entry) = expected.directories.first_entry().filter(|entry| *entry.key() < parent) {
                let (place, (inode, subdirectories)) = entry.remove_entry();
                self.check_directory(&place, inode, subdirectories);
            }
            if !expected.directories.contains_key(&parent) {
                self.restore_directory(&mut expected.links, &parent)?;
            }
            expected.current = Some(parent.clone());
        }
        match record {
            Record::Link(_) if place.is_visible() => match expected.links.check_name(self, &place, value)? {
                Some((body, inode)) => self.check_leaf(place, &Place::body(body), &inode),
                None => {
                    self.repairs.delete(place.record_key());
                    self.note_partial(place, "it is a hard link to a file whose attributes are lost");
                    Ok(())
                }
            },
            Record::Link(_) => Err(OUTSIDE),
            Record::Inode(inode) => {
                if let Some((_, subdirectories)) = expected.directories.get_mut(&parent) {
                    *subdirectories += u32::from(inode.is_directory());
                }
                if !inode.is_directory() && inode.links != 1 {
                    self.correct_links(&place, inode.clone(), 1);
                }
                self.check_inode(expected, place, inode)
            }
        }
    }

    /// Checks a record that has no directory.
    fn check_top(&mut self, expected: &mut Expected, place: Place, record: Record) -> Result<()> {
        match record {
            Record::Inode(inode) if place == Place::tree() && inode.is_directory() => {
                expected.has_root = true;
                self.check_inode(expected, place, inode)
            }
            _ => Err(OUTSIDE),
        }
    }

    fn check_inode(&mut self, expected: &mut Expected, place: Place, inode: Inode) -> Result<()> {
        if inode.clone_root {
            expected.clones.insert(place.clone(), inode.snapshot_root);
        }
        if !inode.is_directory() {
            return self.check_leaf(place.clone(), &place, &inode);
        }
        self.check_permissions(&place, &place, &inode)?;
        self.directories += 1;
        expected.directories.insert(place, (inode, 0));
        Ok(())
    }

    /// Checks a name of anything but a directory.
    fn check_leaf(&mut self, name: Place, content: &Place, inode: &Inode) -> Result<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes.saturating_add(inode.size_bytes));
        self.check_permissions(&name, content, inode)?;
        if !self.has_certain_records(&name, content)? {
            self.note_partial(name, "damage may have taken a later version of it");
        } else if !self.check_file(content, inode)? {
            self.note_partial(name, "part of its data cannot be read");
        }
        Ok(())
    }

    fn check_permissions(&mut self, name: &Place, content: &Place, inode: &Inode) -> Result<()> {
        if !self.damage.is_empty() && inode.kind != Kind::Symlink && !self.is_certain(&content.record_key())? {
            self.doubtful.push(Doubtful { name: name.clone(), content: content.clone(), inode: inode.clone() });
        }
        Ok(())
    }

    /// Which file a hard link leads to depends on the directories above it too.
    fn has_certain_records(&self, name: &Place, content: &Place) -> Result<bool> {
        if self.damage.is_empty() {
            return Ok(true);
        }
        let above = std::iter::successors(Some(name.clone()), |place| Some(place.parent()).filter(Place::is_visible));
        for place in above.take_while(|_| name != content).chain([content.clone()]) {
            if !self.is_certain(&place.record_key())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn note_partial(&mut self, place: Place, what: &str) {
        self.note(&place, what);
        self.partial.push(place);
    }

    fn check_directory(&mut self, place: &Place, inode: Inode, subdirectories: u32) {
        let records = place.children_after(b"");
        if self.is_damaged(&records.start, &records.end) {
            self.note(place, "some of its entries cannot be read");
        } else if inode.links != subdirectories + 2 {
            self.correct_links(place, inode, subdirectories + 2);
        }
    }

    fn correct_links(&mut self, place: &Place, mut inode: Inode, links: u32) {
        self.note(place, format!("a link count is {} and should be {links}", inode.links));
        inode.links = links;
        self.repairs.put(place.record_key(), inode.encode(Number::ZERO));
    }

    /// Deals with records whose directory was not seen.
    fn restore_directory(&mut self, links: &mut LinkCheck, directory: &Place) -> Result<()> {
        self.note(directory, "the directory's attributes are lost");
        let mut place = directory.clone();
        while Place::tree().contains(&place) {
            match unless_damaged(Record::load(&self.view, &place, Number::ZERO))?.flatten() {
                Some(Record::Inode(inode)) if inode.is_directory() => return Ok(()),
                Some(_) if place != Place::tree() => break,
                _ => {
                    let mut inode = self.placeholder(Kind::Directory);
                    inode.number = links.relative_number(&self.view, &place)?.unwrap_or(inode.number);
                    self.repairs.put(place.record_key(), inode.encode(Number::ZERO));
                }
            }
            if place == Place::tree() {
                return Ok(());
            }
            place = place.parent();
        }
        // There is no directory for them to be in. A file in its place keeps its own data.
        let data_below = directory.own_data_keys().end..directory.keys(Family::Data).end;
        self.repairs.delete_prefix(place.prefix(Family::Metadata)).delete_range(data_below);
        Ok(())
    }

    /// An inode to stand in for a lost one. Nothing says who may read it, so only the salvaging user may, who can
    /// read the whole image anyway.
    pub(super) fn placeholder(&self, kind: Kind) -> Inode {
        let mode = if kind == Kind::Directory { 0o700 } else { 0o600 };
        let mut inode = Inode::blank(kind, mode, Timestamp::default());
        Caller { uid: inode.uid, gid: inode.gid, .. } = Caller::current();
        inode.number = Number::ZERO.for_clone(u64::MAX - self.repairs.len_bytes() as u64);
        inode
    }

    fn check_index(&mut self, mut expected: BTreeMap<Place, bool>) -> Result<()> {
        self.scan(self.view.range(lasting(Family::Index)), |audit, key, value| {
            let (place, mark) = (Place::decode(&key[1..])?, Mark::decode(value)?);
            if expected.get(&place) == Some(&mark.identity.is_some()) {
                expected.remove(&place);
            } else {
                audit.note(&place, "the index lists it wrongly as a clone");
                audit.repairs.delete(key);
            }
            Ok(())
        })?;
        for (place, is_snapshot) in expected {
            self.note(&place, "it is missing from the index of clones");
            let mark = Mark { identity: is_snapshot.then(random_identity).transpose()?, ..Mark::default() };
            self.repairs.put(place.prefix(Family::Index), mark.encode());
        }
        Ok(())
    }
}
