//! The `pandofs` command.
//!
//! Each command that works on a volume is written once, as a [`call::Operation`]. A [`place::Place`] says where
//! the volume is, and a [`call::Connection`] runs the operation there: in the [`server`] of a mount, or in this
//! process for an image. The user's own files, pipes and credentials are only ever touched by this process.

mod call;
mod commands;
mod expiry;
mod failure;
mod file_limit;
mod fork;
mod image;
mod memory;
mod mount_table;
mod output;
mod place;
mod progress;
mod server;
mod size;
mod standard_streams;
mod system_helpers;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = server::take_over_if_asked().or_else(system_helpers::run_as_named);
    let outcome = outcome.unwrap_or_else(|| commands::CommandLine::of_process().run());
    ExitCode::from(outcome.map_or_else(|failure| failure.report(), |()| 0))
}
