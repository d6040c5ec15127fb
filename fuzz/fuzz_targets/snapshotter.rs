//! containerd's filters and labels, and the records of its roots.

#![no_main]

pandofs_fuzz::target!(pandofs_snapshotter::fuzzing);
