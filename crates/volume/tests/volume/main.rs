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
mod links;
mod listings;
mod migration;
mod model;
mod nested;
mod random;
mod reservations;
mod samples;
mod semantics;
mod space;
mod support;
mod threads;
mod way_out;
mod writes;
