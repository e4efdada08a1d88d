//! The tool loop. It knows nothing of routes or SQL.

mod documents;
mod engine;
mod events;
mod job;
mod session;
mod tools;

pub use documents::{FileSettings, Files};
pub use engine::{Context, Engine, EngineOptions};
pub use events::{Event, Listener, Observer};
pub use tools::Discovery;
