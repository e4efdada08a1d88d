//! What every HTTP entrance shares: the server, keys, bodies, errors, and the way a run becomes a response.

mod answer;
mod auth;
pub mod caller;
mod current;
mod encoding;
mod error;
mod extract;
mod follow;
mod idempotency;
mod in_flight;
mod payload;
mod server;
mod stream;
mod tls;
mod unread;

pub use answer::{Downstream, Incoming, follow};
pub use auth::{Admin, AnyKey, Reader, authenticate};
pub use caller::identify;
pub use current::Current;
pub use error::{ApiError, ApiResult, ErrorBody};
pub use extract::{Body, OptionalBody, Path, Query};
pub use follow::wait_while_pending;
pub use in_flight::BytesInFlight;
pub use payload::discard;
pub use server::{Server, allow_many_connections, stop_signal};
pub use tls::TlsFiles;

pub type Shared = std::sync::Arc<crate::app::App>;
