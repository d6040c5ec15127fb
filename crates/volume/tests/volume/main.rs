//! Tests of the volume through its public interface, on simulated disks.

mod blocked;
mod branches;
mod clones;
mod costs;
mod crash;
mod damage;
mod driver;
mod flags;
mod full;
mod golden;
mod golden_2;
mod links;
mod listings;
mod migration;
mod model;
mod nested;
mod random;
mod reservations;
mod samples;
mod samples_2;
mod semantics;
mod space;
mod support;
mod threads;
mod way_out;
mod writes;
