//! What the console and the metrics show of a provider's health.

use std::time::Duration;

/// A provider, key or model that requests are passing over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resting {
    pub provider: String,
    /// The variable that holds the key. `None` is every key.
    pub key: Option<String>,
    /// `None` is every model.
    pub model: Option<String>,
    pub reason: &'static str,
    /// Until a request may try it again.
    pub remaining: Duration,
}
