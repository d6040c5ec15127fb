//! What each of containerd's calls does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::catalogue::{Catalogue, Root};
use crate::filter::Filter;
use crate::messages::{CommitRequest, CreateRequest, Info, Kind, Mount, UpdateRequest};
use crate::{Added, Change, Error, Labels, Limits, Result, Terms, Trees, labels, record};

type Open = dyn Fn() -> Result<Arc<dyn Trees>> + Send + Sync;

/// The roots in one directory. Any thread may call; changes take turns.
pub struct Snapshotter {
    open: Box<Open>,
    limits: Limits,
    state: Mutex<State>,
    /// Whether a committed root has been removed since the last cleanup.
    has_removed_layer: AtomicBool,
}

struct State {
    trees: Arc<dyn Trees>,
    /// Absent after the volume has failed, since it may have made the change all the same.
    catalogue: Option<Catalogue>,
}

impl Snapshotter {
    /// Serves from `trees`. When their mount has gone, each call tries `open`, until the volume is mounted again.
    pub fn new(
        trees: Arc<dyn Trees>,
        open: impl Fn() -> Result<Arc<dyn Trees>> + Send + Sync + 'static,
        limits: Limits,
    ) -> Snapshotter {
        let state = Mutex::new(State { trees, catalogue: None });
        Snapshotter { open: Box::new(open), limits, state, has_removed_layer: false.into() }
    }

    fn with_catalogue<T>(&self, work: impl FnOnce(&mut Catalogue, &Arc<dyn Trees>) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        if !state.trees.is_served() {
            *state = State { trees: (self.open)()?, catalogue: None };
        }
        let mut catalogue = state.catalogue.take().map_or_else(|| state.trees.list().map(Catalogue::new), Ok)?;
        let outcome = work(&mut catalogue, &state.trees);
        state.catalogue = (!matches!(outcome, Err(Error::Volume(_)))).then_some(catalogue);
        outcome
    }

    fn terms(&self, info: &Info) -> Result<Terms> {
        Ok(Terms { limit_bytes: self.limits.of(info)?, labels: record::encode(info) })
    }

    /// Makes an active root or a view.
    pub(crate) fn create(&self, kind: Kind, CreateRequest { key, parent, labels }: CreateRequest) -> Result<Mount> {
        self.with_catalogue(|catalogue, trees| {
            let source = catalogue.parent(&parent)?.filter(|_| kind == Kind::Active).map(|root| root.tree.clone());
            let root = catalogue.admit(new_info(key, parent, kind, labels))?;
            let mount = mount_of(&root, catalogue, &**trees)?;
            trees.change(Change::Branch { source, tree: root.tree.clone(), terms: self.terms(&root.info)? })?;
            catalogue.insert(root);
            Ok(mount)
        })
    }

    pub(crate) fn mount(&self, key: &str) -> Result<Mount> {
        self.with_catalogue(|catalogue, trees| mount_of(catalogue.get(key)?, catalogue, &**trees))
    }

    pub(crate) fn commit(&self, CommitRequest { name, key, labels, parent }: CommitRequest) -> Result<()> {
        self.with_catalogue(|catalogue, trees| {
            let Root { tree: branch, info: active } = catalogue.get(&key)?.clone();
            if active.kind() != Kind::Active {
                return Err(Error::Refused(format!("cannot commit the snapshot {key:?}, since it is not active")));
            } else if !parent.is_empty() && parent != active.parent {
                let advice = "take \"rebase\" out of the plugin's capabilities";
                return Err(Error::Invalid(format!("the snapshot {key:?} cannot get another parent; {advice}")));
            }
            let root = catalogue.admit(new_info(name, active.parent, Kind::Committed, labels))?;
            trees.change(Change::Finish { branch, tree: root.tree.clone(), terms: self.terms(&root.info)? })?;
            catalogue.remove(&key);
            catalogue.insert(root);
            Ok(())
        })
    }

    pub(crate) fn remove(&self, key: &str) -> Result<()> {
        self.with_catalogue(|catalogue, trees| {
            let Root { tree, info } = catalogue.get(key)?;
            if let Some(child) = catalogue.first_child(key) {
                return Err(Error::Refused(format!("cannot remove the snapshot {key:?}, the parent of {child:?}")));
            }
            trees.change(Change::Remove { tree: tree.clone() })?;
            self.has_removed_layer.fetch_or(info.kind() == Kind::Committed, Ordering::Relaxed);
            catalogue.remove(key);
            Ok(())
        })
    }

    pub(crate) fn stat(&self, key: &str) -> Result<Info> {
        self.with_catalogue(|catalogue, _| Ok(catalogue.get(key)?.info.clone()))
    }

    pub(crate) fn update(&self, UpdateRequest { info, fields }: UpdateRequest) -> Result<Info> {
        let (new, fields) = (info.unwrap_or_default(), fields.unwrap_or_default().paths);
        self.with_catalogue(|catalogue, trees| {
            let Root { tree, mut info } = catalogue.get(&new.name)?.clone();
            info.labels = labels::updated(info.labels, new.labels, &fields)?;
            info.updated = Some(SystemTime::now().into());
            trees.change(Change::SetTerms { tree: tree.clone(), terms: self.terms(&info)? })?;
            catalogue.insert(Root { tree, info: info.clone() });
            Ok(info)
        })
    }

    /// The roots that pass any of the filters, or all if there are none.
    pub(crate) fn list(&self, filters: &[String]) -> Result<Vec<Info>> {
        let filters = filters.iter().map(|text| text.parse()).collect::<Result<Vec<Filter>>>()?;
        let passes = |info: &&Info| filters.is_empty() || filters.iter().any(|filter| filter.matches(info));
        self.with_catalogue(|catalogue, _| Ok(catalogue.infos().filter(passes).cloned().collect()))
    }

    pub(crate) fn usage(&self, key: &str) -> Result<Added> {
        let find = || self.with_catalogue(|catalogue, trees| Ok((catalogue.get(key)?.tree.clone(), trees.clone())));
        let (tree, trees) = find()?;
        // Measuring holds up no other call, so the root may go meanwhile.
        trees.added(&tree).map_err(|error| find().err().unwrap_or(error))
    }

    /// No call leaves anything to clear away, so this only waits for the space of removed images. containerd calls it
    /// after every container too, whose space is not worth a pass over the volume, and comes back by itself.
    pub(crate) fn cleanup(&self) -> Result<()> {
        let trees = self.with_catalogue(|_, trees| Ok(trees.clone()))?;
        if self.has_removed_layer.swap(false, Ordering::Relaxed) { trees.reclaim() } else { Ok(()) }
    }
}

fn new_info(name: String, parent: String, kind: Kind, labels: Labels) -> Info {
    let now = Some(SystemTime::now().into());
    Info { name, parent, kind: kind.into(), created: now, updated: now, labels: labels::without_empty(labels) }
}

fn mount_of(root: &Root, catalogue: &Catalogue, trees: &dyn Trees) -> Result<Mount> {
    let (shown, access) = match root.info.kind() {
        Kind::Active => (root, "rw"),
        Kind::View => (catalogue.parent(&root.info.parent)?.unwrap_or(root), "ro"),
        _ => return Err(Error::Refused(format!("the snapshot {:?} is committed; mount a view of it", root.info.name))),
    };
    let mut options = vec!["rbind".into(), access.into()];
    options.extend(labels::id_map_options(&root.info.labels)?);
    Ok(Mount { file_system: "bind".into(), source: trees.path(&shown.tree), options })
}
