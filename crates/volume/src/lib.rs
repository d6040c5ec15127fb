//! The pandofs file system as a library.
