//! Cohere chat, version 2.

mod read;
mod render;
mod rules;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "cohere",
    read: read::transcript,
    check: rules::check,
    thinks: rules::thinks,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
