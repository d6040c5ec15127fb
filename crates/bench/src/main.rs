//! Measures pandofs beside other key-value stores and file systems. README.md gives the method.

mod cgroup;
mod chart;
mod fs;
mod plot;
mod store;
mod system;

use std::path::PathBuf;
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
    /// Compares the file system with ext4, XFS, Btrfs and overlayfs, on loop devices of its own
    Fs(fs::Arguments),
    /// Joins runs of `fs` that were made apart into one set of tables and plots
    Report {
        /// The fs.json of each run
        #[arg(required = true)]
        reports: Vec<PathBuf>,
        /// A directory to write the plots to
        #[arg(long)]
        output: PathBuf,
    },
    /// Runs one engine's share of `store` or `shape`
    #[command(hide = true)]
    StoreJob { job: String },
    /// Is one of the processes of the `parallel` workload
    #[command(hide = true)]
    FsJob { directory: PathBuf, files: u64 },
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Store(arguments) => system::catch_interrupts().and_then(|()| store::run(&arguments)),
        Command::Shape(arguments) => system::catch_interrupts().and_then(|()| store::shape::run(&arguments)),
        Command::Fs(arguments) => system::catch_interrupts().and_then(|()| fs::run(&arguments)),
        Command::Report { reports, output } => fs::join_reports(&reports, &output),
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
