//! The reserve: space that ordinary writes leave free, so that a full store can still be emptied.

/// How deep into the reserve a promise may reach. Each kind of work leaves room for all the kinds after it, which are
/// the ones more certain to free space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Anything that may add to the space in use.
    #[default]
    Ordinary,
    /// Removing what a clone may keep, which frees nothing.
    SharedRemoval,
    /// A small change that adds no data, such as a rename.
    Metadata,
    /// Removing or replacing a whole tree.
    TreeRemoval,
    /// A merge that frees more than it takes, though maybe only after compactions or other merges.
    Purge,
    /// Removing what nothing shares.
    Removal,
    /// The same with a range delete, which needs no merge to take effect.
    RangeRemoval,
    /// Removing a clone, which may be what keeps all the other removals from freeing anything, or
    /// anything that is known to free far more than it takes.
    CloneRemoval,
    /// A compaction, or a merge of whole small runs, which frees more than it takes at the next checkpoint.
    Compaction,
}

/// What the next checkpoint would like if it replaces the manifest, and what it can make do with.
#[derive(Clone, Copy, Default)]
pub(crate) struct ManifestReserve {
    pub ample_bytes: u64,
    pub least_bytes: u64,
}

impl Need {
    /// How much must stay free, given the most that one merge or compaction writes.
    pub(super) fn floor_bytes(self, rewrite_bytes: u64, manifest: ManifestReserve) -> u64 {
        let (manifest_bytes, eighths) = match self {
            Self::Ordinary => (manifest.ample_bytes, 24),
            Self::SharedRemoval => (manifest.ample_bytes, 20),
            Self::Metadata => (manifest.least_bytes, 17),
            // What is left above the floor of purges is the most that rewriting one leaf takes.
            Self::TreeRemoval => (manifest.least_bytes, 14),
            Self::Purge => (manifest.least_bytes, 8),
            Self::Removal => (manifest.least_bytes, 6),
            Self::RangeRemoval => (manifest.least_bytes, 2),
            Self::CloneRemoval => (manifest.least_bytes, 1),
            Self::Compaction => (manifest.least_bytes, 0),
        };
        manifest_bytes + eighths * rewrite_bytes / 8
    }
}
