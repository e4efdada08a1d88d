//! A reply that is not a turn, and goes to the caller as the provider wrote it.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{failure, parse, text};
use crate::Error;
use crate::json::Json;

pub struct Verbatim {
    pub json: Json,
    /// The input tokens that the provider charges for, if it says.
    pub billed_tokens: Option<u64>,
}

/// `inspect` gives the billed tokens, or `None` if the reply holds no answer.
pub(crate) fn verbatim<T: DeserializeOwned>(
    body: Bytes,
    inspect: impl FnOnce(T) -> Option<Option<u64>>,
) -> Result<Verbatim, Error> {
    let body = text(body)?;
    let read = parse::<Json>(&body).and_then(|json| match inspect(parse(&body)?).filter(|_| json.is_object()) {
        Some(billed_tokens) => Ok(Verbatim { json, billed_tokens }),
        None => Err(failure::unreadable("it holds no answer")),
    });
    read.map_err(|unreadable| failure::within(&body).unwrap_or(unreadable))
}
