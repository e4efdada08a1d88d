//! A tunnel through an HTTP proxy.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Origin;
use crate::connector::Stream;

/// Tunnels HTTPS by `CONNECT`. Plain HTTP and loopback hosts go direct.
#[derive(Clone)]
pub struct Proxy {
    /// With its user name and password, if it needs them.
    pub url: Url,
    /// More hosts that go direct, as `NO_PROXY` lists them.
    pub except: String,
}

impl Proxy {
    pub(crate) fn carries(&self, origin: &Origin) -> bool {
        origin.is_https() && !origin.is_loopback() && !crate::bypass::is_listed(&self.except, origin)
    }
}

/// Asks the proxy at the other end of `stream` to connect it to `target`.
pub(crate) async fn tunnel(stream: Stream, proxy: &Url, target: &Origin) -> io::Result<Stream> {
    let authority = format!("{}:{}", target.host(), target.port());
    let mut request = http::Request::connect(&authority).header(HOST, &authority);
    if !proxy.username().is_empty() || proxy.password().is_some() {
        let pair = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
        let pair: Vec<u8> = percent_decode_str(&pair).collect();
        request = request.header(PROXY_AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;

    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let accepted = async {
        match sender.send_request(request).await.map_err(io::Error::other)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(io::Error::other(format!("it answered {status}"))),
        }
    };
    let released = async { connection.without_shutdown().await.map_err(io::Error::other) };
    let ((), parts) = tokio::try_join!(accepted, released)?;
    Ok(parts.io.into_inner())
}
