//! What the clients need from the machine, behind a trait so that tests can script it.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::time::Duration;

use rustls::RootCertStore;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::Cleared;

/// Keeps a NAT from forgetting a connection on which a model thinks in silence for minutes.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// The resolver, the dialler and the trusted roots.
pub trait Network: Send + Sync + 'static {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>>;

    fn dial(&self, address: Cleared) -> Pending<'_, TcpStream>;

    /// The system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name. May block.
    fn roots(&self) -> io::Result<RootCertStore> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            let way_out = "install ca-certificates, or point SSL_CERT_FILE at a PEM file";
            return Err(io::Error::other(format!("no root certificates were found{cause}; {way_out}")));
        }
        Ok(roots)
    }
}

/// The real network.
pub struct SystemNetwork;

impl Network for SystemNetwork {
    fn resolve<'a>(&'a self, name: &'a str) -> Pending<'a, Vec<IpAddr>> {
        Box::pin(async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|answer| answer.ip()).collect()) })
    }

    fn dial(&self, address: Cleared) -> Pending<'_, TcpStream> {
        Box::pin(async move {
            let stream = TcpStream::connect(address.get()).await?;
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
            Ok(stream)
        })
    }
}
