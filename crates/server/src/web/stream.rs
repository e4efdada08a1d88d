//! Carries a run's events to its caller as server-sent events.

use std::convert::Infallible;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http_body::Frame;
use parking_lot::Mutex;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_util::sync::DropGuard;
use toolgate_engine::{Event, Listener};
use toolgate_model::Run;
use toolgate_wire::reply::Delta;

use super::Downstream;
use super::answer::whole;

const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");
/// With a slow reader, the run waits once this much is unsent, and so in turn does its provider.
const QUEUED_BYTES: usize = 32 << 10;

/// Not a channel: what gathers while the connection's task is busy leaves in one write.
#[derive(Default)]
struct Pipe {
    bytes: Vec<u8>,
    has_ended: bool,
    /// What to answer instead, if the run failed before it had anything to say and the response has not begun.
    refusal: Option<Box<Response>>,
    sender: Option<Waker>,
    receiver: Option<Waker>,
}

impl Pipe {
    fn push(&mut self, bytes: Vec<u8>) {
        match self.bytes.is_empty() {
            true => self.bytes = bytes,
            false => self.bytes.extend_from_slice(&bytes),
        }
        self.receiver.take().into_iter().for_each(Waker::wake);
    }
}

pub(super) struct Sender<D> {
    downstream: D,
    unsent: Vec<u8>,
    has_sent: bool,
    pipe: Arc<Mutex<Pipe>>,
}

pub(super) struct Receiver {
    pipe: Arc<Mutex<Pipe>>,
    /// Taken from the pipe to see whether the response is a stream at all.
    first: Option<Bytes>,
    has_ended: bool,
    /// Two ticks with no bytes between them are a silence. Unlike a time-out, this costs an event no timer of its own.
    ticks: Interval,
    has_ticked: bool,
    _cancel_on_drop: DropGuard,
}

pub(super) fn channel<D>(downstream: D, _cancel_on_drop: DropGuard) -> (Sender<D>, Receiver) {
    let pipe = Arc::<Mutex<Pipe>>::default();
    let sender = Sender { downstream, unsent: Vec::new(), has_sent: false, pipe: pipe.clone() };
    let mut ticks = interval_at(Instant::now() + KEEP_ALIVE_EVERY / 2, KEEP_ALIVE_EVERY / 2);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    (sender, Receiver { pipe, first: None, has_ended: false, ticks, has_ticked: false, _cancel_on_drop })
}

impl<D: Downstream> Listener for Sender<D> {
    fn event(&mut self, event: Event<'_>) {
        self.unsent.reserve(512);
        self.downstream.event(event, &mut self.unsent);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.unsent.is_empty() {
            return Poll::Ready(());
        }
        let mut pipe = self.pipe.lock();
        if pipe.bytes.len() >= QUEUED_BYTES {
            pipe.sender = Some(cx.waker().clone());
            return Poll::Pending;
        }
        pipe.push(mem::take(&mut self.unsent));
        self.has_sent = true;
        Poll::Ready(())
    }
}

impl<D: Downstream> Sender<D> {
    pub fn finish(mut self, run: &Run) {
        // A run that was refused before it asked any model has said no more than that it started.
        let has_spoken = self.has_sent || !(self.unsent.is_empty() || run.responses.is_empty());
        if run.error.is_some() && !has_spoken {
            self.pipe.lock().refusal = Some(Box::new(whole(run, &self.downstream)));
        }
        self.downstream.last_events(run, &mut self.unsent);
    }
}

impl<D> Drop for Sender<D> {
    fn drop(&mut self) {
        let mut pipe = self.pipe.lock();
        pipe.has_ended = true;
        pipe.push(mem::take(&mut self.unsent));
    }
}

impl Receiver {
    /// Waits for the first bytes, so that a request that fails at once fails with its own status.
    pub async fn into_response(mut self) -> Response {
        self.first = poll_fn(|cx| self.poll_next(cx)).await;
        let refusal = self.pipe.lock().refusal.take();
        refusal.map_or_else(|| respond(Body::new(self)), |response| *response)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let mut pipe = self.pipe.lock();
        if !pipe.bytes.is_empty() || pipe.has_ended {
            (self.has_ended, self.has_ticked) = (pipe.has_ended, false);
            pipe.sender.take().into_iter().for_each(Waker::wake);
            return Poll::Ready((!pipe.bytes.is_empty()).then(|| mem::take(&mut pipe.bytes).into()));
        }
        // The connection asks again after each write, and by then nothing has changed.
        if pipe.receiver.as_ref().is_none_or(|waker| !waker.will_wake(cx.waker())) {
            pipe.receiver = Some(cx.waker().clone());
        }
        drop(pipe);
        loop {
            ready!(self.ticks.poll_tick(cx));
            self.has_ticked = !self.has_ticked;
            if !self.has_ticked {
                return Poll::Ready(Some(KEEP_ALIVE));
            }
        }
    }
}

impl http_body::Body for Receiver {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.first.take() {
            Some(first) => Some(first),
            None => ready!(self.poll_next(cx)),
        };
        Poll::Ready(next.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended && self.first.is_none()
    }
}

/// The stream of a run that has already ended.
pub(super) fn replay(run: &Run, mut downstream: impl Downstream) -> Response {
    let mut out = Vec::new();
    downstream.event(Event::Started(run), &mut out);
    Delta::replay(&run.messages)
        .for_each(|delta| downstream.event(Event::Delta { attempt: 0, delta: &delta }, &mut out));
    downstream.event(Event::Messages(&run.messages), &mut out);
    run.tool_calls.iter().for_each(|call| downstream.event(Event::CallEnded(call), &mut out));
    downstream.last_events(run, &mut out);
    respond(out.into())
}

fn respond(body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // nginx holds a response back to fill its buffers unless it is told not to.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
