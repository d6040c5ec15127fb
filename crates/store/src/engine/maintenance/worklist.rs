//! The things that tidying may work on, each filed under the least effort that makes it worthwhile.

use std::collections::{BTreeSet, HashMap};

/// A round looks at no more than this, however much is due. It is far more than one round can rewrite.
const ROUND_ITEMS: usize = 256;

/// How much to rewrite for each byte that may be gained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// Unasked, while callers write. What changed last is likely to change again, and is left alone.
    Busy,
    /// Unasked.
    Routine,
    /// Someone waits for the space.
    Thorough,
    /// A write would otherwise be refused.
    Desperate,
}

impl Effort {
    const ALL: [Self; 4] = [Self::Busy, Self::Routine, Self::Thorough, Self::Desperate];

    /// The least effort at which something is worth doing.
    pub(super) fn least(is_worthwhile: impl Fn(Self) -> bool) -> Option<Self> {
        Self::ALL.into_iter().find(|effort| is_worthwhile(*effort))
    }

    /// A run is compacted when one part in this many is invisible. That bounds the waste, and the bytes written for
    /// each one freed, by the same number.
    pub(super) fn run_parts(self) -> u64 {
        [4, 4, 16, 128][self as usize]
    }

    /// A leaf that shares nothing is rewritten when one part in this many has changed. That bounds how much more than
    /// a new leaf it costs to scan.
    pub(super) fn leaf_parts(self) -> u64 {
        [12, 12, 32, 128][self as usize]
    }
}

/// What a look at one thing found. Lower ranks go first.
pub(super) struct Verdict<T> {
    pub effort: Effort,
    pub rank: u64,
    pub work: T,
}

#[derive(Default)]
pub(super) struct Worklist {
    unjudged: BTreeSet<u64>,
    /// For each effort, the ranks and ids.
    due: [BTreeSet<(u64, u64)>; Effort::ALL.len()],
    filed: HashMap<u64, (Effort, u64)>,
}

impl Worklist {
    /// Notes that something is new or has changed.
    pub(super) fn mark(&mut self, id: u64) {
        self.unjudged.insert(id);
    }

    /// Leaves something alone until it is marked again.
    pub(super) fn forget(&mut self, id: u64) {
        self.unjudged.remove(&id);
        if let Some((effort, rank)) = self.filed.remove(&id) {
            self.due[effort as usize].remove(&(rank, id));
        }
    }

    /// The best of the work that `effort` allows. It stays on the list until doing it has changed the tree.
    pub(super) fn best<T>(&mut self, effort: Effort, mut judge: impl FnMut(u64) -> Option<Verdict<T>>) -> Vec<T> {
        while let Some(id) = self.unjudged.pop_first() {
            self.file(id, judge(id).as_ref());
        }
        loop {
            let heads = self.due[..=effort as usize].iter().flat_map(|due| due.iter().take(ROUND_ITEMS));
            let mut best: Vec<(u64, u64)> = heads.copied().collect();
            best.sort_unstable();
            best.truncate(ROUND_ITEMS);
            // Clones may have come to share something since it was filed.
            let confirm = |&(_, id): &(u64, u64)| {
                let verdict = judge(id);
                self.file(id, verdict.as_ref());
                verdict.filter(|verdict| verdict.effort <= effort).map(|verdict| verdict.work)
            };
            let work: Vec<T> = best.iter().filter_map(confirm).collect();
            if !work.is_empty() || best.is_empty() {
                return work;
            }
        }
    }

    fn file<T>(&mut self, id: u64, verdict: Option<&Verdict<T>>) {
        self.forget(id);
        if let Some(&Verdict { effort, rank, .. }) = verdict {
            self.due[effort as usize].insert((rank, id));
            self.filed.insert(id, (effort, rank));
        }
    }
}
