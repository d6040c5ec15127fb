//! Where the store is and who is asking, from the environment and the profile files and from nothing else.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusty_s3::{Credentials, UrlStyle};
use url::{Host, Url};

use super::profile::{Section, section};
use crate::{Error, Result};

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
    pub(super) endpoint: Url,
    pub(super) region: String,
    pub(super) credentials: Option<Credentials>,
    pub(super) certificates: Option<PathBuf>,
    pub(super) attempts: u32,
    /// `None` leaves the choice to the endpoint and the bucket's name.
    style: Option<UrlStyle>,
}

impl Settings {
    /// Reads the `AWS_` variables and the profile files, as the AWS tools do. This makes no request and runs no program.
    ///
    /// # Errors
    ///
    /// [`Error::NoCredentials`], or [`Error::Invalid`] for a file, a profile or a value that cannot be used.
    pub fn from_environment(choices: &Choices) -> Result<Settings> {
        Settings::resolve(choices, |name| std::env::var(name).ok(), |path| std::fs::read_to_string(path))
    }

    pub(super) fn resolve(
        choices: &Choices,
        variable: impl Fn(&str) -> Option<String>,
        read: impl Fn(&Path) -> io::Result<String>,
    ) -> Result<Settings> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let file = |setting: &str, default: &str| {
            let path = variable(setting).unwrap_or_else(|| default.into());
            let path = match (path.strip_prefix("~/"), variable("HOME")) {
                (Some(rest), Some(home)) => Path::new(&home).join(rest),
                (Some(_), None) => return Ok(String::new()),
                (None, _) => path.into(),
            };
            read(&path).or_else(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(String::new()),
                _ => Err(Error::Invalid(format!("cannot read {}: {error}", path.display()))),
            })
        };
        let config = file("AWS_CONFIG_FILE", "~/.aws/config")?;
        let keys = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        let name = choices.profile.clone().or_else(|| variable("AWS_PROFILE")).unwrap_or_else(|| "default".into());
        let profile = profile(&config, &keys, &name)?;
        let setting = |variables: &[&str], key: &str| {
            variables.iter().find_map(|name| variable(name)).or_else(|| profile.get(key).cloned())
        };

        let keys_in =
            |get: &dyn Fn(&str) -> Option<String>| match (get("aws_access_key_id"), get("aws_secret_access_key")) {
                (Some(key), Some(secret)) => Ok(Some(match get("aws_session_token") {
                    Some(token) => Credentials::new_with_token(key, secret, token),
                    None => Credentials::new(key, secret),
                })),
                (None, None) => Ok(None),
                _ => Err(Error::Invalid("the credentials need both an access key id and a secret access key".into())),
            };
        let mut credentials = None;
        if !choices.unsigned {
            if choices.profile.is_none() {
                credentials = keys_in(&|key| variable(&key.to_ascii_uppercase()))?;
            }
            if credentials.is_none() {
                credentials = Some(keys_in(&|key| profile.get(key).cloned())?.ok_or(Error::NoCredentials(name))?);
            }
        }

        let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region").unwrap_or_else(|| "us-east-1".into());
        let endpoint = (choices.endpoint.clone())
            .or_else(|| setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "s3.endpoint_url"))
            .or_else(|| profile.get("endpoint_url").cloned());
        let attempts = setting(&["AWS_MAX_ATTEMPTS"], "max_attempts").map_or(Some(ATTEMPTS), |text| text.parse().ok());
        Ok(Settings {
            endpoint: endpoint_url(endpoint, &region)?,
            region,
            credentials,
            certificates: setting(&["AWS_CA_BUNDLE"], "ca_bundle").map(PathBuf::from),
            attempts: (attempts.filter(|&attempts| attempts > 0))
                .ok_or_else(|| Error::Invalid("AWS_MAX_ATTEMPTS must be a number from 1 up".into()))?,
            style: match profile.get("s3.addressing_style").map(String::as_str) {
                Some("path") => Some(UrlStyle::Path),
                Some("virtual") => Some(UrlStyle::VirtualHost),
                _ => None,
            },
        })
    }

    /// AWS prefers the bucket in the host name, where its certificate allows that. Other stores all take it in the path.
    pub(super) fn style(&self, bucket: &str) -> UrlStyle {
        let aws = self.endpoint.domain().is_some_and(|host| host.trim_end_matches(".cn").ends_with(".amazonaws.com"));
        let fits_host = bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        self.style.unwrap_or(if aws && fits_host { UrlStyle::VirtualHost } else { UrlStyle::Path })
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.endpoint.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}

