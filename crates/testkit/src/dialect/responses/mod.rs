//! OpenAI Responses.

mod read;
mod render;
mod rules;

pub(super) use render::{failed, item_id};

pub(super) const CODEC: super::Codec = super::Codec {
    name: "openai-responses",
    read: read::transcript,
    check: rules::check,
    thinks: super::gpt::reasons,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
