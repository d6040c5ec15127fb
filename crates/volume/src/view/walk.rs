//! Visiting every entry of a tree, in memory that grows with its depth only by a name for each level.

use std::collections::VecDeque;
use std::path::PathBuf;

use pandofs_store::Bytes;

use super::entry::Parent;
use super::{Contents, Entry, OPEN_LEVELS, View};
use crate::schema::Place;
use crate::{Error, Result};

/// Records are read ahead up to this much, since starting a scan costs as much as some dozens of them.
const PAGE_BYTES: usize = 32 << 10;

/// The entries of a tree, depth first. After an error it goes on with the next entry that can be read.
pub struct Walk {
    view: View,
    root: Option<Entry>,
    /// The directories on the way to the next entry, and where the innermost is.
    levels: Vec<Level>,
    place: Place,
    path: PathBuf,
    /// The entry last returned, unless its children are to be skipped.
    last: Option<Entry>,
}

struct Level {
    directory: Parent,
    /// The name last returned.
    done: Vec<u8>,
    /// The names and records after it, and whether those are all.
    page: VecDeque<Result<(Vec<u8>, Bytes)>>,
    is_last_page: bool,
}

impl Walk {
    pub(super) fn new(view: View, root: Entry) -> Walk {
        Walk { root: Some(root), ..Walk::after(view, None) }
    }

    /// All that is below an entry, without the entry itself.
    pub(super) fn after(view: View, last: Option<Entry>) -> Walk {
        Walk { view, root: None, levels: Vec::new(), place: Place::default(), path: PathBuf::new(), last }
    }

    /// Does not descend into the directory that was returned last.
    pub fn skip_children(&mut self) {
        self.last.take_if(|last| last.is_directory());
    }

    /// All the data of the regular file that was returned last.
    ///
    /// # Errors
    /// [`Error::IsDirectory`] or [`Error::Invalid`] if the last entry was not one.
    pub fn contents(&mut self) -> Result<Contents> {
        let last = self.last.as_ref().ok_or(Error::Invalid("the walk is not at a file"))?;
        Contents::new(&self.view, last, 0..u64::MAX)
    }

    fn advance(&mut self) -> Result<Option<Entry>> {
        if let Some(root) = self.root.take() {
            return Ok(Some(root));
        }
        if let Some(directory) = self.last.take().filter(Entry::is_directory) {
            self.descend(directory);
        }
        if !self.levels.is_empty() {
            self.view.cancel.check().inspect_err(|_| self.levels.clear())?;
        }
        while let Some(level) = self.levels.last_mut() {
            if level.page.is_empty() && !level.is_last_page {
                level.read_page(&self.view, &self.place);
            }
            if let Some((name, record)) = level.page.pop_front().transpose()? {
                level.done = name;
                let name = Place::stored_name(&level.done)?;
                return level.directory.entry(&self.view, (&self.place, &self.path), name, &record).map(Some);
            }
            self.levels.pop();
            self.place.pop();
            self.path.pop();
        }
        Ok(None)
    }

    fn descend(&mut self, directory: Entry) {
        if let Some(outer) = self.levels.iter_mut().nth_back(OPEN_LEVELS).filter(|outer| !outer.page.is_empty()) {
            (outer.page, outer.is_last_page) = Default::default();
        }
        let (done, page, is_last_page) = Default::default();
        self.levels.push(Level { directory: directory.as_parent(), done, page, is_last_page });
        (self.place, self.path) = (directory.content, directory.path);
    }
}

impl Level {
    /// A page never ends with damage, so the next one starts beyond it.
    fn read_page(&mut self, view: &View, place: &Place) {
        let (mut scan, mut bytes) = (view.store().range(place.children_after(&self.done)), 0);
        while bytes < PAGE_BYTES {
            match scan.next_entry() {
                Ok(Some((key, record))) => {
                    let name = &key[place.prefix_bytes() + 1..];
                    bytes += size_of::<Result<(Vec<u8>, Bytes)>>() + name.len() + record.len();
                    self.page.push_back(Ok((name.to_vec(), Bytes::copy_from_slice(record))));
                }
                Ok(None) => {
                    self.is_last_page = true;
                    return;
                }
                Err(damage) => self.page.push_back(Err(damage.into())),
            }
        }
    }
}

impl Iterator for Walk {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        self.advance().inspect(|entry| self.last.clone_from(entry)).transpose()
    }
}
