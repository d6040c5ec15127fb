//! The `pandofs` command.
//!
//! Each command that works on a volume is written once, as an [`operation::Operation`]. A [`place::Place`] says where
//! the volume is, and a [`connection::Connection`] runs the operation there: in the [`server`] of a mount, or in this
//! process for an image. The user's own files, pipes and credentials are only ever touched by this process.

mod commands;
mod connection;
mod failure;
mod helpers;
mod image;
mod mount_options;
mod mount_table;
mod operation;
mod output;
mod place;
mod progress;
mod server;
mod wire;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = helpers::run_as_named().unwrap_or_else(|| commands::CommandLine::parse().run());
    ExitCode::from(outcome.map_or_else(|failure| failure.report(), |()| 0))
}
