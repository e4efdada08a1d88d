//! Places a call to an HTTP endpoint.

use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{Request, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};
use toolgate_egress::{BodyError, Reach, SendError};
use toolgate_wire::Failure;

use super::outcome::failure;
use super::{Outcome, ToolRequest};
use crate::definitions::Method;
use crate::documents;
use crate::mask::Mask;
use crate::session::Scope;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How much of a failed response's body the model is shown.
const MAX_QUOTED_BYTES: usize = 4096;

pub(super) async fn call(scope: &Scope<'_>, request: &ToolRequest) -> Outcome {
    let mask = scope.mask();
    let attempts = async {
        let first = exchange(scope, request, mask).await;
        if request.method != Method::Get || !may_pass(&first) || scope.clock.check().is_err() {
            return first;
        }
        sleep(RETRY_PAUSE).await;
        exchange(scope, request, mask).await
    };
    let deadline = scope.clock.deadline.min(Instant::now() + request.timeout);
    let timed_out = |_| {
        lost(request.method, 504, "timeout", format!("The tool did not answer within {:?}.", request.timeout)).into()
    };
    timeout_at(deadline, attempts).await.unwrap_or_else(timed_out).masked(mask)
}

fn may_pass(outcome: &Outcome) -> bool {
    let unreached =
        outcome.failure.as_ref().is_some_and(|failure| failure.reason.as_deref() == Some("connection_failed"));
    unreached || matches!(outcome.http_status, Some(502..=504))
}

async fn exchange(scope: &Scope<'_>, tool: &ToolRequest, mask: &Mask) -> Outcome {
    let mut request = Request::new(tool.body.clone());
    *request.method_mut() = tool.method.http();
    *request.uri_mut() = tool.uri.clone();
    *request.headers_mut() = tool.headers.clone();
    let (head, body) = match scope.engine.guarded.send(Reach::Operator, request).await {
        Ok(response) => response.into_parts(),
        Err(error) => return unsent(tool.method, &error).into(),
    };

    let limits = &scope.engine.limits;
    let is_file = head.status.is_success() && documents::is_file(&head.headers);
    let outcome = match body.bytes(if is_file { limits.file_bytes } else { limits.tool_response_bytes }).await {
        body if !head.status.is_success() => refused(head.status, &body.unwrap_or_default(), mask),
        Ok(body) => answered(&head, body, is_file, mask),
        Err(BodyError::TooLarge { limit }) => Outcome::failed(
            502,
            "response_too_large",
            format!("The tool's response is larger than the limit of {limit} bytes."),
        ),
        Err(broken) => {
            lost(tool.method, 502, "connection_failed", format!("The tool's response broke off: {broken}.")).into()
        }
    };
    Outcome { http_status: Some(head.status.as_u16()), ..outcome }
}

fn answered(head: &Parts, body: Bytes, is_file: bool, mask: &Mask) -> Outcome {
    if is_file && mask.finds(&body) {
        let outcome =
            Outcome::failed(502, "secret_in_file", "The tool returned a file that holds a secret, so it was withheld.");
        return Outcome { redacted: true, ..outcome };
    }
    if is_file {
        return Outcome { documents: vec![documents::from_response(&head.headers, &body)], ..Outcome::default() };
    }
    match String::from_utf8(body.into()) {
        Ok(content) => Outcome { content, ..Outcome::default() },
        Err(_) => Outcome::failed(
            502,
            "response_unreadable",
            "The tool's response is not UTF-8 text, nor a known kind of file.",
        ),
    }
}

fn refused(status: StatusCode, body: &[u8], mask: &Mask) -> Outcome {
    let note = if status.is_redirection() { " Redirects are not followed." } else { "" };
    let mut outcome = Outcome::failed(status.as_u16(), "http_status", format!("The tool answered {status}.{note}"));
    // Masked before it is cut, or half a secret could stay.
    let mut said = String::from_utf8_lossy(body).into_owned();
    outcome.redacted = mask.apply(&mut said);
    said.truncate(said.floor_char_boundary(MAX_QUOTED_BYTES));
    if !said.trim().is_empty() {
        outcome.content = said;
    }
    outcome
}

pub(super) fn unsent(method: Method, error: &SendError) -> Failure {
    match error {
        SendError::Blocked { .. } => failure(403, "address_blocked", format!("The tool was not called: {error}.")),
        SendError::Connect(_) => failure(502, "connection_failed", format!("The tool could not be reached: {error}.")),
        SendError::Broken(_) => {
            lost(method, 502, "connection_failed", format!("The connection to the tool broke: {error}."))
        }
    }
}

/// A call that may have arrived. Unless it only reads, nobody can say whether it took effect.
pub(super) fn lost(method: Method, code: u16, reason: &str, message: String) -> Failure {
    if method == Method::Get {
        return failure(code, reason, message);
    }
    failure(
        code,
        "outcome_unknown",
        format!("{message} It may or may not have taken effect, so check before calling it again."),
    )
}
