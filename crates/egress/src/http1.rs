//! An HTTP/1.1 connection, worked by the task that is using it. `ureq_proto` knows the protocol; this moves the bytes.
//!
//! hyper's client hands the request and every chunk over a channel, and keeps two buffers for each connection. Here all
//! the chunks of one read come out together, and a connection that waits holds no buffer.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderValue, Method, Response};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::coop::unconstrained;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use crate::connector::Stream;
use crate::error::Failure;
use crate::pool::Request;

const READ_BYTES: usize = 64 << 10;
const MAX_HEAD_BYTES: usize = 128 << 10;
/// A smaller body goes out in one buffer with its head.
const COPIED_BYTES: usize = 16 << 10;

thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]));

pub(crate) struct Connection {
    stream: Stream,
    /// What has been read and not yet understood.
    unread: Vec<u8>,
}

/// A response's body, on the connection that it comes by.
pub(crate) struct Reading {
    connection: Connection,
    /// `None` once the body has ended.
    call: Option<Box<Call<RecvBody>>>,
    may_be_reused: bool,
    /// How long the server said that it leaves an idle connection open.
    pub keep_alive: Option<Duration>,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unread: Vec::new() }
    }

    /// An idle connection that has anything to say, even its end, is of no more use.
    pub fn is_quiet(&mut self) -> bool {
        let heard = pin!(unconstrained(poll_fn(|cx| self.poll_fill(cx))));
        heard.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub async fn send(mut self, request: &Request, host: &HeaderValue) -> Result<Response<Reading>, Failure> {
        let (mut call, mut unwritten) = encode(request, host).map_err(|cause| Failure::Unsent(cause.into()))?;
        let (mut written, mut is_answering) = (None, false);
        // Both at once, because a server may answer before it has read all of the request.
        let head = poll_fn(|cx| {
            if written.is_none()
                && let Poll::Ready(outcome) = self.poll_write(cx, &mut unwritten)
            {
                // After a failed write, the read says more.
                written = Some(outcome.is_ok());
            }
            self.poll_head(cx, &mut call, &mut is_answering)
        });
        let head = match head.await {
            Ok(head) => head,
            Err(cause) if is_answering => return Err(Failure::Broken(cause.into())),
            Err(cause) => return Err(Failure::Unanswered(cause.into())),
        };
        let (call, must_close) = match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => (Some(Box::new(call)), false),
            Some(RecvResponseResult::Redirect(call)) => (None, call.must_close_connection()),
            Some(RecvResponseResult::Cleanup(call)) => (None, call.must_close_connection()),
            None => (None, true),
        };
        let (may_be_reused, keep_alive) = (written == Some(true) && !must_close, keep_alive(&head));
        Ok(head.map(|()| Reading { connection: self, call, may_be_reused, keep_alive }))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, unwritten: &mut impl Buf) -> Poll<io::Result<()>> {
        while unwritten.has_remaining() {
            let written = match unwritten.chunk() {
                all if all.len() == unwritten.remaining() => {
                    ready!(Pin::new(&mut self.stream).poll_write(cx, all)).inspect(|count| unwritten.advance(*count))
                }
                _ => ready!(tokio_util::io::poll_write_buf(Pin::new(&mut self.stream), cx, unwritten)),
            };
            if written? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        call: &mut Call<RecvResponse>,
        is_answering: &mut bool,
    ) -> Poll<io::Result<Response<()>>> {
        loop {
            if ready!(self.poll_fill(cx))? == 0 {
                return Poll::Ready(Err(closed_early()));
            }
            *is_answering = true;
            // A head that is used up with no response is an interim one, such as `100 Continue`.
            while let (used @ 1.., head) = call.try_response(&self.unread, false).map_err(io::Error::other)? {
                self.consume(used);
                if let Some(head) = head {
                    return Poll::Ready(Ok(head));
                }
            }
        }
    }

    /// How many bytes were added to `unread`: none at the connection's end.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.unread.len() > MAX_HEAD_BYTES {
            return Poll::Ready(Err(io::Error::other("its headers are too large")));
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let mut read = ReadBuf::new(scratch);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut read))?;
            self.unread.extend_from_slice(read.filled());
            Poll::Ready(Ok(read.filled().len()))
        })
    }

    fn consume(&mut self, count: usize) {
        self.unread = self.unread[count..].to_vec();
    }
}

