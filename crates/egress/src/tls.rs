//! TLS, with the roots read at the first use so that start-up does not wait for them.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use url::Host;

use crate::Network;
use crate::connector::{Stream, Transport};

/// The protocols offered by ALPN.
#[derive(Clone, Copy)]
pub(crate) enum Offer {
    Http1,
    Http2OrHttp1,
}

pub(crate) struct Tls {
    network: Arc<dyn Network>,
    connector: OnceCell<TlsConnector>,
}

impl Tls {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { network, connector: OnceCell::new() }
    }

    pub async fn secure(&self, stream: Stream, host: &Host, offer: Offer) -> io::Result<Transport> {
        let name = match host {
            Host::Domain(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Ipv4(address) => (*address).into(),
            Host::Ipv6(address) => (*address).into(),
        };
        let protocols = match offer {
            Offer::Http1 => vec![b"http/1.1".to_vec()],
            Offer::Http2OrHttp1 => vec![b"h2".to_vec(), b"http/1.1".to_vec()],
        };
        let connector = self.connector.get_or_try_init(|| self.configure()).await?;
        let handshake = connector.with_alpn(protocols).connect(name, stream);
        let stream = handshake.await.map_err(|error| io::Error::other(format!("TLS failed: {error}")))?;
        Ok(Transport { http2: stream.get_ref().1.alpn_protocol() == Some(b"h2"), stream: Box::new(stream) })
    }

    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, the price of a much lighter build")]
    async fn configure(&self) -> io::Result<TlsConnector> {
        let network = self.network.clone();
        let roots = tokio::task::spawn_blocking(move || network.roots()).await??;
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Arc::new(config).into())
    }
}
