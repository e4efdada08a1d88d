//! What each recorded refusal means.

use serde_json::Value;
use toolgate_wire::{Error, Reason};

/// The refusals that say more than their status does, by words from the provider's message.
const MEANINGS: &[(&str, Reason)] = &[
    ("API key not valid", Reason::ProviderAuthFailed),
    ("does not exist", Reason::ModelNotFound),
    ("Invalid model:", Reason::ModelNotFound),
    ("is not a valid model ID", Reason::ModelNotFound),
    ("model identifier is invalid", Reason::ModelNotFound),
    ("Model not found", Reason::ModelNotFound),
    ("supported API model names", Reason::ModelNotFound),
    ("context length", Reason::ContextLengthExceeded),
    ("context size", Reason::ContextLengthExceeded),
    ("context window", Reason::ContextLengthExceeded),
    ("input token count", Reason::ContextLengthExceeded),
    ("Input Tokens Exceeded", Reason::ContextLengthExceeded),
    ("length of all messages", Reason::ContextLengthExceeded),
    ("size limit exceeded by", Reason::ContextLengthExceeded),
    ("Tool call validation failed", Reason::ProviderError),
    ("model did not call a tool", Reason::ProviderError),
];

/// The error has the right reason, and quotes the provider.
pub fn is_sensible(error: &Error, status: u16, body: &Value) -> bool {
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    let said = places.into_iter().find_map(Value::as_str).unwrap().trim();
    let by_status = match status {
        400 => Reason::ProviderRejected,
        401 | 403 => Reason::ProviderAuthFailed,
        404 => Reason::ModelNotFound,
        429 => Reason::ProviderRateLimited,
        _ => Reason::ProviderUnavailable,
    };
    let reason = MEANINGS.iter().find(|(words, _)| said.contains(words)).map_or(by_status, |(_, reason)| *reason);
    error.reason == reason && error.message.contains(said)
}
