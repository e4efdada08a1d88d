//! From an origin to an open stream. Every connection is made here, so the guard sees names and IP literals alike.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};
use url::{Host, Url};

use crate::error::root_cause;
use crate::origin::is_localhost;
use crate::policy::Guard;
use crate::tls::{Offer, Tls};
use crate::{Cleared, Network, Origin, Proxy, SendError, proxy};

/// How long an address is tried alone before the next is tried beside it, as RFC 8305 recommends.
const HEAD_START: Duration = Duration::from_millis(250);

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
    pub proxy: Option<Proxy>,
    /// Covers everything from the look-up to the end of the TLS handshake.
    pub timeout: Duration,
}

impl Connector {
    pub async fn connect(&self, origin: &Origin) -> Result<Transport, SendError> {
        let connecting = async {
            let stream = match &self.proxy {
                Some(proxy) if proxy.carries(origin) => self.tunnel(&proxy.url, origin).await?,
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

    /// Races the addresses. The first to connect wins, and the others are closed before anything is sent.
    async fn dial(&self, origin: &Origin) -> Result<Stream, SendError> {
        let mut waiting = alternate_families(self.addresses(origin).await?).into_iter();
        let mut dialling = FuturesUnordered::new();
        // The first address is the preferred one, so its error says the most.
        let mut first_error = None;
        loop {
            dialling.extend(waiting.next().map(|address| self.network.dial(address)));
            tokio::select! {
                biased;
                outcome = dialling.next() => match outcome {
                    Some(Ok(stream)) => return Ok(Box::new(stream)),
                    Some(Err(error)) => _ = first_error.get_or_insert(error),
                    None => break,
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
            }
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

/// Keeps the resolver's order within each family, and its first address first.
fn alternate_families(addresses: Vec<Cleared>) -> Vec<Cleared> {
    let prefers_v6 = addresses.first().is_some_and(|first| first.get().is_ipv6());
    let (preferred, other): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|one| one.get().is_ipv6() == prefers_v6);
    let rounds = 0..preferred.len().max(other.len());
    rounds.flat_map(|round| [preferred.get(round), other.get(round)]).flatten().copied().collect()
}
