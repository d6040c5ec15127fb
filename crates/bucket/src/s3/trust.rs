//! Which certificates are trusted.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::environment::{Environment, Setting};
use crate::Result;

pub(super) fn configuration(environment: &Environment) -> Result<ClientConfig> {
    let verifier = Arc::new(Verifier::new(environment)?);
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has the default versions");
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// What is wrong with a certificate, if that is why a connection failed.
pub(super) fn objection(error: &io::Error) -> Option<String> {
    match error.get_ref()?.downcast_ref()? {
        error if is_authority_as_server(error) => Some("its certificate is self-signed".into()),
        error @ rustls::Error::InvalidCertificate(_) => Some(error.to_string()),
        _ => None,
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read_bundle(environment: &Environment, bundle: &Setting) -> Result<Vec<CertificateDer<'static>>> {
    let path = environment.path(&bundle.value);
    let unusable = |cause: String| bundle.invalid(&format!("is wrong: cannot use {}: {cause}", path.display()));
    let certificates: Vec<_> = if path.is_dir() {
        rustls_native_certs::load_certs_from_paths(None, Some(&path)).certs
    } else {
        CertificateDer::pem_file_iter(&path).and_then(Iterator::collect).map_err(|error| unusable(error.to_string()))?
    };
    if certificates.iter().any(|certificate| webpki::anchor_from_trusted_cert(certificate).is_ok()) {
        Ok(certificates)
    } else {
        Err(unusable("it holds no certificate".into()))
    }
}

/// A system may have no certificates, as many containers do. But those that a variable names must be there.
fn read_system(environment: &Environment) -> Result<Vec<CertificateDer<'static>>> {
    if let Some(file) = environment.variable(&["SSL_CERT_FILE"]) {
        read_bundle(environment, &file)?;
    }
    let found = rustls_native_certs::load_native_certs();
    match (environment.variable(&["SSL_CERT_DIR"]), found.errors.first()) {
        (Some(directories), Some(error)) if found.certs.is_empty() => {
            Err(directories.invalid(&format!("is wrong: {error}")))
        }
        _ => Ok(found.certs),
    }
}

/// `openssl req -x509` marks a self-signed certificate as an authority, and `webpki` lets no server present one.
fn is_authority_as_server(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

/// Accepts what `webpki` does, and also a server that presents one of the trusted certificates itself.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    /// A bundle replaces all other trust, as it does in the AWS tools.
    fn new(environment: &Environment) -> Result<Verifier> {
        let bundle = environment.setting(&["AWS_CA_BUNDLE"], "ca_bundle");
        let (built_in, trusted) = match bundle.or_else(|| environment.variable(&["REQUESTS_CA_BUNDLE"])) {
            Some(bundle) => (Vec::new(), read_bundle(environment, &bundle)?),
            None => (webpki_roots::TLS_SERVER_ROOTS.to_vec(), read_system(environment)?),
        };
        let mut roots = RootCertStore { roots: built_in };
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        Ok(Verifier { chains: chains.expect("there is at least one root"), trusted })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        revocation_status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(presented, intermediates, name, revocation_status, now) {
            // `webpki` has checked the dates before it objects to this, and has not yet checked the name.
            Err(error) if is_authority_as_server(&error) && self.trusted.contains(presented) => {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    /// The verifier relies on the order of the checks in `webpki`, which an upgrade could change.
    #[test]
    fn a_trusted_self_signed_certificate_still_needs_its_name_and_dates() {
        let scratch = tempfile::tempdir().unwrap();
        let options = "req -x509 -newkey ed25519 -nodes -keyout key -out certificate -days 2 -subj /CN=store \
            -addext subjectAltName=DNS:store.test";
        let made = Command::new("openssl").args(options.split_whitespace()).current_dir(&scratch).output().unwrap();
        assert!(made.status.success());
        let path = scratch.path().join("certificate");
        let verifier = Verifier::new(&Environment::of(&[("AWS_CA_BUNDLE", path.to_str().unwrap())], "")).unwrap();
        let accepts = |name: &'static str, days_later: i64| {
            let seconds = UnixTime::now().as_secs().saturating_add_signed(days_later * 86_400);
            let then = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            verifier.verify_server_cert(&verifier.trusted[0], &[], &name.try_into().unwrap(), &[], then).is_ok()
        };
        assert!(accepts("store.test", 1));
        assert!(!accepts("other.test", 1) && !accepts("store.test", 3) && !accepts("store.test", -1));
    }
}
