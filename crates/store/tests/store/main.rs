//! The store, tested through its public interface.

mod costs;
mod crash;
mod damage;
mod full;
mod golden;
mod indexed;
mod load;
mod model;
mod refusals;
mod superblock;
mod support;
mod volume_needs;
