//! Takes a request that starts a run from its bytes to its response, in whichever dialect its caller speaks.

use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use toolgate_console::SignedIn;
use toolgate_engine::{Context, Event, Finished, Listener, ReplyWhen};
use toolgate_model::{Caller, Run, RunRequest};
use toolgate_wire::{Error, Reason, json};

use super::follow::send_events;
use super::idempotency::{self, Claimed, IdempotencyKey};
use super::payload::{self, Share};
use super::stream::Sender;
use super::{Shared, caller, error, stream};

/// The half of a dialect that faces a caller. Each method appends to `out`.
pub trait Downstream: Send + 'static {
    /// The status of a reply about a run that goes on.
    const STATUS_UNDER_WAY: StatusCode = StatusCode::ACCEPTED;

    /// Whether a reader resumes by the server-sent events' `id`.
    const HAS_EVENT_IDS: bool = false;

    fn reply_when(&self) -> ReplyWhen {
        ReplyWhen::Ended
    }

    /// Called in place of [`Event::Started`] when a stream is taken up in its middle.
    fn resume(&mut self, _: &Run) {}

    /// Gets a provider's embeddings or token count, before [`Self::reply`].
    fn take_answer(&mut self, _: json::Json) {}

    /// The body for a run that reached an answer, or that goes on.
    fn reply(&self, run: &Run, out: &mut Vec<u8>);

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>);

    /// Until this has written something, a failure is still an HTTP error and not an event.
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>);

    /// Something to send after a silence.
    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        out.extend(stream::KEEP_ALIVE);
    }

    /// Forgets the present turn. Returns false if the caller has seen a part of it.
    fn restart_turn(&mut self) -> bool {
        false
    }

    /// The end of a stream, for a run that reached an answer or failed.
    fn last_events(&mut self, run: &Run, out: &mut Vec<u8>);

    /// The response to a request that never became a run.
    fn refuse(refusal: &Error) -> Response {
        let mut body = Vec::new();
        Self::error(refusal, None, &mut body);
        error::respond(refusal, false, body)
    }
}

/// A request from a known caller, with its body read.
pub struct Incoming {
    pub app: Shared,
    pub caller: Caller,
    pub head: Parts,
    pub body: Bytes,
    share: Share,
}

