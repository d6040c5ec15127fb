//! What the snapshotter needs of a volume.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Result;

/// Keys and their values.
pub type Labels = BTreeMap<String, String>;

/// What is stored with a tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Terms {
    /// How much programs may add to it.
    pub limit_bytes: Option<u64>,
    /// Its record.
    pub labels: Labels,
}

/// One atomic change. Trees go by their names in the directory.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Change {
    /// Makes `tree` a branch of `source`, or of an empty directory.
    Branch { source: Option<String>, tree: String, terms: Terms },
    /// Removes `branch`, and makes `tree` a snapshot of it.
    Finish { branch: String, tree: String, terms: Terms },
    /// Gives `tree` other terms.
    SetTerms { tree: String, terms: Terms },
    /// Removes `tree`.
    Remove { tree: String },
}

/// What a tree holds beyond its source.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Added {
    /// Before compression.
    pub size_bytes: u64,
    /// Those that are new or changed, of all kinds.
    pub files: u64,
}

/// A directory of trees in one mount, which no other snapshotter uses. Any thread may call, and every call blocks.
pub trait Trees: Send + Sync {
    /// Whether that mount is still served. Once it is not, it never will be.
    fn is_served(&self) -> bool;

    /// The absolute path of a tree.
    fn path(&self, tree: &str) -> String;

    /// The name and the labels of each tree.
    fn list(&self) -> Result<Vec<(String, Labels)>>;

    /// Makes a change. It is durable at once, except that a removal may be undone by a crash within a second.
    fn change(&self, change: Change) -> Result<()>;

    /// Measures a tree, at a cost that follows its changes.
    fn added(&self, tree: &str) -> Result<Added>;

    /// Waits until the space of removed trees is free.
    fn reclaim(&self) -> Result<()>;
}
