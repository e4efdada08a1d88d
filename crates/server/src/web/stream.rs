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
use toolgate_engine::{Event, Finished, Listener};
use toolgate_model::{Run, Status};
use toolgate_wire::Error;

use super::Downstream;
use super::answer::{whole, with_run_id};
use super::follow::last_event_id;

const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(10);
pub(super) const KEEP_ALIVE: &[u8] = b": keep-alive\n\n";
/// With a slow reader, the run waits once this much is unsent, and so in turn does its provider.
const QUEUED_BYTES: usize = 32 << 10;

/// Not a channel: what gathers while the connection's task is busy leaves in one write.
#[derive(Default)]
struct Pipe {
    bytes: Vec<u8>,
    has_ended: bool,
    /// What to answer instead, if the run failed before it had anything to say and the response has not begun.
    refusal: Option<Box<Response>>,
    /// The run that the stream is of. A repeated request's is the first one's.
    run_id: Option<String>,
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

/// The receiver shares it, to write a keep-alive while the run waits. It is locked before the pipe is.
struct Writer<D> {
    downstream: D,
    unsent: Vec<u8>,
}

pub(super) struct Sender<D> {
    writer: Arc<Mutex<Writer<D>>>,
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
    keep_alive: Box<dyn Fn() + Send>,
    _cancel_on_drop: DropGuard,
}

pub(super) fn channel<D: Downstream>(downstream: D, _cancel_on_drop: DropGuard) -> (Sender<D>, Receiver) {
    let pipe = Arc::<Mutex<Pipe>>::default();
    let writer = Arc::new(Mutex::new(Writer { downstream, unsent: Vec::new() }));
    let sender = Sender { writer: writer.clone(), has_sent: false, pipe: pipe.clone() };
    let shared = pipe.clone();
    let keep_alive = Box::new(move || {
        let (Writer { downstream, unsent }, mut pipe) = (&mut *writer.lock(), shared.lock());
        let mut bytes = Vec::new();
        match unsent.is_empty() && !pipe.has_ended {
            true => downstream.keep_alive(&mut bytes),
            false => bytes.extend(KEEP_ALIVE),
        }
        pipe.push(bytes);
    });
    let mut ticks = interval_at(Instant::now() + KEEP_ALIVE_EVERY / 2, KEEP_ALIVE_EVERY / 2);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    (sender, Receiver { pipe, first: None, has_ended: false, ticks, has_ticked: false, keep_alive, _cancel_on_drop })
}

impl<D: Downstream> Listener for Sender<D> {
    fn event(&mut self, event: Event<'_>) {
        if let Event::Started(run) = event {
            self.pipe.lock().run_id = Some(run.id.clone());
        }
        let Writer { downstream, unsent } = &mut *self.writer.lock();
        unsent.reserve(512);
        downstream.event(event, unsent);
    }

    fn restart_turn(&mut self) -> bool {
        self.writer.lock().downstream.restart_turn()
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let unsent = &mut self.writer.lock().unsent;
        if unsent.is_empty() {
            return Poll::Ready(());
        }
        let mut pipe = self.pipe.lock();
        if pipe.bytes.len() >= QUEUED_BYTES {
            pipe.sender = Some(cx.waker().clone());
            return Poll::Pending;
        }
        pipe.push(mem::take(unsent));
        self.has_sent = true;
        Poll::Ready(())
    }
}

impl<D: Downstream> Sender<D> {
    /// Begins the response at once, for a stream that may be taken up in its middle.
    pub fn begin(&mut self, run: &Run) {
        self.writer.lock().downstream.resume(run);
        let mut pipe = self.pipe.lock();
        pipe.run_id = Some(run.id.clone());
        pipe.push(KEEP_ALIVE.to_vec());
        self.has_sent = true;
    }

    /// Sends an event with an id, from which a reader can resume.
    pub fn numbered(&mut self, id: u64, event: Event<'_>) {
        self.with_id(Some(id), |downstream, out| downstream.event(event, out));
    }

    pub async fn flush(&mut self) {
        poll_fn(|cx| self.poll_flush(cx)).await;
    }

    pub fn finish(mut self, finished: &Finished) {
        let run = &finished.run;
        // A run that was refused before it asked any model has said no more than that it started.
        let has_spoken = self.has_sent || !(self.writer.lock().unsent.is_empty() || run.responses.is_empty());
        if run.error.is_some() && !has_spoken {
            let refusal = whole(run, &self.writer.lock().downstream);
            self.pipe.lock().refusal = Some(Box::new(refusal));
        }
        self.with_id(last_event_id(finished), |downstream, out| downstream.last_events(run, out));
    }

    /// For a request that never became a run.
    pub fn refuse(mut self, refusal: Error) {
        self.pipe.lock().refusal = Some(Box::new(D::refuse(&refusal)));
        // The response may have begun with a keep-alive.
        let run = Run { status: Status::Failed, error: Some(refusal), ..Run::default() };
        self.with_id(None, |downstream, out| downstream.last_events(&run, out));
    }

    fn with_id(&mut self, id: Option<u64>, write: impl FnOnce(&mut D, &mut Vec<u8>)) {
        let Writer { downstream, unsent } = &mut *self.writer.lock();
        let start = unsent.len();
        write(downstream, unsent);
        if let Some(id) = id.filter(|_| D::HAS_EVENT_IDS && unsent.len() > start) {
            unsent.splice(start..start, format!("id: {id}\n").into_bytes());
        }
    }
}

impl<D> Drop for Sender<D> {
    fn drop(&mut self) {
        let (mut writer, mut pipe) = (self.writer.lock(), self.pipe.lock());
        pipe.has_ended = true;
        pipe.push(mem::take(&mut writer.unsent));
    }
}

impl Receiver {
    /// Waits for the first bytes, so that a request that fails at once fails with its own status.
    pub async fn into_response(mut self, new_run_id: &str) -> Response {
        self.first = poll_fn(|cx| self.poll_next(cx)).await;
        let (refusal, run_id) = {
            let mut pipe = self.pipe.lock();
            (pipe.refusal.take(), pipe.run_id.take())
        };
        refusal.map_or_else(|| with_run_id(respond(Body::new(self)), run_id.as_deref().unwrap_or(new_run_id)), |it| *it)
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
                (self.keep_alive)();
                return self.poll_next(cx);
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

fn respond(body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // nginx holds a response back to fill its buffers unless it is told not to.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
