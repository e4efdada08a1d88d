//! The wire formats. Each has a reader, the rules that its hosts enforce, and a renderer.

#[macro_use]
mod checks;

mod anthropic;
pub(crate) mod bedrock;
mod chat;
mod claude;
mod cohere;
mod compatible;
mod frames;
mod gemini;
mod gpt;
mod responses;
mod schema;
mod turn;

use bytes::Bytes;
use serde_json::Value;

pub(crate) use frames::Frames;
pub(crate) use turn::Turn;

use crate::provider::signer::Signer;
use crate::{Host, HttpRequest, Received, Transcript};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    Anthropic,
    OpenAiChat,
    OpenAiResponses,
    Gemini,
    Bedrock,
    Cohere,
}

impl Dialect {
    /// The name in a gateway's config.
    pub fn name(self) -> &'static str {
        self.codec().name
    }

    /// Whether a tool result has a failure mark; elsewhere a failure can only be told in the text.
    pub fn marks_failures(self) -> bool {
        matches!(self, Self::Anthropic | Self::Gemini | Self::Bedrock)
    }

    pub(crate) fn codec(self) -> &'static Codec {
        match self {
            Self::Anthropic => &anthropic::CODEC,
            Self::OpenAiChat => &chat::CODEC,
            Self::OpenAiResponses => &responses::CODEC,
            Self::Gemini => &gemini::CODEC,
            Self::Bedrock => &bedrock::CODEC,
            Self::Cohere => &cohere::CODEC,
        }
    }
}

pub(crate) struct Codec {
    name: &'static str,
    pub read: fn(&HttpRequest) -> Transcript,
    check: fn(&Context) -> Verdict,
    /// Whether the model would show reasoning for this request.
    pub thinks: fn(&Context) -> bool,
    pub whole: fn(&Context, &Turn) -> Value,
    pub stream: fn(&Context, &Turn) -> Frames,
    pub error: fn(&Context, &Refusal) -> Value,
    pub error_event: fn(&Context, &Refusal) -> Bytes,
}

/// One request, and the fake that it reached.
pub(crate) struct Context<'a> {
    pub host: Host,
    pub request: &'a Received,
    pub body: &'a Value,
    pub transcript: &'a Transcript,
    /// False when the fake accepts all that was accepted in recordings.
    pub strict: bool,
    /// Counts requests, to make ids from.
    pub serial: u64,
    pub signer: &'a Signer,
}

impl Context<'_> {
    pub fn dialect(&self) -> Dialect {
        self.request.dialect
    }

    pub fn model(&self) -> &str {
        &self.transcript.model
    }

    pub fn check(&self) -> Verdict {
        checks::credentials(self)?;
        refuse_if!(!self.body.is_object(), "The request body is not valid JSON.");
        (self.dialect().codec().check)(self)
    }

    /// Whether the history holds a signature that is neither this fake's nor one of the placeholders.
    fn has_foreign_signature(&self, placeholders: &[String]) -> bool {
        let mut signatures = self.transcript.signatures().into_iter();
        signatures
            .any(|signature| !self.signer.issued(signature) && !placeholders.iter().any(|known| known == signature))
    }
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub message: String,
    pub code: Option<&'static str>,
}

pub(crate) type Verdict = Result<(), Refusal>;

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: None }
    }
}

/// An error body as it looks inside a 200.
pub(crate) fn failed_body(context: &Context, error: Value) -> Value {
    if context.dialect() == Dialect::OpenAiResponses { responses::failed(context, &error) } else { error }
}
