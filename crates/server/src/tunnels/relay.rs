//! Passes a listener's request to the node that it is meant for, and brings back the answer.
//!
//! A message may be lost. A poll is sent again until it is answered, and the listener repeats any request that fails.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use toolgate_wire::{Error, Reason};

use super::protocol::Work;
use super::{Hub, ListenerRequest, POLL_FOR, TunnelId};

/// How long the other node has to answer, beyond the time for which it holds a poll.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A node that has only just started, or is reconnecting to the database, misses what is sent to it.
const REPEAT_POLL_EVERY: Duration = Duration::from_secs(1);

/// Requests are known by the other node and their number.
#[derive(Default)]
pub struct Relay {
    next_number: AtomicU64,
    forwarded: Mutex<HashMap<(i64, u64), Waiter>>,
    serving: Mutex<HashMap<(i64, u64), AbortHandle>>,
}

type Waiter = oneshot::Sender<Result<Work, Error>>;

#[derive(Serialize, Deserialize)]
enum Message {
    Request(u64, TunnelId, ListenerRequest),
    /// The listener has hung up.
    Cancel(u64),
    Response(u64, Result<Work, Error>),
}

impl Hub {
    pub(super) async fn forward(
        self: &Arc<Self>,
        node: i64,
        id: TunnelId,
        request: ListenerRequest,
    ) -> Result<Work, Error> {
        let is_poll = matches!(request, ListenerRequest::Poll(_));
        let limit = if is_poll { POLL_FOR + TIMEOUT } else { TIMEOUT };
        let (number, (waiter, response)) = (self.relay.next_number.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.relay.forwarded.lock().insert((node, number), waiter);
        let _forwarded = Forwarded { hub: self, node, number };
        let (request, deadline, mut response) =
            (Message::Request(number, id, request), Instant::now() + limit, response);
        while Instant::now() < deadline {
            self.send(node, &request).await?;
            match timeout(if is_poll { REPEAT_POLL_EVERY } else { limit }, &mut response).await {
                Ok(Ok(response)) => return response,
                Ok(Err(_)) => break,
                Err(_) => {}
            }
        }
        Err(Error::new(Reason::Overloaded, "Another node of the gateway did not answer."))
    }

    pub(super) fn receive(self: &Arc<Self>, sender: i64, message: &[u8]) {
        match serde_json::from_slice(message) {
            Ok(Message::Request(number, id, request)) => {
                // Locked first, so that the task cannot remove its entry before that is added.
                let (hub, mut serving) = (self.clone(), self.relay.serving.lock());
                if serving.contains_key(&(sender, number)) {
                    return;
                }
                let task = tokio::spawn(async move {
                    let response = hub.serve_here(id, request).await;
                    hub.relay.serving.lock().remove(&(sender, number));
                    _ = hub.send(sender, &Message::Response(number, response)).await;
                });
                serving.insert((sender, number), task.abort_handle());
            }
            Ok(Message::Cancel(number)) => {
                if let Some(task) = self.relay.serving.lock().remove(&(sender, number)) {
                    task.abort();
                }
            }
            Ok(Message::Response(number, response)) => {
                if let Some(waiter) = self.relay.forwarded.lock().remove(&(sender, number)) {
                    _ = waiter.send(response);
                }
            }
            Err(_) => tracing::warn!("another node sent a message that this version cannot read"),
        }
    }

    async fn send(&self, node: i64, message: &Message) -> Result<(), Error> {
        let message = serde_json::to_vec(message).map_err(|cause| Error::invalid("body", cause))?;
        self.store.send_to_node(node, message).await
    }
}

/// Cancels the request at the other node, unless it was answered.
struct Forwarded<'a> {
    hub: &'a Arc<Hub>,
    node: i64,
    number: u64,
}

impl Drop for Forwarded<'_> {
    fn drop(&mut self) {
        let (hub, node, number) = (self.hub.clone(), self.node, self.number);
        if self.hub.relay.forwarded.lock().remove(&(node, number)).is_some() {
            tokio::spawn(async move { hub.send(node, &Message::Cancel(number)).await });
        }
    }
}
