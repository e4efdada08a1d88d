//! The tool loop. It knows nothing of routes or SQL.
//!
//! Each module uses only those after it: `engine`, `driver`, `job`, `state`, `services`, `documents`, `events`,
//! `context`.

mod context;
mod documents;
mod driver;
mod engine;
mod events;
mod job;
mod services;
mod state;

pub use context::{Context, Finished};
pub use documents::{FileSettings, Files};
pub use engine::{Engine, EngineOptions};
pub use events::{Event, Listener, Observer};
pub use services::Services;
