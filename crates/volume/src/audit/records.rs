//! Checking that the records form a tree, and that link counts and the index agree with it.

use std::collections::BTreeMap;

use super::Audit;
use super::plan::{lasting, lasting_records};
use crate::error::unless_damaged;
use crate::live::erase;
use crate::schema::{CloneMark, Family, Inode, Mark, Number, Place, Record, links_below};
use crate::time::Clock;
use crate::{Caller, Error, Kind, Result, Timestamp};

/// What the records seen so far lead one to expect of the rest.
#[derive(Default)]
struct Expected {
    /// The directory whose records the scan is in.
    current: Option<Place>,
    /// Directories whose records have not all been seen, each with its subdirectories so far.
    directories: BTreeMap<Place, (Inode, u32)>,
    /// Hard-linked files by id. Their records sort before all names of them in the visible tree.
    linked: BTreeMap<u64, Linked>,
    /// What the index should hold. Of a clone's mark, only whether it has an identity is known.
    marks: BTreeMap<Place, Mark>,
    has_root: bool,
}

struct Linked {
    inode: Inode,
    names: u32,
    is_whole: bool,
}

impl Audit {
    pub(super) fn check_records(&mut self) -> Result<()> {
        let mut expected = Expected::default();
        for keys in lasting_records() {
            self.scan(self.view.range(keys).whole(), |audit, key, value| {
                audit.check_record(&mut expected, Place::of_record_key(key)?, Record::decode(value, Number::ZERO)?)
            })?;
        }
        // What is hidden may be half made, so it is not checked. But the names in its index count as links.
        for hidden in links_below(&self.view, &Place::all_hidden()) {
            if let Some((_, link)) = unless_damaged(hidden)? {
                expected.linked.entry(link).and_modify(|linked| linked.names += 1);
            }
        }
        while let Some((place, (inode, subdirectories))) = expected.directories.pop_first() {
            self.check_directory(&place, inode, subdirectories);
        }
        if !expected.has_root {
            self.restore_directory(&Place::tree())?;
        }
        for (link, linked) in expected.linked {
            self.check_link_count(Place::linked(link), linked);
        }
        self.check_index(expected.marks)
    }

