//! A bucket, and the checked reads that every command on it shares.

use crate::layout::{Layout, Object};
use crate::location::check_name;
use crate::manifest::Manifest;
use crate::s3::Client;
use crate::{Error, Result, Settings};

/// Bytes that fail their checksum may have been damaged on the way, so they are fetched this often in all.
const FETCHES_MAX: usize = 3;

/// The snapshots below one prefix of one bucket. Every call blocks, and any may be made from several threads.
///
/// Any call that makes a request retries passing failures, and can then fail with [`Error::Unavailable`],
/// [`Error::Untrusted`], [`Error::CredentialsUnavailable`], [`Error::WrongCredentials`], [`Error::ClockSkew`],
/// [`Error::Denied`], [`Error::NoBucket`], [`Error::WrongRegion`] or [`Error::Refused`].
/// A name that no snapshot can have is [`Error::Invalid`]. Each call lists only its other errors.
pub struct Bucket {
    pub(crate) client: Client,
    pub(crate) layout: Layout,
}

impl Bucket {
    /// Prepares to use the keys below `prefix` in the bucket `name`. This makes no request.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the prefix, the address or the proxy cannot be used.
    pub fn new(settings: Settings, name: &str, prefix: &str) -> Result<Bucket> {
        let prefix = prefix.trim_matches('/');
        if prefix.len() > 200 || check_name(prefix).is_err() {
            return Err(Error::Invalid("a prefix is 1 to 200 bytes of plain names, separated by `/`".into()));
        }
        Ok(Bucket { client: Client::new(settings, name)?, layout: Layout { prefix: prefix.into() } })
    }

    /// The store, the bucket and the prefix, as one URL without credentials.
    pub fn address(&self) -> String {
        self.client.address() + &self.layout.prefix
    }

    pub(crate) fn manifest(&self, name: &str) -> Result<Option<Manifest>> {
        let key = self.layout.manifest(name);
        self.get_checked(&key, |bytes| Manifest::decode(&key, &bytes))
    }

    pub(crate) fn fetch(&self, object: &Object) -> Result<Vec<u8>> {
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
