//! Bedrock Converse.

mod families;
mod read;
mod render;
mod rules;

pub(crate) use render::exception;

pub(super) const CODEC: super::Codec = super::Codec {
    name: "bedrock",
    read: read::transcript,
    check: rules::check,
    thinks: families::thinks,
    whole: render::whole,
    stream: render::stream,
    error: render::error,
    error_event: render::error_event,
};
