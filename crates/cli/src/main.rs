//! The `pandofs` command.
//!
//! Each command that works on a volume is written once, as an [`operation::Operation`]. A [`place::Place`] says where
//! the volume is, and a [`connection::Connection`] runs the operation there: in the [`server`] of a mount, or in this
//! process for an image. The user's own files, pipes and credentials are only ever touched by this process.

mod allocator;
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

use crate::commands::CommandLine;

fn main() -> ExitCode {
    let outcome = match helpers::as_named() {
        Some(run) => {
            allocator::allow_huge_pages();
            run()
        }
        None => {
            let command = CommandLine::parse();
            allocator::allow_huge_pages();
            command.run()
        }
    };
    ExitCode::from(outcome.map_or_else(|failure| failure.report(), |()| 0))
}
