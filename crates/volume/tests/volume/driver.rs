//! Makes the same random calls on a volume and on the model.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use fastrand::Rng;
use pandofs_volume::{
    Allocate, Caller, CloneOptions, Error, Kind, New, NodeId, Publish, Rename, Result, SetAttributes, SetXattr, Volume,
};

use crate::model::{Id, Model, Seen};
use crate::support::{KEEP, contents, link, noise, split, with_node};

/// They sort differently as names and as parts of paths, and some begin others.
const NAMES: [&str; 6] = ["a", "a.c", "ab", "b", "\u{1}", "\u{ff}"];
const NAMES_MAX: usize = 60;

pub(crate) struct Driver {
    pub(crate) random: Rng,
    pub(crate) model: Model,
    /// Nodes that stay in use, as in a kernel's cache, whatever happens to their names.
    pub(crate) held: Vec<(NodeId, Id)>,
}

/// Whether the model allowed a call, and what the volume said.
type Outcome = (Option<()>, Result<()>);

impl Driver {
    pub(crate) fn new(seed: u64) -> Driver {
        Driver { random: Rng::with_seed(seed), model: Model::new(), held: Vec::new() }
    }

    /// A path that exists, of this kind if there is one.
    pub(crate) fn existing(&mut self, kind: Option<Kind>) -> String {
        let fitting =
            self.model.names.iter().filter(|(_, id)| kind.is_none_or(|kind| self.model.files[**id].kind == kind));
        self.random.choice(fitting.map(|(name, _)| name).collect::<Vec<_>>()).cloned().unwrap_or_default()
    }

    /// A name in a directory that exists.
    fn any(&mut self) -> String {
        format!("{}/{}", self.existing(Some(Kind::Directory)), NAMES[self.random.usize(..NAMES.len())])
    }

    fn victim(&mut self) -> String {
        Some(self.existing(None)).filter(|path| !path.is_empty()).unwrap_or_else(|| self.any())
    }

    /// Mostly small, often on a block's edge, and now and then past the sizes at which files are no longer copied.
    fn amount(&mut self) -> usize {
        let amount = match self.random.u8(..100) {
            0 => self.random.usize(..1_400_000),
            1..8 => self.random.usize(..300_000),
            8..50 => self.random.usize(..20_000),
            _ => self.random.usize(..200),
        };
        if self.random.u8(..3) == 0 { amount - amount % 4096 } else { amount }
    }

    /// Makes one call that changes at most one thing that can be seen. If the store fails it, the model is unchanged.
    pub(crate) fn step(&mut self, volume: &Volume) -> Result<()> {
        let before = self.model.clone();
        let choice = if self.model.names.len() > NAMES_MAX { 60 } else { self.random.u8(..100) };
        let (allowed, result) = match choice {
            0..16 => self.make(volume),
            16..42 => self.edit(volume),
            42..50 => self.link(volume),
            50..61 => self.remove(volume, choice),
            61..73 => self.rename(volume),
            73..81 => self.clone_tree(volume),
            81..84 => self.copy(volume),
            _ => (Some(()), self.hold_or_forget(volume)),
        };
        if allowed.is_none() || result.is_err() {
            self.model = before;
        }
        if let Err(Error::Store(_)) = result {
            return result;
        }
        assert!(allowed.is_some() == result.is_ok(), "call {choice} gave {result:?}, and the model {allowed:?}");
        Ok(())
    }

    fn make(&mut self, volume: &Volume) -> Outcome {
        let path = self.any();
        let (kind, new) = match self.random.u8(..12) {
            0 => (Kind::Symlink, New::Symlink("target".as_ref())),
            1..6 => (Kind::Directory, New::Directory),
            _ => (Kind::File, New::File),
        };
        let (parent, name) = split(&path);
        let made = with_node(volume, parent, |parent| volume.make(parent, name, new, 0o755, Caller::default()));
        (self.model.make(&path, kind).map(drop), made.map(|made| volume.forget(made.node(), 1)))
    }

    fn edit(&mut self, volume: &Volume) -> Outcome {
        if let Some(&(node, id)) = self.random.choice(&self.held).filter(|_| self.random.bool()) {
            return self.edit_node(volume, node, id);
        }
        let path = self.existing(Some(Kind::File));
        let id = self.model.names[&path];
        with_node(volume, &path, |node| Ok(self.edit_node(volume, node, id)))
            .unwrap_or_else(|error| (Some(()), Err(error)))
    }

