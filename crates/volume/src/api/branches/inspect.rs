//! What is known of branches, and what they have changed.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::NOT_A_BRANCH;
use crate::links::Graph;
use crate::nodes::ancestry;
use crate::schema::{Branch, BranchTerms, Inode, Number, Place, directory_of};
use crate::{ENTRY_BYTES, Entry, Error, NodeId, Result, Tree, View, Volume};

/// A branch in the visible tree.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct BranchInfo {
    /// Where it is, from the volume's root.
    pub path: PathBuf,
    /// Where its source is now. If that has been removed or replaced, where it was at first.
    pub source: PathBuf,
    /// What it was asked to keep to.
    pub terms: BranchTerms,
}

impl Volume {
    /// All visible branches.
    #[doc(hidden)]
    pub fn branches(&self) -> Result<Vec<BranchInfo>> {
        let (view, graph, mut found) = (self.files().view(), Graph::default(), Vec::new());
        for pair in view.prefix(Branch::KEYS) {
            let (key, value) = pair?;
            found.extend(describe(&view, &graph, directory_of(&key)?, Branch::decode(&value)?)?);
        }
        Ok(found)
    }

    /// What is known of a visible branch.
    #[doc(hidden)]
    pub fn branch_info(&self, root: NodeId) -> Result<BranchInfo> {
        let (view, number) = (self.files().view(), self.files().nodes.lock().file(root)?.inode.number);
        let branch = Branch::load(&view, number)?.ok_or(NOT_A_BRANCH)?;
        describe(&view, &Graph::default(), number, branch)?.ok_or(NOT_A_BRANCH)
    }

    /// The start of a branch and the branch itself, in one view.
    #[doc(hidden)]
    pub fn branch_trees(&self, root: NodeId) -> Result<[Tree; 2]> {
        Ok(self.open_branch(root)?.1)
    }

    fn open_branch(&self, root: NodeId) -> Result<(Branch, [Tree; 2])> {
        let [tree] = self.trees_at([root])?;
        let branch = Branch::load(tree.view().store(), tree.root().inode.number)?.ok_or(NOT_A_BRANCH)?;
        let trees = [start_at(tree.view(), branch.start)?, tree];
        Ok((branch, trees))
    }

    /// The branches that hold a node and have a limit, each with that limit.
    #[doc(hidden)]
    pub fn limits_above(&self, node: NodeId) -> Result<Vec<(NodeId, u64)>> {
        Ok(self.branches_above(node)?.into_iter().filter_map(|(id, terms)| Some((id, terms.limit_bytes?))).collect())
    }

    /// The branches that hold a node, each with its terms.
    #[doc(hidden)]
    pub fn branches_above(&self, node: NodeId) -> Result<Vec<(NodeId, BranchTerms)>> {
        let nodes = self.files().nodes.lock();
        let starts = nodes.aliases(node).map(|name| name.parent).chain([node]);
        let may_be_branch = |id, inode: &Inode| inode.is_tracked() && (inode.clone_root || nodes.is_top(id));
        let above = starts
            .flat_map(|start| ancestry(start, |id| nodes.file(id)))
            .filter(|(id, file)| may_be_branch(*id, &file.inode));
        let above = BTreeMap::from_iter(above.map(|(id, file)| (id, file.inode.number)));
        drop(nodes);
        let terms = |(id, number)| Ok(Branch::load(&self.files().view(), number)?.map(|branch| (id, branch.terms)));
        above.into_iter().map(terms).filter_map(Result::transpose).collect()
    }

    /// How much a branch has added to its start, before compression: its new entries, and the blocks that it has
    /// written and still has. The cost follows the changes.
    #[doc(hidden)]
    pub fn added_bytes(&self, root: NodeId) -> Result<u64> {
        Ok(self.added_bytes_and_files(root)?.0)
    }

    /// The same, and how many files of all kinds it has made or changed.
    #[doc(hidden)]
    pub fn added_bytes_and_files(&self, root: NodeId) -> Result<(u64, u64)> {
        let (Branch { started: since, .. }, [start, branch]) = self.open_branch(root)?;
        let (mut bytes, mut files, mut counted) = (0, 0, HashSet::new());
        for change in start.diff(&branch)? {
            let change = change?;
            let Some(entry) = change.after.filter(|entry| entry.link.is_none_or(|link| counted.insert(link))) else {
                continue;
            };
            let xattr_bytes =
                |entry: &Entry| entry.xattrs.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum();
            let stat = entry.attributes;
            files += 1;
            bytes += match change.before.filter(|before| before.attributes.kind == stat.kind) {
                Some(before) => {
                    let blocks =
                        change.data.iter().map(|bytes| bytes.end.next_multiple_of(crate::BLOCK_BYTES) - bytes.start);
                    blocks.sum::<u64>().min(stat.allocated_bytes)
                        + u64::saturating_sub(xattr_bytes(&entry), xattr_bytes(&before))
                }
                // It has only been moved.
                None if stat.created < since && stat.changed.min(stat.modified) < since => 0,
                None => ENTRY_BYTES + stat.allocated_bytes + xattr_bytes(&entry),
            };
        }
        Ok((bytes, files))
    }
}

fn describe(view: &pandofs_store::View, graph: &Graph, root: Number, branch: Branch) -> Result<Option<BranchInfo>> {
    let Some(path) = graph.site(view, root)?.and_then(|site| site.place.visible_path()) else { return Ok(None) };
    let source = graph.site(view, branch.source)?.and_then(|site| site.place.visible_path());
    Ok(Some(BranchInfo {
        path,
        source: source.or(branch.origin.visible_path()).ok_or(Error::Corrupt("a branch has no source"))?,
        terms: branch.terms,
    }))
}

pub(super) fn start_at(view: &View, id: u64) -> Result<Tree> {
    let place = Place::start(id);
    Ok(Tree::new(view.clone(), place.clone(), Inode::load(view.store(), &place, Number::ZERO)?, None))
}
