//! Reads a provider's error, in any dialect, and decides whose fault it is and whether it will pass.

use std::fmt::Display;

use serde_json::Value;

use super::refusal::Refusal;
use crate::{Error, Reason};

const TOO_LARGE: &str =
    "The request is larger than it takes: send fewer or smaller files, or have a processor turn them into text.";
const MAX_QUOTED_CHARS: usize = 2000;

/// An error with an HTTP status.
pub fn from_response(status: u16, body: &[u8]) -> Error {
    classify(Some(status), &String::from_utf8_lossy(body))
}

/// An error that came as an event, or as the body of a 200.
pub(crate) fn reported(payload: &str) -> Error {
    classify(None, payload)
}

/// The error that the body of a 200 holds, if it holds one.
pub(crate) fn within(body: &str) -> Option<Error> {
    let value: Value = serde_json::from_str(body).ok()?;
    let value = value.get(0).unwrap_or(&value);
    (!value["error"].is_null() || value["message"].is_string()).then(|| reported(body))
}

pub(crate) fn unreadable(cause: impl Display) -> Error {
    Error::new(Reason::ProviderError, format!("Its reply could not be read: {cause}."))
}

pub fn broke_off() -> Error {
    Error::new(Reason::ProviderUnavailable, "Its reply broke off before the end.")
}

/// A finish reason that means a fault, or that is not known. Neither may pass for an answer.
pub(crate) fn faulty_finish(reason: impl Display) -> Error {
    Error::new(Reason::ProviderError, format!("It ended the turn with `{reason}`, so the turn cannot be used."))
}

/// Whether the provider refused a signature or encrypted reasoning, as it does one that another account issued.
pub fn refuses_reasoning(body: &[u8]) -> bool {
    Refusal::read(&String::from_utf8_lossy(body)).is_of_reasoning()
}

fn classify(status: Option<u16>, body: &str) -> Error {
    let refusal = Refusal::read(body);
    let reason = refusal.reason(status);
    let said: String = refusal.quote.chars().take(MAX_QUOTED_CHARS).collect();
    let message = match status {
        Some(status) => format!("It answered {status}: {said}"),
        None => format!("It reported an error: {said}"),
    };
    let too_large = reason == Reason::ProviderRejected && (status == Some(413) || refusal.is_of_size());
    let message = if too_large { format!("{TOO_LARGE} {message}") } else { message };
    Error { retry_after: refusal.retry_delay, ..Error::new(reason, message) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_error_is_classed_by_its_status_and_its_fields() {
        for (status, body, reason) in [
            (429, r#"{"error":{"code":"rate_limit_exceeded","message":"slow"}}"#, Reason::ProviderRateLimited),
            (429, r#"{"error":{"code":"insufficient_quota","message":"pay"}}"#, Reason::ProviderQuotaExhausted),
            (429, r#"{"message":"Too many tokens, please wait"}"#, Reason::ProviderRateLimited),
            (400, r#"{"error":{"message":"Your credit balance is too low"}}"#, Reason::ProviderQuotaExhausted),
            (400, r#"[{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}]"#, Reason::ProviderAuthFailed),
            (400, r#"{"error":{"message":"prompt is too long: 3 > 2"}}"#, Reason::ContextLengthExceeded),
            (400, r#"{"object":"error","message":"bad role"}"#, Reason::ProviderRejected),
            (400, r#"{"error":{"message":"bad property pricePerDay"}}"#, Reason::ProviderRejected),
            (429, r#"{"error":{"details":[{"quotaId":"RequestsPerDay"}]}}"#, Reason::ProviderQuotaExhausted),
            (400, r#"{"error":{"message":"Unknown tool `insufficient_quota`"}}"#, Reason::ProviderRejected),
            (400, r#"{"error":{"message":"Bad value: 'prompt is too long'"}}"#, Reason::ProviderRejected),
            (400, r#"{"error":{"message":"Bad","param":"context_length_exceeded"}}"#, Reason::ProviderRejected),
            (429, r#"{"error":{"message":"Wait","echo":"billing_error perday"}}"#, Reason::ProviderRateLimited),
            (500, r#"{"error":{"message":"Fault near \"too many tokens\""}}"#, Reason::ProviderUnavailable),
            (
                400,
                r#"{"error":{"message":"Provider returned error","metadata":{"raw":"{\"message\":\"prompt is too long\"}"}}}"#,
                Reason::ContextLengthExceeded,
            ),
            (404, "<html>Not Found</html>", Reason::ProviderError),
            (529, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Reason::ProviderUnavailable),
        ] {
            assert_eq!(from_response(status, body.as_bytes()).reason, reason, "{body}");
        }
    }

    #[test]
    fn an_error_inside_a_success_stands_for_its_own_status() {
        let error = reported(r#"{"error":{"code":429,"message":"wait","details":[{"retryDelay":"1.5s"}]}}"#);
        assert_eq!((error.reason, error.retry_after), (Reason::ProviderRateLimited, Some(Duration::from_millis(1500))));
        assert_eq!(reported(r#"{"error":{"type":"invalid_request_error"}}"#).reason, Reason::ProviderRejected);
        assert_eq!(reported(r#"{"error":{"type":"overloaded_error"}}"#).reason, Reason::ProviderUnavailable);
    }
}
