//! Picks the source of credentials, in the order of the AWS command line.
//!
//! The first source that is set is the only one. If it fails or cannot be used, going on to the next would act as
//! somebody else.

use aws_credential_types::Credentials;
use url::Url;

use super::{Role, Source};
use crate::s3::endpoint;
use crate::s3::environment::{Environment, Setting};
use crate::s3::profiles::Section;
use crate::{Error, Result};

const SIGN_IN_KEYS: [&str; 5] = ["sso_session", "sso_start_url", "sso_account_id", "sso_role_name", "login_session"];
const USE_THE_AWS_COMMAND: &str = "is not supported; use another profile, with \
    `credential_process = aws configure export-credentials --profile NAME`";

impl Source {
    /// A profile that the command line names goes before the keys and the role in the variables.
    pub(in crate::s3) fn resolve(environment: &Environment, is_profile_chosen: bool, region: &str) -> Result<Source> {
        let resolver = Resolver { environment, region };
        if !is_profile_chosen && let Some(source) = resolver.keys_in_variables()? {
            return Ok(source);
        }
        let name = &environment.profile_name;
        if let Some(source) = resolver.profile(name, &environment.profile, !is_profile_chosen, &[])? {
            return Ok(source);
        }
        if let Some(setting) = environment.variable(&["AWS_CREDENTIAL_FILE", "BOTO_CONFIG"]) {
            return Err(setting.invalid("is not supported; put the keys in a profile"));
        }
        match (resolver.container(), environment.variable(&["AWS_ROLE_ARN"])) {
            (Some(source), _) => Ok(source),
            (None, Some(role)) if !is_profile_chosen => Err(role.invalid("needs AWS_WEB_IDENTITY_TOKEN_FILE")),
            (None, _) => Err(Error::NoCredentials(name.clone())),
        }
    }
}

struct Resolver<'a> {
    environment: &'a Environment,
    region: &'a str,
}

