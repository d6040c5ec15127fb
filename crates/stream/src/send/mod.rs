//! Decides the steps of a stream, in the order of a walk through the snapshot.

mod changes;
mod comparison;
mod links;
mod sources;

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pandofs_volume::{Contents, Entry, Kind, Metadata, New, Tree, Walk};

use self::changes::Pair;
use self::comparison::Comparison;
use self::links::Links;
use self::sources::{Source, Sources};
use crate::encoder::Encoder;
use crate::error::At;
use crate::record::{Heading, Side, Step};
use crate::{Result, Snapshot, join};

/// Writes the stream of `snapshot` to `output` and returns its length in bytes.
///
/// With a `base`, which must come from the same view, the stream holds only the differences, and the time taken follows
/// them too if the two are related. Equal arguments give equal bytes.
/// It compresses on threads of its own, and holds up no writer of the volume.
///
/// # Errors
///
/// [`Volume`](crate::Error::Volume) or [`Output`](crate::Error::Output). What was written then reads as a cut stream.
pub fn send(snapshot: &Snapshot, base: Option<&Snapshot>, output: impl Write) -> Result<u64> {
    let heading =
        Heading { identity: snapshot.identity(), base: base.map(|base| (base.identity(), base.path.clone())) };
    let sender = Sender {
        encoder: Encoder::new(output, &heading),
        snapshot: snapshot.tree.clone(),
        sources: Sources::new(snapshot, base).at(&snapshot.path)?,
        links: Links::of(&snapshot.tree).at(&snapshot.path)?,
        kept: HashMap::new(),
        suspended: Vec::new(),
    };
    sender.run(base).map_err(|error| error.below(&snapshot.path))
}

/// Writes the stream that gives a volume a second copy of a snapshot that it already holds.
///
/// # Errors
///
/// [`Output`](crate::Error::Output).
pub fn send_unchanged(identity: u128, output: impl Write) -> Result<u64> {
    Encoder::new(output, &Heading { identity, base: Some((identity, PathBuf::new())) }).finish()
}

struct Sender<W> {
    encoder: Encoder<W>,
    snapshot: Tree,
    sources: Sources,
    links: Links,
    /// For a linked file of the snapshot that took over a linked file of a source: the root of that comparison, and the
    /// file's number there. Names that it had there need no step.
    kept: HashMap<usize, (PathBuf, usize)>,
    /// The tasks that wait for the current one, outermost first.
    suspended: Vec<Task>,
}

/// A subtree being sent. Either kind hands parts of itself to the other, so they form a stack.
enum Task {
    /// The receiver has nothing at this path.
    Add(PathBuf, Box<Walk>),
    /// The receiver has a clone of the source at this path.
    Compare(Box<Comparison>),
}

enum Next {
    Continue,
    Descend(Task),
    Return,
}

impl<W: Write> Sender<W> {
    fn run(mut self, base: Option<&Snapshot>) -> Result<u64> {
        let root = Path::new("");
        let mut task = match base {
            Some(base) => {
                self.compare(Source { side: Side::Base, path: root.into(), tree: base.tree.clone() }, root)?
            }
            None => self.add(root)?,
        };
        loop {
            let next = match &mut task {
                Task::Add(root, walk) => self.add_next(root, walk)?,
                Task::Compare(comparison) => self.compare_next(comparison)?,
            };
            match next {
                Next::Continue => {}
                Next::Descend(inner) => self.suspended.push(std::mem::replace(&mut task, inner)),
                Next::Return => match self.suspended.pop() {
                    Some(outer) => task = outer,
                    None => return self.encoder.finish(),
                },
            }
        }
    }

    fn add(&self, path: &Path) -> Result<Task> {
        Ok(Task::Add(path.to_owned(), Box::new(self.snapshot.subtree(path).at(path)?.walk())))
    }

    fn compare(&self, source: Source, path: &Path) -> Result<Task> {
        let after = self.snapshot.subtree(path).at(path)?;
        let comparison =
            Comparison::new(source, after, path.to_owned(), &self.links, self.sources.new_clones_below(path));
        Ok(Task::Compare(Box::new(comparison.at(path)?)))
    }

    /// Has the receiver clone `source` to `path`, which leaves only their differences to send.
    fn graft(&mut self, source: Source, path: &Path) -> Result<Next> {
        self.encoder.step(path, Step::Clone(source.side, &source.path))?;
        self.compare(source, path).map(Next::Descend)
    }

    /// `current` is the current task, if that is a comparison.
    fn find_source(&mut self, path: &Path, entry: &Entry, current: Option<&mut Comparison>) -> Option<Source> {
        let other_names = self.links.file(path).map_or(&[][..], |file| self.links.names(file));
        let outer = self.suspended.iter_mut().rev().filter_map(|task| match task {
            Task::Add(..) => None,
            Task::Compare(comparison) => Some(&mut **comparison),
        });
        let comparisons = current.into_iter().chain(outer);
        let vanishing = comparisons.flat_map(|comparison| std::iter::from_fn(move || comparison.next_vanished()));
        let source = self.sources.find(path, entry, other_names, vanishing);
        self.sources.sending(path, entry);
        source
    }

