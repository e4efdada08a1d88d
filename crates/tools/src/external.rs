//! Places a call to an HTTP endpoint.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::response::Parts;
use http::{Request, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};
use toolgate_egress::{AddressKind, BodyError, SendError};
use toolgate_model::definitions::Method;
use toolgate_model::{Limits, Mask};
use toolgate_wire::{Failure, FailureReason};

use crate::compression::{self, DecodeError};
use crate::{CallContext, CallOutcome, ToolRequest, Tools, response};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How much of a failed response's body the model is shown.
pub(crate) const MAX_QUOTED_BYTES: usize = 4096;

pub(crate) async fn call(tools: &Tools, context: &CallContext, request: &ToolRequest) -> CallOutcome {
    let mask = &context.mask;
    let attempts = async {
        let first = exchange(tools, request, context).await;
        if request.method != Method::Get || !is_temporary(&first) || context.cancel.is_cancelled() {
            return first;
        }
        sleep(RETRY_PAUSE).await;
        exchange(tools, request, context).await
    };
    let deadline = context.deadline.min(Instant::now() + request.timeout);
    let timed_out = |_| {
        lost(
            request.method,
            504,
            FailureReason::Timeout,
            format!("The tool did not answer within {:?}.", request.timeout),
        )
        .into()
    };
    timeout_at(deadline, attempts).await.unwrap_or_else(timed_out).masked(mask)
}

fn is_temporary(outcome: &CallOutcome) -> bool {
    let unreached = outcome.failure.as_ref().is_some_and(|failure| failure.is(FailureReason::ConnectionFailed));
    unreached || (outcome.failure.is_some() && matches!(outcome.http_status, Some(502..=504)))
}

async fn exchange(tools: &Tools, tool: &ToolRequest, context: &CallContext) -> CallOutcome {
    let CallContext { mask, files, .. } = context;
    let mut request = Request::new(tool.body.clone());
    *request.method_mut() = tool.method.http();
    *request.uri_mut() = tool.uri.clone();
    *request.headers_mut() = tool.headers.clone();
    let (head, body) = match tools.transport(tool).deliver(request).await {
        Ok(response) => response.into_parts(),
        Err(error) => return unsent(tool, tool.method, &error).into(),
    };

    let limits = &tools.limits;
    let is_result = head.status.is_success() || tool.accepted_statuses.contains(&head.status.as_u16());
    let may_be_file = head.status.is_success() && response::may_be_file(&head.headers);
    let limit = limits.tool_response_bytes.max(if may_be_file { limits.file_bytes } else { 0 });
    let mut outcome = match async { files.meter(body, limit)?.bytes(limit).await }.await {
        body if !is_result => {
            let body = decompressed(&head, body.unwrap_or_default(), limit).await.unwrap_or_default();
            refused(head.status, &body, mask).pointing_to(&head)
        }
        // Without a body, only the status tells the model what happened.
        Ok(body) if body.is_empty() && !head.status.is_success() => {
            CallOutcome { content: format!("The tool answered {}.", head.status), ..CallOutcome::default() }
                .pointing_to(&head)
        }
        Ok(body) => match files.meter_expansion(body.len(), decompressed(&head, body, limit)).await {
            Ok(Ok(body)) => answered(&head, tool.uri.path(), body, limits).await,
            Ok(Err(DecodeError::TooLarge)) => too_large(limit),
            Err(BodyError::TooLarge { limit }) => too_large(limit),
            Ok(Err(cause)) => unreadable(&cause),
            Err(cause) => unreadable(&cause),
        },
        Err(BodyError::TooLarge { limit }) => too_large(limit),
        Err(broken) => {
            lost(tool.method, 502, FailureReason::ConnectionFailed, format!("The tool's response broke off: {broken}."))
                .into()
        }
    };
    if let Some(failure) = outcome.failure.as_mut().filter(|failure| !failure.is(FailureReason::OutcomeUnknown))
        && head.status.is_success()
        && tool.method != Method::Get
    {
        failure.message += " The call itself succeeded, so do not repeat it.";
        outcome.content.clone_from(&failure.message);
    }
    CallOutcome { http_status: Some(head.status.as_u16()), ..outcome }
}