    fn check_record(&mut self, expected: &mut Expected, place: Place, record: Record) -> Result<()> {
        let parent = place.parent();
        if parent.is_empty() {
            return self.check_top(expected, place, record);
        }
        if expected.current.as_ref() != Some(&parent) {
            while let Some(entry) = expected.directories.first_entry().filter(|entry| *entry.key() < parent) {
                let (place, (inode, subdirectories)) = entry.remove_entry();
                self.check_directory(&place, inode, subdirectories);
            }
            if !expected.directories.contains_key(&parent) {
                self.restore_directory(&parent)?;
            }
            expected.current = Some(parent.clone());
        }
        match record {
            Record::Link(link) => self.check_link(expected, place, link),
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
        match (record, place.link_id()) {
            (Record::Inode(inode), Some(link)) if !inode.is_directory() => {
                let is_whole = self.check_file(&place, &inode)?;
                expected.linked.insert(link, Linked { inode, names: 0, is_whole });
                Ok(())
            }
            (Record::Inode(inode), _) if place == Place::tree() && inode.is_directory() => {
                expected.has_root = true;
                self.check_inode(expected, place, inode)
            }
            _ => Err(Error::Corrupt("a record lies outside every tree")),
        }
    }

    fn check_inode(&mut self, expected: &mut Expected, place: Place, inode: Inode) -> Result<()> {
        self.count(&inode);
        if inode.clone_root {
            let mark = CloneMark { identity: inode.snapshot_root.then_some(0), ..CloneMark::default() };
            expected.marks.insert(place.clone(), Mark::Clone(mark));
        }
        if inode.is_directory() {
            expected.directories.insert(place, (inode, 0));
        } else if !self.check_file(&place, &inode)? {
            self.note_partial(place, "part of its data cannot be read");
        }
        Ok(())
    }

    fn check_link(&mut self, expected: &mut Expected, place: Place, link: u64) -> Result<()> {
        let Some(linked) = expected.linked.get_mut(&link) else {
            self.repairs.delete(place.record_key());
            self.note_partial(place, "it is a hard link to a file whose attributes are lost");
            return Ok(());
        };
        linked.names += 1;
        self.count(&linked.inode);
        expected.marks.insert(place.clone(), Mark::Link(link));
        if !linked.is_whole {
            self.note_partial(place, "part of its data cannot be read");
        }
        Ok(())
    }

    fn note_partial(&mut self, place: Place, what: &str) {
        self.note(&place, what);
        self.partial.push(place);
    }

    fn count(&mut self, inode: &Inode) {
        *if inode.is_directory() { &mut self.directories } else { &mut self.files } += 1;
        self.bytes = self.bytes.saturating_add(inode.size_bytes);
    }

    fn check_directory(&mut self, place: &Place, inode: Inode, subdirectories: u32) {
        let records = place.children_after(b"");
        if self.is_damaged(&records.start, &records.end) {
            self.note(place, "some of its entries cannot be read");
        } else if inode.links != subdirectories + 2 {
            self.correct_links(place, inode, subdirectories + 2);
        }
    }

    fn check_link_count(&mut self, place: Place, Linked { inode, names, .. }: Linked) {
        if names == 0 {
            self.note(&place, "a hard-linked file has lost all its names");
            erase(self.repairs.delete(place.record_key()), &place, &inode);
        } else if inode.links != names {
            self.correct_links(&place, inode, names);
        }
    }

    fn correct_links(&mut self, place: &Place, mut inode: Inode, links: u32) {
        self.note(place, format!("a link count is {} and should be {links}", inode.links));
        inode.links = links;
        self.repairs.put(place.record_key(), inode.encode(Number::ZERO));
    }

    /// Deals with records whose directory was not seen.
    fn restore_directory(&mut self, directory: &Place) -> Result<()> {
        self.note(directory, "the directory's attributes are lost");
        let mut place = directory.clone();
        while Place::tree().contains(&place) {
            match unless_damaged(Record::load(&self.view, &place, Number::ZERO))?.flatten() {
                Some(Record::Inode(inode)) if inode.is_directory() => return Ok(()),
                Some(_) if place != Place::tree() => break,
                _ => {
                    let record = self.placeholder(Kind::Directory).encode(Number::ZERO);
                    self.repairs.put(place.record_key(), record);
                }
            }
            if place == Place::tree() {
                return Ok(());
            }
            place = place.parent();
        }
        // There is no directory for them to be in.
        self.repairs.delete_prefix(place.prefix(Family::Metadata)).delete_prefix(directory.prefix(Family::Data));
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

    fn check_index(&mut self, mut expected: BTreeMap<Place, Mark>) -> Result<()> {
        self.scan(self.view.range(lasting(Family::Index)), |audit, key, value| {
            let (place, mark) = (Place::decode(&key[1..])?, Mark::decode(value)?);
            let agrees = match (expected.get(&place), &mark) {
                (Some(Mark::Clone(wanted)), Mark::Clone(mark)) => wanted.identity.is_some() == mark.identity.is_some(),
                (wanted, mark) => wanted == Some(mark),
            };
            if agrees {
                expected.remove(&place);
            } else {
                audit.note(&place, "the index lists it wrongly as a hard link or a clone");
                audit.repairs.delete(key);
            }
            Ok(())
        })?;
        for (place, mut mark) in expected {
            self.note(&place, "it is missing from the index of hard links and clones");
            if let Mark::Clone(CloneMark { identity: Some(identity), .. }) = &mut mark {
                *identity = Clock::System.identity(0)?;
            }
            self.repairs.put(place.prefix(Family::Index), mark.encode());
        }
        Ok(())
    }
}
