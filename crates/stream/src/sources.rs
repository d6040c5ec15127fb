//! Finds where a renamed or cloned entry came from, so that the receiver can clone it from what it has.
//!
//! Entries of one lineage descend from one entry. A match is only a good guess: the sender goes on to compare the two,
//! so a wrong one costs bytes, never correctness.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Diff, Entry, Kind, Timestamp, Tree, Walk};

use crate::record::Side;
use crate::{Snapshot, join};

/// A smaller file is sent again rather than looked for.
const FILE_BYTES_MIN: u64 = 1 << 10;
/// A smaller file is not worth a walk through all of the base.
const FILE_BYTES_MIN_TO_WALK_BASE: u64 = 1 << 20;
/// This bounds the memory of a sender. An entry that is passed over once the index is full is sent again.
const INDEX_ENTRIES_MAX: usize = 1 << 19;

/// An entry that the receiver has.
pub(crate) struct Source {
    pub(crate) side: Side,
    pub(crate) path: PathBuf,
    pub(crate) tree: Tree,
}

pub(crate) struct Sources {
    snapshot: Tree,
    /// The clones inside the snapshot: when each was made, and of what.
    clones: HashMap<PathBuf, (Timestamp, PathBuf)>,
    /// For the lineage of each of those clones, the first and the latest entry of it that have been sent.
    sent: HashMap<u32, Vec<PathBuf>>,
    base: Option<BaseIndex>,
}

impl Sources {
    pub(crate) fn new(snapshot: &Snapshot, base: Option<&Snapshot>) -> volume::Result<Sources> {
        let (mut clones, mut sent) = (HashMap::new(), HashMap::new());
        let depth = snapshot.path.iter().filter(|name| *name != "/" && *name != ".").count();
        for clone in snapshot.view.clones(&snapshot.path)? {
            let path: PathBuf = clone.path.iter().filter(|name| *name != "/").skip(depth).collect();
            if !path.as_os_str().is_empty() {
                sent.insert(snapshot.tree.entry(&path)?.lineage(), Vec::new());
                clones.insert(path, (clone.created, clone.origin));
            }
        }
        let base = base.map(|base| BaseIndex {
            tree: base.tree.clone(),
            created: base.created,
            paths: HashMap::new(),
            likely: VecDeque::new(),
            everything: Search::Walk(PathBuf::new(), Box::new(base.tree.walk())),
        });
        Ok(Sources { snapshot: snapshot.tree.clone(), clones, sent, base })
    }

    /// Notes that what vanishes between `source` and `after` may have been renamed.
    pub(crate) fn comparing(&mut self, source: &Source, after: &Tree) {
        if let (Some(base), Side::Base) = (&mut self.base, source.side) {
            base.likely
                .push_front(Search::Unstarted(source.path.clone(), Box::new((source.tree.clone(), after.clone()))));
        }
    }

    /// Whether `path` is a clone made after the base, which may be unlike the entry of its lineage that was there.
    pub(crate) fn is_new_clone(&self, path: &Path) -> bool {
        matches!((&self.base, self.clones.get(path)), (Some(base), Some((created, _))) if *created > base.created)
    }

    /// Notes an entry that the stream has reached.
    pub(crate) fn sending(&mut self, path: &Path, entry: &Entry) {
        if let Some(paths) = self.sent.get_mut(&entry.lineage()) {
            paths.truncate(1);
            paths.push(path.to_owned());
        }
    }

    /// Looks for what `entry`, now at `path`, was renamed or cloned from. `other_names` are its hard links.
    pub(crate) fn find(&mut self, path: &Path, entry: &Entry, other_names: &[PathBuf]) -> Option<Source> {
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
        let origin = self.clones.get(path).filter(|(created, _)| *created > base.created).map(|(_, origin)| origin);
        let thorough =
            entry.attributes.kind == Kind::Directory || entry.attributes.size_bytes >= FILE_BYTES_MIN_TO_WALK_BASE;
        let named = origin.into_iter().flat_map(|origin| tails(origin)).chain(other_names.iter().map(PathBuf::as_path));
        let mut named = named.filter_map(in_base);
        named
            .next()
            .or_else(|| in_base(&base.find(entry.lineage(), false)?))
            .or_else(within)
            .or_else(|| in_base(&base.find(entry.lineage(), thorough)?))
    }
}

fn is_worth_finding(entry: &Entry) -> bool {
    match entry.attributes.kind {
        Kind::Directory => true,
        Kind::File => entry.attributes.size_bytes >= FILE_BYTES_MIN,
        _ => false,
    }
}

/// `a/b`, `b` and the empty path, for `a/b`.
fn tails(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| {
        let mut names = path.iter();
        names.next().map(|_| names.as_path())
    })
}

/// The paths of the base by lineage, filled only as far as each question needs: first from what has vanished, which
/// takes time that follows the changes, then from inside vanished directories, and last from all of the base.
struct BaseIndex {
    tree: Tree,
    /// An entry that was born later cannot be in the base.
    created: Timestamp,
    paths: HashMap<u32, PathBuf>,
    likely: VecDeque<Search>,
    everything: Search,
}

/// Each has the path in the base where it starts.
enum Search {
    /// The trees before and after.
    Unstarted(PathBuf, Box<(Tree, Tree)>),
    Vanished(PathBuf, Box<Diff>),
    Directory(PathBuf),
    Walk(PathBuf, Box<Walk>),
}

impl BaseIndex {
    fn find(&mut self, lineage: u32, thorough: bool) -> Option<PathBuf> {
        if let Some(path) = self.paths.get(&lineage) {
            return Some(path.clone());
        }
        loop {
            let (path, entry) = match self.likely.front_mut() {
                Some(search) => match search.next(&self.tree) {
                    Some(found) => {
                        if matches!(search, Search::Vanished(..)) && found.1.attributes.kind == Kind::Directory {
                            self.likely.push_back(Search::Directory(found.0.clone()));
                        }
                        found
                    }
                    None => {
                        self.likely.pop_front();
                        continue;
                    }
                },
                None if thorough => self.everything.next(&self.tree)?,
                None => return None,
            };
            if is_worth_finding(&entry) && self.paths.len() < INDEX_ENTRIES_MAX {
                self.paths.entry(entry.lineage()).or_insert_with(|| path.clone());
            }
            if entry.lineage() == lineage {
                return Some(path);
            }
        }
    }
}

impl Search {
    /// Damage in the base ends a search and not the stream, which may have no need of the damaged part.
    fn next(&mut self, base: &Tree) -> Option<(PathBuf, Entry)> {
        loop {
            match self {
                Search::Unstarted(root, trees) => {
                    *self = Search::Vanished(root.clone(), Box::new(trees.0.diff(&trees.1).ok()?))
                }
                Search::Directory(root) => {
                    *self = Search::Walk(root.clone(), Box::new(base.subtree(&root).ok()?.walk()))
                }
                Search::Walk(root, walk) => return walk.next()?.ok().map(|entry| (join(root, &entry.path), entry)),
                Search::Vanished(root, diff) => {
                    let change = diff.next()?.ok()?;
                    let lineage = |entry: &Option<Entry>| entry.as_ref().map(Entry::lineage);
                    if lineage(&change.before) == lineage(&change.after) || change.path.as_os_str().is_empty() {
                        continue;
                    }
                    diff.skip_children();
                    if let Some(before) = change.before {
                        return Some((join(root, &change.path), before));
                    }
                }
            }
        }
    }
}
