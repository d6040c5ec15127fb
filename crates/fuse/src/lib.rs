//! Serves a pandofs volume through FUSE.
