//! The tool loop. It knows nothing of routes or SQL.
//!
//! Each module uses only those after it: `replay`, `engine`, `scheduler`, `driver`, `job`, `steps`, `state`, `services`,
//! `family`, `documents`, `fair_queue`, `event_log`, `events`, `context`.

mod builtin;
mod context;
mod documents;
mod driver;
mod engine;
mod event_log;
mod events;
mod fair_queue;
mod family;
mod job;
mod replay;
mod scheduler;
mod services;
#[cfg(test)]
mod simulation;
mod state;
mod steps;

pub use context::{Context, Finished, ReplyWhen};
pub use documents::{FileSettings, Files};
pub use engine::{Engine, EngineOptions};
pub use event_log::LoggedEvent;
pub use events::{Event, Listener, Observer};
pub use services::Services;
