//! Tests of the `pandofs` program, which run it as a user would. Those with `soak` in their names are for `.ci/soak`.

mod common;

mod aging;
mod archives;
mod backups;
mod bad_input;
mod containers;
mod crashes;
mod damage;
mod hosts;
mod jobs;
mod lifecycle;
mod manual;
mod operating;
mod posix;
mod real_work;
mod removed;
mod reports;
mod restart;
mod snapshotter;
mod space;
mod system;
mod trees;
