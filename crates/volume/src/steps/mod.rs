//! The steps that changes are made of. Each adds to a [`Plan`](crate::change::Plan), and does nothing else.

pub(crate) mod attributes;
pub(crate) mod create;
pub(crate) mod data;
pub(crate) mod hidden;
pub(crate) mod links;
pub(crate) mod names;
pub(crate) mod orphans;
pub(crate) mod payload;
pub(crate) mod removal;
pub(crate) mod rename;
pub(crate) mod room;
pub(crate) mod trees;
