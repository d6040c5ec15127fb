//! Carries the AWS SDK's requests over `ureq`, so that there is one HTTP stack, with one set of proxies and trust.

use std::fmt;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use ureq::http;
use url::Url;

use crate::s3::network::Network;
use crate::s3::trust;

/// Where the SDK sets no limit of its own. Every request to the store waits meanwhile.
const WAIT_MAX: Duration = Duration::from_secs(10);

pub(super) struct Transport {
    network: Network,
    connect_time_max: Duration,
    silence_max: Duration,
}

impl Transport {
    pub(super) fn client(network: &Network) -> SharedHttpClient {
        let network = network.clone();
        http_client_fn(move |limits, _| {
            SharedHttpConnector::new(Transport {
                network: network.clone(),
                connect_time_max: limits.connect_timeout().unwrap_or(WAIT_MAX),
                silence_max: limits.read_timeout().unwrap_or(WAIT_MAX),
            })
        })
    }

    fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let url = Url::parse(request.uri()).map_err(lasting)?;
        let agent = self.network.agent(&url, self.connect_time_max, self.silence_max).map_err(lasting)?;
        let (head, body) = request.try_into_http1x().map_err(lasting)?.into_parts();
        let response = if head.method == http::Method::GET {
            agent.run(http::Request::from_parts(head, ()))
        } else {
            agent.run(http::Request::from_parts(head, body.bytes().unwrap_or_default()))
        };
        let failed = |error: ureq::Error| {
            let objection = if let ureq::Error::Io(error) = &error { trust::objection(error) } else { None };
            let describe = |cause| format!("{}: {cause}", url.origin().ascii_serialization());
            match objection {
                Some(cause) => lasting(describe(cause)),
                None => ConnectorError::io(describe(error.to_string()).into()),
            }
        };
        let (head, mut body) = response.map_err(failed)?.into_parts();
        let body = SdkBody::from(body.read_to_vec().map_err(failed)?);
        http::Response::from_parts(head, body).try_into().map_err(lasting)
    }
}

impl HttpConnector for Transport {
    /// This blocks, which holds up nothing: the runtime has no other task.
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(self.exchange(request))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Transport")
    }
}

/// A failure that the SDK does not retry.
fn lasting(cause: impl ToString) -> ConnectorError {
    ConnectorError::user(cause.to_string().into())
}
