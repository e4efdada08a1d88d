//! OpenAI Chat Completions, and the hosts that imitate it.

mod hosts;
mod read;
mod render;
mod rules;

pub(super) use read::{conversation, file, function_tool, tool_choice};
pub(super) use render::{call, error};

pub(super) const CODEC: super::Codec = super::Codec {
    name: "openai-chat",
    read: read::transcript,
    check: rules::check,
    thinks: rules::thinks,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
