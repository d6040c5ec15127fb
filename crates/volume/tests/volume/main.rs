//! Tests of the volume through its public interface, on simulated disks.

mod clones;
mod costs;
mod crash;
mod damage;
mod driver;
mod full;
mod golden;
mod model;
mod random;
mod samples;
mod semantics;
mod support;
mod threads;
