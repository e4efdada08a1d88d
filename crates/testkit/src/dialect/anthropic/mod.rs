//! Anthropic Messages, also as Vertex serves it.

mod read;
mod render;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "anthropic",
    read: read::transcript,
    check: |_| Ok(()),
    thinks: |_| false,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
