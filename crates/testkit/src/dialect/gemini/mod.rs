//! Gemini generateContent, on AI Studio and Vertex.

mod contents;
mod read;
mod render;
mod rules;

pub(super) use read::version;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "gemini",
    read: read::transcript,
    check: rules::check,
    thinks: rules::thinks,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
