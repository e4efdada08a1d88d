//! AWS's binary event stream. Each of Converse's events can be told by its fields, so only the payload is kept.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_types::event_stream::Message;
use bytes::{Bytes, BytesMut};
use serde_json::{Value, json};

use crate::Error;
use crate::reply::{Framer, OnEvent, failure};

pub(super) struct EventStream {
    /// Checks both checksums, and refuses a frame that declares more than the format allows before it arrives.
    decoder: MessageFrameDecoder,
    pending: BytesMut,
}

impl Default for EventStream {
    fn default() -> Self {
        Self { decoder: MessageFrameDecoder::new_with_size_limits(), pending: BytesMut::new() }
    }
}

impl Framer for EventStream {
    fn push(&mut self, chunk: Bytes, on_event: OnEvent<'_>) -> Result<(), Error> {
        self.pending.extend_from_slice(&chunk);
        while let DecodedFrame::Complete(frame) =
            self.decoder.decode_frame(&mut self.pending).map_err(failure::unreadable)?
        {
            match header(&frame, ":message-type") {
                Some("event") => on_event(None, frame.payload().clone())?,
                _ => return Err(exception(&frame)),
            }
        }
        Ok(())
    }

    fn end(&mut self, _: OnEvent<'_>) -> Result<(), Error> {
        if self.pending.is_empty() { Ok(()) } else { Err(failure::broke_off()) }
    }
}

fn header<'a>(frame: &'a Message, name: &str) -> Option<&'a str> {
    let header = frame.headers().iter().find(|header| header.name().as_str() == name)?;
    header.value().as_string().ok().map(|value| value.as_str())
}

/// The service's exceptions have their words in the payload, and the transport's errors in a header.
fn exception(frame: &Message) -> Error {
    let Some(kind) = header(frame, ":exception-type").or_else(|| header(frame, ":error-code")) else {
        return failure::unreadable("a frame is neither an event nor an error");
    };
    let payload: Value = serde_json::from_slice(frame.payload()).unwrap_or_default();
    let said = payload["message"].as_str().or(payload["Message"].as_str()).or(header(frame, ":error-message"));
    let message = format!("{kind}: {}", said.unwrap_or("no reason given"));
    failure::reported(&json!({"type": kind, "message": message}).to_string())
}
