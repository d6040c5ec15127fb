//! The server's half of the snapshotter.

use pandofs_fuse::CONTAINER_LABEL;
use pandofs_snapshotter::{Added, Change, Labels, Terms};
use pandofs_volume::{BranchTerms, Error, NodePath, Stale};
use serde::{Deserialize, Serialize};

use crate::call::{Context, Operation, Site};
use crate::failure::Result;
use crate::place::Address;

/// The source of each tree that has no parent.
pub(super) const EMPTY: &str = "empty";

fn path_of(directory: &Address, tree: &str) -> NodePath {
    let NodePath { node, below } = directory.path();
    NodePath::new(node, below.join(tree))
}

/// The branches in a directory, with their labels.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListTrees(pub(super) Address);

impl Operation for ListTrees {
    const NAME: &str = "snapshotter-list";
    const IS_BRIEF: bool = true;
    type Report = Vec<(String, Labels)>;

    fn run(self, context: &mut Context) -> Result<Self::Report> {
        let directory = context.observe_one(&self.0)?.1;
        let inside = context.volume.branches()?.into_iter().filter(|branch| branch.path.parent() == Some(&directory));
        Ok(inside.filter_map(|branch| Some((branch.path.file_name()?.to_str()?.into(), branch.terms.labels))).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MeasureTree {
    pub(super) directory: Address,
    pub(super) tree: String,
}

impl Operation for MeasureTree {
    const NAME: &str = "snapshotter-measure";
    type Report = Added;

    fn run(self, context: &mut Context) -> Result<Added> {
        let root = context.hold_path(&path_of(&self.directory, &self.tree))?;
        let (size_bytes, files) = context.volume.added_bytes_and_files(root.id)?;
        Ok(Added { size_bytes, files })
    }
}

/// Answers on its output once the change is made. Only then does it have the kernel forget a tree that has gone, which takes
/// as long as the tree was used.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeTree {
    pub(super) directory: Address,
    pub(super) change: Change,
}

impl Operation for ChangeTree {
    const NAME: &str = "snapshotter-change";
    const IS_BRIEF: bool = true;
    type Report = ();

    fn run(self, context: &mut Context) -> Result<()> {
        // If a crash undoes a removal, containerd's next collection repeats it.
        let (site, needs_sync) = (context.site, !matches!(self.change, Change::Remove { .. }));
        let (mut stale, gone) = self.apply(site)?;
        let mut later = Stale::default();
        later.entries.extend(stale.entries.extract_if(.., |(_, name)| gone.as_deref() == name.to_str()));
        if gone.is_some() {
            later.nodes.clone_from(&stale.nodes);
        }
        let published = if needs_sync { site.commit(stale) } else { site.invalidate(&stale) };
        published.and_then(|()| Ok(context.output.hand_over(&(), None)?)).and(site.invalidate(&later))
    }
}

impl ChangeTree {
    /// Also returns the name of the tree that has gone, if one has.
    fn apply(self, site: Site) -> Result<(Stale, Option<String>)> {
        let (volume, path) = (site.volume, |tree: &str| path_of(&self.directory, tree));
        let accept = |Terms { limit_bytes, mut labels }| {
            labels.insert(CONTAINER_LABEL.into(), "containerd".into());
            site.server.filter(|_| limit_bytes.is_some()).inspect(|server| server.enforce_limits());
            BranchTerms { limit_bytes, labels, expires: None }
        };
        Ok(match self.change {
            // Nothing writes to a source, so none needs to be frozen.
            Change::Branch { source, tree, terms } => {
                (volume.branch(&[(path(source.as_deref().unwrap_or(EMPTY)), path(&tree))], &accept(terms))?, None)
            }
            Change::Finish { branch, tree, terms } => {
                let _frozen = site.freeze(&[volume.metadata_at(&path(&branch))?.node()])?;
                (volume.finish_branch(&path(&branch), &path(&tree), &accept(terms))?, Some(branch))
            }
            Change::SetTerms { tree, terms } => (volume.set_branch_terms(&path(&tree), &accept(terms))?, None),
            Change::Remove { tree } => match volume.remove_tree_at(&path(&tree)) {
                // Someone has used `pandofs rm` on it.
                Err(Error::NotFound) => (Stale::default(), None),
                removed => (removed?, Some(tree)),
            },
        })
    }
}
