//! Carries tool calls to `toolgate listen`, which dials in from a machine that the gateway cannot reach.
//!
//! ```text
//! run ─▶ transport ─▶ queue ◀── poll, part ── relay ◀── any node ◀── HTTP ── listener ─▶ app
//! ```
//!
//! A call stays in the memory of the node whose run made it. The listener keeps a long poll open for each node, and
//! posts each response in parts. A load balancer may give those requests to any node, which relays them to the right one.

pub mod protocol;
mod queue;
mod relay;
mod transport;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_store::Store;
use toolgate_wire::{Error, Reason};

use self::protocol::{Call, Part, Poll, Work};
use self::queue::Queue;
use self::relay::Relay;

/// How long a poll waits for calls. Proxies commonly give up on a request after 30 or 60 s.
pub const POLL_FOR: Duration = Duration::from_secs(20);
const FORGET_AFTER: Duration = Duration::from_secs(10);

/// This node's side of all tunnels.
pub struct Hub {
    store: Store,
    tunnels: Mutex<HashMap<TunnelId, Arc<Tunnel>>>,
    next_call: AtomicU64,
    relay: Relay,
    /// Cancelled when this node closes its port. Polls then end, so that their listeners ask another node.
    pub(crate) closing: CancellationToken,
}

/// Two keys may use one name, and never see each other's calls.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TunnelId {
    pub key_id: String,
    pub name: String,
}

struct Tunnel {
    queue: Mutex<Queue>,
    /// Wakes the open poll.
    changed: Notify,
}

/// What a listener asks of one node.
#[derive(Serialize, Deserialize)]
pub(crate) enum ListenerRequest {
    Poll(Poll),
    Part(Part),
}

impl Hub {
    pub fn new(store: Store) -> Arc<Self> {
        let (next_call, closing) = (AtomicU64::new(1), CancellationToken::new());
        Arc::new(Self { store, tunnels: Mutex::default(), next_call, relay: Relay::default(), closing })
    }

    /// Serves the other nodes, and forgets unused tunnels. It never returns.
    pub(crate) async fn run(self: Arc<Self>) {
        let forget_unused = async {
            loop {
                tokio::time::sleep(FORGET_AFTER).await;
                self.tunnels.lock().retain(|_, tunnel| {
                    Arc::strong_count(tunnel) > 1 || tunnel.queue.lock().silence(Instant::now()) < FORGET_AFTER
                });
            }
        };
        tokio::join!(self.store.receive_from_nodes(|sender, message| self.receive(sender, message)), forget_unused);
    }

    /// Whether there are listeners that could not reach this node if it closed its port.
    pub(crate) async fn needs_own_port(&self) -> bool {
        let has_tunnels = !self.tunnels.lock().is_empty();
        has_tunnels && self.store.nodes().await.is_ok_and(|nodes| nodes.len() == 1)
    }

    pub(crate) async fn serve(self: &Arc<Self>, id: TunnelId, request: ListenerRequest) -> Result<Work, Error> {
        let (ListenerRequest::Poll(Poll { node, .. }) | ListenerRequest::Part(Part { node, .. })) = request;
        let is_poll = matches!(request, ListenerRequest::Poll(_));
        let answer = async {
            if node == self.store.node() {
                self.serve_here(id, request).await
            } else {
                self.forward(node, id, request).await
            }
        };
        tokio::select! {
            answer = answer => answer,
            () = self.closing.cancelled(), if is_poll => Ok(Work::default()),
        }
    }

    async fn serve_here(&self, id: TunnelId, request: ListenerRequest) -> Result<Work, Error> {
        Ok(match request {
            ListenerRequest::Poll(poll) => Work { calls: self.poll(&id, &poll).await?, more: false },
            ListenerRequest::Part(part) => Work { calls: Vec::new(), more: self.deliver(&id, part).await },
        })
    }

    fn tunnel(&self, id: &TunnelId) -> Arc<Tunnel> {
        let new = || Arc::new(Tunnel { queue: Mutex::new(Queue::new(Instant::now())), changed: Notify::new() });
        self.tunnels.lock().entry(id.clone()).or_insert_with(new).clone()
    }

    async fn poll(&self, id: &TunnelId, poll: &Poll) -> Result<Vec<Call>, Error> {
        let known = self.tunnels.lock().get(id).and_then(|tunnel| tunnel.queue.lock().listener);
        if known != Some(poll.listener) && !self.store.holds_tunnel(&id.key_id, &id.name, poll.listener).await? {
            return Err(Error::new(Reason::Conflict, "This listener does not hold the tunnel's name."));
        }
        let tunnel = self.tunnel(id);
        if !tunnel.queue.lock().begin_poll(poll, Instant::now()) {
            return Ok(Vec::new());
        }
        let _open = OpenPoll(&tunnel, poll);
        // An earlier poll that is still open ends.
        tunnel.changed.notify_waiters();
        let calls = async {
            loop {
                let changed = pin!(tunnel.changed.notified());
                if let Some(calls) = tunnel.queue.lock().take(poll, Instant::now()) {
                    return calls;
                }
                changed.await;
            }
        };
        Ok(timeout(POLL_FOR, calls).await.unwrap_or_default())
    }

    /// Waits until the call has room for the part. Returns whether it wants more.
    async fn deliver(&self, id: &TunnelId, part: Part) -> bool {
        let Some(tunnel) = self.tunnels.lock().get(id).cloned() else { return false };
        let Some(reader) = tunnel.queue.lock().reader_of(&part) else { return false };
        let Ok(room) = reader.reserve().await else { return false };
        let mut queue = tunnel.queue.lock();
        if queue.accept(&part, Instant::now()) {
            room.send(part);
        }
        true
    }
}

/// Notes the end of a poll, also when its connection closes.
struct OpenPoll<'a>(&'a Tunnel, &'a Poll);

impl Drop for OpenPoll<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().end_poll(self.1, Instant::now());
    }
}
