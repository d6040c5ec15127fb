//! Reaching a store from the settings that people have, against mocks on loopback.

mod credentials;
mod machine;
mod mock;
mod network;
mod refusals;