impl Incoming {
    pub async fn receive(app: Shared, request: Request) -> Result<Self, Error> {
        let (head, body) = request.into_parts();
        let caller = match head.extensions.get::<SignedIn>() {
            Some(SignedIn(key)) => caller::describe(Caller::new(key.clone()), &head.headers),
            None => caller::identify(&app.store, &head.headers),
        };
        // The gateway's own MCP server checks the role for each of its tools.
        let may_run =
            |caller: &Caller| if head.uri.path() == "/api/mcp" { Ok(()) } else { caller.key.require_runner() };
        match caller.and_then(|caller| may_run(&caller).map(|()| caller)) {
            Ok(caller) => payload::read(&app, (&*caller.key).into(), &head.headers, body)
                .await
                .map(|(body, share)| Self { app, caller, head, body, share }),
            Err(refusal) => {
                payload::discard(body);
                Err(refusal)
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        json::parse_request(self.body.clone(), self.app.engine.limits.json_nesting)
    }

    /// Runs the request in a task of its own. If the caller leaves, the run is cancelled rather than dropped.
    pub fn answer<D: Downstream>(
        self,
        request: RunRequest,
        streamed: bool,
        downstream: D,
    ) -> impl Future<Output = Result<Response, Error>> {
        // Boxed at once: it takes a kilobyte, and each future on the way down would hold copies of it.
        self.start(Box::new(request), streamed, downstream)
    }

    async fn start<D: Downstream>(
        self,
        mut request: Box<RunRequest>,
        streamed: bool,
        downstream: D,
    ) -> Result<Response, Error> {
        caller::complete(&mut request.options, &self.head.headers, self.app.engine.limits.json_nesting)?;
        let (key, retry) = idempotency::identify(&self, &request)?;
        let Self { app, caller, share, head, body } = self;
        // They hold a read buffer, which the run does not need.
        drop((head, body));
        let context = Context { reply: downstream.reply_when(), retry, ..app.context(caller) };
        let (runs, run_id, caller_left) = (app.runs.clone(), context.id.id.clone(), context.cancel.clone());
        let work = Box::new(Work { app, context, request, key, _share: share });
        if !streamed {
            let cancel_on_drop = caller_left.drop_guard();
            let ended = runs.spawn(work.answer_whole(downstream)).await;
            cancel_on_drop.disarm();
            return ended.map_err(|_| Error::new(Reason::Interrupted, "The run stopped on a fault in the gateway."))?;
        }
        let (sender, receiver) = stream::channel(downstream, caller_left.drop_guard());
        runs.spawn(work.answer_streamed(sender));
        Ok(receiver.into_response(&run_id).await)
    }
}

/// What a run's task takes with it.
struct Work {
    app: Shared,
    context: Context,
    request: Box<RunRequest>,
    key: Option<IdempotencyKey>,
    _share: Share,
}

/// A run as far as the request has taken it.
struct Reached {
    finished: Finished,
    /// The listener has not been told of it.
    is_untold: bool,
}

impl Work {
    async fn answer_whole(self: Box<Self>, mut downstream: impl Downstream) -> Result<Response, Error> {
        let Finished { run, answer, .. } = self.run(None).await?.finished;
        answer.into_iter().for_each(|answer| downstream.take_answer(answer));
        Ok(whole(&run, &downstream))
    }

    async fn answer_streamed(self: Box<Self>, mut sender: Sender<impl Downstream>) {
        let (app, reader_left) = (self.app.clone(), self.context.cancel.clone());
        let reached = match self.run(Some(&mut sender)).await {
            Ok(reached) => reached,
            Err(refusal) => return sender.refuse(refusal),
        };
        let run = &reached.finished.run;
        if reached.is_untold && run.background {
            return Box::pin(send_events(&app, run, 0, sender, &reader_left)).await;
        }
        if reached.is_untold {
            Event::replay(run, |event| sender.event(event));
        }
        sender.finish(&reached.finished);
    }

    async fn run(self: Box<Self>, listener: Option<&mut (dyn Listener + 'static)>) -> Result<Box<Reached>, Error> {
        let (app, reply) = (&self.app, self.context.reply);
        let mut listener = listener.filter(|_| reply != ReplyWhen::Stored);
        let mut finished = match &self.key {
            None => app.engine.run(self.context, self.request, listener).await,
            Some(key) => match Box::pin(key.claim(app, &self.context, listener.as_deref_mut())).await? {
                Claimed::Repeat(first) => return Ok(Box::new(Reached { finished: (*first).into(), is_untold: true })),
                Claimed::Continued(finished) => *finished,
                Claimed::First => {
                    let finished = app.engine.run(self.context.clone(), self.request, listener).await;
                    Box::pin(key.settle(app, &self.context, &finished.run)).await;
                    finished
                }
            },
        };
        let run = &mut finished.run;
        if reply == ReplyWhen::Ended && !run.status.has_ended() {
            let message = format!("The run {} goes on without this request. Send it again to get the answer.", run.id);
            run.error.get_or_insert(Error::new(Reason::Interrupted, message).retry_after(Duration::from_secs(1)));
        }
        let is_untold = reply == ReplyWhen::Stored && run.error.is_none();
        Ok(Box::new(Reached { finished, is_untold }))
    }
}

/// The stream of a run's events after the id `after`.
pub async fn follow(app: Shared, run: Run, after: u64, downstream: impl Downstream) -> Response {
    let (reader_left, run_id) = (CancellationToken::new(), run.id.clone());
    let (sender, receiver) = stream::channel(downstream, reader_left.clone().drop_guard());
    tokio::spawn(async move { send_events(&app, &run, after, sender, &reader_left).await });
    receiver.into_response(&run_id).await
}

/// The unstreamed response to a run.
pub(super) fn whole<D: Downstream>(run: &Run, downstream: &D) -> Response {
    let mut body = Vec::with_capacity(1024);
    let mut response = match &run.error {
        Some(failure) => {
            D::error(failure, Some(run), &mut body);
            // A retry continues a run that has not ended, so it repeats nothing.
            error::respond(failure, run.placed_a_call() && run.status.has_ended(), body)
        }
        None => {
            downstream.reply(run, &mut body);
            let mut response = error::json(body);
            *response.status_mut() = if run.status.has_ended() { StatusCode::OK } else { D::STATUS_UNDER_WAY };
            response
        }
    };
    response
        .headers_mut()
        .insert(const { HeaderName::from_static("x-run-status") }, HeaderValue::from_static(run.status.as_str()));
    with_run_id(response, &run.id)
}

pub(super) fn with_run_id(mut response: Response, id: &str) -> Response {
    response
        .headers_mut()
        .extend(HeaderValue::from_str(id).map(|id| (const { HeaderName::from_static("x-request-id") }, id)));
    response
}