/// Joins the profile's sections: the one in `config`, the `services` section that it names, and the one in `keys`.
fn profile(config: &str, keys: &str, name: &str) -> Result<Section> {
    let configured = section(config, &format!("profile {name}")).or_else(|| section(config, name));
    let keys = section(keys, name);
    if configured.is_none() && keys.is_none() && name != "default" {
        return Err(Error::Invalid(format!("the AWS config and credentials files have no profile `{name}`")));
    }
    let mut profile = configured.unwrap_or_default();
    let services = profile.get("services").and_then(|services| section(config, &format!("services {services}")));
    profile.extend(services.into_iter().chain(keys).flatten());
    Ok(profile)
}

fn endpoint_url(endpoint: Option<String>, region: &str) -> Result<Url> {
    if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(Error::Invalid(format!("`{region}` is not a region")));
    }
    let china = if region.starts_with("cn-") { ".cn" } else { "" };
    let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com{china}"));
    // The message leaves the text out, since an address can hold a password.
    (Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or_else(|| Error::Invalid("the endpoint must be an address that starts with http:// or https://".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "variable"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    const CONFIG: &str = "[default]\nregion = eu-west-1 # home\n[profile  ci]\nservices = local\ns3 =\n  \
        addressing_style = virtual\nregion=auto\n[services local]\ns3 =\n  endpoint_url = http://127.0.0.1:1\n";
    const CREDENTIALS: &str = "; keys\r\n[ci]\r\nAWS_ACCESS_KEY_ID = file\r\naws_secret_access_key = a#b=\r\n";

    fn resolve(profile: Option<&str>, variables: &[(&str, &str)]) -> Result<Settings> {
        let variables = [variables, &[("HOME", "/home")]].concat();
        Settings::resolve(
            &Choices { profile: profile.map(Into::into), ..Choices::default() },
            |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()),
            |path| match path.to_str() {
                Some("/home/.aws/config") => Ok(CONFIG.into()),
                Some("/home/.aws/credentials") => Ok(CREDENTIALS.into()),
                _ => Err(ErrorKind::NotFound.into()),
            },
        )
    }

    #[test]
    fn the_default_endpoint_follows_the_region() {
        let settings = resolve(None, &KEYS).unwrap();
        assert_eq!(settings.endpoint.as_str(), "https://s3.eu-west-1.amazonaws.com/");
        assert!(matches!((settings.style("a-b"), settings.style("a.b")), (UrlStyle::VirtualHost, UrlStyle::Path)));
        assert_eq!(endpoint_url(None, "cn-north-1").unwrap().as_str(), "https://s3.cn-north-1.amazonaws.com.cn/");
        assert!(endpoint_url(None, "x.example/").is_err());
        assert!(endpoint_url(Some("localhost:9000".into()), "auto").is_err());
    }

    #[test]
    fn a_profile_gives_keys_region_and_endpoint() {
        let settings = resolve(None, &[("AWS_PROFILE", "ci")]).unwrap();
        assert_eq!((settings.endpoint.as_str(), settings.region.as_str()), ("http://127.0.0.1:1/", "auto"));
        assert!(matches!(settings.style("b"), UrlStyle::VirtualHost));
        assert_eq!(settings.credentials.unwrap().secret(), "a#b=");
    }

    #[test]
    fn variables_override_a_profile_unless_the_command_names_it() {
        let variables = [&KEYS[..], &[("AWS_PROFILE", "ci"), ("AWS_ENDPOINT_URL", "http://127.0.0.1:2")]].concat();
        let settings = resolve(None, &variables).unwrap();
        assert_eq!((settings.endpoint.port(), settings.credentials.unwrap().key()), (Some(2), "variable"));
        assert_eq!(resolve(Some("ci"), &variables).unwrap().credentials.unwrap().key(), "file");
    }

    #[test]
    fn missing_credentials_are_an_error() {
        assert!(matches!(resolve(None, &[]), Err(Error::NoCredentials(_))));
        assert!(matches!(resolve(None, &KEYS[..1]), Err(Error::Invalid(_))));
        assert!(matches!(resolve(Some("absent"), &KEYS), Err(Error::Invalid(_))));
    }
}
