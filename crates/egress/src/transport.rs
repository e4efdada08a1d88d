//! Whatever carries a request to its server: the network, or a stand-in for it.

use std::pin::Pin;

use bytes::Bytes;
use http::{Request, Response};

use crate::{Body, Guarded, Reach, SendError, Trusted};

pub type Sending<'a> = Pin<Box<dyn Future<Output = Result<Response<Body>, SendError>> + Send + 'a>>;

pub trait Transport: Send + Sync {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_>;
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
