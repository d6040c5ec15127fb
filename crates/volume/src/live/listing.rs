//! Listing a directory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pandofs_store::View;
use parking_lot::MutexGuard;

use super::cursors::FIRST_OFFSET;
use super::node::Name;
use super::{NodeTable, Slot};
use crate::schema::{Number, Place, Record, Resolved};
use crate::{Attributes, Error, NodeId, Result, Volume};

/// A call reads entries in pages that double from the first size to the last, so that it wastes at most half.
const FIRST_PAGE_ENTRIES: usize = 32;
const LAST_PAGE_ENTRIES: usize = 256;

/// An entry of a directory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listed<'a> {
    /// Its name.
    pub name: &'a OsStr,
    /// The offset from which to list the entries after it. It stays valid while the directory changes.
    pub offset: u64,
    /// Its attributes.
    pub attributes: Attributes,
    /// Whether nothing is using its node, under any name.
    #[doc(hidden)]
    pub is_new: bool,
}

/// What the receiver of an entry did with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Take {
    /// It took the entry.
    Name,
    /// It took the entry and one use of its node.
    Node,
    /// It did not take the entry, and wants no more.
    Stop,
}

struct Page {
    entries: Vec<(Name, Resolved)>,
    /// What kept the next entry from being read.
    failure: Option<Error>,
}

impl Volume {
    /// Offers a directory's entries after `offset` to `receive`, in the order of their names, until it stops.
    ///
    /// Offsets below 3 mean the start, and there are no entries for `.` and `..`. An error may come after some
    /// entries were taken. `receive` runs under a lock, so it must be quick and must not call the volume.
    pub fn list(&self, directory: NodeId, offset: u64, mut receive: impl FnMut(Listed) -> Take) -> Result<()> {
        let mut table = self.shared.table.lock();
        let known = table.directory_mut(directory)?;
        known.listed = true;
        if known.end == Some(offset) {
            return Ok(());
        }
        let mut after = self.name_at(&mut table, directory, offset)?;
        let (from_start, version, offset_of) = (after.is_empty(), table.version, table.cursors.offsets());
        let (mut page_entries, mut count, mut last_offset) = (FIRST_PAGE_ENTRIES, 0, offset);
        loop {
            let read = |view: &View, place: &Place, base| Ok(read_page(view, place, base, &after, page_entries));
            let page = self.read_below(&mut table, directory, read)?;
            let is_last = page.entries.len() < page_entries;
            for (name, found) in page.entries {
                (last_offset, after) = (offset_of(&name), name.clone());
                if offer(&mut table, Slot { parent: directory, name }, last_offset, found, &mut receive)? == Take::Stop
                {
                    return Ok(());
                }
                count += 1;
            }
            if let Some(failure) = page.failure {
                return Err(failure);
            }
            if is_last {
                break;
            }
            page_entries = (2 * page_entries).min(LAST_PAGE_ENTRIES);
        }
        let saw_all = from_start && table.version == version;
        let known = table.directory_mut(directory)?;
        known.end = Some(last_offset);
        if saw_all {
            known.unseen = u64::checked_sub(count, known.children().len() as u64);
        }
        Ok(())
    }

    /// The name that an offset stands for. The empty name is the start; a listing whose name was removed so long ago
    /// that it is forgotten starts there again, which repeats entries but skips none.
    fn name_at(&self, table: &mut MutexGuard<NodeTable>, directory: NodeId, offset: u64) -> Result<Name> {
        if offset < FIRST_OFFSET {
            return Ok(Name::default());
        }
        if let Some(name) = table.cursors.name_at(offset) {
            return Ok(name);
        }
        let (prefix, offset_of) = (table.locate(directory)?.place.child_key(b""), table.cursors.offsets());
        let mut scan = self.shared.store.view().prefix(&prefix);
        MutexGuard::unlocked(table, || {
            while let Some((key, _)) = scan.next_entry()? {
                if offset_of(&key[prefix.len()..]) == offset {
                    return Ok(key[prefix.len()..].into());
                }
            }
            Ok(Name::default())
        })
    }
}

fn read_page(view: &View, place: &Place, base: Number, after: &[u8], count: usize) -> Page {
    let (mut scan, mut entries) = (view.range(place.children_after(after)), Vec::with_capacity(count));
    let mut fill = || -> Result<()> {
        while entries.len() < count
            && let Some((key, value)) = scan.next_entry()?
        {
            let name = Place::stored_name(&key[place.prefix_bytes() + 1..])?;
            entries.push((name.into(), Record::decode(value, base)?.resolve(view)?));
        }
        Ok(())
    };
    let failure = fill().err();
    Page { entries, failure }
}

fn offer(
    table: &mut NodeTable,
    slot: Slot,
    offset: u64,
    found: Resolved,
    receive: &mut impl FnMut(Listed) -> Take,
) -> Result<Take> {
    let node = table.node_for(&slot, &found);
    let attributes = match node {
        Some(id) => table.attributes(id)?,
        None => {
            let read_only = table.node(slot.parent)?.read_only || found.inode.snapshot_root;
            found.inode.attributes(table.free_id(found.inode.number).0, read_only)
        }
    };
    let take = receive(Listed { name: OsStr::from_bytes(&slot.name), offset, attributes, is_new: node.is_none() });
    if take != Take::Stop {
        table.cursors.note_listed(offset, slot.name.clone());
    }
    if take == Take::Node {
        let id = table.admit(slot, found)?;
        table.acquire(id)?;
    }
    Ok(take)
}
