//! The gateway's own certificate, from the config's `[tls]` table.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

/// Both files are PEM, and may be the same file.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// The server's certificate, followed by any intermediates.
    #[serde(alias = "cert")]
    certificate: PathBuf,
    key: PathBuf,
}

impl TlsFiles {
    /// No error quotes a path, since people put the key itself where its path belongs.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, the price of a much lighter build")]
    pub fn load(&self) -> Result<TlsAcceptor, String> {
        let read =
            |name, path| std::fs::read(path).map_err(|cause| format!("the TLS `{name}` file cannot be read: {cause}"));
        let chain =
            CertificateDer::pem_slice_iter(&read("certificate", &self.certificate)?).collect::<Result<Vec<_>, _>>();
        let chain =
            chain.ok().filter(|chain| !chain.is_empty()).ok_or("the TLS `certificate` file holds none in PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&read("key", &self.key)?)
            .map_err(|_| "the TLS `key` file must hold a private key in PEM, with no passphrase")?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| match cause {
                rustls::Error::InconsistentKeys(_) => "the TLS `key` does not belong to the certificate".to_owned(),
                other => format!("the TLS `certificate` and key cannot be used: {other}"),
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
