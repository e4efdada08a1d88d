//! A provider on loopback that refuses what the real one refuses, and says what it is scripted to say.

mod delivery;
pub(crate) mod host;
mod plan;
pub(crate) mod received;
pub(crate) mod reply;
mod sensible;
pub(crate) mod signer;
pub(crate) mod transcript;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::dialect::{Context, Refusal};
use crate::loopback::{Delivery, Log, Server};
use crate::{Host, HttpRequest, Received, Reply};

type Responder = Arc<dyn Fn(&Received) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    queue: Mutex<VecDeque<Reply>>,
    responder: Mutex<Option<Responder>>,
    as_recorded: AtomicBool,
    serial: AtomicU64,
    signer: signer::Signer,
    log: Log<Received>,
}

/// Answers from its queue, then from its closure, then with [`Reply::sensible`]. A refused request uses up no reply.
///
/// Any key is accepted, in the header that the real host reads. Each fake is an account of its own: it accepts no
/// other fake's signatures. A model that it does not know is held only to the rules for all of the host's models.
pub struct FakeProvider {
    host: Host,
    server: Server,
    state: Arc<State>,
}

impl FakeProvider {
    pub async fn start(host: Host) -> Self {
        let state = Arc::new(State::default());
        let shared = state.clone();
        Self { host, server: Server::start(move |request| shared.answer(host, request)).await, state }
    }

    pub fn push(&self, reply: Reply) -> &Self {
        self.script([reply])
    }

    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.state.queue.lock().extend(replies);
        self
    }

    pub fn respond_with(&self, responder: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> &Self {
        *self.state.responder.lock() = Some(Arc::new(responder));
        self
    }

    pub fn always(&self, reply: Reply) -> &Self {
        self.respond_with(move |_| reply.clone())
    }

    /// Accepts what real hosts have been recorded accepting: models since retired, signatures that this fake did not
    /// issue, and breaches of the reported rules that not every deployment enforces.
    pub fn as_recorded(&self) -> &Self {
        self.state.as_recorded.store(true, Ordering::SeqCst);
        self
    }

    pub fn host(&self) -> Host {
        self.host
    }

    /// The value for a provider's `base_url`.
    pub fn base_url(&self) -> String {
        self.server.origin() + &self.host.base_path()
    }

    /// A model id for a gateway that has this fake under its usual name, such as `anthropic/claude-sonnet-5`.
    pub fn model(&self) -> String {
        format!("{}/{}", self.host.provider(), self.host.model())
    }

    /// The key that a gateway is given for this fake.
    pub fn key(&self) -> String {
        format!("fake-{}-key-{}", self.host.name(), self.server.port)
    }

    /// How many requests have arrived, refused ones included.
    pub fn count(&self) -> usize {
        self.state.log.count()
    }

    pub fn connections(&self) -> usize {
        self.server.connections()
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.log.all()
    }

    #[track_caller]
    pub fn last(&self) -> Received {
        self.state.log.last()
    }

    /// Waits until at least `count` requests have arrived.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        self.state.log.wait_for(count).await
    }

    pub fn refusals(&self) -> Vec<String> {
        self.requests().into_iter().filter_map(|request| request.refusal).collect()
    }

    #[track_caller]
    pub fn assert_none_refused(&self) {
        for request in self.requests() {
            assert!(request.refusal.is_none(), "{:?} refused: {:?}\n{:#}", self.host, request.refusal, request.json);
        }
    }
}

impl State {
    fn answer(&self, host: Host, http: HttpRequest) -> Delivery {
        let route = host.route(&http.path).filter(|_| http.method == "POST");
        let dialect = route.unwrap_or(host.dialect());
        let transcript = (dialect.codec().read)(&http);
        let mut request = Received { http, dialect, transcript, refusal: None, issued_signatures: Vec::new() };
        let context = Context {
            host,
            request: &request,
            body: &request.json,
            transcript: &request.transcript,
            strict: !self.as_recorded.load(Ordering::SeqCst),
            serial: self.serial.fetch_add(1, Ordering::SeqCst) + 1,
            signer: &self.signer,
        };
        let verdict = match route {
            Some(_) => context.check(),
            None => Err(Refusal::new(404, format!("Unknown request URL: {} {}", request.method, request.path))),
        };
        let (delivery, signatures) = match &verdict {
            Ok(()) => delivery::plan(&context, self.next_reply(&request)),
            Err(refusal) => (delivery::refuse(&context, refusal), Vec::new()),
        };
        request.refusal = verdict.err().map(|refusal| refusal.message);
        request.issued_signatures = signatures;
        self.log.push(request);
        delivery
    }

    fn next_reply(&self, request: &Received) -> Reply {
        let queued = self.queue.lock().pop_front();
        let responder = self.responder.lock().clone();
        queued.or_else(|| responder.map(|respond| respond(request))).unwrap_or_default()
    }
}
