//! Asks a model. It knows nothing of stored tools or the store.

mod client;
mod credentials;
pub mod probe;

pub use client::{ProviderSetupError, Providers, RetryHints};
