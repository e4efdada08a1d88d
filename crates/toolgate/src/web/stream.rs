//! Carries a run's events to its caller as server-sent events.

use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_util::sync::DropGuard;
use toolgate_engine::{Event, Listener, Run};
use toolgate_wire::reply::Delta;

use super::Downstream;
use super::answer::whole;

const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");
/// With a slow reader, the run waits once this many chunks are unsent, and so in turn does its provider.
const QUEUED_CHUNKS: usize = 2;
/// How long a caller that has stopped reading may keep its last events waiting.
const LAST_EVENTS_PATIENCE: Duration = Duration::from_secs(60);

struct Chunk {
    bytes: Bytes,
    /// What to answer instead, if the run failed before it had anything to say and the response has not begun.
    refusal: Option<Box<Response>>,
}

pub(super) struct Sender<D> {
    downstream: D,
    unsent: Vec<u8>,
    has_sent: bool,
    chunks: mpsc::Sender<Chunk>,
}

pub(super) struct Receiver {
    chunks: mpsc::Receiver<Chunk>,
    /// Two ticks with no chunk between them are a silence. Unlike a time-out, this costs a chunk no timer of its own.
    ticks: Interval,
    _cancel_on_drop: DropGuard,
}

pub(super) fn channel<D>(downstream: D, cancel_on_drop: DropGuard) -> (Sender<D>, Receiver) {
    let (sender, receiver) = mpsc::channel(QUEUED_CHUNKS);
    let sender = Sender { downstream, unsent: Vec::new(), has_sent: false, chunks: sender };
    let mut ticks = interval_at(Instant::now() + KEEP_ALIVE_EVERY / 2, KEEP_ALIVE_EVERY / 2);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    (sender, Receiver { chunks: receiver, ticks, _cancel_on_drop: cancel_on_drop })
}

impl<D: Downstream> Listener for Sender<D> {
    fn event(&mut self, event: Event<'_>) {
        self.unsent.reserve(512);
        self.downstream.event(event, &mut self.unsent);
    }

    fn flush(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if self.unsent.is_empty() {
                return;
            }
            let room = self.chunks.reserve().await;
            let bytes = mem::take(&mut self.unsent).into();
            self.has_sent = true;
            if let Ok(room) = room {
                room.send(Chunk { bytes, refusal: None });
            }
        })
    }
}

impl<D: Downstream> Sender<D> {
    pub async fn finish(mut self, run: &Run) {
        // A run that was refused before it asked any model has said no more than that it started.
        let has_spoken = self.has_sent || !(self.unsent.is_empty() || run.responses.is_empty());
        let refusal = (run.error.is_some() && !has_spoken).then(|| Box::new(whole(run, &self.downstream)));
        self.downstream.last_events(run, &mut self.unsent);
        _ = timeout(LAST_EVENTS_PATIENCE, self.chunks.send(Chunk { bytes: self.unsent.into(), refusal })).await;
    }
}

impl Receiver {
    /// Waits for the first chunk, so that a request that fails at once fails with its own status.
    pub async fn into_response(mut self) -> Response {
        let first = match self.next().await {
            Some(Chunk { refusal: Some(response), .. }) => return *response,
            first => first.map(|chunk| chunk.bytes),
        };
        let rest = stream::unfold(self, async |mut receiver| Some((receiver.next().await?.bytes, receiver)));
        respond(Body::from_stream(stream::iter(first).chain(rest).map(Ok::<_, Infallible>)))
    }

    async fn next(&mut self) -> Option<Chunk> {
        for _ in 0..2 {
            tokio::select! {
                biased;
                chunk = self.chunks.recv() => return chunk,
                _ = self.ticks.tick() => {}
            }
        }
        Some(Chunk { bytes: KEEP_ALIVE, refusal: None })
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
