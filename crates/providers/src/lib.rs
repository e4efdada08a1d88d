//! Asks a model for a turn, for embeddings or for a token count. It knows nothing of stored tools or the store.
//!
//! ```text
//! turn (fallbacks, checks) ─┬─▶ retry (time-outs, usage) ─▶ client (credentials) ─▶ transport
//! embed, count_tokens ──────┘     └─▶ pool (which key) ─▶ health (what is resting)
//! ```

mod checks;
mod client;
mod credentials;
mod echoes;
mod estimate;
mod generation;
mod health;
mod host;
mod operations;
mod pool;
mod probe;
mod retry;
#[cfg(test)]
mod tests;
mod turn;

pub use client::{ProviderSetupError, Providers};
pub use health::Health;
pub use host::Host;
pub use retry::Asker;
pub use turn::TurnRequest;
