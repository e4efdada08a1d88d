//! Places a call to an HTTP endpoint.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{Request, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};
use toolgate_egress::{BodyError, Reach, SendError};
use toolgate_wire::Failure;

use super::outcome::failure;
use super::{Outcome, ToolRequest};
use crate::Limits;
use crate::definitions::Method;
use crate::documents::response;
use crate::mask::Mask;
use crate::session::Scope;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How much of a failed response's body the model is shown.
pub(super) const MAX_QUOTED_BYTES: usize = 4096;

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
    let may_be_file = head.status.is_success() && response::may_be_file(&head.headers);
    let limit = limits.tool_response_bytes.max(if may_be_file { limits.file_bytes } else { 0 });
    let outcome = match body.bytes(limit).await {
        body if !head.status.is_success() => refused(head.status, &body.unwrap_or_default(), mask),
        Ok(body) => answered(&head, tool.uri.path(), body, limits).await,
        Err(BodyError::TooLarge { limit }) => too_large(limit),
        Err(broken) => {
            lost(tool.method, 502, "connection_failed", format!("The tool's response broke off: {broken}.")).into()
        }
    };
    Outcome { http_status: Some(head.status.as_u16()), ..outcome }
}

async fn answered(head: &Parts, path: &str, body: Bytes, limits: &Limits) -> Outcome {
    let unreadable = |cause: &dyn Display| {
        Outcome::failed(502, "response_unreadable", format!("The tool's response cannot be read: {cause}."))
    };
    match response::text_type(&head.headers, path, &body) {
        Some(_) if body.len() > limits.tool_response_bytes => too_large(limits.tool_response_bytes),
        Some(file) => match toolgate_files::decode_text(&body, &file) {
            Ok(content) => Outcome { content: content.into_owned(), ..Outcome::default() },
            Err(cause) => unreadable(&cause),
        },
        None if body.len() > limits.file_bytes => too_large(limits.file_bytes),
        None => match response::document(&head.headers, path, body).await {
            Ok(document) => Outcome { documents: vec![document], ..Outcome::default() },
            Err(cause) => unreadable(&cause),
        },
    }
}

pub(super) fn too_large(limit: usize) -> Outcome {
    Outcome::failed(
        502,
        "response_too_large",
        format!("The tool's response is larger than the limit of {limit} bytes."),
    )
}

pub(super) fn refused(status: StatusCode, body: &[u8], mask: &Mask) -> Outcome {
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
