//! The calls of a volume. Each finds its nodes, and hands a plan to the steps or a node to the readers.

mod attributes;
mod branches;
mod data;
mod health;
mod held;
mod names;
mod nodes;
mod paths;
mod removed;
mod snapshots;
mod stage;
mod trees;

pub use branches::{BranchInfo, MergeOptions, Merged, Occupants, Renewed};
pub use held::Held;
pub use stage::{Metadata, Publish, Stage};
pub use trees::CloneOptions;
