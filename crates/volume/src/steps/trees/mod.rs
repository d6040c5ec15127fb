//! Steps on whole trees: cloning them, and putting them in the place of others.

mod clone;
mod publish;
mod rollback;
mod survey;

pub(crate) use clone::{Nested, clone_node};
pub(crate) use publish::{Arrival, Displace, arrive, mark};
pub(crate) use rollback::keep_clones;