impl Resolver<'_> {
    /// `referrers` are the profiles that led to this one through `source_profile`.
    fn profile(
        &self,
        name: &str,
        profile: &Section,
        use_variables: bool,
        referrers: &[&str],
    ) -> Result<Option<Source>> {
        let key = |key: &str| {
            let value = profile.get(key)?.clone();
            Some(Setting { name: format!("{key} in the profile `{name}`"), value })
        };
        // A profile can hold both a role and the keys that open it, and then names itself as its source.
        if !referrers.is_empty()
            && let Some(source) = keys(&key)?
        {
            return Ok(Some(source));
        }
        if let (Some(arn), None) = (key("role_arn"), key("web_identity_token_file")) {
            if let Some(setting) = key("mfa_serial") {
                return Err(setting.invalid(USE_THE_AWS_COMMAND));
            }
            let source = match (key("source_profile"), key("credential_source")) {
                (Some(setting), None) => self.source_profile(&setting, name, referrers)?,
                (None, Some(setting)) => self.credential_source(&setting)?,
                _ => return Err(arn.invalid("needs either source_profile or credential_source")),
            };
            let role = self.role(arn, key("role_session_name"), &key)?;
            return Ok(Some(Source::AssumedRole { role, source: source.into() }));
        }
        let setting = |variable, name| self.environment.variable(&[variable]).filter(|_| use_variables).or(key(name));
        if let Some(token_file) = setting("AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file") {
            let arn = setting("AWS_ROLE_ARN", "role_arn");
            let arn = arn.ok_or_else(|| token_file.invalid("needs AWS_ROLE_ARN or role_arn"))?;
            let role = self.role(arn, setting("AWS_ROLE_SESSION_NAME", "role_session_name"), &key)?;
            return Ok(Some(Source::WebIdentity { role, token_file: self.environment.path(&token_file.value) }));
        }
        if let Some(setting) = SIGN_IN_KEYS.into_iter().find_map(key) {
            return Err(setting.invalid(USE_THE_AWS_COMMAND));
        }
        // A program goes after the keys in the credentials file, and before those in the config file.
        let stored = self.environment.profiles.credentials.get(name);
        let has_stored_keys = stored.is_some_and(|section| section.contains_key("aws_access_key_id"));
        if let Some(command) = key("credential_process").filter(|_| !has_stored_keys) {
            return Ok(Some(Source::Process(command.value)));
        }
        match keys(&key)? {
            None => key("credential_source").map(|setting| self.credential_source(&setting)).transpose(),
            source => Ok(source),
        }
    }

    fn source_profile(&self, setting: &Setting, referrer: &str, earlier: &[&str]) -> Result<Source> {
        if earlier.contains(&referrer) {
            return Err(setting.invalid("makes a loop"));
        }
        let name = &setting.value;
        let unusable = |problem| setting.invalid(&format!("names `{name}`, which {problem}"));
        let profile = self.environment.profiles.get(name).ok_or_else(|| unusable("does not exist"))?;
        let source = self.profile(name, &profile, false, &[earlier, &[referrer]].concat())?;
        source.ok_or_else(|| unusable("has no credentials"))
    }

    fn credential_source(&self, setting: &Setting) -> Result<Source> {
        match setting.value.to_ascii_lowercase().as_str() {
            "environment" => self.keys_in_variables()?.ok_or_else(|| setting.invalid("needs AWS_ACCESS_KEY_ID")),
            "ecscontainer" => self.container().ok_or_else(|| {
                setting.invalid("needs AWS_CONTAINER_CREDENTIALS_RELATIVE_URI or AWS_CONTAINER_CREDENTIALS_FULL_URI")
            }),
            "ec2instancemetadata" => self.instance(setting),
            _ => Err(setting.invalid("must be Environment, EcsContainer or Ec2InstanceMetadata")),
        }
    }

    fn keys_in_variables(&self) -> Result<Option<Source>> {
        keys(&|key| self.environment.variable(&[&key.to_ascii_uppercase()]))
    }

    fn container(&self) -> Option<Source> {
        let variables = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
        self.environment.variable(&variables).map(|setting| Source::Container(setting.name))
    }

    /// The only way to the metadata service, so it is asked only where `request`, in a profile, says so.
    fn instance(&self, request: &Setting) -> Result<Source> {
        let environment = self.environment;
        if let Some(ban) = environment.enabled(&["AWS_EC2_METADATA_DISABLED"], "ec2_metadata_disabled")? {
            return Err(ban.invalid(&format!("forbids what {} asks for", request.name)));
        }
        let named = environment.setting(&["AWS_EC2_METADATA_SERVICE_ENDPOINT"], "ec2_metadata_service_endpoint");
        if let Some(setting) = named {
            return endpoint::parse(&setting).map(Source::Instance);
        }
        let mode =
            environment.setting(&["AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"], "ec2_metadata_service_endpoint_mode");
        let address = match mode {
            Some(mode) if mode.value.eq_ignore_ascii_case("IPv6") => "http://[fd00:ec2::254]",
            Some(mode) if !mode.value.eq_ignore_ascii_case("IPv4") => return Err(mode.invalid("must be IPv4 or IPv6")),
            _ => "http://169.254.169.254",
        };
        Ok(Source::Instance(Url::parse(address).expect("the address is well formed")))
    }

    fn role(&self, arn: Setting, session: Option<Setting>, key: &dyn Fn(&str) -> Option<Setting>) -> Result<Role> {
        let duration_seconds = key("duration_seconds")
            .map(|setting| setting.value.parse().map_err(|_| setting.invalid("must be a number")));
        Ok(Role {
            arn: arn.value,
            session_name: session.map_or_else(|| format!("pandofs-{:08x}", fastrand::u32(..)), |session| session.value),
            external_id: key("external_id").map(|setting| setting.value),
            duration_seconds: duration_seconds.transpose()?,
            token_service: endpoint::token_service(self.environment, self.region)?,
            region: self.region.into(),
        })
    }
}

fn keys(key: &dyn Fn(&str) -> Option<Setting>) -> Result<Option<Source>> {
    match (key("aws_access_key_id"), key("aws_secret_access_key")) {
        (Some(id), Some(secret)) => {
            let token = key("aws_session_token").or_else(|| key("aws_security_token")).map(|token| token.value);
            Ok(Some(Source::Keys(Credentials::new(id.value, secret.value, token, None, "settings"))))
        }
        (Some(half), None) | (None, Some(half)) => {
            Err(half.invalid("is not enough: the credentials need both an access key id and a secret access key"))
        }
        (None, None) => Ok(None),
    }
}
