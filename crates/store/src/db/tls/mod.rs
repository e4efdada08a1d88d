//! TLS to PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

mod certificate;

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;

use self::certificate::Certificate;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, the price of a much lighter build")]
pub(super) fn configure(mode: Option<&str>, root_file: Option<&str>) -> Result<(SslMode, ClientConfig), String> {
    let usual = std::env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|usual| usual.exists());
    let usual = usual.as_deref().filter(|_| matches!(mode, Some("verify-ca" | "verify-full")));
    let root_file = root_file.or_else(|| usual?.to_str());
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

#[derive(Debug)]
struct Roots {
    all: RootCertStore,
    /// Those of `sslrootcert`. Public authorities issue no certificate that needs libpq's wider rules.
    private: Vec<Certificate>,
}

fn roots(file: Option<&str>) -> Result<Roots, String> {
    let certificates: Vec<_> = match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|cause| format!("the file that `sslrootcert` names cannot be read: {cause}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let private = certificates.iter().filter(|_| file.is_some()).filter_map(|der| Certificate::parse(der).ok());
    let mut roots = Roots { all: RootCertStore::empty(), private: private.collect() };
    match roots.all.add_parsable_certificates(certificates) {
        (0, _) => Err("no root certificate was found. Name a PEM file of them in `sslrootcert`".into()),
        _ => Ok(roots),
    }
}

#[derive(Debug)]
struct Verifier {
    /// Without them the connection is encrypted, but to an unknown server.
    roots: Option<Roots>,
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
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let server = Certificate::parse(certificate)?;
        if server.suits_the_web() {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots.all, intermediates, now, self.algorithms.all)?;
        } else {
            let intermediates: Vec<_> = intermediates.iter().filter_map(|der| Certificate::parse(der).ok()).collect();
            server.verify_chain(&intermediates, &roots.private, now, self.algorithms.all)?;
        }
        if self.checks_name && !server.names(name) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let named = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signature.scheme);
        let algorithms = named.map(|(_, algorithms)| *algorithms).unwrap_or_default();
        Certificate::parse(certificate)?.verify(algorithms, message, signature.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(certificate)?.public_key()?;
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
