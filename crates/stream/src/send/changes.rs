//! One pass of the volume's diff that serves two readers.
//!
//! The sender takes the changes in order. The search for what an entry was renamed from may need later ones, so it reads
//! ahead, and what it has read waits for the sender.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};

use pandofs_volume::{self as volume, Change, Diff, Entry, Kind, Tree};

/// This bounds the memory of the changes that wait. A search that must go further runs a diff of its own, which costs
/// little beside sending so many changes.
const AHEAD_BYTES_MAX: usize = if cfg!(test) { 4 << 10 } else { 8 << 20 };

/// One path in both trees, relative to their roots.
pub(super) struct Pair {
    pub(super) path: PathBuf,
    pub(super) before: Option<Entry>,
    pub(super) after: Option<Entry>,
    /// The bytes of a file that differ.
    pub(super) data: Vec<Range<u64>>,
    /// Whether the entry was added or removed, or another was renamed or cloned over it. Never so for the root.
    pub(super) is_replaced: bool,
}

impl Pair {
    /// The entry that was here and is no longer.
    pub(super) fn vanished(&self) -> Option<&Entry> {
        self.before.as_ref().filter(|_| self.is_replaced)
    }

    pub(super) fn is_two_directories(&self) -> bool {
        let is_directory = |entry: &Entry| entry.attributes.kind == Kind::Directory;
        self.before.as_ref().is_some_and(is_directory) && self.after.as_ref().is_some_and(is_directory)
    }

    fn memory_bytes(&self) -> usize {
        let entries = self.before.iter().chain(&self.after);
        let xattrs = entries.flat_map(|entry| &entry.xattrs).map(|(name, value)| name.len() + value.len());
        size_of::<Pair>() + self.path.as_os_str().len() + size_of_val(&self.data[..]) + xattrs.sum::<usize>()
    }
}

/// The changes between two trees, in the order of a walk. Those below a replaced entry are left out unless it is
/// [entered](Changes::enter).
pub(super) struct Changes {
    before: Tree,
    after: Tree,
    /// The clones that may be unlike the entry of their lineage that was in their place.
    new_clones: HashSet<PathBuf>,
    diff: Diff,
    ahead: VecDeque<volume::Result<Pair>>,
    ahead_bytes: usize,
    /// The search's own diff, once `ahead` has been full.
    scout: Option<Diff>,
    /// The directory that was entered, and its diff.
    entered: Option<(PathBuf, Diff)>,
}

impl Changes {
    pub(super) fn new(before: &Tree, after: &Tree, new_clones: HashSet<PathBuf>) -> volume::Result<Changes> {
        Ok(Changes {
            before: before.clone(),
            after: after.clone(),
            new_clones,
            diff: before.diff(after)?.with_relinked(),
            ahead: VecDeque::new(),
            ahead_bytes: 0,
            scout: None,
            entered: None,
        })
    }

    pub(super) fn next(&mut self) -> volume::Result<Option<Pair>> {
        if let Some((root, diff)) = &mut self.entered {
            // The change of the directory itself has been returned already.
            match diff.find(|change| !change.as_ref().is_ok_and(|change| change.path.as_os_str().is_empty())) {
                Some(change) => return Ok(Some(pair(root, change?, &self.new_clones))),
                None => self.entered = None,
            }
        }
        match self.ahead.pop_front() {
            Some(pair) => pair.inspect(|pair| self.ahead_bytes -= pair.memory_bytes()).map(Some),
            None => read(&mut self.diff, &self.new_clones).transpose(),
        }
    }

    /// Whether the last change lies in an entered directory, whose diff descends by itself.
    pub(super) fn has_entered(&self) -> bool {
        self.entered.is_some()
    }

    /// Goes on with the diff of the replaced directory that `next` has just returned.
    pub(super) fn enter(&mut self, path: &Path, diff: Diff) {
        self.entered = Some((path.to_owned(), diff));
    }

    /// Leaves out all that is below the replaced entry that `next` has just returned.
    pub(super) fn pass_over(&mut self) {
        if let Some((_, diff)) = &mut self.entered {
            diff.skip_children();
        }
    }

    /// Reads ahead to the next entry that has vanished. An error ends the search, and is kept for `next`.
    pub(super) fn next_vanished(&mut self) -> Option<(PathBuf, Entry)> {
        loop {
            if self.scout.is_none() && self.ahead_bytes >= AHEAD_BYTES_MAX {
                self.scout = Some(self.before.diff(&self.after).ok()?.with_relinked());
            }
            let pair = read(self.scout.as_mut().unwrap_or(&mut self.diff), &self.new_clones)?;
            let vanished = pair.as_ref().ok().and_then(|pair| Some((pair.path.clone(), pair.vanished()?.clone())));
            if self.scout.is_none() {
                self.ahead_bytes += pair.as_ref().map_or(0, Pair::memory_bytes);
                self.ahead.push_back(pair);
            }
            if vanished.is_some() {
                return vanished;
            }
        }
    }
}

/// Takes the next change, and keeps `diff` from descending unless that is a directory which stayed.
fn read(diff: &mut Diff, new_clones: &HashSet<PathBuf>) -> Option<volume::Result<Pair>> {
    Some(diff.next()?.map(|change| pair(Path::new(""), change, new_clones)).inspect(|pair| {
        if pair.is_replaced || !pair.is_two_directories() {
            diff.skip_children();
        }
    }))
}

fn pair(root: &Path, change: Change, new_clones: &HashSet<PathBuf>) -> Pair {
    let Change { path, before, after, data, is_relinked, .. } = change;
    let descent = |entry: &Option<Entry>| entry.as_ref().map(|entry| (entry.lineage(), entry.attributes.kind));
    let is_unrelated = descent(&before) != descent(&after);
    let mut pair = Pair { path: crate::join(root, &path), before, after, data, is_replaced: false };
    pair.is_replaced = !pair.path.as_os_str().is_empty()
        && (is_unrelated || new_clones.contains(&pair.path) || (is_relinked && pair.is_two_directories()));
    pair
}

#[cfg(test)]
mod tests {
    use pandofs_volume::sim::SimDevice;
    use pandofs_volume::{CloneOptions, Options, Volume};

    use super::*;

    #[test]
    fn a_search_past_the_bound_finds_its_entry_and_takes_no_change_from_the_sender() {
        let volume = Volume::create_on(SimDevice::new(64 << 20, 0), Options::default()).unwrap();
        volume.create_directories("one/z").unwrap();
        volume.clone_tree("one", "two", CloneOptions::default()).unwrap();
        (100..200).for_each(|name| volume.write_file(format!("two/{name}"), b"").unwrap());
        volume.remove_tree("two/z").unwrap();
        let view = volume.view();
        let open = || Changes::new(&view.tree("one").unwrap(), &view.tree("two").unwrap(), HashSet::new()).unwrap();
        let paths = |mut changes: Changes| -> Vec<_> {
            std::iter::from_fn(|| changes.next().unwrap()).map(|pair| pair.path).collect()
        };

        let mut searched = open();
        assert_eq!(searched.next_vanished().unwrap().0, Path::new("z"));
        assert!(searched.next_vanished().is_none());
        assert!((1..50).contains(&searched.ahead.len()));
        assert_eq!((paths(searched), 102), (paths(open()), paths(open()).len()));
    }
}
