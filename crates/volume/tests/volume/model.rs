//! A file system so plain that it is evidently right: a map from paths to files.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pandofs_volume::{Kind, Rename};

const BLOCK: usize = 4096;

pub(crate) type Id = usize;

#[derive(Clone, Debug)]
pub(crate) struct File {
    pub(crate) kind: Kind,
    pub(crate) mode: u16,
    pub(crate) data: Rc<Vec<u8>>,
    pub(crate) blocks: Rc<BTreeSet<usize>>,
    pub(crate) xattr: Option<Vec<u8>>,
    pub(crate) read_only: bool,
    lineage: Id,
    mark: Option<Mark>,
}

#[derive(Clone, Debug)]
struct Mark {
    origin: Id,
    origin_path: String,
    origin_lineage: Id,
    is_snapshot: bool,
    /// Kept by copies of the mark, as a snapshot's identity is.
    first_root: Id,
}

/// Paths are written `/a/b`, and the root is the empty one. A method returns `None` where the call must be refused.
#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) names: BTreeMap<String, Id>,
    pub(crate) files: Vec<File>,
}

/// What can be seen of one name.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Seen {
    pub(crate) kind: Kind,
    pub(crate) mode: u16,
    pub(crate) links: u32,
    pub(crate) blocks: u64,
    pub(crate) xattr: Option<Vec<u8>>,
    pub(crate) read_only: bool,
    pub(crate) is_clone: bool,
    /// The first name of the same file.
    pub(crate) same_as: String,
    pub(crate) data: Rc<Vec<u8>>,
}

impl std::fmt::Debug for Seen {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Seen { kind, mode, links, blocks, xattr, read_only, is_clone, same_as, data } = self;
        (kind, mode, links, blocks, xattr, read_only, is_clone, same_as, data.len()).fmt(out)
    }
}

fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

pub(crate) fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn parent(path: &str) -> &str {
    crate::support::split(path).0
}

impl File {
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        let (data, end) = (Rc::make_mut(&mut self.data), offset + bytes.len());
        data.resize(data.len().max(end), 0);
        data[offset..end].copy_from_slice(bytes);
        Rc::make_mut(&mut self.blocks).extend(offset / BLOCK..end.div_ceil(BLOCK));
    }

    pub(crate) fn set_size(&mut self, size: usize) {
        if size <= self.data.len() {
            Rc::make_mut(&mut self.blocks).split_off(&size.div_ceil(BLOCK));
        }
        Rc::make_mut(&mut self.data).resize(size, 0);
    }

    pub(crate) fn zero(&mut self, start: usize, end: usize) {
        Rc::make_mut(&mut self.data).iter_mut().take(end).skip(start).for_each(|byte| *byte = 0);
    }

    pub(crate) fn punch(&mut self, start: usize, end: usize) {
        self.zero(start, end);
        Rc::make_mut(&mut self.blocks).retain(|block| block * BLOCK < start || (block + 1) * BLOCK > end);
    }

    pub(crate) fn reserve(&mut self, start: usize, end: usize, keep_size: bool) {
        Rc::make_mut(&mut self.blocks).extend(start / BLOCK..end.div_ceil(BLOCK));
        if !keep_size && end > self.data.len() {
            self.set_size(end);
        }
    }

    /// Copies bytes to the same offset; where blocks are shared, holes are copied too.
    pub(crate) fn copy(&mut self, source: &File, start: usize, end: usize, is_shared: bool) {
        self.write(start, &source.data[start..end]);
        let copied = start / BLOCK..end.div_ceil(BLOCK);
        Rc::make_mut(&mut self.blocks).retain(|at| !is_shared || !copied.contains(at) || source.blocks.contains(at));
    }
}

impl Model {
    pub(crate) fn new() -> Model {
        let mut model = Model { names: BTreeMap::new(), files: Vec::new() };
        let root = model.new_file(Kind::Directory);
        model.names.insert(String::new(), root);
        model
    }

    pub(crate) fn new_file(&mut self, kind: Kind) -> Id {
        let (mode, lineage) = (if kind == Kind::Symlink { 0o777 } else { 0o755 }, self.files.len());
        let (data, blocks) = (Rc::default(), Rc::default());
        self.files.push(File { kind, mode, data, blocks, xattr: None, read_only: false, lineage, mark: None });
        lineage
    }

