//! Listing a directory.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use parking_lot::MutexGuard;

use super::lookup::resolve;
use super::{Files, Observed};
use crate::nodes::{FIRST_OFFSET, Found, Name, NodeTable, Recognized, Slot, Subject};
use crate::schema::{Place, Record};
use crate::{Attributes, Error, NodeId, Result};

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

/// Where a listing starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    After(u64),
    /// At the beginning, for a caller that needs no offsets.
    Once,
}

#[derive(Default)]
struct Page {
    entries: Vec<(Name, Found)>,
    /// What kept the next entry from being read.
    failure: Option<Error>,
}

pub(crate) fn list(files: &Files, id: NodeId, start: Start, receive: &mut dyn FnMut(Listed) -> Take) -> Result<()> {
    let mut nodes = files.nodes.lock();
    let offsets = &nodes.directory(id)?.offsets;
    let (mut after, mut last_offset, mut passed_over) = (Name::default(), 0, 0);
    match start {
        Start::After(offset) if offsets.last == Some(offset) => return Ok(()),
        Start::After(offset @ FIRST_OFFSET..) => match offsets.name_at(offset) {
            Some(name) => (after, last_offset) = (name.into(), offset),
            // The directory's node has gone since. A first listing gives the same offsets again, if nothing has changed.
            None if offsets.is_new() => passed_over = offset + 1 - FIRST_OFFSET,
            None => return Err(Error::Invalid("no listing of the directory gave that offset")),
        },
        Start::After(_) | Start::Once => {}
    }
    let (is_from_start, began, mut page_entries, mut count) = (after.is_empty(), nodes.now(), FIRST_PAGE_ENTRIES, 0);
    'pages: loop {
        let directory = files.observe(&nodes, id)?;
        let (since, from) = (directory.moment, after.clone());
        let page = MutexGuard::unlocked(&mut nodes, move || read_page(files, &directory, &from, page_entries));
        let is_last = page.entries.len() < page_entries;
        for (name, found) in page.entries {
            let slot = Slot { parent: id, name };
            let Some(entry) = found.recognize(&mut nodes, &slot, since)? else { continue 'pages };
            if start != Start::Once {
                last_offset = nodes.directory_mut(id)?.offsets.offset_of(&slot.name);
            }
            (after, count) = (slot.name.clone(), count + 1);
            if count > passed_over && offer(&mut nodes, slot, entry, last_offset, receive)? == Take::Stop {
                return Ok(());
            }
        }
        page.failure.map_or(Ok(()), Err)?;
        if is_last {
            break;
        }
        page_entries = (2 * page_entries).min(LAST_PAGE_ENTRIES);
    }
    if nodes.is_unchanged(Subject::Names(id), began) {
        let directory = nodes.directory_mut(id)?;
        directory.offsets.last = directory.offsets.last.or((last_offset >= FIRST_OFFSET).then_some(last_offset));
        if is_from_start {
            directory.unseen = count.checked_sub(directory.children().len() as u64);
        }
    }
    Ok(())
}

fn read_page(files: &Files, directory: &Observed, after: &[u8], count: usize) -> Page {
    let (mut scan, mut page) = (directory.view.range(directory.place.children_after(after)), Page::default());
    // Counting a body's names takes as long as it has names, and they may all be here.
    let mut bodies = HashMap::new();
    let mut fill = || -> Result<()> {
        while page.entries.len() < count
            && let Some((key, record)) = scan.next_entry()?
        {
            let name = Place::stored_name(&key[directory.place.prefix_bytes() + 1..])?;
            let found = match Record::is_link(record).then(|| bodies.get(record)).flatten() {
                Some(found) => Found::clone(found),
                None => resolve(files, directory, record)?,
            };
            if Record::is_link(record) {
                bodies.insert(record.to_vec(), found.clone());
            }
            page.entries.push((name.into(), found));
        }
        Ok(())
    };
    page.failure = fill().err();
    page
}

fn offer(
    nodes: &mut NodeTable,
    slot: Slot,
    entry: Recognized,
    offset: u64,
    receive: &mut dyn FnMut(Listed) -> Take,
) -> Result<Take> {
    let (attributes, is_new) = match &entry {
        Recognized::Node(id) => (nodes.attributes(*id)?, false),
        Recognized::New(file) => (file.inode.attributes(nodes.free_id(file.inode.number).0, file.read_only), true),
    };
    let take = receive(Listed { name: OsStr::from_bytes(&slot.name), offset, attributes, is_new });
    if take == Take::Node {
        nodes.admit(slot, entry)?;
    }
    Ok(take)
}
