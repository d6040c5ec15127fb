//! Asks a source for credentials, through the AWS SDK.

use std::error::Error as StandardError;
use std::time::SystemTime;

use aws_config::credential_process::CredentialProcessProvider;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use super::transport::Transport;
use super::{Role, Source};
use crate::s3::network::Network;
use crate::{Error, Result};

pub(super) struct Fetcher {
    pub(super) network: Network,
    pub(super) attempts: u32,
}

impl Fetcher {
    /// Blocks. The SDK's runtime lives only for this call, so no thread is left behind.
    pub(super) fn fetch(&self, source: &Source) -> Result<Credentials> {
        if let Source::Keys(keys) = source {
            return Ok(keys.clone());
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| source.failure(error.to_string()))?.block_on(self.ask(source))
    }

    async fn ask(&self, source: &Source) -> Result<Credentials> {
        let outcome = match source {
            Source::Keys(keys) => Ok(keys.clone()),
            Source::Process(command) => provided(CredentialProcessProvider::new(command.clone())).await,
            Source::Container(_) => provided(EcsCredentialsProvider::builder().configure(&self.local()).build()).await,
            Source::Instance(address) => {
                let client = aws_config::imds::Client::builder().configure(&self.local()).endpoint(address);
                let client = client.map_err(|error| source.failure(error.to_string()))?.build();
                provided(ImdsCredentialsProvider::builder().configure(&self.local()).imds_client(client).build()).await
            }
            Source::WebIdentity { role, token_file } => match std::fs::read_to_string(token_file) {
                Ok(token) => self.assume_with_token(role, token.trim()).await,
                Err(error) => Err(format!("cannot read {}: {error}", token_file.display())),
            },
            Source::AssumedRole { role, source } => self.assume(role, Box::pin(self.ask(source)).await?).await,
        };
        outcome.map_err(|cause| source.failure(cause))
    }

    async fn assume_with_token(&self, role: &Role, token: &str) -> Result<Credentials, String> {
        let request = (self.token_service(role, None).assume_role_with_web_identity())
            .role_arn(&role.arn)
            .role_session_name(&role.session_name)
            .set_duration_seconds(role.duration_seconds)
            .web_identity_token(token);
        granted(request.send().await.map_err(|error| refusal(&error, &[token]))?.credentials)
    }

    async fn assume(&self, role: &Role, keys: Credentials) -> Result<Credentials, String> {
        let request = (self.token_service(role, Some(keys.clone())).assume_role())
            .role_arn(&role.arn)
            .role_session_name(&role.session_name)
            .set_duration_seconds(role.duration_seconds)
            .set_external_id(role.external_id.clone());
        let secrets = [keys.access_key_id(), keys.secret_access_key(), keys.session_token().unwrap_or_default()];
        granted(request.send().await.map_err(|error| refusal(&error, &secrets))?.credentials)
    }

    fn token_service(&self, role: &Role, keys: Option<Credentials>) -> aws_sdk_sts::Client {
        let mut configuration = aws_sdk_sts::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(Transport::client(&self.network))
            .retry_config(RetryConfig::standard().with_max_attempts(self.attempts))
            .identity_cache(aws_config::identity::IdentityCache::no_cache())
            .endpoint_url(role.token_service.as_str().trim_end_matches('/'))
            .region(Region::new(role.region.clone()));
        if let Some(keys) = keys {
            configuration = configuration.credentials_provider(keys);
        }
        aws_sdk_sts::Client::from_conf(configuration.build())
    }

    /// For the services that are on this machine or beside it.
    fn local(&self) -> ProviderConfig {
        ProviderConfig::without_region()
            .with_behavior_version(Some(BehaviorVersion::latest()))
            .with_http_client(Transport::client(&self.network))
    }
}

impl Source {
    fn failure(&self, cause: String) -> Error {
        let origin = match self {
            Source::Keys(_) => "the access key".into(),
            Source::Process(_) => "credential_process".into(),
            Source::Container(variable) => variable.clone(),
            Source::Instance(_) => "the instance metadata service".into(),
            Source::WebIdentity { role, .. } => format!("the role {}, by web identity", role.arn),
            Source::AssumedRole { role, .. } => format!("the role {}", role.arn),
        };
        let words: Vec<_> = cause.split(char::is_control).filter(|words| !words.is_empty()).collect();
        Error::CredentialsUnavailable { origin, cause: words.join(" ") }
    }
}

async fn provided(provider: impl ProvideCredentials) -> Result<Credentials, String> {
    provider.provide_credentials().await.map_err(|error| innermost(&error))
}

fn granted(credentials: Option<aws_sdk_sts::types::Credentials>) -> Result<Credentials, String> {
    let granted = credentials.filter(|granted| !granted.access_key_id.is_empty());
    let granted = granted.ok_or("the answer holds no credentials")?;
    let expiry = SystemTime::try_from(granted.expiration).map_err(|error| error.to_string())?;
    Ok(Credentials::new(
        granted.access_key_id,
        granted.secret_access_key,
        Some(granted.session_token),
        Some(expiry),
        "STS",
    ))
}

/// A service may repeat the request in its message, so `secrets` are taken out.
fn refusal<E: StandardError + ProvideErrorMetadata + 'static>(error: &SdkError<E>, secrets: &[&str]) -> String {
    let text = match (error.code(), error.raw_response()) {
        (Some(code), _) => format!("{code}: {}", error.message().unwrap_or_default()),
        (None, Some(response)) => format!("the answer, with status {}, is not a token service's", response.status()),
        (None, None) => innermost(error),
    };
    secrets.iter().filter(|secret| !secret.is_empty()).fold(text, |text, secret| text.replace(secret, "***"))
}

/// The SDK wraps a cause in several errors that add nothing.
fn innermost(error: &dyn StandardError) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
