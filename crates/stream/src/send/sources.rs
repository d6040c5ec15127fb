//! Finds where a renamed or cloned entry came from, so that the receiver can clone it from what it has.
//!
//! Entries of one lineage descend from one entry. A match is only a good guess: the sender goes on to compare the two,
//! so a wrong one costs bytes, never correctness.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, CloneInfo, Entry, Kind, Timestamp, Tree, Walk};

use crate::record::Side;
use crate::{Snapshot, join};

/// A smaller file is sent again rather than looked for.
const FILE_BYTES_MIN: u64 = 1 << 10;
/// A smaller file is not worth a walk through all of the base.
const FILE_BYTES_MIN_TO_WALK_BASE: u64 = 1 << 20;
/// This bounds the memory of a sender. An entry that is passed over once the index is full is sent again.
const INDEX_ENTRIES_MAX: usize = 1 << 19;

/// An entry that the receiver has.
pub(super) struct Source {
    pub(super) side: Side,
    pub(super) path: PathBuf,
    pub(super) tree: Tree,
}

pub(super) struct Sources {
    snapshot: Tree,
    /// The clones inside the snapshot, by their paths from its root.
    clones: BTreeMap<PathBuf, CloneInfo>,
    /// For the lineage of each of those clones, the first and the latest entry of it that have been sent.
    sent: HashMap<u32, Vec<PathBuf>>,
    base: Option<BaseIndex>,
}

impl Sources {
    pub(super) fn new(snapshot: &Snapshot, base: Option<&Snapshot>) -> volume::Result<Sources> {
        let (mut clones, mut sent) = (BTreeMap::new(), HashMap::new());
        for clone in snapshot.tree.clones() {
            let (path, clone) = clone?;
            if !path.as_os_str().is_empty() {
                sent.insert(snapshot.tree.entry(&path)?.lineage(), Vec::new());
                clones.insert(path, clone);
            }
        }
        let base = base.map(|base| BaseIndex {
            tree: base.tree.clone(),
            created: base.created,
            paths: HashMap::new(),
            vanished_directories: VecDeque::new(),
            inside_vanished: None,
            everything: base.tree.walk(),
        });
        Ok(Sources { snapshot: snapshot.tree.clone(), clones, sent, base })
    }

    /// The clones inside the snapshot, in the order of a walk.
    pub(super) fn clones(&self) -> impl DoubleEndedIterator<Item = (&PathBuf, &CloneInfo)> {
        self.clones.iter()
    }

    /// The clones below `root`, relative to it, that were made after the base.
    pub(super) fn new_clones_below(&self, root: &Path) -> HashSet<PathBuf> {
        let Some(base) = &self.base else { return HashSet::new() };
        let from_root = self.clones.range::<Path, _>((Bound::Excluded(root), Bound::Unbounded));
        let below = from_root.map_while(|(path, clone)| Some((path.strip_prefix(root).ok()?, clone.created)));
        below.filter(|(_, created)| *created > base.created).map(|(path, _)| path.to_owned()).collect()
    }

    /// Notes that the entry at `path` in the base is no longer there, and so may have been renamed.
    pub(super) fn vanished(&mut self, path: &Path, entry: &Entry) {
        if let Some(base) = &mut self.base {
            base.note_vanished(path, entry);
        }
    }

    /// Notes an entry that the stream has reached.
    pub(super) fn sending(&mut self, path: &Path, entry: &Entry) {
        if let Some(paths) = self.sent.get_mut(&entry.lineage()) {
            paths.truncate(1);
            paths.push(path.to_owned());
        }
    }

