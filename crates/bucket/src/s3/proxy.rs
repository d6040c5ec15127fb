//! Which proxy a request goes through.
//!
//! `ureq` can read these variables itself, but it matches no subdomains, ports or networks in `NO_PROXY`, and goes
//! straight to the host when it cannot use a proxy.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

use super::environment::{Environment, Setting};
use crate::Result;

/// Where EC2 has its metadata and container endpoints on IPv6. On IPv4 they are link-local.
const EC2_LOCAL_NETWORK: &str = "fd00:ec2::/32";

#[derive(Clone)]
pub(super) struct Proxies {
    https: Option<Setting>,
    http: Option<Setting>,
    all: Option<Setting>,
    exceptions: String,
}

impl Proxies {
    pub(super) fn new(environment: &Environment) -> Proxies {
        let variable = |name: &str| environment.variable(&[name, &name.to_ascii_lowercase()]);
        Proxies {
            https: variable("HTTPS_PROXY"),
            http: variable("HTTP_PROXY"),
            all: variable("ALL_PROXY"),
            exceptions: variable("NO_PROXY").map(|setting| setting.value.to_ascii_lowercase()).unwrap_or_default(),
        }
    }

    pub(super) fn route(&self, url: &Url) -> Result<Option<Proxy>> {
        let (own, other) = if url.scheme() == "https" { (&self.https, &self.http) } else { (&self.http, &self.https) };
        let Some(setting) = [own, &self.all, other].into_iter().flatten().next() else { return Ok(None) };
        let mut exceptions = self.exceptions.split([',', ' ']).filter(|exception| !exception.is_empty());
        if is_local(url) || exceptions.any(|exception| covers(exception, url)) {
            return Ok(None);
        }
        match Proxy::new(&setting.value) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
            _ => Err(setting.invalid("must be the address of an http:// or https:// proxy")),
        }
    }
}

/// Such an address would mean another machine to the proxy, which might then answer with its own credentials.
fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_link_local(),
        Some(Host::Ipv6(address)) => {
            address.is_loopback() || address.is_unicast_link_local() || covers(EC2_LOCAL_NETWORK, url)
        }
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether one entry of `NO_PROXY` applies to `url`.
fn covers(exception: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    let (pattern, port) = match exception.rsplit_once(':') {
        Some((pattern, port)) if pattern.ends_with(']') || !pattern.contains(':') => (pattern, Some(port)),
        _ => (exception, None),
    };
    if port.is_some_and(|port| port.parse().ok() != url.port_or_known_default()) {
        return false;
    }
    let pattern = pattern.trim_matches(['[', ']']);
    if let Some(start) = pattern.strip_suffix('*') {
        return host.starts_with(start);
    }
    match host.parse() {
        Ok(address) if !pattern.ends_with('.') => is_in_network(address, pattern) == Some(true),
        Ok(_) => host.starts_with(pattern),
        Err(_) => {
            let domain = pattern.trim_start_matches('*').trim_matches('.');
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    }
}

/// `network` is an address, with or without the length of a prefix. `None` if it is neither.
fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let Some((base, prefix_bits)) = network.split_once('/') else { return Some(Ok(address) == network.parse()) };
    let shared_bits = match (address, base.parse().ok()?) {
        (IpAddr::V4(address), IpAddr::V4(base)) => (address.to_bits() ^ base.to_bits()).leading_zeros(),
        (IpAddr::V6(address), IpAddr::V6(base)) => (address.to_bits() ^ base.to_bits()).leading_zeros(),
        _ => return Some(false),
    };
    Some(shared_bits >= prefix_bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This only works out the route. Nothing is sent.
    fn proxy_of(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let proxy = Proxies::new(&Environment::of(variables, "")).route(&url.parse().unwrap());
        proxy.unwrap().map(|proxy| proxy.host().into())
    }

    #[test]
    fn exceptions_cover_subdomains_ports_and_networks() {
        for (exceptions, inside, outside) in [
            ("a.test, Store.test", "bucket.store.test", "mystore.test"),
            (".store.test", "store.test", "store.test.other"),
            ("*.store.test", "a.b.store.test.", "test"),
            ("store.test:9000", "store.test:9000", "store.test"),
            ("192.0.2.0/25", "192.0.2.127", "192.0.2.128"),
            ("192.0.2.1,2.11", "192.0.2.1", "192.0.2.11"),
            ("192.0.2.*", "192.0.2.7", "198.51.100.7"),
            ("2001:db8::/48", "[2001:db8::1]", "[2001:db8:1::1]"),
            ("[2001:db8::1]:443", "[2001:db8::1]", "[2001:db8::2]"),
            (",", "127.0.0.1", "store.test"),
        ] {
            let variables = [("HTTPS_PROXY", "proxy.test:1"), ("no_proxy", exceptions)];
            assert_eq!(proxy_of(&format!("https://{inside}"), &variables), None, "{exceptions}");
            assert!(proxy_of(&format!("https://{outside}"), &variables).is_some(), "{exceptions}");
        }
        assert_eq!(proxy_of("https://store.test", &[("ALL_PROXY", "socks5://a"), ("NO_PROXY", "*")]), None);
    }

    #[test]
    fn the_proxy_of_the_scheme_comes_first() {
        let variables = [("ALL_PROXY", "http://all"), ("https_proxy", "http://secure")];
        assert_eq!(proxy_of("https://store.test", &variables).unwrap(), "secure");
        assert_eq!(proxy_of("http://store.test", &variables).unwrap(), "all");
        assert_eq!(proxy_of("http://store.test", &variables[1..]).unwrap(), "secure");
    }
}
