//! `pandofs snapshotter`, called over its socket. `engines` has the long tests with containerd and Podman themselves.

mod calls;
mod client;
mod engines;
mod failures;
