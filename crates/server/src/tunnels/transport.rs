//! A tunnel as a tool call sees it: a request goes in, and a response comes out.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use toolgate_egress::{Body, BodyError, SendError, Sending, Transport, TunnelCall, Tunnels};

use super::protocol::{End, Part};
use super::queue::{Entry, Hopeless, MAX_CALLS, Stage};
use super::{Hub, Tunnel, TunnelId};

/// How often a waiting call checks that its listener is still there.
const CHECK_EVERY: Duration = Duration::from_millis(250);

impl Tunnels for Hub {
    fn transport(self: Arc<Self>, call: TunnelCall) -> Arc<dyn Transport> {
        Arc::new(TunnelTransport { hub: self, call })
    }
}

struct TunnelTransport {
    hub: Arc<Hub>,
    call: TunnelCall,
}

impl Transport for TunnelTransport {
    fn deliver(&self, request: Request<Bytes>) -> Sending<'_> {
        Box::pin(self.send(request))
    }
}

impl TunnelTransport {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, SendError> {
        let name = request.uri().host().unwrap_or_default().to_owned();
        let origin = format!("tunnel://{name}");
        let unsent = |cause: &str| SendError::Connect(format!("{origin}: {cause}"));
        let broken = |cause: &str| SendError::Broken(format!("{origin}: {cause}"));
        let first = async {
            let mut reader = self.enqueue(&name, request)?;
            Ok((reader.next_part().await?, reader))
        };
        let (mut part, reader) = first.await.map_err(|cause| match cause {
            Hopeless::Offline => SendError::Offline { name: name.clone() },
            Hopeless::Busy => unsent("its listener has too many calls under way"),
            Hopeless::Lost => broken(LOST),
        })?;
        let head = match (part.head.take(), &part.end) {
            (Some(head), _) => StatusCode::from_u16(head.status).ok().zip(head.headers.parse()),
            (None, Some(End::Unsent(cause))) => return Err(unsent(shortened(cause))),
            (None, Some(End::Broken(cause))) => return Err(broken(shortened(cause))),
            (None, _) => None,
        };
        let head = head.ok_or_else(|| broken("its listener sent a response that is not HTTP"))?;
        let mut response = Response::new(reader.into_body(part));
        (*response.status_mut(), *response.headers_mut()) = head;
        Ok(response)
    }

    fn enqueue(&self, name: &str, request: Request<Bytes>) -> Result<Reader, Hopeless> {
        let TunnelCall { key_id, tool, timeout } = self.call.clone();
        let tunnel = self.hub.tunnel(&TunnelId { key_id, name: name.to_owned() });
        let (id, (sender, parts)) = (self.hub.next_call.fetch_add(1, Ordering::Relaxed), mpsc::channel(1));
        let entry = Entry { tool, request, timeout, queued_at: Instant::now(), stage: Stage::Queued, parts: sender };
        let send_by = entry.send_by();
        match &mut *tunnel.queue.lock() {
            queue if queue.count() >= MAX_CALLS => return Err(Hopeless::Busy),
            queue => queue.add(id, entry),
        }
        tunnel.changed.notify_waiters();
        Ok(Reader { tunnel, id, parts, send_by })
    }
}

const LOST: &str = "its listener went away";

/// A listener's words end up in the run's record.
fn shortened(cause: &str) -> &str {
    if cause.len() <= 1024 { cause } else { "its listener could not serve the call" }
}

/// Reads one call's response. Dropping it withdraws the call.
struct Reader {
    tunnel: Arc<Tunnel>,
    id: u64,
    parts: mpsc::Receiver<Part>,
    send_by: Instant,
}

impl Reader {
    async fn next_part(&mut self) -> Result<Part, Hopeless> {
        loop {
            let now = Instant::now();
            let check_at = if now < self.send_by { self.send_by.min(now + CHECK_EVERY) } else { now + CHECK_EVERY };
            if let Ok(part) = timeout_at(check_at, self.parts.recv()).await {
                return part.ok_or(Hopeless::Lost);
            }
            if let Some(cause) = self.tunnel.queue.lock().give_up(self.id, Instant::now()) {
                return Err(cause);
            }
        }
    }

    fn into_body(self, first: Part) -> Body {
        let next = |(mut reader, ready, end): (Self, Option<Part>, Option<End>)| async move {
            let part = match (end, ready) {
                (Some(End::Complete), _) => return Ok(None),
                (Some(End::Unsent(cause) | End::Broken(cause)), _) => {
                    return Err(BodyError::Broken(shortened(&cause).to_owned()));
                }
                (None, Some(part)) => part,
                (None, None) => reader.next_part().await.map_err(|_| BodyError::Broken(LOST.to_owned()))?,
            };
            Ok(Some((part.body.0, (reader, None, part.end))))
        };
        Body::from_stream(stream::try_unfold((self, Some(first), None), next))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.tunnel.queue.lock().remove(self.id);
        // A call that waited for room may go now.
        self.tunnel.changed.notify_waiters();
    }
}
