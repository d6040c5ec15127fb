//! Export: a tree becomes a tar stream beside the volume, and a [`Target`] takes it from there.

mod target;

use std::io::Write;
use std::path::{Path, PathBuf};

use pandofs_volume::{Kind, Metadata, Tree, Walk};
pub use target::Target;

use crate::entry::{Body, Entry};
use crate::links::Links;
use crate::{Error, Progress, Result, Summary, tar};

/// Writes `tree` to `sink` as a pax archive, in large pieces. `progress` counts file sizes, holes included.
///
/// Names start below the tree's root. A tree that is not a directory is the archive's only entry, called `name`.
///
/// # Errors
///
/// [`Error::Volume`] for damage, or [`Error::Stream`] if `sink` fails. The archive then lacks its end marker.
pub fn export(tree: &Tree, name: &Path, sink: impl Write, progress: Progress) -> Result<Summary> {
    let mut exporter = Exporter { tree, walk: tree.walk(), links: Links::new(), writer: tar::Writer::new(sink) };
    let mut summary = Summary::default();
    let mut latest = PathBuf::new();
    while let Some(entry) = exporter.walk.next() {
        // Damage hides the name of what it hit, so the entry before it is the nearest that can be named.
        let entry = entry.map_err(|error| Error::from(error).at(&latest))?;
        let is_alone = entry.path.as_os_str().is_empty() && entry.attributes.kind != Kind::Directory;
        let path = if is_alone { name } else { &entry.path };
        summary.count(&exporter.write(&entry, path, progress).map_err(|error| error.at(&entry.path))?);
        latest = entry.path;
    }
    exporter.writer.finish()?;
    Ok(summary)
}

struct Exporter<'a, W> {
    tree: &'a Tree,
    walk: Walk,
    links: Links<u64>,
    writer: tar::Writer<W>,
}

impl<W: Write> Exporter<'_, W> {
    fn write(&mut self, stored: &pandofs_volume::Entry, path: &Path, progress: Progress) -> Result<Body> {
        let mut entry = Entry { path: path.into(), body: self.body(stored, path)?, metadata: Metadata::from(stored) };
        if let Body::HardLink(_) = entry.body {
            entry.metadata.xattrs.clear();
        }
        self.writer.entry(&entry)?;
        if let Body::File { size_bytes: size_bytes @ 1.., .. } = entry.body {
            let (mut contents, mut done_bytes) = (self.walk.contents()?, 0);
            while let Some((offset_bytes, chunk)) = contents.next_chunk()? {
                self.writer.data(chunk)?;
                let end_bytes = offset_bytes + chunk.len() as u64;
                progress(end_bytes - std::mem::replace(&mut done_bytes, end_bytes));
            }
            progress(size_bytes - done_bytes);
        }
        Ok(entry.body)
    }

    fn body(&mut self, stored: &pandofs_volume::Entry, path: &Path) -> Result<Body> {
        let attributes = &stored.attributes;
        if let Some(earlier) = stored.link.and_then(|file| self.links.earlier_name(file, attributes.links.into(), path))
        {
            return Ok(Body::HardLink(earlier));
        }
        Ok(match attributes.kind {
            Kind::File => Body::File { size_bytes: attributes.size_bytes, extents: self.tree.extents(stored)? },
            Kind::Directory => Body::Directory,
            Kind::Symlink => Body::Symlink(stored.target.clone().unwrap_or_default().into()),
            Kind::CharDevice => Body::CharDevice(attributes.device),
            Kind::BlockDevice => Body::BlockDevice(attributes.device),
            Kind::Fifo => Body::Fifo,
            Kind::Socket => Body::Socket,
        })
    }
}
