//! Keeps snapshots in an S3 bucket, as the frames of their streams.
//!
//! This crate touches no volume: a push reads streams and a pull writes them, so the volume may be in another process.
//! `docs/format-bucket.md` describes what is stored.

mod catalogue;
mod error;
mod layout;
mod lease;
mod location;
mod manifest;
mod parallel;
mod pull;
mod push;
mod s3;
mod spool;

pub use catalogue::{Stored, Summary};
pub use error::{Error, Result};
pub use location::Location;
#[cfg(fuzzing)]
pub use manifest::fuzz_manifest;
pub use pull::Download;
pub use push::{Outgoing, PushOptions, Upload};
pub use s3::{Choices, Settings};

use layout::{Layout, Object};
use manifest::Manifest;

/// Bytes that fail their checksum may have been damaged on the way, so they are fetched this often in all.
const FETCHES_MAX: usize = 3;

/// The snapshots below one prefix of one bucket. Every call blocks, and any may be made from several threads.
pub struct Bucket {
    client: s3::Client,
    layout: Layout,
}

impl Bucket {
    /// Prepares to use the keys below `prefix` in the bucket `name`. This makes no request.
    pub fn new(settings: Settings, name: &str, prefix: &str) -> Result<Bucket> {
        let prefix = prefix.trim_matches('/');
        if prefix.len() > 200 || location::check_name(prefix).is_err() {
            return Err(Error::Invalid("a prefix is 1 to 200 bytes of plain names, separated by `/`".into()));
        }
        Ok(Bucket { client: s3::Client::new(settings, name)?, layout: Layout { prefix: prefix.into() } })
    }

    fn manifest(&self, name: &str) -> Result<Option<Manifest>> {
        let key = self.layout.manifest(name);
        self.get_checked(&key, |bytes| Manifest::decode(&key, &bytes))
    }

    fn fetch(&self, object: &Object) -> Result<Vec<u8>> {
        let key = self.layout.object(object);
        let damaged = |what| Error::Damaged { key: key.clone(), what };
        let check = |bytes: Vec<u8>| {
            if Object::of(&bytes) == *object { Ok(bytes) } else { Err(damaged("it fails its checksum")) }
        };
        self.get_checked(&key, check)?.ok_or_else(|| damaged("it is missing"))
    }

    fn get_checked<T>(&self, key: &str, check: impl Fn(Vec<u8>) -> Result<T>) -> Result<Option<T>> {
        let mut fetches = 1;
        loop {
            match self.client.get(key)?.map(&check).transpose() {
                Err(Error::Damaged { .. }) if fetches < FETCHES_MAX => fetches += 1,
                result => return result,
            }
        }
    }
}
