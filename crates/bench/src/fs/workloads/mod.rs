//! The workloads. Each starts on an empty file system, and checks what it wrote.

mod big;
mod clones;
mod fsync;
mod jobs;
mod links;
pub mod parallel;
mod postgres;
mod small;
mod sustained;
mod tree;

use anyhow::Result;
use fastrand::Rng;

use super::subject::{Kind, Subject};
use super::trial::Trial;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
    Jobs,
    Links,
    Postgres,
    Small,
    Big,
    Fsync,
    Tree,
    Clones,
    Aging,
    Sustained,
    Parallel,
}

impl Workload {
    pub(super) fn run(self, trial: &mut Trial<'_>) -> Result<()> {
        match self {
            Self::Jobs => jobs::run(trial),
            Self::Links => links::run(trial),
            Self::Postgres => postgres::run(trial),
            Self::Small => small::run(trial),
            Self::Big => big::run(trial),
            Self::Fsync => fsync::run(trial),
            Self::Tree => tree::run(trial),
            Self::Clones => clones::run(trial),
            Self::Aging => tree::run_aging(trial),
            Self::Sustained => sustained::run(trial),
            Self::Parallel => parallel::run(trial),
        }
    }

    pub(super) fn needs_source(self) -> bool {
        matches!(self, Self::Jobs | Self::Links | Self::Tree | Self::Aging)
    }

    /// What it needs, as a program's name or an absolute path, each with the Debian package that has it.
    pub(super) fn tools(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Jobs => &[
                ("git", "git"),
                ("make", "build-essential"),
                ("flex", "flex"),
                ("bison", "bison"),
                ("bc", "bc"),
                ("/usr/include/gelf.h", "libelf-dev"),
            ],
            Self::Postgres => &[(postgres::VERSIONS, "postgresql")],
            Self::Fsync => &[("sqlite3", "sqlite3")],
            _ => &[],
        }
    }

    pub(super) fn suits(self, kind: Kind) -> bool {
        match (self, kind) {
            // They clone file by file, which nobody would do for each job.
            (Self::Jobs, Kind::Ext4 | Kind::Xfs) => false,
            // Apart from its clones it is ext4, and those are no copies: their source must not change.
            (_, Kind::Overlayfs) => self == Self::Jobs,
            // It would have to copy every clone of the chain, and they would not fit.
            (Self::Clones, Kind::Ext4) => false,
            _ => true,
        }
    }
}

/// Bytes that do not compress, and are the same for the same seed.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
