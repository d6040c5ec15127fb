//! Where the store is, and where the token service (STS) is that gives the credentials of a role.

use rusty_s3::UrlStyle;
use url::Url;

use super::environment::{Environment, Setting};
use crate::{Error, Result};

/// The parts of AWS that have a domain of their own, by how the names of their regions start.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

pub(super) struct StoreEndpoint {
    pub(super) url: Url,
    /// `None` leaves the choice to the endpoint and the bucket's name.
    style: Option<UrlStyle>,
    /// The setting that chose an endpoint which takes the bucket only in the host name.
    needs_host_style: Option<Setting>,
}

impl StoreEndpoint {
    pub(super) fn resolve(environment: &Environment, chosen: Option<&str>, region: &str) -> Result<StoreEndpoint> {
        let style = match environment.setting(&[], "s3.addressing_style") {
            Some(setting) if setting.value == "path" => Some(UrlStyle::Path),
            Some(setting) if setting.value == "virtual" => Some(UrlStyle::VirtualHost),
            Some(setting) if setting.value != "auto" => return Err(setting.invalid("must be path, virtual or auto")),
            _ => None,
        };
        let named = match chosen {
            Some(url) => Some(Setting { name: "--endpoint-url".into(), value: url.into() }),
            None => configured(environment, "s3")?,
        };
        // The other settings choose among the endpoints of AWS, so they say nothing about this one.
        if let Some(setting) = named {
            return Ok(StoreEndpoint { url: parse(&setting)?, style, needs_host_style: None });
        }
        let (fips, dual_stack) = variants(environment)?;
        let dual_stack = dual_stack.or(environment.enabled(&[], "s3.use_dualstack_endpoint")?);
        let dual_stack = if dual_stack.is_some() { ".dualstack" } else { "" };
        let accelerate = environment.enabled(&[], "s3.use_accelerate_endpoint")?;
        let global = environment.setting(&["AWS_S3_US_EAST_1_REGIONAL_ENDPOINT"], "s3.us_east_1_regional_endpoint");
        let is_global = region == "us-east-1" && global.is_some_and(|setting| setting.value == "legacy");
        let host = match (&accelerate, fips) {
            (Some(accelerate), Some(fips)) => return Err(accelerate.invalid(&format!("cannot go with {}", fips.name))),
            (Some(_), None) => format!("s3-accelerate{dual_stack}"),
            (None, Some(_)) => format!("s3-fips{dual_stack}.{region}"),
            (None, None) if is_global && dual_stack.is_empty() => "s3".into(),
            (None, None) => format!("s3{dual_stack}.{region}"),
        };
        Ok(StoreEndpoint { url: on_aws(&host, domain(region))?, style, needs_host_style: accelerate })
    }

    /// AWS prefers the bucket in the host name, where its certificate allows that. Other stores all take it in the path.
    pub(super) fn style(&self, bucket: &str) -> Result<UrlStyle> {
        let mut domains = DOMAINS.iter().map(|(_, domain)| *domain).chain(["amazonaws.com"]);
        let is_aws = self.url.domain().is_some_and(|host| domains.any(|domain| host.ends_with(&format!(".{domain}"))));
        let fits_host = bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        let style = self.style.unwrap_or(if is_aws && fits_host { UrlStyle::VirtualHost } else { UrlStyle::Path });
        match (style, &self.needs_host_style) {
            (UrlStyle::Path, Some(setting)) => Err(setting.invalid("needs the bucket's name in the host name")),
            _ => Ok(style),
        }
    }
}

pub(super) fn token_service(environment: &Environment, region: &str) -> Result<Url> {
    if let Some(setting) = configured(environment, "sts")? {
        return parse(&setting);
    }
    let regional = environment.setting(&["AWS_STS_REGIONAL_ENDPOINTS"], "sts_regional_endpoints");
    if let Some(setting) = regional.filter(|setting| setting.value != "regional") {
        return Err(setting.invalid("can only be regional, since pandofs asks for a role in its own region"));
    }
    let (fips, dual_stack) = variants(environment)?;
    // In GovCloud the plain endpoint is the FIPS one.
    let is_plain = fips.is_none() || (region.starts_with("us-gov-") && dual_stack.is_none());
    let host = format!("{}.{region}", if is_plain { "sts" } else { "sts-fips" });
    match (dual_stack, domain(region)) {
        (None, domain) => on_aws(&host, domain),
        (Some(_), "amazonaws.com") => on_aws(&host, "api.aws"),
        (Some(setting), _) => Err(setting.invalid("needs AWS_ENDPOINT_URL_STS in this region")),
    }
}

