//! The few S3 requests that a bucket needs, and the settings that they follow. This knows nothing of snapshots.

mod client;
mod clock;
mod credentials;
mod endpoint;
mod environment;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod listing;
mod network;
mod profiles;
mod proxy;
mod reply;
mod request;
mod settings;
mod tls;
mod trust;

pub(crate) use client::Client;
pub(crate) use listing::Listed;
pub use settings::{Choices, Settings};
