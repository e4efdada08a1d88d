//! The loop that the caller runs.

mod any_conversation;
mod failures;
mod replies;
mod requests;
mod response_schema;
mod running;
mod small_models;
mod switching;
mod tool_use;
