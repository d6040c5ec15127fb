//! The state that one server hands the next in a restart.

#![no_main]

pandofs_fuzz::target!(pandofs_fuse::fuzzing);