    fn at(&self, path: &str) -> Option<&File> {
        self.names.get(path).map(|id| &self.files[*id])
    }

    fn require_writable_parent(&self, path: &str) -> Option<()> {
        let directory = self.at(parent(path))?;
        require(!path.is_empty() && directory.kind == Kind::Directory && !directory.read_only)
    }

    /// The names at and below a path, relative to it.
    fn below(&self, path: &str) -> BTreeMap<String, Id> {
        let below = self.names.iter().filter(|(name, _)| is_within(name, path));
        below.map(|(name, id)| (name[path.len()..].to_owned(), *id)).collect()
    }

    fn take(&mut self, path: &str) -> BTreeMap<String, Id> {
        let taken = self.below(path);
        self.names.retain(|name, _| !is_within(name, path));
        taken
    }

    fn put(&mut self, path: &str, tree: BTreeMap<String, Id>) {
        self.take(path);
        self.names.extend(tree.into_iter().map(|(name, id)| (format!("{path}{name}"), id)));
    }

    pub(crate) fn make(&mut self, path: &str, kind: Kind) -> Option<Id> {
        self.require_writable_parent(path)?;
        require(self.at(path).is_none())?;
        let id = self.new_file(kind);
        self.names.insert(path.to_owned(), id);
        Some(id)
    }

    pub(crate) fn link(&mut self, id: Id, path: &str) -> Option<()> {
        self.require_writable_parent(path)?;
        require(self.at(path).is_none() && self.files[id].kind != Kind::Directory && !self.files[id].read_only)?;
        self.files[id].mark = None;
        self.names.insert(path.to_owned(), id);
        Some(())
    }

    pub(crate) fn remove(&mut self, path: &str, is_directory: bool) -> Option<()> {
        let file = self.at(path)?;
        require((file.kind == Kind::Directory) == is_directory && !file.read_only && self.below(path).len() == 1)?;
        self.remove_tree(path)
    }

    pub(crate) fn remove_tree(&mut self, path: &str) -> Option<()> {
        self.require_writable_parent(path)?;
        require(!self.take(path).is_empty())
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str, how: Rename) -> Option<()> {
        self.require_writable_parent(from).and(self.require_writable_parent(to))?;
        let (moved, other) = (*self.names.get(from)?, self.names.get(to).copied());
        require(if other.is_some() { how != Rename::NoReplace } else { how != Rename::Exchange })?;
        if other == Some(moved) {
            return Some(());
        }
        require(!is_within(to, from) && !is_within(from, to))?;
        if other.is_some() && how == Rename::Replace {
            self.remove(to, self.files[moved].kind == Kind::Directory)?;
        }
        let (outward, inward) = (self.take(from), self.take(to));
        self.put(to, outward);
        self.put(from, inward);
        Some(())
    }

    /// The outermost snapshots and own clones that lie in a directory, and whether each is its own.
    fn outermost_clones(&self, path: &str) -> Vec<(String, bool)> {
        let (id, mut found, mut closed) = (self.names[path], Vec::new(), Vec::<String>::new());
        for (name, file) in self.below(path).into_iter().skip(1).map(|(name, id)| (name, &self.files[id])) {
            let Some(mark) = file.mark.as_ref().filter(|_| !closed.iter().any(|outer| is_within(&name, outer))) else {
                continue;
            };
            let is_earlier =
                mark.origin == id || (mark.origin_path == path && mark.origin_lineage == self.files[id].lineage);
            found.extend((is_earlier || mark.is_snapshot).then(|| (name.clone(), is_earlier)));
            closed.extend((is_earlier || mark.is_snapshot).then_some(name));
        }
        found
    }

    fn copy_of(&mut self, mut tree: BTreeMap<String, Id>) -> BTreeMap<String, Id> {
        let mut copies = BTreeMap::new();
        for id in tree.values_mut() {
            *id = *copies.entry(*id).or_insert_with(|| {
                self.files.push(self.files[*id].clone());
                self.files.len() - 1
            });
        }
        tree
    }

