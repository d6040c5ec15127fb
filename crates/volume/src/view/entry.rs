//! One file of a view.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::View;
use crate::blocks::{Extents, blocks_touching, bytes_of, overlap};
use crate::schema::{Body, Inode, Number, Place, Record};
use crate::{Attributes, Result};

/// A file of any kind, under one of its names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The path from the root of the tree; empty for the root.
    pub path: PathBuf,
    /// Its attributes.
    pub attributes: Attributes,
    /// The target, if it is a symbolic link.
    pub target: Option<OsString>,
    /// Its extended attributes, sorted by name.
    pub xattrs: Vec<(OsString, Vec<u8>)>,
    /// The same for all names of a hard-linked file. The others may lie outside the tree, or have been removed.
    pub link: Option<u64>,
    pub(crate) inode: Inode,
    pub(super) body: Option<Body>,
    /// Where its data, or its children, are.
    pub(crate) content: Place,
}

/// What a directory passes on to its entries, apart from its place and its path.
#[derive(Clone, Copy)]
pub(super) struct Parent {
    pub(super) number: Number,
    read_only: bool,
}

impl Parent {
    /// The entry that one of its records describes.
    pub(super) fn entry(
        self,
        view: &View,
        (place, path): (&Place, &Path),
        name: &[u8],
        record: &[u8],
    ) -> Result<Entry> {
        let (inode, body) = match Record::decode(record, self.number)? {
            Record::Inode(inode) => (inode, None),
            Record::Link(body) => (view.load_body(body)?, Some(body)),
        };
        Ok(Entry::new(path.join(OsStr::from_bytes(name)), place.child(name), inode, body, self.read_only))
    }

    pub(super) fn child(self, view: &View, at: (&Place, &Path), name: &[u8]) -> Result<Option<Entry>> {
        view.store().get(at.0.child_key(name))?.map(|record| self.entry(view, at, name, &record)).transpose()
    }
}

impl Entry {
    pub(super) fn new(path: PathBuf, place: Place, inode: Inode, body: Option<Body>, in_snapshot: bool) -> Entry {
        let owned = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        Entry {
            path,
            attributes: inode.attributes(inode.number.inode(), in_snapshot || inode.snapshot_root),
            target: inode.target().map(owned),
            xattrs: inode.xattrs().iter().map(|(name, value)| (owned(name), value.clone())).collect(),
            link: body.map(Body::tag),
            inode,
            body,
            content: body.map_or(place, Place::body),
        }
    }

    /// Equal for an entry and those that it was renamed or cloned from. It says nothing about their contents.
    #[doc(hidden)]
    pub fn lineage(&self) -> u32 {
        self.inode.number.lower
    }

    /// Whether it is a directory that may have names of hard-linked files below it.
    pub(crate) fn may_hold_links(&self) -> bool {
        self.inode.is_tracked()
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.inode.is_directory()
    }

    /// All that a user sees of it, but for its data and its times.
    pub(crate) fn essentials(&self) -> impl PartialEq {
        let Attributes { kind, mode, uid, gid, size_bytes, device, flags, .. } = self.attributes;
        (kind, mode, uid, gid, size_bytes, device, flags, &self.target, &self.xattrs)
    }

    pub(super) fn as_parent(&self) -> Parent {
        Parent { number: self.inode.number, read_only: self.attributes.read_only }
    }

    /// The parts of `bytes` that are within the file and not holes.
    pub(super) fn extents(&self, view: &View, bytes: Range<u64>) -> Result<Vec<Range<u64>>> {
        let bytes = overlap(&bytes, &(0..self.inode.size_bytes));
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let blocks = blocks_touching(&bytes);
        let extents = Extents::allocated(|| view.store().clone(), &self.content, &self.inode, blocks.start);
        let parts = extents.up_to(blocks.end)?.into_iter().map(|extent| overlap(&bytes_of(&extent), &bytes));
        Ok(parts.filter(|part| !part.is_empty()).collect())
    }
}
