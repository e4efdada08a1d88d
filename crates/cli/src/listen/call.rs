//! Serves one call: places it with the app, and sends the response to the gateway as it arrives.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use toolgate_egress::{Body, SendError};
use toolgate_server::tunnels::protocol::{Base64, Call, End, Head, PART_BYTES, Part};

use super::{Listener, RETRY_PAUSE};
use crate::terminal::one_line;

/// How long the start of a part waits for more. Most responses end within it, and so take one request.
const GATHER_FOR: Duration = Duration::from_millis(10);
const LARGE_PART_BYTES: usize = 64 << 10;

/// What the call's line will say.
#[derive(Default)]
struct Progress {
    status: Option<u16>,
    problem: Option<String>,
    /// Why the gateway has not taken the latest part.
    upload_error: Option<String>,
}

/// The call stays in `serving` until its node has the response or has timed out. Otherwise the node could take it for a
/// call that never arrived, and send it again.
pub async fn serve(listener: Arc<Listener>, node: i64, call: Call) {
    let (id, started, limit) = (call.id, Instant::now(), Duration::from_millis(call.timeout_ms));
    let headers = call.headers.clone().parse().unwrap_or_default();
    let run = headers.get("x-shuttle-run-id").and_then(|run| run.to_str().ok()).unwrap_or("-");
    let request = format!("{}  {} {}", call.tool, call.method, call.path);

    let mut progress = Progress::default();
    if timeout(limit, exchange(&listener, node, call, &mut progress)).await.is_err() {
        progress.problem = Some(match progress.upload_error.take() {
            Some(error) => format!("The gateway did not get the response: {error}"),
            None => format!("The app did not finish within {limit:?}. The tool's `timeoutMs` sets that limit."),
        });
    }
    listener.serving.lock().remove(&(node, id));

    let status = progress.status.map_or_else(|| "failed".to_owned(), |status| status.to_string());
    let line = one_line(&format!("{request}  {status}  {} ms  {run}", started.elapsed().as_millis()));
    (listener.print)(line + &progress.problem.map(|problem| format!("\n  {}", one_line(&problem))).unwrap_or_default());
}

async fn exchange(listener: &Listener, node: i64, call: Call, progress: &mut Progress) {
    let body = Base64::default();
    let mut part =
        Part { listener: listener.gateway.listener, node, call: call.id, number: 0, head: None, body, end: None };
    let (head, body) = match listener.app.send(call).await {
        Ok(response) => response.into_parts(),
        Err(error) => {
            let (end, advice) = match &error {
                SendError::Broken(_) => (End::Broken(error.to_string()), "See the app's own log."),
                _ => (End::Unsent(error.to_string()), "Start the app, or correct --to."),
            };
            (part.end, progress.problem) = (Some(end), Some(format!("The listener says: {error}. {advice}")));
            upload(listener, &part, progress).await;
            return;
        }
    };
    progress.status = Some(head.status.as_u16());
    part.head = Some(Head { status: head.status.as_u16(), headers: (&head.headers).into() });
    let mut reader = PartReader { body, unsent: Bytes::new() };
    loop {
        (part.body.0, part.end) = reader.next(part.head.is_some()).await;
        if let Some(End::Broken(cause)) = &part.end {
            progress.problem = Some(format!("The app's response broke off: {cause}."));
        }
        if !upload(listener, &part, progress).await || part.end.is_some() {
            return;
        }
        (part.number, part.head) = (part.number + 1, None);
    }
}

/// Tries until the call's node has answered. Returns whether it wants more.
async fn upload(listener: &Listener, part: &Part, progress: &mut Progress) -> bool {
    loop {
        let is_large = part.body.0.len() > LARGE_PART_BYTES;
        let turn = if is_large { listener.large_uploads.acquire().await.ok() } else { None };
        progress.upload_error = Some("it did not answer".to_owned());
        match listener.gateway.respond(part).await {
            Ok(work) => {
                progress.upload_error = None;
                if !work.more && part.number == 0 {
                    progress.problem.get_or_insert_with(|| "The run was no longer waiting for this call.".to_owned());
                }
                return work.more;
            }
            Err(error) => progress.upload_error = Some(error.to_string()),
        }
        drop(turn);
        sleep(RETRY_PAUSE).await;
    }
}

struct PartReader {
    body: Body,
    /// What did not fit in the last part.
    unsent: Bytes,
}

impl PartReader {
    /// Only a part that carries the head may be empty without being the last.
    async fn next(&mut self, has_head: bool) -> (Bytes, Option<End>) {
        let mut gathered = BytesMut::new();
        let mut deadline = has_head.then(|| Instant::now() + GATHER_FOR);
        let end = loop {
            gathered.extend_from_slice(&self.unsent.split_to(self.unsent.len().min(PART_BYTES - gathered.len())));
            if gathered.len() == PART_BYTES {
                break None;
            }
            deadline = deadline.or_else(|| (!gathered.is_empty()).then(|| Instant::now() + GATHER_FOR));
            let chunk = match deadline {
                Some(deadline) => timeout_at(deadline, self.body.chunk()).await,
                None => Ok(self.body.chunk().await),
            };
            match chunk {
                Ok(Ok(Some(chunk))) => self.unsent = chunk,
                Ok(Ok(None)) => break Some(End::Complete),
                Ok(Err(error)) => break Some(End::Broken(error.to_string())),
                Err(_) => break None,
            }
        };
        (gathered.freeze(), end)
    }
}
