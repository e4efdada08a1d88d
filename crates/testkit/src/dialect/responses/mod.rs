//! OpenAI Responses.

mod read;
mod render;

pub(super) use render::{failed, item_id};

pub(super) const CODEC: super::Codec = super::Codec {
    name: "openai-responses",
    read: read::transcript,
    check: |_| Ok(()),
    thinks: |_| false,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
