//! Takes a request that starts a run from its bytes to its response, in whichever dialect its caller speaks.

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use toolgate_console::SignedIn;
use toolgate_engine::{Event, Finished, Listener};
use toolgate_model::{Caller, Run, RunId, RunRequest};
use toolgate_wire::{Error, Reason, json};

use super::idempotency::{self, Claimed};
use super::payload::{self, Share};
use super::{Shared, caller, error, stream};

/// The half of a dialect that faces a caller. Each method appends to `out`.
pub trait Downstream: Send + 'static {
    /// Gets a provider's embeddings or token count, before [`Self::reply`].
    fn take_answer(&mut self, _: json::Json) {}

    /// The body for a run that reached an answer.
    fn reply(&self, run: &Run, out: &mut Vec<u8>);

    fn error(error: &Error, run: Option<&Run>, out: &mut Vec<u8>);

    /// Until this has written something, a failure is still an HTTP error and not an event.
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>);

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
        match caller {
            Ok(caller) => payload::read(&app, (&*caller.key).into(), body).await.map(|(body, share)| Self {
                app,
                caller,
                head,
                body,
                share,
            }),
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
        let id = RunId::now();
        let claim = match idempotency::claim(&self, &id).await? {
            Claimed::Repeat(first) if streamed => {
                return Ok(with_run_id(stream::replay(&first, downstream), &first.id));
            }
            Claimed::Repeat(first) => return Ok(whole(&first, &downstream)),
            Claimed::First(claim) => claim,
        };

        let Self { app, caller, share, head, body } = self;
        // They hold a read buffer, which the run does not need.
        drop((head, body));
        let (runs, run_id) = (app.runs.clone(), id.id.clone());
        let cancel = CancellationToken::new();
        let cancel_on_drop = cancel.clone().drop_guard();
        let work = Box::new(Work { app, id, caller, request, cancel, claim, _share: share });
        if !streamed {
            let ended = runs.spawn(async move {
                let (Finished { run, answer }, mut downstream) = (*work.run(None).await, downstream);
                answer.into_iter().for_each(|answer| downstream.take_answer(answer));
                whole(&run, &downstream)
            });
            let ended = ended.await;
            cancel_on_drop.disarm();
            return ended.map_err(|_| Error::new(Reason::Interrupted, "The run stopped on a fault in the gateway."));
        }
        let (mut sender, receiver) = stream::channel(downstream, cancel_on_drop);
        runs.spawn(async move {
            let finished = work.run(Some(&mut sender)).await;
            sender.finish(&finished.run);
        });
        Ok(with_run_id(receiver.into_response().await, &run_id))
    }
}

/// What a run's task takes with it.
struct Work {
    app: Shared,
    id: RunId,
    caller: Caller,
    request: Box<RunRequest>,
    cancel: CancellationToken,
    claim: Option<String>,
    _share: Share,
}

impl Work {
    async fn run(self: Box<Self>, listener: Option<&mut (dyn Listener + 'static)>) -> Box<Finished> {
        let finished = Box::new(self.app.run(self.id, self.caller, self.request, self.cancel, listener).await);
        if let Some(key) = self.claim {
            Box::pin(idempotency::settle(&self.app.store, key, &finished.run)).await;
        }
        finished
    }
}

/// The unstreamed response to a run.
pub(super) fn whole<D: Downstream>(run: &Run, downstream: &D) -> Response {
    let mut body = Vec::with_capacity(1024);
    let mut response = match &run.error {
        Some(failure) => {
            D::error(failure, Some(run), &mut body);
            error::respond(failure, run.placed_a_call(), body)
        }
        None => {
            downstream.reply(run, &mut body);
            error::json(body)
        }
    };
    response
        .headers_mut()
        .insert(const { HeaderName::from_static("x-run-status") }, HeaderValue::from_static(run.status.as_str()));
    with_run_id(response, &run.id)
}

fn with_run_id(mut response: Response, id: &str) -> Response {
    response
        .headers_mut()
        .extend(HeaderValue::from_str(id).map(|id| (const { HeaderName::from_static("x-request-id") }, id)));
    response
}