    fn edit_node(&mut self, volume: &Volume, node: NodeId, id: Id) -> Outcome {
        let (start, length, choice) = (self.amount(), self.amount() + 1, self.random.u8(..16));
        let (mut bytes, keep_size) = (noise(self.random.u64(..), length as u64), self.random.bool());
        bytes[self.random.usize(..=length)..].fill(self.random.u8(..2));
        let allocate = |how| volume.allocate(node, start as u64, length as u64, how, KEEP);
        let set = |set| volume.set_attributes(node, &set).map(drop);
        let file = &mut self.model.files[id];
        let allowed = !file.read_only && (file.kind == Kind::File || choice < 2);
        let result = match choice {
            0 => {
                file.mode = if file.kind == Kind::Symlink { 0o777 } else { start as u16 & 0o777 };
                set(SetAttributes { mode: Some(file.mode), ..SetAttributes::default() })
            }
            1 => {
                let value = file.xattr.insert(bytes[..length.min(9)].to_vec());
                volume.set_xattr(node, "user.x", value, SetXattr::Any, KEEP)
            }
            2 | 3 => {
                file.set_size(start);
                set(SetAttributes { size_bytes: Some(start as u64), ..SetAttributes::default() })
            }
            4 | 5 => {
                file.punch(start, start + length);
                allocate(Allocate::Punch)
            }
            6 => {
                file.reserve(start, start + length, keep_size);
                allocate(Allocate::Reserve { keep_size })
            }
            7 => {
                file.zero(start, start + length);
                file.reserve(start, start + length, keep_size);
                allocate(Allocate::Zero { keep_size })
            }
            8..11 => {
                file.write(file.data.len(), &bytes);
                volume.append(node, &bytes, KEEP).map(drop)
            }
            _ => {
                file.write(start, &bytes);
                volume.write(node, start as u64, &bytes, KEEP)
            }
        };
        (allowed.then_some(()), result)
    }

    fn link(&mut self, volume: &Volume) -> Outcome {
        let (existing, path) = (self.existing(Some(Kind::File)), self.any());
        if self.random.u8(..6) > 0 {
            return (self.model.link(self.model.names[&existing], &path), link(volume, &existing, &path));
        }
        let (id, bytes) = (self.model.new_file(Kind::File), noise(0, self.amount() as u64 + 1));
        self.model.files[id].write(0, &bytes);
        let linked = with_node(volume, split(&path).0, |parent| {
            let node = volume.make_unnamed(parent, 0o755, Caller::default())?.node();
            let linked = volume.write(node, 0, &bytes, KEEP).and_then(|()| volume.link(node, parent, split(&path).1));
            volume.forget(node, 1 + u64::from(linked.is_ok()));
            linked.map(drop)
        });
        (self.model.link(id, &path), linked)
    }

    fn remove(&mut self, volume: &Volume, choice: u8) -> Outcome {
        let path = self.victim();
        let (parent, name) = split(&path);
        match choice {
            ..57 => (self.model.remove(&path, false), with_node(volume, parent, |parent| volume.unlink(parent, name))),
            57..59 => (
                self.model.remove(&path, true),
                with_node(volume, parent, |parent| volume.remove_directory(parent, name)),
            ),
            _ => match (self.model.remove_tree(&path), volume.metadata(&path)) {
                // A name that cannot be read is removed unseen, even if it was not there.
                (None, Err(error @ Error::Store(_))) => (None, Err(error)),
                (allowed, _) => (allowed, volume.remove_tree(&path).map(drop)),
            },
        }
    }

    fn rename(&mut self, volume: &Volume) -> Outcome {
        let from = self.victim();
        let to = if self.random.bool() { self.any() } else { self.victim() };
        let how = [Rename::Replace, Rename::Replace, Rename::NoReplace, Rename::Exchange][self.random.usize(..4)];
        let renamed = with_node(volume, split(&from).0, |parent| {
            with_node(volume, split(&to).0, |new| volume.rename(parent, split(&from).1, new, split(&to).1, how))
        });
        (self.model.rename(&from, &to, how), renamed)
    }

    fn clone_tree(&mut self, volume: &Volume) -> Outcome {
        let kind = self.random.bool().then_some(Kind::Directory);
        let from = self.existing(kind);
        let to = if self.random.u8(..5) == 0 { self.existing(None) } else { self.any() };
        let (read_only, replace) = (self.random.u8(..4) == 0, self.random.bool());
        let (options, through_stage) =
            (CloneOptions::new().read_only(read_only).replace(replace), self.random.u8(..4) == 0);
        let cloned = if through_stage {
            volume
                .stage_from(&from)
                .and_then(|stage| stage.publish(&to, Publish::new().replace(replace).read_only(read_only)))
        } else {
            volume.clone_tree(&from, &to, options)
        };
        (self.model.clone_tree(&from, &to, (read_only, replace), through_stage), cloned.map(drop))
    }

