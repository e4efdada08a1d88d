//! Replies that their callers are slow to read: their bytes are counted, and a stalled connection is closed.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Interval, interval_at};
use tokio_util::task::TaskTracker;

use super::ApiError;
use super::in_flight::{BytesInFlight, Holder, Share};

/// A smaller piece goes straight into the socket's own buffer.
const COUNTED_BYTES: usize = 64 << 10;
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const STALL_TIMEOUT_WHEN_STOPPING: Duration = Duration::from_secs(5);

/// A reply whose large pieces count against its key until they have been written.
pub(super) struct CountedBody {
    body: Body,
    in_flight: BytesInFlight,
    holder: Holder,
}

impl CountedBody {
    /// A reply to a request that only reads can be asked for again, so it is refused if there is no room for it.
    pub fn wrap(mut response: Response, only_reads: bool, in_flight: BytesInFlight, holder: Holder) -> Response<Self> {
        let size = usize::try_from(response.body().size_hint().lower()).unwrap_or(usize::MAX);
        if only_reads
            && size >= COUNTED_BYTES
            && let Err(refusal) = in_flight.check_reply(holder, size)
        {
            response = ApiError(refusal).into_response();
        }
        response.map(|body| Self { body, in_flight, holder })
    }
}

struct CountedBytes {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl http_body::Body for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let count = |bytes: Bytes| {
            if bytes.len() < COUNTED_BYTES {
                return bytes;
            }
            let mut share = self.in_flight.share(self.holder);
            share.overdraw(bytes.len());
            Bytes::from_owner(CountedBytes { bytes, _share: share })
        };
        Poll::Ready(frame.map(|frame| frame.map(|frame| frame.map_data(count))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A socket whose writes fail once its peer has taken nothing for too long.
pub(super) struct WriteTimeout<S> {
    socket: S,
    /// Closed when the gateway is stopping.
    runs: TaskTracker,
    /// While a write is blocked: since when, and a timer that wakes it to look at the time.
    stall: Option<(Instant, Interval)>,
}

impl<S: Unpin> WriteTimeout<S> {
    pub fn new(socket: S, runs: TaskTracker) -> Self {
        Self { socket, runs, stall: None }
    }

    fn watch<T>(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let (now, tick) = (Instant::now(), Duration::from_secs(1));
        let (since, ticks) = self.stall.get_or_insert_with(|| (now, interval_at(now + tick, tick)));
        while ticks.poll_tick(cx).is_ready() {}
        match now - *since >= if self.runs.is_closed() { STALL_TIMEOUT_WHEN_STOPPING } else { STALL_TIMEOUT } {
            true => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            false => Poll::Pending,
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WriteTimeout<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WriteTimeout<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.watch(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.watch(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_is_served_and_one_that_stops_is_cut_off() {
        let (socket, mut peer) = duplex(1);
        let (mut socket, started) = (WriteTimeout::new(socket, TaskTracker::new()), Instant::now());
        let reads_three = async {
            for _ in 0..3 {
                tokio::time::sleep(Duration::from_secs(20)).await;
                peer.read_u8().await.unwrap();
            }
        };
        let (written, ()) = tokio::join!(socket.write_all(b"too long"), reads_three);
        assert_eq!((written.unwrap_err().kind(), started.elapsed().as_secs()), (io::ErrorKind::TimedOut, 90));
    }
}