impl Reading {
    /// The next bytes, never empty, or `None` at the end.
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        loop {
            if let Some(chunk) = self.decode()? {
                return Poll::Ready(Ok(Some(chunk)));
            }
            let Some(call) = &self.call else { return Poll::Ready(Ok(None)) };
            if ready!(self.connection.poll_fill(cx))? == 0 {
                if call.body_mode() != BodyMode::CloseDelimited {
                    return Poll::Ready(Err(closed_early()));
                }
                (self.call, self.may_be_reused) = (None, false);
            }
        }
    }

    /// What there is of the body in the bytes that have been read.
    fn decode(&mut self) -> io::Result<Option<Bytes>> {
        let unread = &self.connection.unread;
        let Some(call) = self.call.as_mut().filter(|_| !unread.is_empty()) else { return Ok(None) };
        let mut chunk = vec![0; unread.len()];
        let (used, length) = call.read(unread, &mut chunk).map_err(io::Error::other)?;
        self.connection.consume(used);
        let ended = self.call.take_if(|call| call.can_proceed() && call.body_mode() != BodyMode::CloseDelimited);
        match ended.and_then(|call| call.proceed()) {
            Some(RecvBodyResult::Redirect(call)) => self.may_be_reused &= !call.must_close_connection(),
            Some(RecvBodyResult::Cleanup(call)) => self.may_be_reused &= !call.must_close_connection(),
            None => {}
        }
        chunk.truncate(length);
        Ok((length > 0).then(|| chunk.into()))
    }

    pub fn has_ended(&self) -> bool {
        self.call.is_none()
    }

    /// How many bytes are still to come, if the response said.
    pub fn declared(&self) -> Option<u64> {
        match self.call.as_ref()?.body_mode() {
            BodyMode::LengthDelimited(left) => Some(left),
            _ => None,
        }
    }

    /// The connection, if another request may follow on it.
    pub fn into_reusable(self) -> Option<Connection> {
        (self.has_ended() && self.may_be_reused && self.connection.unread.is_empty()).then_some(self.connection)
    }
}

/// The bytes to send, and the state in which their response is awaited.
fn encode(request: &Request, host: &HeaderValue) -> io::Result<(Box<Call<RecvResponse>>, impl Buf + use<>)> {
    let (mut head, body) = request.clone().into_parts();
    head.headers.entry(HOST).or_insert_with(|| host.clone());
    // Some servers answer 411 to an empty `POST` that does not say so.
    if !body.is_empty() || matches!(head.method, Method::POST | Method::PUT | Method::PATCH) {
        head.headers.insert(CONTENT_LENGTH, body.len().into());
    }
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let fields: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let (copied, rest) = if body.len() <= COPIED_BYTES { (&body[..], Bytes::new()) } else { (&[][..], body.clone()) };
    let mut bytes = Vec::with_capacity(32 + target + fields + copied.len());
    bytes.resize(32 + target + fields, 0);

    let mut call = Call::new(http::Request::from_parts(head, ())).map_err(io::Error::other)?.proceed();
    let length = call.write(&mut bytes).map_err(io::Error::other)?;
    bytes.truncate(length);
    bytes.extend_from_slice(copied);
    let call = match call.proceed().map_err(io::Error::other)? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(body.len()).map_err(io::Error::other)?;
            call.proceed()
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    let call = call.ok_or_else(|| io::Error::other("the request cannot be written"))?;
    Ok((Box::new(call), io::Cursor::new(bytes).chain(rest)))
}

/// Reads `Keep-Alive: timeout=5, max=100`.
fn keep_alive(head: &Response<()>) -> Option<Duration> {
    let (_, value) = head.headers().iter().find(|(name, _)| name.as_str() == "keep-alive")?;
    let seconds = value.to_str().ok()?.split(',').find_map(|parameter| parameter.trim().strip_prefix("timeout="))?;
    seconds.parse().ok().map(Duration::from_secs)
}

fn closed_early() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before the response was complete")
}
