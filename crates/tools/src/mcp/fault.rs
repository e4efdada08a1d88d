//! Why an MCP server gave no result, and how the model is told.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use toolgate_egress::{BodyError, SendError};
use toolgate_model::Mask;
use toolgate_model::definitions::Method;
use toolgate_wire::FailureReason;

use crate::external::{MAX_QUOTED_BYTES, lost, refused, too_large, unsent};
use crate::{CallOutcome, ToolRequest};

/// It may quote a secret, so it has no `Debug`.
pub(super) enum Fault {
    Send(SendError),
    Status(StatusCode, Bytes),
    SessionExpired(StatusCode, Bytes),
    Body(BodyError),
    Timeout(Duration),
    /// What came back is not MCP.
    Unreadable(String),
    /// A JSON-RPC error.
    Refused(ErrorData),
}

impl Fault {
    /// Whether the server may no longer be the one that shook hands.
    pub fn outdates_connection(&self) -> bool {
        match self {
            Self::SessionExpired(..) | Self::Unreadable(_) => true,
            Self::Status(status, _) => matches!(status.as_u16(), 400 | 404 | 405),
            _ => false,
        }
    }

    /// Until the call is `placed`, nothing can have taken effect.
    pub fn outcome(self, request: &ToolRequest, placed: bool, mask: &Mask) -> CallOutcome {
        let like = if placed { Method::Post } else { Method::Get };
        let lost = |code, reason, message| lost(like, code, reason, message).into();
        match self {
            Self::Send(error) => unsent(request, like, &error).into(),
            Self::Status(status, said) | Self::SessionExpired(status, said) => refused(status, &said, mask),
            Self::Body(BodyError::TooLarge { limit }) => too_large(limit),
            Self::Body(broken) => {
                lost(502, FailureReason::ConnectionFailed, format!("The MCP server was lost: {broken}."))
            }
            Self::Timeout(limit) => {
                lost(504, FailureReason::Timeout, format!("The MCP server did not answer within {limit:?}."))
            }
            Self::Unreadable(cause) => lost(
                502,
                FailureReason::ResponseUnreadable,
                quote(format!("The answer is not valid MCP: {cause}."), mask),
            ),
            Self::Refused(ErrorData { code, message, data }) => {
                let data = data.map(|data| format!(" {data}")).unwrap_or_default();
                let mut said = format!("The MCP server answered with error {}: {message}{data}", code.0);
                let redacted = mask.apply(&mut said);
                let (code, reason) = if placed && code == ErrorCode::INVALID_PARAMS {
                    (422, FailureReason::InvalidArguments)
                } else {
                    (502, FailureReason::McpError)
                };
                CallOutcome { redacted, ..CallOutcome::failed(code, reason, quote(said, mask)) }
            }
        }
    }
}

/// Masked before it is cut, or half a secret could stay.
fn quote(mut text: String, mask: &Mask) -> String {
    mask.apply(&mut text);
    text.truncate(text.floor_char_boundary(MAX_QUOTED_BYTES));
    text
}

impl From<SendError> for Fault {
    fn from(error: SendError) -> Self {
        Self::Send(error)
    }
}

impl From<BodyError> for Fault {
    fn from(error: BodyError) -> Self {
        Self::Body(error)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<sse_stream::Error> for Fault {
    fn from(error: sse_stream::Error) -> Self {
        match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or_else(|other| Self::Unreadable(other.to_string()), |cause| Self::Body(*cause))
            }
            other => Self::Unreadable(other.to_string()),
        }
    }
}
