//! Whatever carries a request to its server: the network, or a stand-in for it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};

use crate::{Body, Guarded, Reach, SendError, Trusted};

pub type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response<Body>, SendError>> + Send + 'a>>;

pub trait Transport: Send + Sync {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_>;
}

/// Carries requests for `tunnel://` URLs to the listeners that have dialled in.
pub trait Tunnels: Send + Sync {
    fn transport(self: Arc<Self>, call: TunnelCall) -> Arc<dyn Transport>;
}

#[derive(Clone)]
pub struct TunnelCall {
    /// Only this key's tunnels are reached.
    pub key_id: String,
    /// For the listener to print.
    pub tool: String,
    pub timeout: Duration,
}

impl Transport for Trusted {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_> {
        Box::pin(self.send(request))
    }
}

/// For endpoints that an admin stored.
impl Transport for Guarded {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_> {
        Box::pin(self.send(Reach::Operator, request))
    }
}
