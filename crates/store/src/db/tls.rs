//! TLS to PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, the price of a much lighter build")]
pub(super) fn configure(mode: Option<&str>, root_file: Option<&str>) -> Result<(SslMode, ClientConfig), String> {
    let uses_system_roots = root_file == Some("system");
    let (mode, checks_issuer, checks_name) = match mode {
        None if uses_system_roots => (SslMode::Require, true, true),
        Some("disable") => (SslMode::Disable, false, false),
        None | Some("allow" | "prefer") => (SslMode::Prefer, root_file.is_some(), uses_system_roots),
        Some("require") => (SslMode::Require, root_file.is_some(), uses_system_roots),
        // Anyone can get a certificate from a public authority, so there the issuer alone proves nothing.
        Some("verify-ca") => (SslMode::Require, true, uses_system_roots || root_file.is_none()),
        Some("verify-full") => (SslMode::Require, true, true),
        Some(_) => return Err("`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full".into()),
    };
    let roots = checks_issuer.then(|| roots(root_file.filter(|_| !uses_system_roots))).transpose()?;
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.dangerous();
    let mut config = builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((mode, config))
}

fn roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let certificates = match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|cause| format!("the file that `sslrootcert` names cannot be read: {cause}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err("no root certificate was found. Name a PEM file of them in `sslrootcert`".into()),
        _ => Ok(roots),
    }
}

#[derive(Debug)]
struct Verifier {
    /// Without them the connection is encrypted, but to an unknown server.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
