//! The AWS settings, a store's answers, and the JSON of credentials.

#![no_main]

pandofs_fuzz::target!(pandofs_bucket::fuzzing::s3);
