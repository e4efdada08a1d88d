//! A scripted reply: what the model says and what goes wrong on the way, in no dialect's terms.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

/// Why a turn ended. Unless scripted, it is `ToolUse` with calls and `EndTurn` without.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    EndTurn,
    ToolUse,
    MaxTokens,
    StopSequence,
    Refusal,
    ContentFilter,
    /// The dialect's own word, as it is.
    Raw(String),
}

/// `input` includes both cache counts and `output` includes reasoning; each dialect does its own arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub reasoning: u64,
}

impl Default for Usage {
    fn default() -> Self {
        Self { input: 100, output: 20, cache_read: 0, cache_write: 0, reasoning: 0 }
    }
}

/// A place in a stream. In a whole reply every place is the middle of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// After the opening events, before any content.
    Start,
    /// Just after the first piece of text, reasoning or arguments.
    FirstDelta,
    /// After all content, before the finish reason.
    End,
    /// After this many events.
    Event(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Reasoning { text: String, redacted: bool, signature: String },
    Call { id: Option<String>, name: String, arguments: String },
    Native(Value),
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Content {
    #[default]
    Sensible,
    Parts(Vec<Part>),
    Error {
        status: u16,
        message: String,
        in_200: bool,
    },
    Raw {
        status: u16,
        body: Bytes,
    },
    Disconnect,
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Error(u16, String),
    Cut,
    Reset,
    Stall(Duration),
}

/// The default is [`Reply::sensible`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) content: Content,
    pub(crate) finish: Option<Finish>,
    pub(crate) usage: Usage,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) fault: Option<(At, Fault)>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
    pub(crate) byte_by_byte: bool,
    pub(crate) then_close: bool,
}

impl Reply {
    fn of(content: Content) -> Self {
        Self { content, ..Self::default() }
    }

    /// What an unscripted fake does. It calls a tool (the one forced, else one that the newest turn names, else the
    /// first), after signed reasoning if the model thinks. Given results or no tools, it answers with text that quotes
    /// the newest turn, or with the least JSON that fits the response schema.
    pub fn sensible() -> Self {
        Self::default()
    }

    /// A turn with no content, to add parts to.
    pub fn empty() -> Self {
        Self::of(Content::Parts(Vec::new()))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().and_text(text)
    }

    /// `arguments` is a JSON value, or text to send as it is where the dialect can.
    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::empty().and_call(name, arguments)
    }

    /// Signed on the dialects that sign, so that the fake can verify it when it comes back.
    pub fn reasoning(text: impl Into<String>) -> Self {
        Self::empty().and_reasoning(text)
    }

    /// An HTTP error in the host's own shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self::of(Content::Error { status, message: message.to_owned(), in_200: false })
    }

    /// The error that `status` would carry, inside a 200: as the body, or as a stream's first event.
    pub fn error_in_200(status: u16, message: &str) -> Self {
        Self::of(Content::Error { status, message: message.to_owned(), in_200: true })
    }

    pub fn raw(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self::of(Content::Raw { status, body: body.into() }).header("content-type", content_type)
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::raw(status, "application/json", body.to_string())
    }

    /// Reads the request and closes the connection without answering.
    pub fn disconnect() -> Self {
        Self::of(Content::Disconnect)
    }

    fn parts(&mut self) -> &mut Vec<Part> {
        let Content::Parts(parts) = &mut self.content else { panic!("only a scripted turn has parts") };
        parts
    }

    fn and(mut self, part: Part) -> Self {
        self.parts().push(part);
        self
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.and(Part::Text(text.into()))
    }

    pub fn and_call(self, name: &str, arguments: impl ToString) -> Self {
        // An empty id is filled in when the reply is sent.
        self.and(Part::Call { id: Some(String::new()), name: name.to_owned(), arguments: arguments.to_string() })
    }

    pub fn and_reasoning(self, text: impl Into<String>) -> Self {
        self.and(Part::Reasoning { text: text.into(), redacted: false, signature: String::new() })
    }

    pub fn and_redacted_reasoning(self) -> Self {
        self.and(Part::Reasoning { text: String::new(), redacted: true, signature: String::new() })
    }

    /// A block, item or part in the dialect's own form (Anthropic, Responses and Gemini only).
    pub fn and_native(self, block: Value) -> Self {
        self.and(Part::Native(block))
    }

    /// Gives the last call this id, in place of one in the host's style.
    pub fn with_id(self, id: &str) -> Self {
        self.identify(Some(id.to_owned()))
    }

    /// Sends the last call without an id.
    pub fn without_id(self) -> Self {
        self.identify(None)
    }

    fn identify(mut self, new: Option<String>) -> Self {
        let Some(Part::Call { id, .. }) = self.parts().last_mut() else { panic!("the last part is not a call") };
        *id = new;
        self
    }

    pub fn finish(self, finish: Finish) -> Self {
        Self { finish: Some(finish), ..self }
    }

    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Ends a stream with the dialect's error event. A whole reply becomes that HTTP error.
    pub fn fail(self, at: At, status: u16, message: &str) -> Self {
        Self { fault: Some((at, Fault::Error(status, message.to_owned()))), ..self }
    }

    /// Ends the body cleanly, with no terminal event.
    pub fn cut(self, at: At) -> Self {
        Self { fault: Some((at, Fault::Cut)), ..self }
    }

    /// Drops the connection with the body unfinished.
    pub fn reset(self, at: At) -> Self {
        Self { fault: Some((at, Fault::Reset)), ..self }
    }

    /// Goes silent, then carries on.
    pub fn stall(self, at: At, silence: Duration) -> Self {
        Self { fault: Some((at, Fault::Stall(silence))), ..self }
    }

    /// Waits before the first byte.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits between events.
    pub fn pace(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Sends each byte as an HTTP chunk of its own.
    pub fn byte_by_byte(self) -> Self {
        Self { byte_by_byte: true, ..self }
    }

    /// Closes the socket after a reply that offered to keep it alive.
    pub fn then_close(self) -> Self {
        Self { then_close: true, ..self }
    }
}
