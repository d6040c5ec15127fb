//! What can go wrong between a command and a bucket. No message holds a credential or a signed address.

use std::io;

/// The result of a call on a bucket.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a bucket failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, a name or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Neither the environment nor the named profile holds a key, or says where to get one.
    #[error(
        "no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or aws_access_key_id and \
         aws_secret_access_key in the profile `{0}`; on EC2, credential_source = Ec2InstanceMetadata there uses the instance's role"
    )]
    NoCredentials(String),
    /// The program or service that should give credentials did not.
    #[error("cannot get credentials from {origin}: {cause}")]
    CredentialsUnavailable {
        /// The setting that names the program or service.
        origin: String,
        /// How it failed.
        cause: String,
    },
    /// The store refuses the time of a request, and does not give one that it accepts.
    #[error("the store's clock and this machine's disagree ({0}); set the one that is wrong")]
    ClockSkew(String),
    /// The certificate of the store, or of a proxy, is not trusted.
    #[error("cannot trust {endpoint} ({cause}); AWS_CA_BUNDLE names a file of certificates to trust")]
    Untrusted {
        /// The scheme, host and port.
        endpoint: String,
        /// What is wrong with the certificate.
        cause: String,
    },
    /// The store does not accept the credentials.
    #[error("the store rejects the credentials ({0}); check the access key, its secret and any session token")]
    WrongCredentials(String),
    /// The credentials do not allow a request.
    #[error("access is denied ({0}); check that the credentials may use this bucket")]
    Denied(String),
    /// The store has no bucket of this name.
    #[error("the bucket `{0}` does not exist; create it, or check its name and the endpoint")]
    NoBucket(String),
    /// The bucket lies in the named region.
    #[error("the bucket is in the region {0}; set AWS_REGION to that")]
    WrongRegion(String),
    /// The store refused a request for another reason.
    #[error("the store answers {0}")]
    Refused(String),
    /// Every attempt at a request failed.
    #[error("no success with {endpoint} after {attempts} attempts ({cause}); run the command again to go on")]
    Unavailable {
        /// The scheme, host and port.
        endpoint: String,
        /// How often the request was made.
        attempts: u32,
        /// How the last attempt failed.
        cause: String,
    },
    /// The bucket holds no snapshot of this name.
    #[error("the bucket holds no snapshot `{0}`; `pandofs bucket list` shows those that it does")]
    NoSnapshot(String),
    /// The bucket holds another snapshot under this name.
    #[error("the bucket holds a different snapshot as `{0}`; choose another name, or add --replace")]
    Exists(String),
    /// The snapshot with this name went away during a pull.
    #[error("`{0}` was replaced or removed while it was being pulled; run the command again")]
    Changed(String),
    /// An object is missing, or is not what was stored.
    #[error(
        "the object {key} is damaged: {what}; mend it with `pandofs push --whole` from a volume that has the snapshot"
    )]
    Damaged {
        /// The key of the object.
        key: String,
        /// What is wrong with it.
        what: &'static str,
    },
    /// The manifest with this key is of a later format.
    #[error("{0} needs a newer bucket format than this pandofs has; upgrade it")]
    Unsupported(String),
    /// This process could not renew its lease in time, so others may have taken it for dead.
    #[error("this command was out of touch with the store for too long to finish safely; run it again to go on")]
    LeaseLost,
    /// The lease lapsed while the manifest of this name was on its way.
    #[error(
        "`{0}` was stored while this command was out of touch with the store, so a sweep may have taken parts of it; \
         push it again with --whole"
    )]
    Unconfirmed(String),
    /// The stream to push failed.
    #[error(transparent)]
    Stream(#[from] pandofs_stream::Error),
    /// The stream that was pulled could not be passed on.
    #[error("cannot pass the stream on: {0}")]
    Output(io::Error),
}
