//! Steps on whole trees: cloning them, and putting them in the place of others.

mod apply;
mod clone;
mod publish;
mod rollback;
mod start;
mod survey;

pub(crate) use apply::apply;
pub(crate) use clone::{Nested, clone_node};
pub(crate) use publish::{Arrival, Displace, arrive, mark};
pub(crate) use rollback::keep_clones;
pub(crate) use start::{erase_start, keep_edited_start, keep_start};
