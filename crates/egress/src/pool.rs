//! Open connections, kept by origin.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Response, Uri};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::body::Source;
use crate::connector::Transport;
use crate::error::Failure;
use crate::{Body, Origin, OriginError, SendError, http1, http2};

/// Further origins are served without keeping their connections.
const MAX_PEERS: usize = 1024;
/// Of each protocol, to one origin.
const MAX_KEPT: usize = 1024;
/// Under the minute after which load balancers commonly close.
const MAX_IDLE: Duration = Duration::from_secs(50);
/// A request that meets the server's close is lost. One that may not be sent twice keeps this far from the close, and
/// trusts any server to wait this long.
const CLOSE_MARGIN: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub(crate) type Request = http::Request<Bytes>;

type Peers = Mutex<HashMap<(Scheme, Authority), Arc<Peer>>>;

pub(crate) struct Pool {
    peers: Arc<Peers>,
    sweeper: Once,
}

impl Default for Pool {
    fn default() -> Self {
        Self { peers: Arc::default(), sweeper: Once::new() }
    }
}

impl Pool {
    pub fn peer(&self, uri: &Uri) -> Result<Arc<Peer>, SendError> {
        let invalid = |error: OriginError| SendError::Connect(format!("the URL: {error}"));
        let key = uri.scheme().cloned().zip(uri.authority().cloned()).ok_or_else(|| invalid(OriginError::Scheme))?;
        let mut peers = self.peers.lock();
        if let Some(peer) = peers.get(&key) {
            return Ok(peer.clone());
        }
        let origin = Origin::parse(&format!("{}://{}", key.0, key.1)).map_err(invalid)?;
        let host = origin.authority().try_into().map_err(|_| invalid(OriginError::Host))?;
        let peer = Arc::new(Peer { origin, host, kept: Mutex::default() });
        if peers.len() < MAX_PEERS {
            peers.insert(key, peer.clone());
        }
        // Started here because a client may be built outside a runtime.
        self.sweeper.call_once(|| drop(tokio::spawn(sweep(Arc::downgrade(&self.peers)))));
        Ok(peer)
    }
}

/// Closes idle connections and forgets unused origins, for as long as the pool lives.
async fn sweep(peers: Weak<Peers>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(peers) = peers.upgrade() else { return };
        peers.lock().retain(|_, peer| peer.prune() || Arc::strong_count(peer) > 1);
    }
}

/// One origin and its connections.
pub(crate) struct Peer {
    pub origin: Origin,
    host: HeaderValue,
    kept: Mutex<Kept>,
}

/// Each connection with the time of its last use.
#[derive(Default)]
struct Kept {
    /// Idle ones only, the most recently used last.
    http1: Vec<(http1::Connection, Instant)>,
    http2: Vec<(Arc<http2::Connection>, Instant)>,
    /// How long the server is known to leave an idle connection open: it said so, or one was found open after that long.
    server_idle: Duration,
}

impl Kept {
    /// Drops the oldest connections that have closed, and learns from the oldest that has not.
    fn inspect_oldest(&mut self, now: Instant) {
        let open = self.http1.iter_mut().position(|(connection, used)| now - *used < MAX_IDLE && connection.is_quiet());
        self.http1.drain(..open.unwrap_or(self.http1.len()));
        if let Some((_, used)) = self.http1.first() {
            self.server_idle = self.server_idle.max(now - *used);
        }
    }

    fn reuse_http1(&mut self, now: Instant, repeatable: bool) -> Option<http1::Connection> {
        loop {
            let idle = now - self.http1.last()?.1;
            if idle >= MAX_IDLE {
                return None;
            }
            if !repeatable && idle >= CLOSE_MARGIN {
                self.inspect_oldest(now);
                if idle + CLOSE_MARGIN > self.server_idle {
                    return None;
                }
            }
            let (mut connection, _) = self.http1.pop()?;
            if connection.is_quiet() {
                return Some(connection);
            }
        }
    }
}

/// The right to one exchange: a whole HTTP/1.1 connection, or one stream of an HTTP/2 one.
pub(crate) enum Lease {
    Http1(http1::Connection, Arc<Peer>),
    Http2(Arc<http2::Connection>),
}

impl Peer {
    /// `repeatable` says whether the request may be sent again if the connection closes under it.
    pub fn reuse(self: &Arc<Self>, repeatable: bool) -> Option<Lease> {
        let now = Instant::now();
        let mut kept = self.kept.lock();
        if let Some(connection) = kept.reuse_http1(now, repeatable) {
            return Some(Lease::Http1(connection, self.clone()));
        }
        // Filling the oldest first lets those that a burst opened fall idle.
        let (connection, used) = kept.http2.iter_mut().find(|(connection, _)| connection.has_room())?;
        *used = now;
        Some(Lease::Http2(connection.clone()))
    }

    pub async fn adopt(self: &Arc<Self>, transport: Transport) -> hyper::Result<Lease> {
        if !transport.http2 {
            return Ok(Lease::Http1(http1::Connection::new(transport.stream), self.clone()));
        }
        let connection = http2::Connection::handshake(transport.stream).await?;
        let mut kept = self.kept.lock();
        kept.http2.retain(|(connection, _)| !connection.is_closed());
        if kept.http2.len() < MAX_KEPT {
            kept.http2.push((connection.clone(), Instant::now()));
        }
        Ok(Lease::Http2(connection))
    }

    /// Takes back the connection of a response that was read to its end. Any other closes.
    pub fn release(&self, reading: http1::Reading) {
        let announced = reading.keep_alive;
        let Some(connection) = reading.into_reusable() else { return };
        let mut kept = self.kept.lock();
        kept.server_idle = announced.unwrap_or(kept.server_idle);
        if kept.http1.len() < MAX_KEPT {
            kept.http1.push((connection, Instant::now()));
        }
    }

    /// Returns whether any connection is left.
    fn prune(&self) -> bool {
        let mut kept = self.kept.lock();
        kept.inspect_oldest(Instant::now());
        kept.http2.retain(|(connection, used)| used.elapsed() < MAX_IDLE || connection.open_streams() > 0);
        !(kept.http1.is_empty() && kept.http2.is_empty())
    }
}

impl Lease {
    pub async fn send(self, request: &Request) -> Result<Response<Body>, Failure> {
        Ok(match self {
            Self::Http1(connection, peer) => {
                connection.send(request, &peer.host).await?.map(|reading| Body::new(Source::Http1(reading, peer)))
            }
            Self::Http2(connection) => {
                let response = Box::pin(connection.send(request)).await?;
                response.map(|incoming| Body::new(Source::Http2 { incoming, _stream: connection }))
            }
        })
    }
}
