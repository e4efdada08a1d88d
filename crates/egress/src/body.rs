//! A response's body, which holds its connection until it ends.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;
use parking_lot::Mutex;

use crate::error::root_cause;
use crate::pool::Peer;
use crate::{BodyError, http1, http2};

/// A stream's reader stops at the last event, often a packet before the body's end. Waiting this long for that end
/// saves the connection; more data, or silence, closes it.
const LINGER: Duration = Duration::from_millis(50);

/// A response's body. Dropping it early cancels the response.
pub struct Body(Option<Source>);

pub(crate) enum Source {
    Http1(http1::Reading, Arc<Peer>),
    Http2 {
        incoming: Incoming,
        _stream: Arc<http2::Connection>,
    },
    /// From a transport other than a connection of ours. The lock only makes the body `Sync`.
    Stream(Mutex<BoxStream<'static, Result<Bytes, BodyError>>>),
}

impl Body {
    pub(crate) fn new(source: Source) -> Self {
        let mut body = Self(Some(source));
        body.release_if_ended();
        body
    }

    pub fn from_stream(chunks: impl Stream<Item = Result<Bytes, BodyError>> + Send + 'static) -> Self {
        Self(Some(Source::Stream(Mutex::new(
            chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty())).fuse().boxed(),
        ))))
    }

    fn release_if_ended(&mut self) {
        let ended = self.0.take_if(|source| match source {
            Source::Http1(reading, _) => reading.has_ended(),
            Source::Http2 { incoming, .. } => incoming.is_end_stream(),
            Source::Stream(_) => false,
        });
        if let Some(Source::Http1(reading, peer)) = ended {
            peer.release(reading);
        }
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BodyError>> {
        let broken = |error: &dyn std::error::Error| BodyError::Broken(root_cause(error));
        let chunk = match &mut self.0 {
            None => None,
            Some(Source::Stream(chunks)) => ready!(chunks.get_mut().poll_next_unpin(cx)).transpose()?,
            Some(Source::Http1(reading, _)) => ready!(reading.poll_chunk(cx)).map_err(|error| broken(&error))?,
            Some(Source::Http2 { incoming, .. }) => loop {
                let Some(frame) = ready!(Pin::new(&mut *incoming).poll_frame(cx)) else { break None };
                match frame.map_err(|error| broken(&error))?.into_data() {
                    Ok(data) if !data.is_empty() => break Some(data),
                    _ => {}
                }
            },
        };
        self.release_if_ended();
        Poll::Ready(Ok(chunk))
    }

    /// The next bytes, never empty, or `None` at the end. Cancel-safe.
    pub fn chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>, BodyError>> + Unpin {
        poll_fn(|cx| self.poll_chunk(cx))
    }

    /// The whole body, if it has at most `limit` bytes. One that declares more is refused unread.
    pub async fn bytes(mut self, limit: usize) -> Result<Bytes, BodyError> {
        let within = |length: usize| if length <= limit { Ok(length) } else { Err(BodyError::TooLarge { limit }) };
        let declared = within(self.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let first = self.chunk().await?.unwrap_or_default();
        within(first.len())?;
        let mut joined = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if joined.is_empty() {
                joined.reserve(declared);
                joined.extend_from_slice(&first);
            }
            within(joined.len() + chunk.len())?;
            joined.extend_from_slice(&chunk);
        }
        Ok(if joined.is_empty() { first } else { joined.freeze() })
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Self {
        Self::from_stream(stream::iter([Ok(whole)]))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        self.poll_chunk(cx).map(|chunk| chunk.map(|chunk| chunk.map(Frame::data)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            None => SizeHint::with_exact(0),
            Some(Source::Http1(reading, _)) => reading.declared().map(SizeHint::with_exact).unwrap_or_default(),
            Some(Source::Http2 { incoming, .. }) => incoming.size_hint(),
            Some(Source::Stream(_)) => SizeHint::default(),
        }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        let Some(Source::Http1(mut reading, peer)) = self.0.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if reading.poll_chunk(&mut Context::from_waker(Waker::noop())).is_ready() {
            return peer.release(reading);
        }
        runtime.spawn(async move {
            _ = tokio::time::timeout(LINGER, poll_fn(|cx| reading.poll_chunk(cx))).await;
            peer.release(reading);
        });
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
