//! Where the store is and who is asking, from the environment and the profile files and from nothing else.

use super::credentials::Source;
use super::endpoint::StoreEndpoint;
use super::environment::Environment;
use super::network::Network;
use crate::Result;

/// With the back-off in the client, these outlast about six seconds of failure.
const ATTEMPTS: u32 = 8;

/// What a command line may say, which overrides the environment.
#[derive(Debug, Default, Clone)]
pub struct Choices {
    /// The address of the store.
    pub endpoint: Option<String>,
    /// The profile to use, for credentials too.
    pub profile: Option<String>,
    /// Use no credentials, for a public bucket.
    pub unsigned: bool,
}

/// How to reach a store. It has no `Debug`, because it holds the credentials.
pub struct Settings {
    pub(super) endpoint: StoreEndpoint,
    pub(super) region: String,
    /// `None` leaves requests unsigned.
    pub(super) credentials: Option<Source>,
    pub(super) network: Network,
    pub(super) attempts: u32,
}

impl Settings {
    /// Reads the `AWS_` variables and the profile files, as the AWS tools do. This makes no request and runs no program.
    ///
    /// # Errors
    ///
    /// [`NoCredentials`](crate::Error::NoCredentials), or [`Invalid`](crate::Error::Invalid), which names a file or a
    /// setting that cannot be used.
    pub fn from_environment(choices: &Choices) -> Result<Settings> {
        Settings::resolve(choices, &Environment::load(std::env::vars_os(), choices.profile.as_deref())?)
    }

    pub(super) fn resolve(choices: &Choices, environment: &Environment) -> Result<Settings> {
        let region = match environment.setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region") {
            // It becomes a part of a host name.
            Some(setting)
                if setting.value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) =>
            {
                setting.value
            }
            Some(setting) => return Err(setting.invalid(&format!("is wrong: `{}` is not a region", setting.value))),
            None => "us-east-1".into(),
        };
        let attempts = match environment.setting(&["AWS_MAX_ATTEMPTS"], "max_attempts") {
            Some(setting) => (setting.value.parse().ok().filter(|&attempts| attempts > 0))
                .ok_or_else(|| setting.invalid("must be a number from 1 up"))?,
            None => ATTEMPTS,
        };
        let credentials = (!choices.unsigned).then(|| Source::resolve(environment, choices.profile.is_some(), &region));
        Ok(Settings {
            credentials: credentials.transpose()?,
            endpoint: StoreEndpoint::resolve(environment, choices.endpoint.as_deref(), &region)?,
            region,
            network: Network::new(environment)?,
            attempts,
        })
    }
}
