//! The few S3 requests that a bucket needs, and the settings that they follow. This knows nothing of snapshots.

mod client;
mod profile;
mod reply;
mod settings;

pub(crate) use client::{Client, Listed};
pub use settings::{Choices, Settings};
