//! OpenAI Chat Completions, and the hosts that imitate it.

mod read;
mod render;

pub(super) use read::{conversation, file, function_tool, tool_choice};
pub(super) use render::{call, error};

pub(super) const CODEC: super::Codec = super::Codec {
    name: "openai-chat",
    read: read::transcript,
    check: |_| Ok(()),
    thinks: |_| false,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