    /// If `path` is a later name of a linked file, returns the file and its first name.
    fn first_name(&self, path: &Path) -> Option<(usize, PathBuf)> {
        let file = self.links.file(path)?;
        self.links.names(file).first().filter(|first| *first != path).map(|first| (file, first.clone()))
    }

    fn add_next(&mut self, root: &Path, walk: &mut Walk) -> Result<Next> {
        let Some(entry) = walk.next().transpose().at(root)? else { return Ok(Next::Return) };
        let path = join(root, &entry.path);
        if let Some((_, first)) = self.first_name(&path) {
            self.encoder.step(&path, Step::Link(&first))?;
        } else if let Some(source) = self.find_source(&path, &entry, None) {
            walk.skip_children();
            return self.graft(source, &path);
        } else {
            self.encoder.step(&path, Step::Put(new(&entry), Metadata::from(&entry)))?;
            let size_bytes = entry.attributes.size_bytes;
            if entry.attributes.kind == Kind::File && size_bytes > 0 {
                let end = self.send_data(&path, walk.contents().at(&path)?, None)?;
                if end < size_bytes {
                    self.encoder.step(&path, Step::SetSize(size_bytes))?;
                }
            }
        }
        Ok(Next::Continue)
    }

    fn compare_next(&mut self, comparison: &mut Comparison) -> Result<Next> {
        let Some(pair) = comparison.next().at(&comparison.root)? else { return Ok(Next::Return) };
        let path = join(&comparison.root, &pair.path);
        if let (Some(entry), Some(path_in_base)) = (pair.vanished(), comparison.path_in_base(&pair.path)) {
            self.sources.vanished(&path_in_base, entry);
        }
        let Some(after) = &pair.after else {
            comparison.pass_over(&pair);
            self.encoder.step(&path, Step::Remove)?;
            return Ok(Next::Continue);
        };
        let was_linked = comparison.linked_file(&pair.path).map(|file| (comparison.root.clone(), file));
        if let Some((file, first)) = self.first_name(&path) {
            comparison.pass_over(&pair);
            if was_linked.is_none() || self.kept.get(&file) != was_linked.as_ref() {
                self.encoder.step(&path, Step::Link(&first))?;
            }
            return Ok(Next::Continue);
        }
        let Some(before) = pair.before.as_ref().filter(|before| new(before) == new(after)) else {
            comparison.pass_over(&pair);
            return self.add(&path).map(Next::Descend);
        };

        if pair.is_replaced {
            if let Some(source) = self.find_source(&path, after, Some(comparison)) {
                comparison.pass_over(&pair);
                return self.graft(source, &path);
            }
        } else {
            self.sources.sending(&path, after);
        }
        comparison.enter(&pair).at(&path)?;
        if !comparison.take(&pair.path) {
            // A clone of one name has no other names, so this cuts the link.
            self.encoder
                .step(&path, Step::Clone(comparison.source.side, &join(&comparison.source.path, &pair.path)))?;
        } else if let (Some(file), Some(was_linked)) = (self.links.file(&path), was_linked) {
            self.kept.insert(file, was_linked);
        }
        self.update(&path, &comparison.after, before, after, &pair)?;
        Ok(Next::Continue)
    }

    /// Sends what differs between two entries of one kind.
    fn update(&mut self, path: &Path, tree: &Tree, before: &Entry, after: &Entry, pair: &Pair) -> Result<()> {
        if after.attributes.kind == Kind::File {
            if before.attributes.size_bytes != after.attributes.size_bytes {
                self.encoder.step(path, Step::SetSize(after.attributes.size_bytes))?;
            }
            for bytes in &pair.data {
                self.send_data(path, tree.contents(after, bytes.clone()).at(path)?, Some(bytes.clone()))?;
            }
        }
        let travelling = |entry: &Entry| {
            let attributes = entry.attributes;
            (attributes.mode, attributes.uid, attributes.gid, attributes.accessed, attributes.modified)
        };
        if travelling(before) != travelling(after) || before.xattrs != after.xattrs {
            self.encoder.step(path, Step::SetMetadata(Metadata::from(after)))?;
        }
        Ok(())
    }

    /// Sends `contents` and returns where they end. Holes are punched if they replace `old` bytes.
    fn send_data(&mut self, path: &Path, mut contents: Contents, old: Option<Range<u64>>) -> Result<u64> {
        let mut end = old.as_ref().map_or(0, |old| old.start);
        while let Some((offset, data)) = contents.next_chunk().at(path)? {
            if old.is_some() && offset > end {
                self.encoder.step(path, Step::Punch(end..offset))?;
            }
            self.encoder.write(path, offset, data)?;
            end = offset + data.len() as u64;
        }
        if let Some(old) = old.filter(|old| old.end > end) {
            self.encoder.step(path, Step::Punch(end..old.end))?;
        }
        Ok(end)
    }
}

/// What cannot be changed in place: the kind, and the target or device number.
fn new(entry: &Entry) -> New<'_> {
    match entry.attributes.kind {
        Kind::File => New::File,
        Kind::Directory => New::Directory,
        Kind::Symlink => New::Symlink(entry.target.as_deref().unwrap_or_default()),
        Kind::Fifo => New::Fifo,
        Kind::Socket => New::Socket,
        Kind::CharDevice => New::CharDevice(entry.attributes.device),
        Kind::BlockDevice => New::BlockDevice(entry.attributes.device),
    }
}
