//! The only code that dials: a trusted client for providers and a guarded one for all else.
//!
//! ```text
//! Trusted ─┬─▶ pool ─▶ connector: resolve ─▶ guard ─▶ dial ─▶ (proxy) ─▶ TLS ─▶ http1 | http2
//! Guarded ─┘
//! ```

mod address;
mod body;
mod bypass;
mod client;
mod connector;
mod error;
mod http1;
mod http2;
mod network;
mod origin;
mod pattern;
mod policy;
mod pool;
mod proxy;
mod tls;
mod transport;

pub use address::{AddressKind, classify};
pub use body::Body;
pub use client::{Guarded, Trusted, TrustedOptions};
pub use error::{BodyError, SendError};
pub use network::{Network, Pending, SystemNetwork};
pub use origin::{Origin, OriginError};
pub use pattern::OriginPattern;
pub use policy::{Cleared, Policy, Reach};
pub use proxy::Proxy;
pub use transport::{Sending, Transport, TunnelCall, Tunnels};
