//! Anthropic Messages, also as Vertex serves it.

mod read;
mod render;
mod rules;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "anthropic",
    read: read::transcript,
    check: rules::check,
    thinks: |context| super::claude::thinks(context, context.body),
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
