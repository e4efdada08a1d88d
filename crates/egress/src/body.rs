//! A response's body, which holds its connection until it ends.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::BodyError;
use crate::error::root_cause;
use crate::pool::Lease;

/// A stream's reader stops at the last event, often a packet before the body's end. Waiting this long for that end
/// saves the connection; more data, or silence, closes it.
const LINGER: Duration = Duration::from_millis(50);

/// A response's body. Dropping it early cancels the response.
pub struct Body(Option<Reading>);

struct Reading {
    incoming: Incoming,
    lease: Lease,
}

type Next = Option<hyper::Result<Frame<Bytes>>>;

impl Reading {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        let mut next = |cx: &mut Context<'_>| Pin::new(&mut self.incoming).poll_frame(cx);
        match &mut self.lease {
            Lease::Http1(connection, _) => connection.drive(cx, next),
            Lease::Http2(_) => next(cx),
        }
    }

    fn release_if_ended(self, next: &Next) {
        if next.is_none() || self.incoming.is_end_stream() {
            self.lease.release();
        }
    }
}

impl Body {
    pub(crate) fn new(incoming: Incoming, lease: Lease) -> Self {
        let mut body = Self(Some(Reading { incoming, lease }));
        body.release_if(|reading| reading.incoming.is_end_stream());
        body
    }

    fn release_if(&mut self, ended: impl FnOnce(&mut Reading) -> bool) {
        if let Some(reading) = self.0.take_if(ended) {
            reading.lease.release();
        }
    }

    /// The next bytes, never empty, or `None` at the end. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        while let Some(frame) = self.frame().await {
            if let Some(data) = frame?.into_data().ok().filter(|data| !data.is_empty()) {
                return Ok(Some(data));
            }
        }
        Ok(None)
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

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Some(reading) = &mut self.0 else { return Poll::Ready(None) };
        let next = ready!(reading.poll_next(cx));
        self.release_if(|reading| next.is_none() || reading.incoming.is_end_stream());
        Poll::Ready(next.map(|frame| frame.map_err(|error| BodyError::Broken(root_cause(&error)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |reading| reading.incoming.size_hint())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        let Some(mut reading) = self.0.take_if(|reading| matches!(reading.lease, Lease::Http1(..))) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        match reading.poll_next(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(next) => reading.release_if_ended(&next),
            Poll::Pending => drop(runtime.spawn(async move {
                if let Ok(next) = tokio::time::timeout(LINGER, poll_fn(|cx| reading.poll_next(cx))).await {
                    reading.release_if_ended(&next);
                }
            })),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
