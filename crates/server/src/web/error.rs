//! The one place where an error becomes a response.

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;
use toolgate_model::{CallRecord, Run};
use toolgate_wire::json::writer::{Encode, Serde};
use toolgate_wire::{Error, Message, Reason, Warning};

pub type ApiResult<T> = Result<axum::Json<T>, ApiError>;

/// An error in the native API's shape.
#[derive(Debug)]
pub struct ApiError(pub Error);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut body = Vec::new();
        Serde(ErrorBody::new(&self.0, None)).encode(&mut body);
        respond(&self.0, false, body)
    }
}

impl ApiError {
    /// The response for an error that ended this run.
    pub fn of_run(error: &Error, run: &Run) -> Response {
        let mut body = Vec::new();
        Serde(ErrorBody::new(error, Some(run))).encode(&mut body);
        respond(error, false, body)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorBody<'a> {
    success: bool,
    #[serde(flatten)]
    error: &'a Error,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<&'a str>,
    /// The turns that were finished. Send them back to go on without running any tool again.
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<&'a [Message]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<&'a [CallRecord]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<&'a [Warning]>,
}

impl<'a> ErrorBody<'a> {
    pub fn new(error: &'a Error, run: Option<&'a Run>) -> Self {
        Self {
            success: false,
            error,
            run_id: run.map(|run| run.id.as_str()),
            messages: run.map(|run| &run.messages[..]).filter(|list| !list.is_empty()),
            tool_calls: run.map(|run| &run.tool_calls[..]).filter(|list| !list.is_empty()),
            warnings: run.map(|run| &run.warnings[..]).filter(|list| !list.is_empty()),
        }
    }
}

/// The status and headers are the same in every dialect; only `body` differs.
pub(super) fn respond(error: &Error, placed_a_call: bool, body: Vec<u8>) -> Response {
    let mut response = json(body);
    *response.status_mut() = StatusCode::from_u16(error.code).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    // The official SDKs repeat every 409, 429 and 5xx unless they are told not to.
    if placed_a_call || !(error.reason.is_transient() || error.retry_after.is_some()) {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    if let Some(wait) = error.retry_after {
        headers.insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
    }
    if error.reason == Reason::Unauthorized {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

pub(super) fn json(body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}
