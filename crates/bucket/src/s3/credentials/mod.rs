//! Credentials: where the settings say they come from, how they are fetched, and when they are renewed.
//!
//! The AWS SDK speaks to each source. Its default chain is never used, since that ends at the instance metadata service.

mod cache;
mod fetch;
mod resolve;
mod transport;

use std::path::PathBuf;

use aws_credential_types::Credentials;
pub(super) use cache::CredentialCache;
use url::Url;

pub(super) enum Source {
    Keys(Credentials),
    /// A shell command that prints credentials.
    Process(String),
    /// The endpoint that the named variable gives.
    Container(String),
    /// The instance metadata service at this address.
    Instance(Url),
    /// A role that a token opens. The file is read afresh each time, since its owner replaces the token.
    WebIdentity {
        role: Role,
        token_file: PathBuf,
    },
    /// A role that other credentials open.
    AssumedRole {
        role: Role,
        source: Box<Source>,
    },
}

pub(super) struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
    duration_seconds: Option<i32>,
    token_service: Url,
    region: String,
}
