//! The two clients, and when each may send a request again. Neither follows a redirect.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};

use crate::connector::Connector;
use crate::error::Failure;
use crate::policy::Guard;
use crate::pool::{Peer, Pool};
use crate::tls::{Offer, Tls};
use crate::{Body, Network, Policy, Proxy, Reach, SendError, SystemNetwork};

static AGENT: HeaderValue = HeaderValue::from_static(concat!("toolgate/", env!("CARGO_PKG_VERSION")));

pub struct TrustedOptions {
    pub connect_timeout: Duration,
    pub proxy: Option<Proxy>,
}

impl Default for TrustedOptions {
    fn default() -> Self {
        Self { connect_timeout: Duration::from_secs(10), proxy: None }
    }
}

/// The client for hosts that the operator configured. Clones share their connections.
#[derive(Clone)]
pub struct Trusted(Arc<Client>);

impl Trusted {
    pub fn new(options: TrustedOptions) -> Self {
        Self::with_network(options, Arc::new(SystemNetwork))
    }

    pub fn with_network(options: TrustedOptions, network: Arc<dyn Network>) -> Self {
        let connector = Connector {
            tls: Arc::new(Tls::new(network.clone())),
            network,
            guard: Guard::Trusting,
            offer: Offer::Http2OrHttp1,
            proxy: options.proxy,
            timeout: options.connect_timeout,
        };
        Self(Arc::new(Client { connector, pool: Pool::default() }))
    }

    /// A client like this one, with connections of its own.
    pub fn with_connect_timeout(&self, connect_timeout: Duration) -> Self {
        let Connector { network, proxy, .. } = &self.0.connector;
        Self::with_network(TrustedOptions { connect_timeout, proxy: proxy.clone() }, network.clone())
    }

    /// Only a `GET` is ever written twice. A request to a model costs money, so its caller must see each attempt.
    pub fn send(&self, request: Request<Bytes>) -> impl Future<Output = Result<Response<Body>, SendError>> {
        self.0.send(request, true)
    }
}

/// The client for tool endpoints, MCP servers and file URLs. It speaks HTTP/1.1 and never uses a proxy, which would
/// resolve the name out of the guard's sight. Clones share their connections.
#[derive(Clone)]
pub struct Guarded {
    // Apart, so that a connection cleared for one never serves the other.
    operator: Arc<Client>,
    caller_chosen: Arc<Client>,
}

impl Guarded {
    pub fn new(policy: Policy, connect_timeout: Duration) -> Self {
        Self::with_network(policy, connect_timeout, Arc::new(SystemNetwork))
    }

    pub fn with_network(policy: Policy, connect_timeout: Duration, network: Arc<dyn Network>) -> Self {
        let tls = Arc::new(Tls::new(network.clone()));
        let client = |reach| {
            let connector = Connector {
                network: network.clone(),
                tls: tls.clone(),
                guard: Guard::Checking(policy.clone(), reach),
                offer: Offer::Http1,
                proxy: None,
                timeout: connect_timeout,
            };
            Arc::new(Client { connector, pool: Pool::default() })
        };
        Self { operator: client(Reach::Operator), caller_chosen: client(Reach::CallerChosen) }
    }

    /// Only a `GET` is ever written twice: when a reused connection dies before any byte of a response.
    pub async fn send(&self, reach: Reach, mut request: Request<Bytes>) -> Result<Response<Body>, SendError> {
        // These headers come from users, and must not frame the body as anything but what it is.
        for framing in [CONTENT_LENGTH, TRANSFER_ENCODING, EXPECT] {
            request.headers_mut().remove(framing);
        }
        let client = match reach {
            Reach::Operator => &self.operator,
            Reach::CallerChosen => &self.caller_chosen,
        };
        let repeatable = request.method() == Method::GET;
        client.send(request, repeatable).await
    }
}

struct Client {
    connector: Connector,
    pool: Pool,
}

impl Client {
    async fn send(&self, mut request: Request<Bytes>, repeatable: bool) -> Result<Response<Body>, SendError> {
        let peer = self.pool.peer(request.uri())?;
        request.headers_mut().entry(USER_AGENT).or_insert_with(|| AGENT.clone());

        let mut first_loss = None;
        while let Some(lease) = peer.reuse(repeatable) {
            match lease.send(&request).await {
                Ok(response) => return Ok(response),
                Err(Failure::Unsent(_)) => {}
                Err(Failure::Unanswered(error)) if request.method() == Method::GET => {
                    first_loss = Some(error);
                    break;
                }
                Err(Failure::Unanswered(error) | Failure::Broken(error)) => {
                    return Err(SendError::broken(&peer.origin, &*error));
                }
            }
        }
        // Boxed, so that the state of dialling does not enlarge every caller's future.
        Box::pin(self.send_afresh(&peer, &request)).await.map_err(|error| match first_loss {
            // The first copy may have arrived, whatever became of the second.
            Some(loss) if !matches!(error, SendError::Broken(_)) => SendError::broken(&peer.origin, &*loss),
            _ => error,
        })
    }

    async fn send_afresh(&self, peer: &Arc<Peer>, request: &Request<Bytes>) -> Result<Response<Body>, SendError> {
        let origin = &peer.origin;
        let transport = self.connector.connect(origin).await?;
        let lease = peer.adopt(transport).await.map_err(|error| SendError::connect(origin, &error))?;
        lease.send(request).await.map_err(|failure| match failure {
            Failure::Unsent(error) => SendError::connect(origin, &*error),
            Failure::Unanswered(error) | Failure::Broken(error) => SendError::broken(origin, &*error),
        })
    }
}
