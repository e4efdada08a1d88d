//! The neutral conversation, the model catalog and every provider dialect. Nothing here waits, dials or reads a clock.

pub mod catalog;
pub mod dialect;
mod document;
mod embeddings;
mod error;
mod exchange;
mod extras;
mod fit;
pub mod json;
mod message;
mod original;
mod prompt;
mod reason;
pub mod reply;
pub mod schema;
mod spelling;
pub mod stored;
pub mod token_count;
mod usage;

pub use document::{Document, Processing, Source};
pub use embeddings::Embeddings;
pub use error::{Error, Warning, Warnings};
pub use exchange::{Exchange, Outgoing};
pub use extras::Extras;
pub use fit::{Ask, Checks, Resume, check_abilities, pair};
pub use message::{CacheMark, Call, Failure, Message, Part, ResultStatus, State, ToolResult};
pub use original::Original;
pub use prompt::{Caching, Effort, HostedTool, Instruction, Prompt, Reasoning, Settings, Tool, ToolUse};
pub use reason::{FailureReason, OpenEnum, Reason, WarningReason};
pub use usage::{FinishReason, Usage};