    /// With `through_stage`, nothing is left out or carried over, and nested clones become plain.
    pub(crate) fn clone_tree(
        &mut self,
        from: &str,
        to: &str,
        (read_only, replace): (bool, bool),
        through_stage: bool,
    ) -> Option<()> {
        let origin = *self.names.get(from)?;
        let is_directory = self.files[origin].kind == Kind::Directory;
        require(replace || self.at(to).is_none())?;
        if to.is_empty() {
            require(is_directory && !read_only)?
        } else {
            self.require_writable_parent(to)?
        };

        let mut tree = self.below(from);
        if !through_stage && to != from && is_within(to, from) {
            let left_out = self.outermost_clones(from);
            tree.retain(|name, _| !left_out.iter().any(|(clone, is_own)| *is_own && is_within(name, clone)));
        }
        let mut tree = self.copy_of(tree);
        if through_stage {
            tree.values().for_each(|id| self.files[*id].mark = None);
        }
        let (origin_path, origin_lineage) = (from.to_owned(), self.files[origin].lineage);
        let mark = Mark { origin, origin_path, origin_lineage, is_snapshot: read_only, first_root: tree[""] };
        self.files[tree[""]].mark = match through_stage {
            _ if to.is_empty() => None,
            true => read_only.then(|| Mark { origin: Id::MAX, origin_path: "staged".into(), ..mark }),
            false => Some(mark),
        };
        if !through_stage && is_directory && to != from && is_within(from, to) {
            self.carry_over(to, &mut tree, read_only)?;
        }
        let is_snapshot = |id: &Id| self.files[*id].mark.as_ref().is_some_and(|mark| mark.is_snapshot);
        let snapshots: Vec<&String> = tree.iter().filter(|(_, id)| is_snapshot(id)).map(|(name, _)| name).collect();
        for (name, id) in &tree {
            self.files[*id].read_only = snapshots.iter().any(|snapshot| is_within(name, snapshot));
        }
        self.put(to, tree);
        Some(())
    }

    fn carry_over(&mut self, old: &str, tree: &mut BTreeMap<String, Id>, read_only: bool) -> Option<()> {
        for (clone, is_own) in self.outermost_clones(old) {
            let identity = |id: &Id| self.files[*id].mark.as_ref().map(|mark| mark.first_root);
            if !is_own && tree.get(&clone).and_then(identity) == identity(&self.names[&format!("{old}{clone}")]) {
                continue;
            }
            for (end, _) in clone.match_indices('/').skip(1) {
                if !tree.contains_key(&clone[..end]) {
                    let (model, id) = (self.at(&format!("{old}{}", &clone[..end]))?.clone(), self.files.len());
                    self.files.push(File { lineage: id, mark: None, ..model });
                    tree.insert(clone[..end].to_owned(), id);
                }
                let directory = &self.files[tree[&clone[..end]]];
                require(
                    directory.kind == Kind::Directory && !directory.mark.as_ref().is_some_and(|mark| mark.is_snapshot),
                )?;
            }
            require(!tree.contains_key(&clone))?;
            let moved = self.below(&format!("{old}{clone}"));
            require(!read_only || self.files[moved[""]].read_only)?;
            if is_own {
                let lineage = self.files[tree[""]].lineage;
                let mark = self.files[moved[""]].mark.as_mut()?;
                (mark.origin, mark.origin_lineage) = (tree[""], lineage);
            }
            tree.extend(moved.into_iter().map(|(name, id)| (format!("{clone}{name}"), id)));
        }
        Some(())
    }

    pub(crate) fn seen(&self) -> BTreeMap<String, Seen> {
        let (mut names, mut subdirectories) = (BTreeMap::<Id, Vec<&String>>::new(), BTreeMap::<&str, u32>::new());
        for (name, id) in &self.names {
            names.entry(*id).or_default().push(name);
            if self.files[*id].kind == Kind::Directory && !name.is_empty() {
                *subdirectories.entry(parent(name)).or_default() += 1;
            }
        }
        let seen = |(name, id): (&String, &Id)| {
            let File { kind, mode, data, blocks, xattr, read_only, mark, .. } = self.files[*id].clone();
            let links = match kind {
                Kind::Directory => 2 + subdirectories.get(name.as_str()).unwrap_or(&0),
                _ => names[id].len() as u32,
            };
            let (blocks, same_as, is_clone) = (blocks.len() as u64, names[id][0].clone(), mark.is_some());
            (name.clone(), Seen { kind, mode, links, blocks, xattr, read_only, is_clone, same_as, data })
        };
        self.names.iter().map(seen).collect()
    }
}
