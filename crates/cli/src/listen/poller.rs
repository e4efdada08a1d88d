//! Fetches the calls of one of the gateway's nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_server::tunnels::protocol::Poll;

use super::gateway::POLL_TIMEOUT;
use super::{Listener, RETRY_PAUSE, call};

/// Dropping it stops the polls. The calls that it started go on.
pub struct Poller {
    _stop: DropGuard,
}

impl Poller {
    pub fn start(listener: &Arc<Listener>, node: i64) -> Self {
        let stop = CancellationToken::new();
        listener.tasks.spawn(stop.clone().run_until_cancelled_owned(poll_until_closed(listener.clone(), node)));
        Self { _stop: stop.drop_guard() }
    }
}

async fn poll_until_closed(listener: Arc<Listener>, node: i64) {
    loop {
        let (number, closing) = (listener.next_poll.fetch_add(1, Ordering::Relaxed), listener.closing.is_cancelled());
        let serving = listener.serving.lock().iter().filter(|(of, _)| *of == node).map(|(_, id)| *id).collect();
        let poll = Poll { listener: listener.gateway.listener, node, number, serving, closing };
        if closing {
            // It tells the node that the listener lives, and which calls it never got.
            _ = listener.gateway.poll(&poll).await;
            if poll.serving.is_empty() {
                return;
            }
            sleep(RETRY_PAUSE).await;
            continue;
        }
        // Unlike a timer, this clock runs while a laptop sleeps. The calls that it finds on waking are long over.
        let asked_at = SystemTime::now();
        match listener.closing.run_until_cancelled(listener.gateway.poll(&poll)).await {
            Some(Ok(work)) if asked_at.elapsed().unwrap_or_default() < POLL_TIMEOUT => {
                for call in work.calls {
                    if listener.serving.lock().insert((node, call.id)) {
                        listener.tasks.spawn(call::serve(listener.clone(), node, call));
                    }
                }
            }
            Some(Err(_)) => {
                listener.poll_failed.notify_one();
                sleep(RETRY_PAUSE).await;
            }
            _ => {}
        }
    }
}