    /// Looks for what `entry`, now at `path`, was renamed or cloned from. `other_names` are its hard links, and
    /// `vanishing` reads ahead for entries of the base that the stream has yet to remove.
    pub(super) fn find(
        &mut self,
        path: &Path,
        entry: &Entry,
        other_names: &[PathBuf],
        vanishing: impl Iterator<Item = (PathBuf, Entry)>,
    ) -> Option<Source> {
        if !is_worth_finding(entry) {
            return None;
        }
        let candidate = |side, tree: &Tree, path: &Path| {
            let tree = tree.subtree(path).ok()?;
            let root = tree.root();
            let related = root.lineage() == entry.lineage() && root.attributes.kind == entry.attributes.kind;
            related.then(|| Source { side, path: path.to_owned(), tree })
        };
        // An ancestor has been reached but not yet received in full.
        let sent = self.sent.get(&entry.lineage()).and_then(|sent| sent.iter().rfind(|sent| !path.starts_with(sent)));
        let within = || candidate(Side::Within, &self.snapshot, sent?);
        let Some(base) = self.base.as_mut().filter(|base| entry.attributes.created <= base.created) else {
            return within();
        };
        let tree = base.tree.clone();
        let in_base = |path: &Path| candidate(Side::Base, &tree, path);

        // An origin is a path in the volume, in a tree whose root is not recorded, so any tail of it may be the one.
        let origin = self.clones.get(path).filter(|clone| clone.created > base.created).map(|clone| &clone.origin);
        let is_worth_a_walk =
            entry.attributes.kind == Kind::Directory || entry.attributes.size_bytes >= FILE_BYTES_MIN_TO_WALK_BASE;
        let named = origin.into_iter().flat_map(|origin| tails(origin)).chain(other_names.iter().map(PathBuf::as_path));
        let mut named = named.filter_map(in_base);
        named
            .next()
            .or_else(|| in_base(&base.find_vanished(entry.lineage(), vanishing)?))
            .or_else(within)
            .or_else(|| in_base(&is_worth_a_walk.then(|| base.find_anywhere(entry.lineage()))??))
    }
}

fn is_worth_finding(entry: &Entry) -> bool {
    match entry.attributes.kind {
        Kind::Directory => true,
        Kind::File => entry.attributes.size_bytes >= FILE_BYTES_MIN,
        _ => false,
    }
}

/// `a/b`, `b` and the empty path, for `/a/b`.
fn tails(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(path.strip_prefix("/").ok(), |path| {
        let mut names = path.iter();
        names.next().map(|_| names.as_path())
    })
}

/// The paths of the base by lineage, filled only as far as each question needs: first from what has vanished, which
/// takes time that follows the changes, then from inside vanished directories, and last from all of the base.
///
/// Damage in the base ends a search and not the stream, which may have no need of the damaged part.
struct BaseIndex {
    tree: Tree,
    /// An entry that was born later cannot be in the base.
    created: Timestamp,
    paths: HashMap<u32, PathBuf>,
    /// Those that have not been looked into.
    vanished_directories: VecDeque<PathBuf>,
    inside_vanished: Option<(PathBuf, Walk)>,
    everything: Walk,
}

impl BaseIndex {
    fn note(&mut self, path: &Path, entry: &Entry) {
        if is_worth_finding(entry) && self.paths.len() < INDEX_ENTRIES_MAX {
            self.paths.entry(entry.lineage()).or_insert_with(|| path.to_owned());
        }
    }

    fn note_vanished(&mut self, path: &Path, entry: &Entry) {
        // What a search has read ahead comes a second time, when the stream reaches it.
        let is_known = self.paths.get(&entry.lineage()).is_some_and(|known| known == path);
        if entry.attributes.kind == Kind::Directory && !is_known && self.vanished_directories.len() < INDEX_ENTRIES_MAX
        {
            self.vanished_directories.push_back(path.to_owned());
        }
        self.note(path, entry);
    }

    fn find_vanished(&mut self, lineage: u32, vanishing: impl Iterator<Item = (PathBuf, Entry)>) -> Option<PathBuf> {
        if let Some(path) = self.paths.get(&lineage) {
            return Some(path.clone());
        }
        for (path, entry) in vanishing {
            self.note_vanished(&path, &entry);
            if entry.lineage() == lineage {
                return Some(path);
            }
        }
        self.search(lineage, BaseIndex::next_inside_vanished)
    }

    fn find_anywhere(&mut self, lineage: u32) -> Option<PathBuf> {
        let known = self.paths.get(&lineage).cloned();
        known.or_else(|| self.search(lineage, |index| next_of(Path::new(""), &mut index.everything)))
    }

    fn search(&mut self, lineage: u32, next: impl Fn(&mut Self) -> Option<(PathBuf, Entry)>) -> Option<PathBuf> {
        loop {
            let (path, entry) = next(self)?;
            self.note(&path, &entry);
            if entry.lineage() == lineage {
                return Some(path);
            }
        }
    }

    fn next_inside_vanished(&mut self) -> Option<(PathBuf, Entry)> {
        loop {
            if let Some(found) = self.inside_vanished.as_mut().and_then(|(root, walk)| next_of(root, walk)) {
                return Some(found);
            }
            let root = self.vanished_directories.pop_front()?;
            self.inside_vanished = self.tree.subtree(&root).ok().map(|tree| (root, tree.walk()));
        }
    }
}

fn next_of(root: &Path, walk: &mut Walk) -> Option<(PathBuf, Entry)> {
    walk.next()?.ok().map(|entry| (join(root, &entry.path), entry))
}
