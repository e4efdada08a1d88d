//! Turns a file's bytes into text or a fitted image.
//!
//! [`identify`] only looks at signatures and is safe to call anywhere. [`run`] parses untrusted input, so a server
//! calls it through [`worker`], in a child process. The same job and bytes always give the same output.

mod error;
mod format;
mod html;
mod identify;
mod job;
mod markdown;
mod note;
mod office;
mod pdf;
mod picture;
mod processor;
mod sheet;
mod symbols;
mod text;
pub mod worker;

pub use error::Error;
pub use format::{FileType, Format};
pub use identify::identify;
pub use job::{Extracted, Facts, Image, ImageLimits, Job, Output, Task, UnreadPage, run};
pub use note::{Note, NoteKind};
pub use processor::Processor;
pub use text::decode_text;
