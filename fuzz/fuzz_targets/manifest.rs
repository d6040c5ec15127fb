//! Decodes any bytes as a bucket's manifest whose checksum is right.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pandofs_bucket::fuzz_manifest(input));
