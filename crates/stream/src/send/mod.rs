//! Decides the steps of a stream, in the order of a walk through the snapshot.

mod agenda;
mod changes;
mod comparison;
mod links;
mod sources;

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use pandofs_volume::{Contents, Entry, Flags, Kind, Metadata, New, Provenance, Tree, Walk};

use self::agenda::Agenda;
use self::changes::Pair;
use self::comparison::Comparison;
use self::links::{Links, Names};
use self::sources::{Source, Sources};
use crate::encoder::Encoder;
use crate::error::At;
use crate::record::{Heading, Mark, Step};
use crate::{Result, Snapshot, join};

/// Writes the stream of `snapshot` to `output` and returns its length in bytes.
///
/// With a `base`, which must come from the same view, the stream holds only the differences, and the time taken follows
/// them too if the two are related. Equal arguments give equal bytes.
/// It compresses on threads of its own, and holds up no writer of the volume.
///
/// # Errors
///
/// [`Volume`](crate::Error::Volume), [`Unsendable`](crate::Error::Unsendable) or [`Output`](crate::Error::Output). What
/// was written then reads as a cut stream.
pub fn send(snapshot: &Snapshot, base: Option<&Snapshot>, output: impl Write) -> Result<u64> {
    let heading = Heading {
        identity: snapshot.identity(),
        base: base.map(|base| (base.identity(), base.path.clone())),
        provenance: snapshot.provenance().cloned(),
    };
    let sender = Sender {
        encoder: Encoder::new(output, &heading),
        snapshot: snapshot.tree.clone(),
        sources: Sources::new(snapshot, base).at(&snapshot.path)?,
        links: Links::of(&snapshot.tree),
        agenda: Agenda::default(),
        reached: base.map(|_| HashSet::new()),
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
pub fn send_unchanged(identity: u128, provenance: Option<Provenance>, output: impl Write) -> Result<u64> {
    Encoder::new(output, &Heading { identity, base: Some((identity, PathBuf::new())), provenance }).finish()
}

struct Sender<W> {
    encoder: Encoder<W>,
    snapshot: Tree,
    sources: Sources,
    links: Links,
    agenda: Agenda,
    /// By its first name, each linked file of the snapshot that took over a linked file of a source. Names that it had
    /// there need no step. An entry goes with the file's last name.
    kept: HashMap<PathBuf, SourceFile>,
    /// The first names that the stream has reached and whose later names it has not. It is needed only with a base.
    reached: Option<HashSet<PathBuf>>,
    /// The tasks that wait for the current one, outermost first.
    suspended: Vec<Task>,
}

/// A linked file of a source: the root of that comparison, and the file's first name below it.
type SourceFile = (PathBuf, PathBuf);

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
                let comparison = Comparison::with_base(&base.tree, &self.snapshot, self.sources.new_clones_below(root));
                Task::Compare(Box::new(comparison.at(root)?))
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
                    None => return self.send_marks().and_then(|()| self.encoder.finish()),
                },
            }
        }
    }

    fn add(&self, path: &Path) -> Result<Task> {
        Ok(Task::Add(path.to_owned(), Box::new(self.snapshot.subtree(path).at(path)?.walk())))
    }

    /// Has the receiver clone `source` to `path`, which leaves only their differences to send.
    fn graft(&mut self, source: Source, path: &Path) -> Result<Next> {
        self.encoder.step(path, Step::Clone(source.side, &source.path))?;
        let (after, new_clones) = (self.snapshot.subtree(path).at(path)?, self.sources.new_clones_below(path));
        let comparison = Comparison::with_graft(source, (after, path), new_clones, &mut self.agenda).at(path)?;
        Ok(Next::Descend(Task::Compare(Box::new(comparison))))
    }

    /// `current` is the current task, if that is a comparison.
    fn find_source(
        &mut self,
        (path, entry): (&Path, &Entry),
        names: Option<&Names>,
        current: Option<&mut Comparison>,
    ) -> Option<Source> {
        let outer = self.suspended.iter_mut().rev().filter_map(|task| match task {
            Task::Add(..) => None,
            Task::Compare(comparison) => Some(&mut **comparison),
        });
        let comparisons = current.into_iter().chain(outer);
        let vanishing = comparisons.flat_map(|comparison| std::iter::from_fn(move || comparison.next_vanished()));
        let source = self.sources.find(path, entry, names.map_or(&[], |names| &names[..]), vanishing);
        self.sources.sending(path, entry);
        source
    }

    /// The names of the snapshot's file at `path`, if it has several. The first one puts the others on the agenda.
    fn reach_file(&mut self, path: &Path, entry: &Entry) -> Result<Option<Names>> {
        let names = self.links.names(entry).at(path)?;
        if let (Some(names), Some(reached)) = (names.as_ref().filter(|names| names[0] == path), &mut self.reached) {
            reached.insert(path.to_owned());
            self.agenda.add(Path::new(""), &names[1..]);
        }
        Ok(names)
    }

    /// Makes `path` a later name of the file with these `names`, unless it `is_linked` already.
    fn link(&mut self, path: &Path, names: &Names, is_linked: bool) -> Result<Next> {
        if !is_linked {
            self.encoder.step(path, Step::Link(&names[0]))?;
        }
        if names.last().is_some_and(|last| last == path) {
            self.kept.remove(&names[0]);
            self.reached.as_mut().map(|reached| reached.remove(&names[0]));
        }
        Ok(Next::Continue)
    }

    /// Whether the receiver's file with the names `before` in the source of `comparison` is the one at `first`.
    fn is_file_at(&self, first: &PathBuf, comparison: &Comparison, before: &Names) -> bool {
        match self.kept.get(first) {
            Some((root, name)) => (root, name) == (&comparison.root, &before[0]),
            // A name that the stream passed over has the file that it has in the base.
            None => {
                let is_untouched = self.reached.as_ref().is_some_and(|reached| !reached.contains(first));
                is_untouched && !comparison.is_graft() && before.binary_search(first).is_ok()
            }
        }
    }

    fn add_next(&mut self, root: &Path, walk: &mut Walk) -> Result<Next> {
        let Some(entry) = walk.next().transpose().at(root)? else { return Ok(Next::Return) };
        let path = join(root, &entry.path);
        self.agenda.reach(&path);
        let names = self.reach_file(&path, &entry)?;
        if let Some(names) = names.as_ref().filter(|names| names[0] != path) {
            return self.link(&path, names, false);
        }
        if let Some(source) = self.find_source((&path, &entry), names.as_ref(), None) {
            walk.skip_children();
            return self.graft(source, &path);
        }
        self.encoder.step(&path, Step::Put(new(&entry), Metadata::from(&entry)))?;
        let size_bytes = entry.attributes.size_bytes;
        if entry.attributes.kind == Kind::File && size_bytes > 0 {
            let end = self.send_data(&path, walk.contents().at(&path)?, None)?;
            if end < size_bytes {
                self.encoder.step(&path, Step::SetSize(size_bytes))?;
            }
        }
        if entry.attributes.flags != Flags::default() {
            self.encoder.step(&path, Step::SetFlags(entry.attributes.flags))?;
        }
        Ok(Next::Continue)
    }

    fn compare_next(&mut self, comparison: &mut Comparison) -> Result<Next> {
        let Some(pair) = comparison.next(&mut self.agenda).at(&comparison.root)? else { return Ok(Next::Return) };
        let path = join(&comparison.root, &pair.path);
        if let (Some(entry), Some(path_in_base)) = (pair.vanished(), comparison.path_in_base(&pair.path)) {
            self.sources.vanished(&path_in_base, entry);
        }
        let Some(after) = &pair.after else {
            comparison.pass_over(&pair, &mut self.agenda);
            self.encoder.step(&path, Step::Remove)?;
            return Ok(Next::Continue);
        };
        let (names, names_before) = (self.reach_file(&path, after)?, comparison.names_before(&pair).at(&path)?);
        if let Some(names) = names.as_ref().filter(|names| names[0] != path) {
            comparison.pass_over(&pair, &mut self.agenda);
            let is_linked = names_before.is_some_and(|before| self.is_file_at(&names[0], comparison, &before));
            return self.link(&path, names, is_linked);
        }
        let Some(before) = pair.before.as_ref().filter(|before| new(before) == new(after)) else {
            comparison.pass_over(&pair, &mut self.agenda);
            return self.add(&path).map(Next::Descend);
        };

        if !pair.is_replaced {
            self.sources.sending(&path, after);
        } else if let Some(source) = self.find_source((&path, after), names.as_ref(), Some(comparison)) {
            comparison.pass_over(&pair, &mut self.agenda);
            return self.graft(source, &path);
        }
        comparison.enter(&pair, &mut self.agenda).at(&path)?;
        match names_before {
            // Only its first name may change a linked file in place.
            Some(before) if before[0] == pair.path => {
                self.agenda.add(&comparison.root, &before[1..]);
                self.kept.extend(names.map(|_| (path.clone(), (comparison.root.clone(), pair.path.clone()))));
            }
            // A clone of one name has no other names, so this cuts the link.
            Some(_) => {
                let source = join(&comparison.source.path, &pair.path);
                self.encoder.step(&path, Step::Clone(comparison.source.side, &source))?;
            }
            None => {}
        }
        self.update(&path, &comparison.after, before, after, &pair)?;
        Ok(Next::Continue)
    }

    /// Says which entries are clones and snapshots. The receiver starts from plain directories, so every stream names
    /// them all: last and the deepest first, since nothing in a snapshot can change.
    fn send_marks(&mut self) -> Result<()> {
        for (path, clone) in self.sources.clones().rev() {
            let origin = clone.origin.strip_prefix("/").ok();
            let (created, identity, provenance) = (clone.created, clone.identity, clone.provenance.clone());
            self.encoder.step(path, Step::Mark(Mark { origin, created, identity, provenance }))?;
        }
        Ok(())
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
        if before.attributes.flags != after.attributes.flags {
            self.encoder.step(path, Step::SetFlags(after.attributes.flags))?;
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
