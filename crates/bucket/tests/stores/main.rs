//! Reaching a store from the settings that people have, and the sample of a bucket, against mocks on loopback.

mod credentials;
#[path = "../../../stream/tests/stream/describe.rs"]
mod describe;
mod golden;
mod machine;
mod mock;
mod network;
mod refusals;
