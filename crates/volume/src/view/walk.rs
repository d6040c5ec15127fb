//! Visiting every entry of a tree.

use pandofs_store::Scan;

use super::{Contents, Entry, View};
use crate::schema::Place;
use crate::{Error, Result};

/// The entries of a tree, depth first. After an error it goes on with the next entry that can be read.
pub struct Walk {
    view: View,
    root: Option<Entry>,
    /// The directories on the way to the next entry, each with the scan of its records.
    open: Vec<(Entry, Scan)>,
    /// The entry last returned, unless its children are to be skipped.
    last: Option<Entry>,
}

impl Walk {
    pub(super) fn new(view: View, root: Entry) -> Walk {
        Walk { view, root: Some(root), open: Vec::new(), last: None }
    }

    /// All that is below an entry, without the entry itself.
    pub(super) fn below(view: View, entry: Entry) -> Walk {
        Walk { view, root: None, open: Vec::new(), last: Some(entry) }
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
            let records = self.view.store().prefix(directory.content.child_key(b""));
            self.open.push((directory, records));
        }
        while let Some((directory, records)) = self.open.last_mut() {
            if let Some((key, record)) = records.next_entry()? {
                let name = Place::stored_name(&key[directory.content.prefix_bytes() + 1..])?;
                return directory.child_from(&self.view, name, record).map(Some);
            }
            self.open.pop();
        }
        Ok(None)
    }
}

impl Iterator for Walk {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        self.advance().inspect(|entry| self.last.clone_from(entry)).transpose()
    }
}
