//! Bedrock Converse.

mod read;
mod render;

pub(crate) use render::exception;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "bedrock",
    read: read::transcript,
    check: |_| Ok(()),
    thinks: |_| false,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
