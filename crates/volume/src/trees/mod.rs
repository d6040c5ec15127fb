//! Work on whole trees: cloning, replacing, removing and staging them.

mod clone;
mod cloning;
mod publish;
mod remove;
mod rollback;
mod stage;
mod stale;

pub use clone::CloneOptions;
pub use publish::Publish;
pub use stage::{Metadata, Stage};
pub use stale::Stale;