async fn decompressed(head: &Parts, body: Bytes, limit: usize) -> Result<Bytes, DecodeError> {
    let codings = compression::codings(&head.headers);
    if codings.is_empty() || body.is_empty() {
        return Ok(body);
    }
    let decoded = tokio::task::spawn_blocking(move || compression::decode(&codings, body, limit)).await;
    decoded.map_err(std::io::Error::other)?
}

impl CallOutcome {
    /// Adds where a redirect points. Its query is left out, since that is often a signature.
    fn pointing_to(mut self, head: &Parts) -> Self {
        let Some(location) = head.headers.get(LOCATION).filter(|_| head.status.is_redirection()) else { return self };
        let location = String::from_utf8_lossy(location.as_bytes());
        let note = format!(" It points to {}", location.split(['?', '#']).next().unwrap_or_default());
        match &mut self.failure {
            Some(failure) => {
                self.content += if self.content == failure.message { &note } else { "" };
                failure.message += &note;
            }
            None => self.content += &note,
        }
        self
    }
}

fn unreadable(cause: &dyn Display) -> CallOutcome {
    CallOutcome::failed(502, FailureReason::ResponseUnreadable, format!("The tool's response cannot be read: {cause}."))
}

async fn answered(head: &Parts, path: &str, body: Bytes, limits: &Limits) -> CallOutcome {
    match response::text_type(&head.headers, path, &body) {
        Some(_) if body.len() > limits.tool_response_bytes => too_large(limits.tool_response_bytes),
        Some(file) => match toolgate_files::decode_text(&body, &file) {
            Ok(content) => CallOutcome { content: content.into_owned(), ..CallOutcome::default() },
            Err(cause) => unreadable(&cause),
        },
        None if body.len() > limits.file_bytes => too_large(limits.file_bytes),
        None => match response::document(&head.headers, path, body).await {
            Ok(document) => CallOutcome { documents: vec![document], ..CallOutcome::default() },
            Err(cause) => unreadable(&cause),
        },
    }
}

pub(crate) fn too_large(limit: usize) -> CallOutcome {
    CallOutcome::failed(
        502,
        FailureReason::ResponseTooLarge,
        format!(
            "The tool's response is larger than the limit of {limit} bytes \
             (`[limits] tool_response_bytes`, `file_bytes`, or what is left of `run_file_bytes`)."
        ),
    )
}

pub(crate) fn refused(status: StatusCode, body: &[u8], mask: &Mask) -> CallOutcome {
    let note = if status.is_redirection() { " Redirects are not followed." } else { "" };
    let mut outcome =
        CallOutcome::failed(status.as_u16(), FailureReason::HttpStatus, format!("The tool answered {status}.{note}"));
    // Masked before it is cut, or half a secret could stay.
    let mut said = String::from_utf8_lossy(body).into_owned();
    outcome.redacted = mask.apply(&mut said);
    said.truncate(said.floor_char_boundary(MAX_QUOTED_BYTES));
    if !said.trim().is_empty() {
        outcome.content = said;
    }
    outcome
}

pub(crate) fn unsent(request: &ToolRequest, method: Method, error: &SendError) -> Failure {
    match error {
        SendError::Blocked { host, kind, .. } if request.is_caller_supplied && *kind != AddressKind::Metadata => {
            let message = format!(
                "The tool was not called: the callback origin's host, {host}, has a {kind} address. \
                 For an app on your own machine, run `toolgate listen --to URL` and send the origin that it prints. \
                 A gateway that runs beside the app can use --dev or [egress] allow instead."
            );
            Failure::new(403, FailureReason::AddressBlocked, message)
        }
        SendError::Offline { .. } => {
            Failure::new(503, FailureReason::TunnelOffline, format!("The tool was not called: {error}."))
        }
        SendError::Blocked { .. } => {
            Failure::new(403, FailureReason::AddressBlocked, format!("The tool was not called: {error}."))
        }
        SendError::Connect(_) => {
            Failure::new(502, FailureReason::ConnectionFailed, format!("The tool could not be reached: {error}."))
        }
        SendError::Broken(_) => {
            lost(method, 502, FailureReason::ConnectionFailed, format!("The connection to the tool broke: {error}."))
        }
    }
}

/// A call that may have arrived. Unless it only reads, nobody can say whether it took effect.
pub(crate) fn lost(method: Method, code: u16, reason: FailureReason, message: String) -> Failure {
    if method == Method::Get {
        return Failure::new(code, reason, message);
    }
    crate::outcome::unknown(code, &message)
}