    fn copy(&mut self, volume: &Volume) -> Outcome {
        let files = self.model.names.iter().filter(|(_, id)| self.model.files[**id].kind == Kind::File);
        let Some((from, &source)) = files.max_by_key(|(_, id)| self.model.files[**id].data.len()) else {
            return (Some(()), Ok(()));
        };
        let (from, to, start) = (from.clone(), self.existing(Some(Kind::File)), self.amount());
        let (target, wanted) = (self.model.names[&to], self.random.usize(1..400_000));
        let length = wanted.min(self.model.files[source].data.len().saturating_sub(start));
        let copied = with_node(volume, &from, |from| {
            with_node(volume, &to, |to| volume.copy_range(from, start as u64, to, start as u64, wanted as u64, KEEP))
        });
        if let Ok(&copied @ 1..) = copied.as_ref() {
            let (source, is_shared) =
                (self.model.files[source].clone(), length > 128 << 10 && start.is_multiple_of(4096));
            self.model.files[target].copy(&source, start, start + copied as usize, is_shared);
        }
        assert!(!matches!(copied, Ok(0)) || length == 0);
        let allowed = length == 0 || (source != target && !self.model.files[target].read_only);
        (allowed.then_some(()), copied.map(drop))
    }

    fn hold_or_forget(&mut self, volume: &Volume) -> Result<()> {
        if self.random.usize(..16) < self.held.len() {
            let (node, id) = self.held.swap_remove(self.random.usize(..self.held.len()));
            let checked = self.check_node(volume, node, id);
            volume.forget(node, 1);
            return checked;
        }
        let path = self.victim();
        if let Some(id) = self.model.names.get(&path) {
            self.held.push((volume.resolve(&path)?.node(), *id));
        }
        Ok(())
    }

    /// Compares a node with its file, which may have lost its names.
    pub(crate) fn check_node(&mut self, volume: &Volume, node: NodeId, id: Id) -> Result<()> {
        let offset = self.amount();
        let (file, attributes) = (&self.model.files[id], volume.attributes(node)?);
        assert_eq!((attributes.kind, attributes.mode, attributes.read_only), (file.kind, file.mode, file.read_only));
        if file.kind != Kind::File {
            return Ok(());
        }
        let (mut bytes, size) = (vec![1; file.data.len() + 1], file.data.len());
        let read_bytes = volume.read(node, offset as u64, &mut bytes)?;
        assert!(bytes[..read_bytes] == file.data[offset.min(size)..], "a node has the wrong bytes");
        if offset < size {
            let starts =
                (offset / 4096..).map(|block| (block, offset.max(block * 4096))).take_while(|(_, at)| *at < size);
            let first = |is_data| starts.clone().find(|(block, _)| file.blocks.contains(block) == is_data);
            assert_eq!(volume.seek_hole(node, offset as u64)?, first(false).map_or(size, |(_, at)| at) as u64);
            match volume.seek_data(node, offset as u64) {
                Err(Error::PastEnd) => assert_eq!(first(true), None),
                found => assert_eq!(Some(found? as usize), first(true).map(|(_, at)| at)),
            }
        }
        Ok(())
    }
}

/// All that a view of the volume shows. Names count as one file if their inode numbers are equal.
pub(crate) fn seen(volume: &Volume) -> BTreeMap<String, Seen> {
    let view = volume.view();
    let clones: BTreeSet<_> = view.clones("/").unwrap().into_iter().map(|clone| clone.path).collect();
    let tree = view.tree("/").unwrap();
    let path = |entry: &pandofs_volume::Entry| entry.path.iter().map(|name| format!("/{}", name.display())).collect();
    let entries: BTreeMap<String, _> = tree.walk().map(Result::unwrap).map(|entry| (path(&entry), entry)).collect();
    let mut first_names = HashMap::new();
    let seen = entries.into_iter().map(|(path, entry)| {
        let (attributes, is_file) = (entry.attributes, entry.attributes.kind == Kind::File);
        let seen = Seen {
            kind: attributes.kind,
            mode: attributes.mode,
            links: attributes.links,
            blocks: if is_file { attributes.allocated_bytes / 4096 } else { 0 },
            xattr: entry.xattrs.first().map(|(_, value)| value.clone()),
            read_only: attributes.read_only,
            is_clone: clones.contains(std::path::Path::new(&path)),
            same_as: first_names.entry(attributes.inode).or_insert(path.clone()).clone(),
            data: Rc::new(if is_file { contents(&tree, &entry).unwrap() } else { Vec::new() }),
        };
        (path, seen)
    });
    seen.collect()
}

#[track_caller]
pub(crate) fn assert_same(volume: &BTreeMap<String, Seen>, model: &BTreeMap<String, Seen>) {
    for path in volume.keys().chain(model.keys()) {
        assert_eq!(volume.get(path), model.get(path), "at {path:?}");
    }
}
