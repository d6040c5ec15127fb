//! What trees hold of the device.
//!
//! What is out of sight goes by itself: a job's copy, a spare, a stage, or what has been removed. So nothing here counts it
//! as a holder.

mod additions;
mod holders;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::additions::Additions;
use self::holders::{Holders, REST, prefixes_out_of_sight, starts_of};
use super::View;
use crate::error::unless_damaged;
use crate::{Result, links};

/// The space of one clone or snapshot, in bytes of the device.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CloneSpace {
    /// What nothing outside it holds. The hard-linked files of a scope count only if nothing outside uses that scope.
    pub exclusive_bytes: u64,
    /// What it holds that was written since it was made, or for a snapshot since the previous one of its origin.
    /// `None` if there is nothing to compare it with.
    pub added_bytes: Option<u64>,
}

impl View {
    /// How much space removing all these paths would free. What has not been sealed does not count.
    #[doc(hidden)]
    pub fn exclusive_bytes(&self, paths: &[impl AsRef<Path>]) -> Result<u64> {
        let trees = paths.iter().map(|path| self.tree(path)).collect::<Result<Vec<_>>>()?;
        let (store, mut starts) = (self.store(), Vec::new());
        for tree in &trees {
            for clone in tree.clones() {
                starts.extend(starts_of(store, &tree.entry(clone?.0)?.inode)?);
            }
        }
        let doomed = trees.iter().map(|tree| (&tree.place, &tree.root.inode, tree.root.body));
        let doomed = Vec::from_iter(doomed.chain(starts.iter().map(|(place, inode)| (place, inode, None))));
        let out_of_sight = unless_damaged(prefixes_out_of_sight(self))?.unwrap_or_default();
        let all = [links::doomed_prefixes(store, &doomed)?, out_of_sight.clone()].concat();
        Ok(store.exclusive_bytes(&all).saturating_sub(store.exclusive_bytes(&out_of_sight)))
    }

    /// The space of each of the [`clones`](View::clones) at and below a path. What has not been sealed does not count.
    #[doc(hidden)]
    pub fn space_of_clones(&self, below: impl AsRef<Path>) -> Result<Vec<CloneSpace>> {
        let (below, holders, ledger) = (self.tree(below)?.place, Holders::load(self)?, self.store().ledger());
        let exclusive_bytes = ledger.exclusive_bytes(&holders.parents(), holders.prefixes().collect());
        let mut additions = Additions::new(self, &holders, &ledger);
        let measure = |(number, holder)| {
            self.cancel.check()?;
            Ok(CloneSpace { exclusive_bytes: exclusive_bytes[number], added_bytes: additions.of(number, holder)? })
        };
        holders.below(&below).map(measure).collect()
    }

    /// The space that nothing holds but the clones or snapshots at these paths, together. It counts as
    /// [`space_of_clones`](View::space_of_clones) does.
    #[doc(hidden)]
    pub fn joint_bytes(&self, clones: &[PathBuf]) -> Result<u64> {
        const CHOSEN: usize = 1;
        let (holders, mut chosen) = (Holders::load(self)?, HashSet::new());
        for path in clones {
            chosen.extend(holders.below(&self.tree(path)?.place).map(|(number, _)| number));
        }
        let prefixes =
            holders.prefixes().map(|(key, number)| (key, if chosen.contains(&number) { CHOSEN } else { REST }));
        Ok(self.store().ledger().exclusive_bytes(&[REST, REST], prefixes.collect())[CHOSEN])
    }
}
