//! One folder for each wire format, mapping it to and from the neutral form.

pub(crate) mod anthropic;
mod bedrock;
mod cohere;
pub mod downstream;
mod gemini;
mod openai_chat;
mod openai_responses;
mod state;
#[cfg(test)]
pub(crate) mod trial;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Outgoing;
use crate::catalog::Model;
use crate::fit::Fitted;
use crate::json::writer::{self, Object};
use crate::reply::{Decoder, Framer, Sse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    Gemini,
    Bedrock,
    Cohere,
}

/// The half of a dialect that faces a provider.
pub(crate) trait Upstream: Sync {
    /// Writes the history last, so that a longer one leaves the bytes before it as they were.
    fn encode(&self, fitted: &Fitted<'_>) -> Outgoing;

    fn decoder(&self, model: &Model) -> Box<dyn Decoder>;

    fn framer(&self) -> Box<dyn Framer> {
        Box::<Sse>::default()
    }
}

impl Dialect {
    pub(crate) fn upstream(self) -> &'static dyn Upstream {
        match self {
            Self::Anthropic => &anthropic::Anthropic,

            Self::OpenaiChat => &openai_chat::OpenaiChat,
            Self::OpenaiResponses => &openai_responses::OpenaiResponses,

            Self::Gemini => &gemini::Gemini,
            Self::Bedrock => &bedrock::Bedrock,
            Self::Cohere => &cohere::Cohere,
        }
    }
}

/// A request's body, written into a buffer that is allocated once.
fn body(fitted: &Fitted<'_>, fields: impl FnOnce(&mut Object<'_>)) -> bytes::Bytes {
    let mut out = Vec::with_capacity(fitted.size_hint());
    writer::object(&mut out, |body| {
        fitted.passed.iter().for_each(|field| _ = body.entry(&field.name, &field.value));
        fields(body);
    });
    out.into()
}

/// A model's name as one segment of a path.
fn path_segment(model: &Model) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'@');
    utf8_percent_encode(&model.name, RESERVED)
}
