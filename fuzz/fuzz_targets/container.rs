//! The archives of `docker-archive:` and `oci-archive:`.

#![no_main]

pandofs_fuzz::target!(pandofs_archive::fuzzing);
