//! Certificates, proxies and clocks.

use std::process::Command;
use std::sync::Arc;

use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::machine::{KEYS, Machine};
use crate::mock::{Mock, error, grant_role, listing};

/// Makes a certificate, self-signed unless `options` say otherwise. Returns its path and a server that presents it.
fn certificate(machine: &Machine, name: &str, options: &str) -> (String, Option<Arc<ServerConfig>>) {
    let options = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem \
         -subj /CN={name} -addext subjectAltName=IP:127.0.0.1,DNS:store.invalid {options}"
    );
    let made = Command::new("openssl").args(options.split_whitespace()).current_dir(machine.path("")).output();
    assert!(made.unwrap().status.success());
    let [path, key] = ["pem", "key"].map(|ending| machine.path(&format!("{name}.{ending}")));
    #[allow(deprecated, reason = "the crate is built with ring")]
    let server = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(&path).unwrap()],
            PrivateKeyDer::from_pem_file(key).unwrap(),
        );
    (path.to_str().unwrap().into(), Some(server.unwrap().into()))
}

#[test]
fn a_self_signed_certificate_is_trusted_when_the_bundle_holds_it() {
    let machine = Machine::new();
    let ((own, tls), (other, _)) = (certificate(&machine, "own", ""), certificate(&machine, "other", ""));
    let store = Mock::start(tls.clone(), false, |_| listing());
    machine.set(&KEYS).set(&[("AWS_ENDPOINT_URL_S3", &store.url)]).fails_with("its certificate is self-signed");
    machine.set(&[("AWS_CA_BUNDLE", &other)]).fails_with("cannot trust");
    machine.set(&[("AWS_CA_BUNDLE", &own)]).list().unwrap();

    let service = Mock::start(tls, false, |request| grant_role(request, "2999"));
    machine.configure("[default]\nrole_arn = role\nweb_identity_token_file = ~/.aws/config");
    machine.set(&[("AWS_ENDPOINT_URL_STS", &service.url), (KEYS[0].0, ""), (KEYS[1].0, "")]).list().unwrap();
    assert_eq!(store.take().pop().unwrap().key(), "role");
    assert!(machine.set(&[("AWS_CA_BUNDLE", &other)]).fails_with("the role role").contains("self-signed"));
}

#[test]
fn an_authority_of_the_system_is_trusted_unless_a_bundle_replaces_it() {
    let machine = Machine::new();
    let ((authority, _), (other, _)) = (certificate(&machine, "authority", ""), certificate(&machine, "other", ""));
    let (_, tls) =
        certificate(&machine, "store", "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE");
    let store = Mock::start(tls, false, |_| listing());
    machine.set(&KEYS).set(&[("AWS_ENDPOINT_URL_S3", &store.url)]).fails_with("cannot trust");
    machine.set(&[("SSL_CERT_FILE", &authority)]).list().unwrap();
    machine.set(&[("AWS_CA_BUNDLE", &other)]).fails_with("cannot trust");
    machine.set(&[("AWS_CA_BUNDLE", &authority)]).list().unwrap();
}

#[test]
fn a_proxy_carries_requests_but_not_those_to_loopback() {
    let machine = Machine::new();
    let (bundle, tls) = certificate(&machine, "store", "");
    let proxy = Mock::start(tls, true, |_| listing());
    machine.set(&KEYS).set(&[("https_proxy", &proxy.url), ("AWS_CA_BUNDLE", &bundle)]).list().unwrap();
    assert!(proxy.take().is_empty());
    // Only the proxy is told this name, so nothing looks it up.
    machine.set(&[("AWS_ENDPOINT_URL_S3", "https://store.invalid")]).list().unwrap();
    assert!(proxy.take()[0].head.starts_with("CONNECT store.invalid:443"));
    let refused = machine.set(&[("https_proxy", "socks5://127.0.0.1:1")]).open().err().unwrap();
    assert!(refused.to_string().starts_with("https_proxy must be"), "{refused}");
}

#[test]
fn requests_follow_the_clock_of_the_store() {
    let machine = Machine::new();
    for hours in [-30, 2] {
        let store = Mock::new(move |request| {
            let now = Timestamp::now() + SignedDuration::from_hours(hours);
            let signed: Timestamp = request.parameter("X-Amz-Date").parse().unwrap();
            let (status, _, body) = match request.key().as_str() {
                _ if now.duration_since(signed).abs() > SignedDuration::from_mins(15) => error(403, "AccessDenied", ""),
                "variable" => listing(),
                _ => error(403, "InvalidAccessKeyId", ""),
            };
            (status, format!("Date: {}\r\n", DateTimePrinter::new().timestamp_to_rfc9110_string(&now).unwrap()), body)
        });
        let bucket = machine.set(&KEYS).set(&[("AWS_ENDPOINT_URL_S3", &store.url)]).open().unwrap();
        for requests in [2, 1] {
            bucket.list("").unwrap();
            assert_eq!(store.take().len(), requests);
        }
        machine.set(&[("AWS_ACCESS_KEY_ID", "wrong")]).fails_with("rejects the credentials");
    }
}

#[test]
fn a_store_that_refuses_the_time_and_gives_no_other_is_not_said_to_refuse_the_keys() {
    let machine = Machine::new();
    for (code, message) in [
        ("AccessDenied", "Request has expired"),
        ("AccessDenied", "Request is not yet valid"),
        ("RequestTimeTooSkewed", ""),
    ] {
        let store = Mock::new(move |_| error(403, code, message));
        machine.set(&KEYS).set(&[("AWS_ENDPOINT_URL_S3", &store.url)]).fails_with("clock");
    }
}
