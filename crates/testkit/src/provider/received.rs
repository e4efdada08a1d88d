//! The record of one request to a fake provider.

use std::ops::Deref;

use crate::{Dialect, HttpRequest, Transcript};

/// Dereferences to the [`HttpRequest`], for `path`, `headers`, `bytes`, `json` and `hung_up()`.
#[derive(Clone, Debug)]
pub struct Received {
    pub http: HttpRequest,
    pub dialect: Dialect,
    pub transcript: Transcript,
    /// Why the provider's own rules refused it. A scripted error is not a refusal.
    pub refusal: Option<String>,
    /// The signatures that the reply carried.
    pub issued_signatures: Vec<String>,
}

impl Received {
    /// The provider key, from whichever header carried it.
    pub fn key(&self) -> Option<&str> {
        self.bearer().or_else(|| ["x-api-key", "x-goog-api-key", "api-key"].iter().find_map(|name| self.header(name)))
    }

    pub(crate) fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }
}

impl Deref for Received {
    type Target = HttpRequest;

    fn deref(&self) -> &HttpRequest {
        &self.http
    }
}