pub(super) fn parse(setting: &Setting) -> Result<Url> {
    (Url::parse(&setting.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"))).ok_or_else(|| {
        setting.invalid("is wrong: the endpoint must be an address that starts with http:// or https://")
    })
}

/// The address that the variables or the profile give to a service.
fn configured(environment: &Environment, service: &str) -> Result<Option<Setting>> {
    if environment.enabled(&["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"], "ignore_configured_endpoint_urls")?.is_some() {
        return Ok(None);
    }
    let own_variable = format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase());
    if let Some(setting) = environment.variable(&[&own_variable, "AWS_ENDPOINT_URL"]) {
        return Ok(Some(setting));
    }
    let services = environment.setting(&[], "services").map(|setting| {
        let missing = || setting.invalid(&format!("names [services {}], which the config file lacks", setting.value));
        environment.profiles.configured("services", &setting.value).ok_or_else(missing)
    });
    let own_key = format!("{service}.endpoint_url");
    let own = services.transpose()?.and_then(|section| Setting::in_section(section, &own_key));
    Ok(own.or_else(|| environment.setting(&[], &own_key)).or_else(|| environment.setting(&[], "endpoint_url")))
}

/// The settings that ask for FIPS and for dual-stack endpoints.
fn variants(environment: &Environment) -> Result<(Option<Setting>, Option<Setting>)> {
    Ok((
        environment.enabled(&["AWS_USE_FIPS_ENDPOINT"], "use_fips_endpoint")?,
        environment.enabled(&["AWS_USE_DUALSTACK_ENDPOINT"], "use_dualstack_endpoint")?,
    ))
}

fn domain(region: &str) -> &'static str {
    DOMAINS.iter().find(|(start, _)| region.starts_with(start)).map_or("amazonaws.com", |(_, domain)| domain)
}

fn on_aws(host: &str, domain: &str) -> Result<Url> {
    Url::parse(&format!("https://{host}.{domain}")).map_err(|_| Error::Invalid("the region makes no address".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(profile: &str, region: &str) -> [String; 2] {
        let environment = Environment::of(&[], &format!("[default]\n{profile}"));
        let store = StoreEndpoint::resolve(&environment, None, region).unwrap().url;
        [store, token_service(&environment, region).unwrap()].map(|url| url.host_str().unwrap().into())
    }

    #[test]
    fn the_endpoints_follow_the_region_and_the_profile() {
        assert_eq!(hosts("", "cn-a"), ["s3.cn-a.amazonaws.com.cn", "sts.cn-a.amazonaws.com.cn"]);
        assert_eq!(hosts("use_fips_endpoint = true", "r"), ["s3-fips.r.amazonaws.com", "sts-fips.r.amazonaws.com"]);
        assert_eq!(hosts("use_dualstack_endpoint = True", "r"), ["s3.dualstack.r.amazonaws.com", "sts.r.api.aws"]);
        assert_eq!(hosts("s3 =\n use_accelerate_endpoint = true", "r")[0], "s3-accelerate.amazonaws.com");
        assert_eq!(hosts("s3 =\n us_east_1_regional_endpoint = legacy", "us-east-1")[0], "s3.amazonaws.com");
        let named = "endpoint_url = http://all\nservices = a\n[services a]\ns3 =\n endpoint_url = http://own";
        assert_eq!(hosts(named, "r"), ["own", "all"]);
        assert_eq!(hosts(&format!("ignore_configured_endpoint_urls = true\n{named}"), "r")[0], "s3.r.amazonaws.com");
    }

    #[test]
    fn the_bucket_is_in_the_host_name_only_where_that_works() {
        let style = |profile: &str, chosen, bucket| {
            let environment = Environment::of(&[], &format!("[default]\ns3 =\n {profile}"));
            StoreEndpoint::resolve(&environment, chosen, "r").unwrap().style(bucket)
        };
        assert!(matches!(style("", None, "a-b"), Ok(UrlStyle::VirtualHost)));
        assert!(matches!(style("", None, "a.b"), Ok(UrlStyle::Path)));
        assert!(matches!(style("", Some("http://store"), "a"), Ok(UrlStyle::Path)));
        assert!(matches!(style("addressing_style = virtual", Some("http://store"), "a"), Ok(UrlStyle::VirtualHost)));
        assert!(style("use_accelerate_endpoint = true", None, "a.b").is_err());
    }
}
