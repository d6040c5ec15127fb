//! HTTP agents, for the store and for the services that give credentials, all with the same proxies and trust.

use std::time::Duration;

use ureq::Agent;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use url::Url;

use super::environment::Environment;
use super::proxy::Proxies;
use super::tls::TlsConnector;
use super::trust;
use crate::Result;
use crate::parallel::REQUESTS_AT_ONCE;

#[derive(Clone)]
pub(super) struct Network {
    proxies: Proxies,
    tls: TlsConnector,
}

impl Network {
    pub(super) fn new(environment: &Environment) -> Result<Network> {
        Ok(Network { proxies: Proxies::new(environment), tls: TlsConnector(trust::configuration(environment)?.into()) })
    }

    /// An agent for the host of `url`, and for no other.
    pub(super) fn agent(&self, url: &Url, connect_time_max: Duration, silence_max: Duration) -> Result<Agent> {
        let configuration = Agent::config_builder()
            .proxy(self.proxies.route(url)?)
            // Requests go to the endpoint that the user chose, and never where an answer points.
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("pandofs/", env!("CARGO_PKG_VERSION")))
            .max_idle_connections(2 * REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(2 * REQUESTS_AT_ONCE)
            .timeout_connect(Some(connect_time_max))
            .timeout_per_read(Some(silence_max))
            .timeout_per_write(Some(silence_max))
            .build();
        let connector =
            ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(self.tls.clone());
        Ok(Agent::with_parts(configuration, connector, DefaultResolver::default()))
    }
}
