//! A bucket's manifests.

#![no_main]

pandofs_fuzz::target!(pandofs_bucket::fuzzing::manifest);
