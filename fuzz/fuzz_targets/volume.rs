//! Changes keys and values of a volume through its store, so that every checksum is right, and then uses the volume.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pandofs_volume::fuzzing::corrupt_and_use(input));
