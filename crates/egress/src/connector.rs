//! From an origin to an open stream. Every connection is made here, so the guard sees names and IP literals alike.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use url::{Host, Url};

use crate::error::root_cause;
use crate::origin::is_localhost;
use crate::policy::Guard;
use crate::tls::{Offer, Tls};
use crate::{Cleared, Network, Origin, SendError, proxy};

/// However many addresses share the time-out, each gets long enough to survive a lost packet.
const LEAST_TIME_AN_ADDRESS: Duration = Duration::from_secs(2);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Io for T {}

pub(crate) type Stream = Box<dyn Io>;

pub(crate) struct Transport {
    pub stream: Stream,
    pub http2: bool,
}

pub(crate) struct Connector {
    pub network: Arc<dyn Network>,
    pub tls: Arc<Tls>,
    pub guard: Guard,
    pub offer: Offer,
    pub proxy: Option<Url>,
    /// Covers everything from the look-up to the end of the TLS handshake.
    pub timeout: Duration,
}

impl Connector {
    pub async fn connect(&self, origin: &Origin) -> Result<Transport, SendError> {
        let connecting = async {
            let stream = match &self.proxy {
                Some(proxy) if origin.is_https() && !origin.is_loopback() => self.tunnel(proxy, origin).await?,
                _ => self.dial(origin).await?,
            };
            self.secure(stream, origin, self.offer).await
        };
        let late = |_| SendError::Connect(format!("{origin}: timed out after {:?}", self.timeout));
        timeout(self.timeout, connecting).await.map_err(late)?
    }

    async fn secure(&self, stream: Stream, origin: &Origin, offer: Offer) -> Result<Transport, SendError> {
        if !origin.is_https() {
            return Ok(Transport { stream, http2: false });
        }
        self.tls.secure(stream, origin.host(), offer).await.map_err(|error| SendError::connect(origin, &error))
    }

    async fn tunnel(&self, url: &Url, target: &Origin) -> Result<Stream, SendError> {
        let failed = |cause: String| SendError::Connect(format!("{target} through the proxy: {cause}"));
        let origin = Origin::ignoring_userinfo(url).map_err(|error| failed(error.to_string()))?;
        let opened = async { self.secure(self.dial(&origin).await?, &origin, Offer::Http1).await };
        let transport = opened.await.map_err(|error| failed(error.to_string()))?;
        proxy::tunnel(transport.stream, url, target).await.map_err(|error| failed(root_cause(&error)))
    }

    async fn dial(&self, origin: &Origin) -> Result<Stream, SendError> {
        let addresses = self.addresses(origin).await?;
        let share = self.timeout.div_f64(addresses.len().max(1) as f64).max(LEAST_TIME_AN_ADDRESS);
        // The first address is the preferred one, so its error says the most.
        let mut first_error = None;
        for address in addresses {
            match timeout(share, self.network.dial(address)).await {
                Ok(Ok(stream)) => return Ok(Box::new(stream)),
                Ok(Err(error)) => first_error.get_or_insert(error),
                Err(_) => first_error.get_or_insert(io::ErrorKind::TimedOut.into()),
            };
        }
        Err(SendError::connect(origin, &first_error.unwrap_or_else(|| io::Error::other("the name has no address"))))
    }

    /// Resolves once. One refused answer refuses the host, and only these answers are dialled.
    async fn addresses(&self, origin: &Origin) -> Result<Vec<Cleared>, SendError> {
        let clear = |address: IpAddr| self.guard.clear(origin.host(), address, origin.port());
        match origin.host() {
            Host::Ipv4(address) => Ok(vec![clear((*address).into())?]),
            Host::Ipv6(address) => Ok(vec![clear((*address).into())?]),
            // Nobody else chose these two answers, so it is enough that one is allowed.
            Host::Domain(name) if is_localhost(name) => {
                match (clear(Ipv4Addr::LOCALHOST.into()), clear(Ipv6Addr::LOCALHOST.into())) {
                    (Err(blocked), Err(_)) => Err(blocked),
                    (v4, v6) => Ok(v4.into_iter().chain(v6).collect()),
                }
            }
            Host::Domain(name) => {
                let answers = self.network.resolve(name).await.map_err(|error| SendError::connect(origin, &error))?;
                answers.into_iter().map(clear).collect()
            }
        }
    }
}
