//! The process that serves a mount.

mod handover;
mod inbox;
mod log;
mod options;
mod plan;
mod process;
mod service;
mod serving;
mod utab;

pub(crate) use self::handover::take_over_if_asked;
pub(crate) use self::inbox::{FAREWELL, RESTART, RestartOrder};
pub(crate) use self::options::{MountOptions, parse_compression, split_options};
pub(crate) use self::plan::Plan;
