//! Measures pandofs beside other key-value stores and file systems. README.md gives the method.

mod cgroup;
mod chart;
mod fs;
mod plot;
mod store;
mod system;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Measures pandofs beside its peers
#[derive(Parser)]
enum Command {
    /// Compares the key-value store with RocksDB, redb, fjall and LMDB
    Store(store::Arguments),
    /// Measures what fan-out and node size do to the cost of inserts and queries
    Shape(store::shape::Arguments),
    /// Compares the file system with ext4, XFS and Btrfs, on loop devices of its own
    Fs(fs::Arguments),
    /// Runs one engine's share of `store` or `shape`
    #[command(hide = true)]
    StoreJob { job: String },
    /// Is one of the processes of the `parallel` workload
    #[command(hide = true)]
    FsJob { directory: std::path::PathBuf, files: u64 },
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Store(arguments) => system::catch_interrupts().and_then(|()| store::run(&arguments)),
        Command::Shape(arguments) => system::catch_interrupts().and_then(|()| store::shape::run(&arguments)),
        Command::Fs(arguments) => system::catch_interrupts().and_then(|()| fs::run(&arguments)),
        Command::StoreJob { job } => store::job::serve(&job),
        Command::FsJob { directory, files } => fs::workloads::parallel::serve(&directory, files),
    }
}

fn main() -> ExitCode {
    run(Command::parse()).map_or_else(
        |error| {
            eprintln!("pandofs-bench: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
