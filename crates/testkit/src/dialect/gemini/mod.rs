//! Gemini generateContent, on AI Studio and Vertex.

mod read;
mod render;

pub(super) use read::version;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "gemini",
    read: read::transcript,
    check: |_| Ok(()),
    thinks: |_| false,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
