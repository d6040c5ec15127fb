//! Streams and their records.

#![no_main]

pandofs_fuzz::target!(pandofs_stream::fuzzing);
