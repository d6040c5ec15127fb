//! The workloads. Each starts on an empty file system, and checks what it wrote.

mod big;
mod clones;
mod fsync;
pub mod parallel;
mod small;
mod sustained;
mod tree;

use anyhow::Result;
use fastrand::Rng;

use super::subject::{Kind, Subject};
use super::trial::Trial;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Workload {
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
        matches!(self, Self::Tree | Self::Aging)
    }

    /// ext4 would have to copy every clone of the chain, and they would not fit.
    pub(super) fn suits(self, kind: Kind) -> bool {
        (self, kind) != (Self::Clones, Kind::Ext4)
    }
}

/// Bytes that do not compress, and are the same for the same seed.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
